//! How work on many keys is cut into requests.

use futures_util::future::join_all;
use redis::{Pipeline, Value};

use super::{Key, PerKey, Store, StoreError, link::RedisSession};

/// What one request may weigh, in bytes of values. It bounds how long Redis is held.
const REQUEST_WEIGHT: usize = 200_000;
/// The most fields in one command. ElastiCache Serverless takes no more than 3,999 arguments.
const MOST_FIELDS: usize = 2000;

/// Items that one command can serve, in order of their buckets.
pub(super) struct Part<'a, I> {
    pub items: &'a [&'a I],
    /// The slot on a Cluster, and otherwise 0.
    pub slot: u16,
    /// No further part follows in this slot.
    pub last: bool,
}

impl<'k, I: AsRef<Key<'k>>> Part<'_, I> {
    /// The runs of items whose records are in one hash.
    pub fn buckets(&self) -> impl Iterator<Item = (u16, &[&I])> {
        let runs = self.items.chunk_by(|a, b| a.as_ref().bucket == b.as_ref().bucket);
        runs.flat_map(|run| run.chunks(MOST_FIELDS)).map(|run| (run[0].as_ref().bucket, run))
    }
}

impl Store {
    /// Gives an answer for each item. `ask` adds the commands for a part, and `read` gets their replies.
    /// A Cluster's nodes work side by side. The requests to one run in turn, so that other clients get theirs.
    pub(super) async fn for_each_part<'k, I: AsRef<Key<'k>>, T>(
        &self,
        items: &[I],
        weight: impl Fn(&I) -> usize,
        ask: impl Fn(&Part<'_, I>, &RedisSession, &mut Pipeline),
        read: impl Fn(&Part<'_, I>, Vec<Value>) -> Result<Vec<T>, StoreError>,
    ) -> PerKey<T> {
        self.in_parts(items, false, weight, ask, read).await
    }

    /// The same, where `ask` reads the keys' values, which Redis notes as an access.
    pub(super) async fn for_each_read<'k, I: AsRef<Key<'k>>, T>(
        &self,
        items: &[I],
        weight: impl Fn(&I) -> usize,
        ask: impl Fn(&Part<'_, I>, &RedisSession, &mut Pipeline),
        read: impl Fn(&Part<'_, I>, Vec<Value>) -> Result<Vec<T>, StoreError>,
    ) -> PerKey<T> {
        self.touching(items, self.in_parts(items, false, weight, ask, read)).await
    }

    /// The same, where `ask` passes the part's keys to a script.
    pub(super) async fn for_each_script<'k, I: AsRef<Key<'k>>, T>(
        &self,
        items: &[I],
        weight: impl Fn(&I) -> usize,
        ask: impl Fn(&Part<'_, I>, &RedisSession, &mut Pipeline),
        read: impl Fn(&Part<'_, I>, Vec<Value>) -> Result<Vec<T>, StoreError>,
    ) -> PerKey<T> {
        self.touching(items, self.in_parts(items, true, weight, ask, read)).await
    }

    async fn in_parts<'k, I: AsRef<Key<'k>>, T>(
        &self,
        items: &[I],
        is_script: bool,
        weight: impl Fn(&I) -> usize,
        ask: impl Fn(&Part<'_, I>, &RedisSession, &mut Pipeline),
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
        order.sort_by_key(|&index| items[index].as_ref().bucket);
        let sorted: Vec<&I> = order.iter().map(|&index| &items[index]).collect();
        let one_by_one = is_script && session.dialect.literal_keys;
        let (requests, ranges) =
            (Requests { store: self, session: &session, one_by_one, weight, ask, read }, session.ranges());
        let mut nodes = Vec::new();
        for items in sorted.chunk_by(|a, b| ranges.are_together(self.slot(a.as_ref()), self.slot(b.as_ref()))) {
            nodes.push(requests.on_node(items));
        }
        let answers = join_all(nodes).await;
        let mut placed: Vec<Option<Result<T, StoreError>>> = items.iter().map(|_| None).collect();
        for (&index, answer) in order.iter().zip(answers.into_iter().flatten()) {
            placed[index] = Some(answer);
        }
        placed.into_iter().flatten().collect()
    }
}

struct Requests<'a, Weight, Ask, Read> {
    store: &'a Store,
    session: &'a RedisSession,
    one_by_one: bool,
    weight: Weight,
    ask: Ask,
    read: Read,
}

impl<Weight, Ask, Read> Requests<'_, Weight, Ask, Read> {
    fn slot<'k>(&self, item: &impl AsRef<Key<'k>>) -> u16 {
        self.store.slot(item.as_ref())
    }

    /// Slots share requests until one fails. Slots may be moving then, so each goes its own way.
    async fn on_node<'k, I: AsRef<Key<'k>>, T>(&self, mut items: &[&I]) -> PerKey<T>
    where
        Weight: Fn(&I) -> usize,
        Ask: Fn(&Part<'_, I>, &RedisSession, &mut Pipeline),
        Read: Fn(&Part<'_, I>, Vec<Value>) -> Result<Vec<T>, StoreError>,
    {
        let mut answers = Vec::new();
        let is_shared = matches!(items, [first, .., last] if self.slot(first) != self.slot(last));
        if is_shared && let Err(error) = self.send(&mut items, &mut answers).await {
            self.session.forget_ranges();
            // A node that is silent would only keep the other nodes' keys waiting once more.
            if error.redial {
                answers.extend(std::mem::take(&mut items).iter().map(|_| Err(error.clone())));
            }
        }
        let mut slots = Vec::new();
        for mut items in items.chunk_by(|a, b| self.slot(a) == self.slot(b)) {
            slots.push(async move {
                let mut answers = Vec::with_capacity(items.len());
                if let Err(error) = self.send(&mut items, &mut answers).await {
                    answers.extend(items.iter().map(|_| Err(error.clone())));
                }
                answers
            });
        }
        let slots = join_all(slots).await;
        answers.extend(slots.into_iter().flatten());
        answers
    }

    /// Takes each item that is answered off `items`, and stops at the first failure. Each request
    /// is weighed when its turn comes, since the one before may have shown how large values are.
    async fn send<'k, I: AsRef<Key<'k>>, T>(&self, items: &mut &[&I], answers: &mut PerKey<T>) -> Result<(), StoreError>
    where
        Weight: Fn(&I) -> usize,
        Ask: Fn(&Part<'_, I>, &RedisSession, &mut Pipeline),
        Read: Fn(&Part<'_, I>, Vec<Value>) -> Result<Vec<T>, StoreError>,
    {
        while let Some(first) = items.first() {
            let mut total = 0;
            let fits = items.iter().position(|item| {
                total += (self.weight)(item);
                total > REQUEST_WEIGHT
            });
            let (load, mut parts, mut taken) = (&items[..fits.unwrap_or(items.len()).max(1)], Vec::new(), 0);
            for run in load.chunk_by(|a, b| !self.one_by_one && self.slot(a) == self.slot(b)) {
                taken += run.len();
                let (slot, next_slot) = (self.slot(run[0]), items.get(taken).map(|item| self.slot(item)));
                parts.push((Part { items: run, slot, last: Some(slot) != next_slot }, 0));
            }
            let pipeline = || {
                let mut pipeline = Pipeline::with_capacity(2 * parts.len());
                for (part, commands) in &mut parts {
                    let before = pipeline.len();
                    (self.ask)(part, self.session, &mut pipeline);
                    *commands = pipeline.len() - before;
                }
                pipeline
            };
            let mut replies = self.session.run(self.slot(first), pipeline).await?.into_iter();
            for (part, commands) in parts {
                let read = (self.read)(&part, replies.by_ref().take(commands).collect())?;
                if read.len() != part.items.len() {
                    return Err(StoreError::unexpected_reply());
                }
                *items = &items[read.len()..];
                answers.extend(read.into_iter().map(Ok));
            }
        }
        Ok(())
    }
}
