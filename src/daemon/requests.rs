//! Follows the `keepwarm:requests` stream, and hands each key to its group.
//!
//! There is no consumer group. Every replica reads every entry, so none is lost with a replica or
//! taken by another team's service. The key's lock and record decide who loads it.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::{
    config::Shard,
    driver::{Routes, route_of},
    metrics::{Metrics, RequestCounters},
};
use crate::{
    model::Millis,
    store::{EntryId, Request, Store, StoreError},
};

const POLL: Duration = Duration::from_millis(100);
const TRIM_EVERY: Duration = Duration::from_secs(1);
/// A stream that has had no entry for this long is read and trimmed less often.
const IDLE_AFTER: Duration = Duration::from_secs(600);
const IDLE_FACTOR: u32 = 3;
/// Each refusal is an entry in the server's ACL log.
const AFTER_REFUSAL: Duration = Duration::from_secs(10);
const LOG_AGAIN: Duration = Duration::from_secs(300);
const PAGE: usize = 1000;

pub struct Follower {
    store: Store,
    shard: Shard,
    routes: watch::Receiver<Routes>,
    counters: RequestCounters,
    read: EntryId,
    /// Entries up to this one have been counted, and are being read again.
    counted: EntryId,
    trimmed_at: Option<Instant>,
    delivered_at: Option<Instant>,
    logged_at: Option<Instant>,
}

impl Follower {
    pub fn new(store: Store, shard: Shard, routes: watch::Receiver<Routes>, metrics: &Metrics) -> Self {
        let (read, counted) = Default::default();
        Self {
            store,
            shard,
            routes,
            counters: metrics.reload_requests(),
            read,
            counted,
            trimmed_at: None,
            delivered_at: None,
            logged_at: None,
        }
    }

    /// Never returns. It starts at the oldest entry, for those that came while no service ran.
    pub async fn run(mut self) {
        loop {
            let rest = match self.catch_up().await {
                Err(error) if error.is_refusal() => {
                    self.warn(format_args!("cannot be followed: {error}"));
                    AFTER_REFUSAL
                }
                _ => POLL * self.slowness(),
            };
            tokio::time::sleep(rest).await;
        }
    }

    fn slowness(&self) -> u32 {
        if self.delivered_at.is_some_and(|at| at.elapsed() < IDLE_AFTER) { 1 } else { IDLE_FACTOR }
    }

    async fn catch_up(&mut self) -> Result<(), StoreError> {
        // A group whose settings have changed has a new inbox.
        if self.routes.has_changed().unwrap_or(false) {
            self.read = EntryId::default();
        }
        let routes = self.routes.borrow_and_update().clone();
        loop {
            let page = self.store.requests_after(self.read, PAGE).await?;
            page.iter().for_each(|request| self.deliver(request, &routes));
            routes.iter().for_each(|route| route.inbox.wake_for_requests());
            if page.len() < PAGE {
                break;
            }
        }
        if self.trimmed_at.is_none_or(|at| at.elapsed() >= TRIM_EVERY * self.slowness()) {
            self.trimmed_at = Some(Instant::now());
            // A stream that was deleted, or one on a new primary, can start again below what was read.
            if self.store.trim_requests().await?.is_some_and(|newest| newest < self.read) {
                (self.read, self.counted) = Default::default();
            }
        }
        Ok(())
    }

    fn deliver(&mut self, request: &Request, routes: &Routes) {
        self.delivered_at = Some(Instant::now());
        let is_new = request.id > self.counted;
        (self.read, self.counted) = (request.id, self.counted.max(request.id));
        // The id is the time of the request, unless the app chose one from the future.
        let since = Millis::try_from(request.id.0).unwrap_or(Millis::MAX).min(self.store.now()) + 1;
        let mut bad = request.keys.is_empty();
        for key in &request.keys {
            let Ok(key) = str::from_utf8(key) else {
                bad = true;
                continue;
            };
            let counter = match route_of(routes, key) {
                None => &self.counters.unknown,
                Some((id, _)) if !self.shard.owns(&id) => continue,
                Some((id, route)) if route.inbox.request(&id, since) => &self.counters.accepted,
                Some(_) => &self.counters.dropped,
            };
            counter.inc_by(is_new.into());
        }
        if bad && is_new {
            self.counters.bad.inc();
            self.warn(format_args!("entry {} is skipped: it needs a field `key`, with UTF-8 text", request.id));
        }
    }

    fn warn(&mut self, problem: std::fmt::Arguments<'_>) {
        if self.logged_at.is_none_or(|at| at.elapsed() >= LOG_AGAIN) {
            self.logged_at = Some(Instant::now());
            tracing::warn!("keepwarm:requests {problem}");
        }
    }
}
