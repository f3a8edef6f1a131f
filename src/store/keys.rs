//! Where a key's record and lock live.

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

use super::{
    Store,
    dialect::{HashTag, Layout, SLOTS},
};
use crate::model::KeyTemplate;

/// Where there are no slots, a group's records are spread over this many hashes: few enough for one
/// command to serve many keys, and enough that none is slow to free.
const BUCKETS: u64 = 16;

/// A Redis key of a group.
#[derive(Clone, Debug)]
pub struct Key<'a> {
    pub id: &'a str,
    pub name: String,
    /// The key's slot, or where there are none its bucket.
    pub(super) bucket: u16,
}

impl<'a> AsRef<Key<'a>> for Key<'a> {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// A number whose digits, as a hash tag, put a key in `slot`.
pub(super) fn tag(slot: u16) -> u32 {
    static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let mut tags = vec![0; SLOTS];
        // Every slot has a tag below this bound. Counting down leaves the shortest.
        for tag in (0..110_000_u32).rev() {
            tags[usize::from(HashTag::First.slot_of(itoa::Buffer::new().format(tag).as_bytes()))] = tag;
        }
        tags
    });
    TAGS[usize::from(slot)]
}

impl Store {
    pub fn key<'a>(&self, template: &KeyTemplate, id: &'a str) -> Key<'a> {
        let name = template.key(id);
        // Neighbouring ids tend to share a batch, so they share a bucket.
        let bucket = || (xxh3_64(&id.as_bytes()[..id.len().saturating_sub(2)]) % BUCKETS) as u16;
        Key { id, bucket: if self.is_sharded() { self.slot_of(&name) } else { bucket() }, name }
    }

    /// Any key's slot, on a Cluster.
    pub fn cluster_slot(&self, name: &[u8]) -> Option<u16> {
        self.is_cluster().then(|| HashTag::First.slot_of(name))
    }

    /// A new name, in the same slot as `name`.
    pub fn scratch_key(&self, name: &str) -> String {
        format!("keepwarm:scratch:{{{}}}:{}", tag(self.slot_of(name)), uuid::Uuid::new_v4().simple())
    }

    /// Keys of one slot can share a command. A server that is not sharded has only one.
    pub(super) fn slot(&self, key: &Key<'_>) -> u16 {
        if self.is_sharded() { key.bucket } else { 0 }
    }

    /// The order in which to work through many keys. It keeps a slot together, and spreads any run
    /// of slots over all of a Cluster's nodes, so that they work side by side.
    pub fn sort_key(&self, key: &Key<'_>) -> u16 {
        self.slot(key).reverse_bits()
    }

    pub(super) fn records_key(&self, template: &KeyTemplate, bucket: u16) -> String {
        self.private_key("keys", template, bucket)
    }

    pub(super) fn locks_key(&self, template: &KeyTemplate, slot: u16) -> String {
        self.private_key("locks", template, slot)
    }

    fn private_key(&self, kind: &str, template: &KeyTemplate, bucket: u16) -> String {
        let (layout, mut digits) = (self.link.layout(), itoa::Buffer::new());
        let tag = digits.format(if layout == Layout::Single { bucket.into() } else { tag(bucket) });
        // The template may have braces of its own, so the tag stands before it, and for either rule of a proxy after it too.
        let after = if matches!(layout, Layout::Proxy(_)) { [":{", tag, "}"] } else { [""; 3] };
        ["keepwarm:", kind, ":{", tag, "}:", template.as_str(), after[0], after[1], after[2]].concat()
    }

    pub(super) fn slot_of(&self, name: &str) -> u16 {
        let rule = if let Layout::Proxy(rule) = self.link.layout() { rule } else { HashTag::First };
        rule.slot_of(name.as_bytes())
    }

    /// Whether the keys of one command must share a slot. Before the first connection only a Cluster is known to be so.
    pub fn is_sharded(&self) -> bool {
        self.link.layout() != Layout::Single
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_has_a_tag() {
        assert!(
            (0..SLOTS as u16)
                .all(|slot| HashTag::First.slot_of(format!("k:{{{}}}:{{x}}", tag(slot)).as_bytes()) == slot)
        );
    }
}
