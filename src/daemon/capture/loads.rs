//! The keys that are being loaded, and those whose loads were given up.

use std::{
    collections::{HashMap, VecDeque},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    commands::Effect,
    load::{Load, Progress, Touch},
    outcome::{CaptureError, Written, likely_keys},
};
use crate::model::millis;

/// For how long the app's late writes are kept from a key whose load was given up.
const LATE_WRITES: Duration = Duration::from_secs(120);
/// The most loads of one key that are dropped because they may hold a late write.
const MOST_DOUBTS: u8 = 3;
/// How many of the last reads are kept, to name them in a message, and how many bytes of each name.
const READS_KEPT: (usize, usize) = (64, 200);

/// A load whose request the app may still be working on. What it writes then is old, and we caused it.
struct Abandoned {
    load: Arc<Load>,
    until: Instant,
    doubts: u8,
}

/// Whether the app is done with a load.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Finished,
    /// It has replied, but may yet answer its miss with a write.
    Unanswered,
    /// It is probably still at work.
    GivenUp,
}

#[derive(Default)]
struct Registry {
    active: HashMap<Vec<u8>, Arc<Load>>,
    abandoned: HashMap<Vec<u8>, Abandoned>,
    reads: VecDeque<(Instant, Vec<u8>)>,
    /// Connections on which Redis has taken a command.
    clients: usize,
    last_client_left: Option<Instant>,
    last_refused_login: Option<Instant>,
}

pub(super) struct Loads {
    address: SocketAddr,
    /// keepwarm's Redis database. A key of the same name in another one is another key.
    pub database: i64,
    registry: Mutex<Registry>,
    released: Notify,
}

impl Loads {
    pub fn new(address: SocketAddr, database: i64) -> Self {
        Self { address, database, registry: Mutex::default(), released: Notify::new() }
    }

    /// Starts to swap `key` for `scratch`, for at most `time`. It waits for another load of that key to end.
    pub async fn begin(self: &Arc<Self>, key: &[u8], scratch: &str, time: Duration) -> Result<Swap, CaptureError> {
        let give_up = Instant::now() + time;
        loop {
            let released = self.released.notified();
            if let Some(load) = self.try_begin(key, scratch, time) {
                return Ok(Swap { loads: self.clone(), load });
            }
            tokio::time::timeout_at(give_up, released).await.map_err(|_| CaptureError::Busy)?;
        }
    }

    fn try_begin(&self, key: &[u8], scratch: &str, time: Duration) -> Option<Arc<Load>> {
        let (mut registry, began) = (self.registry.lock(), Instant::now());
        if registry.active.contains_key(key) {
            return None;
        }
        let in_doubt = registry.abandoned.get(key).is_some_and(|late| late.until > began && late.doubts > 0);
        let progress = Mutex::new(Progress { in_doubt, ..Progress::default() });
        let (key, scratch) = (key.to_vec(), scratch.to_owned());
        let load = Arc::new(Load { key, scratch, deadline: began + time, began, progress, changed: Notify::new() });
        registry.active.insert(load.key.clone(), load.clone());
        Some(load)
    }

    /// The load to whose scratch key a command on `key` must go, if there is one.
    pub fn touch(&self, key: &[u8], effect: Effect, database: i64) -> Option<Touch> {
        let (mut registry, now) = (self.registry.lock(), Instant::now());
        let active = registry.active.get(key).cloned();
        if database != self.database {
            active?.progress.lock().other_database = Some(database);
            return None;
        }
        let is_write = matches!(effect, Effect::Set | Effect::Edit | Effect::Expire);
        let abandoned = registry.abandoned.get_mut(key).filter(|late| late.until > now);
        let (load, is_late) = match (active, abandoned) {
            // Nobody has missed in this load yet, so the write answers an earlier miss.
            (Some(load), Some(late)) if is_write && load.is_untouched() => (late.load.clone(), true),
            (Some(load), _) => (load, false),
            (None, Some(late)) if is_write || effect == Effect::Any => (late.load.clone(), true),
            (None, _) => return None,
        };
        load.progress.lock().under_way += 1;
        Some(Touch { load, is_late, lost: false })
    }

    /// Whether a command on `key` may concern a load.
    pub fn concerns(&self, key: &[u8]) -> bool {
        let registry = self.registry.lock();
        registry.active.contains_key(key) || registry.abandoned.contains_key(key)
    }

    pub fn note_read(&self, key: &[u8]) {
        let mut registry = self.registry.lock();
        if !registry.active.is_empty() {
            registry.reads.truncate(READS_KEPT.0 - 1);
            registry.reads.push_front((Instant::now(), key[..key.len().min(READS_KEPT.1)].to_vec()));
        }
    }

    pub fn note_refused_login(&self) {
        self.registry.lock().last_refused_login = Some(Instant::now());
    }

    pub fn client_came(&self) {
        self.registry.lock().clients += 1;
    }

    pub fn client_left(&self) {
        let mut registry = self.registry.lock();
        (registry.clients, registry.last_client_left) = (registry.clients - 1, Some(Instant::now()));
    }

    pub fn has_had_clients(&self) -> bool {
        let registry = self.registry.lock();
        registry.clients > 0 || registry.last_client_left.is_some()
    }

    /// Stops the swap.
    fn end(&self, registry: &mut Registry, load: &Arc<Load>, ending: Ending) {
        if !registry.active.get(&load.key).is_some_and(|active| Arc::ptr_eq(active, load)) {
            return;
        }
        registry.active.remove(&load.key);
        self.released.notify_waiters();
        let (progress, now) = (load.progress.lock(), Instant::now());
        if progress.failure == Some(CaptureError::LateWrite)
            && let Some(late) = registry.abandoned.get_mut(&load.key)
        {
            late.doubts = late.doubts.saturating_sub(1);
        }
        // Of several requests that missed, only ours is known to be over.
        if progress.missed_by.len() > usize::from(ending == Ending::Finished) {
            if registry.abandoned.len() == registry.abandoned.capacity() {
                registry.abandoned.retain(|_, late| late.until > now);
            }
            let earlier = registry.abandoned.get(&load.key).filter(|late| late.until > now);
            let doubts = (earlier.map_or(0, |late| late.doubts) + u8::from(ending == Ending::GivenUp)).min(MOST_DOUBTS);
            registry
                .abandoned
                .insert(load.key.clone(), Abandoned { load: load.clone(), until: now + LATE_WRITES, doubts });
        }
    }

    /// Why the scratch key has no value.
    fn explain(&self, registry: &Registry, load: &Load, progress: &Progress, id: &str) -> CaptureError {
        let during = |moment: Option<Instant>| moment.is_some_and(|moment| moment >= load.began);
        match progress.other_database {
            _ if progress.deleted => CaptureError::Deleted,
            _ if !progress.missed_by.is_empty() => CaptureError::WroteNothing,
            Some(theirs) => CaptureError::OtherDatabase { theirs, ours: self.database },
            None if registry.clients > 0 || during(registry.last_client_left) => {
                let read = registry.reads.iter().rev().filter(|(at, _)| *at >= load.began).map(|(_, key)| &key[..]);
                CaptureError::NeverRead {
                    key: String::from_utf8_lossy(&load.key).into(),
                    others: likely_keys(read, id),
                }
            }
            None if during(registry.last_refused_login) => CaptureError::NotLoggedIn,
            None => CaptureError::PortUnused(self.address),
        }
    }
}

/// Swaps one key's name for as long as it lives. Dropping it gives the load up.
pub(super) struct Swap {
    loads: Arc<Loads>,
    load: Arc<Load>,
}

impl Swap {
    pub fn deadline(&self) -> Instant {
        self.load.deadline
    }

    /// The app has replied. Waits until it has finished the value, or has not begun one within `patience`.
    pub async fn settle(self, id: &str, patience: Duration) -> Result<Written, CaptureError> {
        let replied = Instant::now();
        loop {
            match self.try_settle(id, replied, patience) {
                Ok(outcome) => return outcome,
                Err(wait) => _ = tokio::time::timeout_at(wait, self.load.changed.notified()).await,
            }
        }
    }

    /// The outcome, or until when to wait for it.
    fn try_settle(
        &self,
        id: &str,
        replied: Instant,
        patience: Duration,
    ) -> Result<Result<Written, CaptureError>, Instant> {
        let (mut registry, load, now) = (self.loads.registry.lock(), &self.load, Instant::now());
        let progress = load.progress.lock();
        let ready = progress.settles_at(replied, patience, load.deadline);
        let outcome = match (&progress.failure, progress.value) {
            _ if now < ready && now < load.deadline => return Err(ready.min(load.deadline)),
            _ if now < ready => Err(CaptureError::HalfBuilt),
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(draft)) => Ok(Written { ttl: draft.expires.map(|at| millis(at - now)) }),
            (None, None) => Err(self.loads.explain(&registry, load, &progress, id)),
        };
        drop(progress);
        let ending = match outcome {
            Err(CaptureError::HalfBuilt) => Ending::GivenUp,
            Err(CaptureError::WroteNothing) => Ending::Unanswered,
            _ => Ending::Finished,
        };
        self.loads.end(&mut registry, load, ending);
        Ok(outcome)
    }

    /// The app has answered with a failure, and so has stopped working on the key.
    pub fn cancel(self) {
        self.loads.end(&mut self.loads.registry.lock(), &self.load, Ending::Finished);
    }
}

impl Drop for Swap {
    fn drop(&mut self) {
        self.loads.end(&mut self.loads.registry.lock(), &self.load, Ending::GivenUp);
    }
}
