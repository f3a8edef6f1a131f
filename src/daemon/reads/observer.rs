//! Takes samples of keys, and holds each back until keepwarm's own touches before it are known.

use std::collections::{HashMap, HashSet, VecDeque};

use super::heat::{CLOCK_LAG, OwnTouches, Sample};
use crate::{
    model::{Millis, duration},
    store::{Access, IsLfu, Store, StoreError, TOUCHES_DELAY, TOUCHES_LIFE, Touches, key_hash},
};

/// Keys in one request. A sample's instants are those of its request, so that has to be quick.
const AT_ONCE: usize = 500;

/// `T` says what a sample is for.
pub struct Observer<T> {
    store: Store,
    is_lfu: IsLfu,
    waiting: VecDeque<Request<T>>,
    /// The last entry of the stream that was read, and when.
    last_entry: Option<String>,
    read_at: Millis,
    /// Touches that began after the last sample that was given out.
    upcoming: Vec<Touches>,
    /// By the hash of each key that is sampled, and for touches of unnamed keys.
    own: HashMap<u32, OwnTouches>,
    any: OwnTouches,
}

struct Request<T> {
    asked: Millis,
    answered: Millis,
    keys: Vec<(T, u32, Access)>,
}

/// Sleeps until a moment of a later second at which Redis's own clock is surely in the same second. It is a random
/// one, so that samples cannot keep falling just after a refresh.
pub async fn next_tick(store: &Store, seconds: Millis) {
    let into_second = fastrand::i64(CLOCK_LAG + 50..750);
    tokio::time::sleep(duration(seconds * 1000 - store.now().rem_euclid(1000) + into_second)).await;
}

impl<T> Observer<T> {
    pub fn new(store: Store) -> Self {
        let (waiting, upcoming, own, any) = Default::default();
        Self { store, is_lfu: IsLfu::default(), waiting, last_entry: None, read_at: 0, upcoming, own, any }
    }

    /// Takes a sample of each named key. It fails if none could be taken: on a Cluster, some nodes may be down.
    pub async fn sample(&mut self, keys: Vec<(T, String)>) -> Result<(), StoreError> {
        let (mut keys, mut failure, mut worked) = (keys.into_iter().peekable(), None, false);
        while keys.peek().is_some() {
            let (purposes, names): (Vec<T>, Vec<String>) = keys.by_ref().take(AT_ONCE).unzip();
            let (names, asked) = (names.iter().map(String::as_str).collect::<Vec<_>>(), self.store.now());
            let accesses = self.store.accesses(&names, &self.is_lfu).await;
            let mut request = Request { asked, answered: self.store.now(), keys: Vec::with_capacity(names.len()) };
            for ((purpose, name), access) in purposes.into_iter().zip(names).zip(accesses) {
                match access {
                    Ok(access) => request.keys.push((purpose, key_hash(name.as_bytes()), access)),
                    Err(error) => failure = Some(error),
                }
            }
            request.keys.iter().for_each(|(_, hash, _)| _ = self.own.entry(*hash).or_default());
            worked |= !request.keys.is_empty();
            if !worked {
                break;
            }
            self.waiting.push_back(request);
        }
        failure.filter(|_| !worked).map_or(Ok(()), Err)
    }

    /// The samples that have waited long enough, in order. It has to be called every few seconds.
    pub async fn finished(&mut self) -> Result<Vec<(T, Sample)>, StoreError> {
        let now = self.store.now();
        let touches = self.store.touches_after(&mut self.last_entry).await.inspect_err(|_| self.waiting.clear())?;
        self.upcoming.extend(touches);
        if now > self.read_at + TOUCHES_LIFE - TOUCHES_DELAY {
            // Some entries may be gone, and after a failover the ids may have started lower.
            let until = now - TOUCHES_LIFE + TOUCHES_DELAY;
            self.upcoming.push(Touches { from: self.read_at, until, keys: None });
            self.last_entry = None;
        }
        self.read_at = now;

        let mut samples = Vec::new();
        while let Some(request) = self.waiting.pop_front_if(|request| request.answered + TOUCHES_DELAY <= now) {
            let Request { asked, answered, keys } = request;
            self.take_in_touches(answered);
            samples.extend(keys.into_iter().map(|(purpose, hash, access)| {
                let own = self.own.get(&hash).copied().unwrap_or_default();
                let own = OwnTouches { count: own.count + self.any.count, until: own.until.max(self.any.until) };
                (purpose, Sample { asked, answered, access, own })
            }));
        }
        self.take_in_touches(self.waiting.front().map_or(now, |request| request.answered));
        Ok(samples)
    }

    fn take_in_touches(&mut self, begun_by: Millis) {
        for touches in self.upcoming.extract_if(.., |touches| touches.from <= begun_by) {
            let add = |own: &mut OwnTouches| (own.count, own.until) = (own.count + 1, own.until.max(touches.until));
            match &touches.keys {
                Some(keys) => keys.iter().for_each(|hash| _ = self.own.get_mut(hash).map(add)),
                None => add(&mut self.any),
            }
        }
    }

    /// Forgets every key but these, and those whose samples are waiting.
    pub fn retain(&mut self, names: impl Iterator<Item = String>) {
        let waiting = self.waiting.iter().flat_map(|request| &request.keys).map(|(_, hash, _)| *hash);
        let wanted: HashSet<u32> = names.map(|name| key_hash(name.as_bytes())).chain(waiting).collect();
        self.own.retain(|hash, _| wanted.contains(hash));
    }
}
