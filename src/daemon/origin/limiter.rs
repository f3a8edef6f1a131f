//! What stands between all groups and one origin: its concurrency, its budget and its breaker.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{sync::Mutex, time::Instant};

use super::{Fault, IdQuery, Origin, OriginError, breaker::Breaker, places::Places};
use crate::{
    daemon::{
        config::OriginConfig,
        metrics::{Metrics, OriginCounters},
    },
    model::Millis,
    store::{Store, StoreError},
};

/// The longest that a list's failure to reach the origin holds up loads.
const LIST_WAIT: Millis = 250;
/// From this rate on, a process pays for a hundredth of a second's requests at once, to spare Redis a call for each.
const IN_BLOCKS: f64 = 1000.0;

#[derive(Clone)]
pub enum Budget {
    /// Kept in Redis, for all replicas together.
    Shared(Store),
    /// For a command that must write nothing to Redis: half the rate, with no burst.
    Alone,
}

pub struct Limiter {
    pub config: Arc<OriginConfig>,
    pub origin: Origin,
    budget: Budget,
    has_spent: AtomicBool,
    /// What is left of the last block.
    prepaid: AtomicU32,
    pub(super) places: Arc<Places>,
    /// Held by whoever is first in line for the budget. It keeps a lone budget's next free moment.
    pub(super) line: Mutex<Instant>,
    pub(super) breaker: Breaker,
    counters: OriginCounters,
    /// Why the origin could not be reached, until it next answers.
    pub(super) unreachable: parking_lot::Mutex<Option<OriginError>>,
    /// When a request last ended.
    pub(super) used_at: parking_lot::Mutex<Instant>,
}

impl Limiter {
    pub fn new(config: &Arc<OriginConfig>, budget: Budget, metrics: &Metrics) -> Result<Self, String> {
        Ok(Self {
            origin: Origin::new(config)?,
            budget,
            has_spent: AtomicBool::new(false),
            prepaid: AtomicU32::new(0),
            places: Places::new(config.concurrency),
            line: Mutex::new(Instant::now()),
            breaker: Breaker::default(),
            counters: metrics.origin(&config.name),
            unreachable: None.into(),
            used_at: Instant::now().into(),
            config: config.clone(),
        })
    }

    /// Waits until the budget allows one more request, and spends it.
    pub async fn spend(&self) -> Result<(), StoreError> {
        let (address, rate) = (&self.config.address, self.config.max_requests_per_second);
        let Budget::Shared(store) = &self.budget else {
            let mut free = self.line.lock().await;
            tokio::time::sleep_until(*free).await;
            *free = Instant::now() + Duration::from_secs_f64(2.0 / rate);
            return Ok(());
        };
        let block = if rate < IN_BLOCKS { 1 } else { (rate / 100.0) as u32 };
        let pay = || store.spend(address, rate / f64::from(block), !self.has_spent.swap(true, Relaxed));
        let nobody_waits = self.line.try_lock().is_ok();
        if block == 1 && nobody_waits && pay().await?.is_none() {
            return Ok(());
        }
        // Only the first in line buys a block, so a process never holds more than one.
        let _first = self.line.lock().await;
        if self.prepaid.load(Relaxed) > 0 {
            self.prepaid.fetch_sub(1, Relaxed);
            return Ok(());
        }
        while let Some(wait) = pay().await? {
            // A little at random, so that no replica always comes first.
            let wait = wait.min(Duration::from_secs(1)) + Duration::from_micros(fastrand::u64(..2000));
            tokio::time::sleep(wait).await;
            self.counters.budget_wait.inc_by(wait.as_secs_f64());
        }
        self.prepaid.store(block - 1, Relaxed);
        Ok(())
    }

    /// Runs the query of a list, as one request.
    pub async fn ids(
        &self,
        query: IdQuery<'_>,
        each: impl FnMut(&str) -> ControlFlow<()> + Send,
    ) -> Result<(), String> {
        let _place = self.places.take(&Arc::default(), true).await;
        self.spend().await.map_err(|error| error.to_string())?;
        self.request(self.origin.ids(query, each), LIST_WAIT).await.map_err(|error| error.to_string())
    }

    /// Makes a request that has been paid for, and learns from how it went.
    pub async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, OriginError>>,
        longest_wait: Millis,
    ) -> Result<T, OriginError> {
        let timer = self.counters.duration.start_timer();
        let reply = request.await;
        timer.observe_duration();
        let fault = reply.as_ref().err().map(|error| error.fault);
        match fault {
            None => &self.counters.ok,
            Some(Fault::Timeout) => &self.counters.timeout,
            Some(Fault::Throttled(_)) => &self.counters.throttled,
            Some(_) => &self.counters.error,
        }
        .inc();
        *self.used_at.lock() = Instant::now();
        if fault != Some(Fault::Timeout) {
            *self.unreachable.lock() = reply.as_ref().err().filter(|error| error.fault == Fault::Unreachable).cloned();
        }
        match fault {
            Some(Fault::Throttled(Some(span))) => {
                self.breaker.failed(longest_wait);
                self.breaker.hold(span);
            }
            Some(Fault::Unreachable | Fault::Throttled(None)) => self.breaker.failed(longest_wait),
            // The fault of one group's request says nothing about the others'.
            _ => self.breaker.succeeded(),
        }
        reply
    }
}
