//! One group's way to its origin.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Fault, Fetcher, Limiter, OriginError, Outage,
    breaker::Breaker,
    http::AppFetcher,
    independence::Independence,
    places::{Sharing, User},
};
use crate::{
    daemon::{
        capture::Port,
        config::{GroupConfig, LoadConfig, Request},
    },
    model::Millis,
};

/// Where a request takes one id, a batch has as many as take about this long, in microseconds.
const SERIAL_BATCH: u64 = 50_000;
const SUSPECTS_KEPT: usize = 10_000;

pub struct GroupLoader {
    name: String,
    pub(super) limiter: Arc<Limiter>,
    pub(super) fetcher: Fetcher,
    pub(super) user: Arc<User>,
    pub(super) breaker: Breaker,
    pub(super) independence: Independence,
    pub(super) longest_wait: Millis,
    batch_size: usize,
    /// The most ids whose answers are the same together as alone.
    ids_at_once: AtomicUsize,
    notice: OnceLock<String>,
    /// How many requests have worked.
    successes: AtomicU64,
    /// The ids that have failed on their own, by their hash, each with the count of successes when it first did.
    suspects: Mutex<HashMap<u64, u64>>,
    /// How long a request has lately taken, with its wait for the budget, in microseconds.
    pace: AtomicU64,
    pub(super) outage: Mutex<Option<Outage>>,
}

impl GroupLoader {
    pub fn new(
        limiter: Arc<Limiter>,
        group: &GroupConfig,
        source: &LoadConfig,
        sharing: Option<Sharing>,
        port: Option<Arc<Port>>,
    ) -> Result<Self, String> {
        let fetcher = match &source.request {
            Request::App(request) => Fetcher::App(AppFetcher::new(source, request, group.spec.timing, port)?.into()),
            _ => limiter.origin.fetcher(source)?,
        };
        Ok(Self {
            name: group.name.clone(),
            fetcher,
            user: Arc::new(User::new(sharing)),
            breaker: Breaker::default(),
            independence: Independence::new(source),
            longest_wait: (group.spec.timing.refresh_ahead / 4).clamp(250, 5000),
            batch_size: source.batch_size,
            ids_at_once: AtomicUsize::new(usize::MAX),
            notice: OnceLock::new(),
            successes: AtomicU64::new(0),
            suspects: Mutex::default(),
            pace: AtomicU64::new(SERIAL_BATCH),
            outage: Mutex::default(),
            limiter,
        })
    }

    pub fn fetcher(&self) -> &Fetcher {
        &self.fetcher
    }

    /// How many requests in a row have failed.
    pub fn failures(&self) -> u32 {
        self.breaker.failures().max(self.limiter.breaker.failures())
    }

    /// Why requests fail, unless the last one worked.
    pub fn outage(&self) -> Option<Outage> {
        let unreachable = self.limiter.unreachable.lock().clone();
        unreachable.map(|error| Outage { error, is_confirmed: true }).or_else(|| self.outage.lock().clone())
    }

    /// How many ids one request takes.
    pub fn max_ids(&self) -> usize {
        self.fetcher.max_ids().min(self.ids_at_once.load(Relaxed)).max(1)
    }

    /// Why requests take fewer ids than the settings say, once that is so.
    pub fn notice(&self) -> Option<&str> {
        self.notice.get().map(String::as_str)
    }

    /// How many keys a batch may have.
    pub(super) fn batch_size(&self, is_probe: bool) -> usize {
        match self.max_ids() {
            1 if !is_probe => {
                ((SERIAL_BATCH / self.pace.load(Relaxed).max(1)) as usize).clamp(1, self.batch_size.min(100))
            }
            most => most,
        }
    }

    /// Cuts `ids` into the ids of each request.
    pub(super) fn requests<'a, 'i>(&self, ids: &'a [&'i str]) -> impl Iterator<Item = &'a [&'i str]> {
        ids.chunks(self.ids_at_once.load(Relaxed)).flat_map(|ids| self.fetcher.requests(ids))
    }

    pub(super) fn limit_ids(&self, most: usize) {
        self.ids_at_once.fetch_min(most, Relaxed);
        self.notice.get_or_init(|| {
            let notice = match most {
                1 => "an id's answer depends on the other ids in its batch, as under a LIMIT, so ids are loaded one by one".into(),
                _ => format!("the origin answers for at most {most} ids at once, so batches are cut to that; set batch_size to it"),
            };
            tracing::warn!(group = self.name, "{notice}");
            notice
        });
    }

    pub(super) fn timed(&self, took: Duration) {
        self.pace.store((self.pace.load(Relaxed) * 3 + took.as_micros() as u64) / 4, Relaxed);
    }

    pub(super) fn succeeded(&self, ids: &[&str]) {
        self.breaker.succeeded();
        self.successes.fetch_add(1, Relaxed);
        *self.outage.lock() = None;
        if let [id] = ids {
            self.suspects.lock().remove(&xxh3_64(id.as_bytes()));
        }
    }

    /// Notes a failure that may be the origin's. One that no other group escapes is kept by the limiter.
    pub(super) fn note_outage(&self, error: &OriginError, is_confirmed: bool) {
        let mut outage = self.outage.lock();
        let is_confirmed = is_confirmed || outage.as_ref().is_some_and(|known| known.is_confirmed);
        *outage = (error.fault != Fault::Unreachable).then(|| Outage { error: error.clone(), is_confirmed });
    }

    /// Notes that `id` failed on its own. Returns whether other requests have worked since it first did,
    /// which shows that the id is at fault and not the origin.
    pub(super) fn failed_alone(&self, id: &str) -> bool {
        let (mut suspects, successes) = (self.suspects.lock(), self.successes.load(Relaxed));
        if suspects.len() >= SUSPECTS_KEPT {
            suspects.clear();
        }
        *suspects.entry(xxh3_64(id.as_bytes())).or_insert(successes) < successes
    }

    /// The places of the ids that have failed on their own.
    pub(super) fn suspects_among(&self, ids: &[&str]) -> Vec<usize> {
        let suspects = self.suspects.lock();
        let places = 0..if suspects.is_empty() { 0 } else { ids.len() };
        places.filter(|&at| suspects.contains_key(&xxh3_64(ids[at].as_bytes()))).collect()
    }
}
