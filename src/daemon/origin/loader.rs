//! One group's way to its origin, and the [`Loader`] of each of its batches.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    Fault, Fetcher, Limiter,
    breaker::{Breaker, Probe},
};
use crate::{
    daemon::config::LoadConfig,
    model::{Loaded, Millis, Timing},
    refresh::Loader,
    store::StoreError,
};

/// The most requests spent on finding the ids that make a batch fail.
const MOST_SPLITS: usize = 32;
/// Where a request takes one id, a batch has as many as take about this long, in microseconds.
const SERIAL_BATCH: u64 = 50_000;

/// More newly bad rows than this, with no good one between them, are a fault of the query.
const MOST_BAD_IN_A_ROW: usize = 8;
const BAD_ROWS_KEPT: usize = 10_000;

/// The ids that have failed on their own.
#[derive(Default)]
struct BadRows {
    known: HashSet<u64>,
    in_a_row: usize,
}

impl BadRows {
    /// Notes a failure. Retries of known ids never count, however many come between two good loads.
    fn is_epidemic(&mut self, ids: &[&str]) -> bool {
        if self.known.len() >= BAD_ROWS_KEPT {
            self.known.clear();
        }
        let is_new = ids.iter().any(|id| self.known.insert(xxhash_rust::xxh3::xxh3_64(id.as_bytes())));
        self.in_a_row += usize::from(is_new);
        is_new && self.in_a_row > MOST_BAD_IN_A_ROW
    }
}

pub struct GroupLoader {
    limiter: Arc<Limiter>,
    fetcher: Fetcher,
    batch_size: usize,
    /// The group's share of the origin's concurrency.
    slots: Arc<Semaphore>,
    breaker: Breaker,
    bad_rows: Mutex<BadRows>,
    longest_wait: Millis,
    /// How long a request has lately taken, with its wait for the budget, in microseconds.
    pace: AtomicU64,
}

impl GroupLoader {
    /// With `shared`, other groups use the origin too, and one request at a time is left for them.
    pub fn new(limiter: Arc<Limiter>, source: &LoadConfig, timing: &Timing, shared: bool) -> Result<Self, String> {
        let slots = (limiter.config.concurrency - usize::from(shared)).max(1);
        Ok(Self {
            fetcher: limiter.origin.fetcher(source)?,
            batch_size: source.batch_size,
            slots: Arc::new(Semaphore::new(slots)),
            breaker: Breaker::default(),
            bad_rows: Mutex::default(),
            longest_wait: (timing.refresh_ahead / 4).clamp(250, 5000),
            pace: AtomicU64::new(SERIAL_BATCH),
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

    /// Waits until a batch may start. Choose its keys afterwards, so that they are the most urgent then.
    pub async fn admit(self: Arc<Self>) -> Permit {
        let own_slot = self.slots.clone().acquire_owned().await.ok();
        let own_probe = self.breaker.pass().await;
        let slot = self.limiter.slots.clone().acquire_owned().await.ok();
        let probe = self.limiter.breaker.pass().await;
        drop(self.limiter.line.lock().await);
        let capacity = match self.fetcher.max_ids() {
            1 if own_probe.is_none() && probe.is_none() && self.batch_size > 1 => {
                ((SERIAL_BATCH / self.pace.load(Relaxed).max(1)) as usize).clamp(1, self.batch_size.min(100))
            }
            most => most,
        };
        let permits = Mutex::new(Some(([own_slot, slot], [own_probe, probe])));
        Permit { group: self, capacity, permits, paid: AtomicBool::new(false) }
    }
}

type Permits = ([Option<OwnedSemaphorePermit>; 2], [Option<Probe>; 2]);

/// Leave to load one batch.
pub struct Permit {
    group: Arc<GroupLoader>,
    /// The most keys for the batch.
    pub capacity: usize,
    permits: Mutex<Option<Permits>>,
    /// The next request's budget is already spent.
    paid: AtomicBool,
}

impl Loader for Permit {
    async fn ready(&self) -> Result<(), StoreError> {
        self.group.limiter.spend().await?;
        self.paid.store(true, Relaxed);
        Ok(())
    }

    async fn load(&self, ids: &[&str]) -> Vec<Loaded> {
        let group = &*self.group;
        let mut answers = Vec::with_capacity(ids.len());
        let mut pending: Vec<&[&str]> = group.fetcher.requests(ids).into_iter().rev().collect();
        let (mut splits, mut stopped) = (0, None::<String>);
        while let Some(ids) = pending.pop() {
            let start = Instant::now();
            if stopped.is_none() && !self.paid.swap(false, Relaxed) {
                stopped = group.limiter.spend().await.err().map(|error| error.to_string());
            }
            if let Some(reason) = &stopped {
                answers.extend(ids.iter().map(|_| Loaded::Failed(reason.clone())));
                continue;
            }
            let reply = group.limiter.request(group.fetcher.fetch(ids), group.longest_wait).await;
            group.pace.store((group.pace.load(Relaxed) * 3 + start.elapsed().as_micros() as u64) / 4, Relaxed);
            match reply {
                Ok(loaded) => {
                    group.breaker.succeeded();
                    group.bad_rows.lock().in_a_row = 0;
                    answers.extend(loaded);
                }
                Err(error) if error.fault == Fault::Data && ids.len() > 1 && splits < MOST_SPLITS => {
                    splits += 1;
                    let (first, second) = ids.split_at(ids.len() / 2);
                    pending.extend([second, first]);
                }
                Err(error) => {
                    // A bad row that has been singled out is no reason to hold up the others.
                    if error.fault != Fault::Data || ids.len() > 1 || group.bad_rows.lock().is_epidemic(ids) {
                        group.breaker.failed(group.longest_wait);
                    }
                    let reason = format!("origin {}: {error}", group.limiter.config.name);
                    answers.extend(ids.iter().map(|_| Loaded::Failed(reason.clone())));
                    stopped = (group.breaker.is_holding() || group.limiter.breaker.is_holding()).then_some(reason);
                }
            }
        }
        answers
    }

    fn done(&self) {
        self.permits.lock().take();
    }
}
