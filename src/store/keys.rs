//! Where a key's record and lock live.

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

use super::Store;
use crate::model::KeyTemplate;

const SLOTS: usize = 16_384;
/// Outside a Cluster, a group's records are spread over this many hashes: few enough for one
/// command to serve many keys, and enough that none is slow to free.
const BUCKETS: u64 = 16;

/// A Redis key of a group.
#[derive(Clone, Debug)]
pub struct Key<'a> {
    pub id: &'a str,
    pub name: String,
    /// The key's slot on a Cluster, and otherwise its bucket.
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
            tags[usize::from(slot_of(itoa::Buffer::new().format(tag)))] = tag;
        }
        tags
    });
    TAGS[usize::from(slot)]
}

pub(super) fn slot_of(key: &(impl AsRef<[u8]> + ?Sized)) -> u16 {
    let key = key.as_ref();
    let rest = key.iter().position(|&byte| byte == b'{').map(|open| &key[open + 1..]);
    let tag = rest.and_then(|rest| Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]));
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    crc16::State::<crc16::XMODEM>::calculate(hashed) % SLOTS as u16
}

impl Store {
    pub fn key<'a>(&self, template: &KeyTemplate, id: &'a str) -> Key<'a> {
        let name = template.key(id);
        // Neighbouring ids tend to share a batch, so they share a bucket.
        let bucket = || (xxh3_64(&id.as_bytes()[..id.len().saturating_sub(2)]) % BUCKETS) as u16;
        Key { id, bucket: if self.is_cluster() { slot_of(&name) } else { bucket() }, name }
    }

    /// Any key's slot, on a Cluster.
    pub fn cluster_slot(&self, name: &[u8]) -> Option<u16> {
        self.is_cluster().then(|| slot_of(name))
    }

    /// A new name, in the same slot as `name`.
    pub fn scratch_key(&self, name: &str) -> String {
        format!("keepwarm:scratch:{{{}}}:{}", tag(slot_of(name)), uuid::Uuid::new_v4().simple())
    }

    /// Keys of one slot can share a command. There is only one slot outside a Cluster.
    pub(super) fn slot(&self, key: &Key<'_>) -> u16 {
        if self.is_cluster() { key.bucket } else { 0 }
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

    /// The tag comes first, since the template may have braces of its own.
    fn private_key(&self, kind: &str, template: &KeyTemplate, bucket: u16) -> String {
        let tag = if self.is_cluster() { tag(bucket) } else { bucket.into() };
        ["keepwarm:", kind, ":{", itoa::Buffer::new().format(tag), "}:", template.as_str()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_has_a_tag_and_odd_braces_hash_as_redis_does() {
        assert!((0..SLOTS as u16).all(|slot| slot_of(&format!("k:{{{}}}:{{x}}", tag(slot))) == slot));
        assert_eq!(slot_of("123456789"), 0x31C3);
        assert_eq!(slot_of("a{b}c"), slot_of("b"));
        assert_ne!(slot_of("a{}{b}"), slot_of("b"));
    }
}
