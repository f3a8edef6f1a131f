//! Where a key's record and lock live, and how work on many keys is cut into requests.

use std::sync::LazyLock;

use futures_util::future::join_all;
use redis::{Pipeline, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{PerKey, Store, StoreError, link::Session};
use crate::model::KeyTemplate;

const SLOTS: usize = 16_384;
/// Outside a Cluster, a group's records are spread over this many hashes: few enough for one
/// command to serve many keys, and enough that none is slow to free.
const BUCKETS: u64 = 16;
/// What one request may weigh, in bytes of values. It bounds how long Redis is held.
const REQUEST_WEIGHT: usize = 200_000;

/// A Redis key of a group.
#[derive(Clone, Debug)]
pub struct Key<'a> {
    pub id: &'a str,
    pub name: String,
    /// The key's slot on a Cluster, and otherwise its bucket.
    pub(super) home: u16,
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

pub(super) fn slot_of(key: &str) -> u16 {
    let tag = key.split_once('{').and_then(|(_, rest)| rest.split_once('}')).map(|(tag, _)| tag);
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    crc16::State::<crc16::XMODEM>::calculate(hashed.as_bytes()) % SLOTS as u16
}

/// The items of one request, in order of their homes.
pub(super) struct Part<'a, I> {
    pub items: Vec<&'a I>,
    /// The slot on a Cluster, and otherwise 0.
    pub lane: u16,
    /// No further request follows in this lane.
    pub last: bool,
}

impl<'k, I: AsRef<Key<'k>>> Part<'_, I> {
    /// The runs of items whose records are in one hash.
    pub fn homes(&self) -> impl Iterator<Item = (u16, &[&I])> {
        self.items.chunk_by(|a, b| a.as_ref().home == b.as_ref().home).map(|run| (run[0].as_ref().home, run))
    }
}

impl Store {
    pub fn key<'a>(&self, template: &KeyTemplate, id: &'a str) -> Key<'a> {
        let name = template.key(id);
        // Neighbouring ids tend to share a batch, so they share a bucket.
        let bucket = || (xxh3_64(&id.as_bytes()[..id.len().saturating_sub(2)]) % BUCKETS) as u16;
        Key { id, home: if self.is_cluster() { slot_of(&name) } else { bucket() }, name }
    }

    /// Keys of one lane can share a request. There is only one lane outside a Cluster.
    pub fn lane(&self, key: &Key<'_>) -> u16 {
        if self.is_cluster() { key.home } else { 0 }
    }

    pub(super) fn records_key(&self, template: &KeyTemplate, home: u16) -> String {
        self.private_key("keys", template, home)
    }

    pub(super) fn locks_key(&self, template: &KeyTemplate, lane: u16) -> String {
        self.private_key("locks", template, lane)
    }

    /// The tag comes first, since the template may have braces of its own.
    fn private_key(&self, kind: &str, template: &KeyTemplate, home: u16) -> String {
        let tag = if self.is_cluster() { tag(home) } else { home.into() };
        ["keepwarm:", kind, ":{", itoa::Buffer::new().format(tag), "}:", template.as_str()].concat()
    }

    /// Cuts `items` into requests by lane and by `weight`, and gives an answer for each item.
    /// Lanes run side by side. The requests of one run in turn, so that other clients get theirs.
    pub(super) async fn for_each_part<'k, I: AsRef<Key<'k>>, T>(
        &self,
        items: &[I],
        weight: impl Fn(&I) -> usize,
        ask: impl Fn(&Part<'_, I>, &Session, &mut Pipeline),
        read: impl Fn(&Part<'_, I>, Vec<Value>) -> Result<Vec<T>, StoreError>,
    ) -> PerKey<T> {
        if items.is_empty() {
            return Vec::new();
        }
        let session = match self.link.session().await {
            Ok(session) => session,
            Err(error) => return items.iter().map(|_| Err(error.clone())).collect(),
        };
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by_key(|&index| items[index].as_ref().home);
        let lane = |index: usize| self.lane(items[index].as_ref());
        let (session, weight, ask, read) = (&*session, &weight, &ask, &read);

        let mut lanes = Vec::new();
        for mut rest in order.chunk_by(|&a, &b| lane(a) == lane(b)) {
            let lane = lane(rest[0]);
            lanes.push(async move {
                let mut answers: PerKey<T> = Vec::with_capacity(rest.len());
                while !rest.is_empty() {
                    let mut total = 0;
                    let fits = rest.iter().position(|&index| {
                        total += weight(&items[index]);
                        total > REQUEST_WEIGHT
                    });
                    let (taken, left) = rest.split_at(fits.unwrap_or(rest.len()).max(1));
                    let part = Part { items: taken.iter().map(|&i| &items[i]).collect(), lane, last: left.is_empty() };
                    let pipeline = || {
                        let mut pipeline = Pipeline::with_capacity(2);
                        ask(&part, session, &mut pipeline);
                        pipeline
                    };
                    match session.run(lane, pipeline).await.and_then(|replies| read(&part, replies)) {
                        Ok(read) if read.len() == taken.len() => answers.extend(read.into_iter().map(Ok)),
                        failed => {
                            let error = failed.err().unwrap_or_else(StoreError::unexpected_reply);
                            answers.extend(rest.iter().map(|_| Err(error.clone())));
                            break;
                        }
                    }
                    rest = left;
                }
                answers
            });
        }
        let answers = join_all(lanes).await;
        let mut placed: Vec<Option<Result<T, StoreError>>> = items.iter().map(|_| None).collect();
        for (&index, answer) in order.iter().zip(answers.into_iter().flatten()) {
            placed[index] = Some(answer);
        }
        placed.into_iter().flatten().collect()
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
