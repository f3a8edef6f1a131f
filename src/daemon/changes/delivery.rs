//! Hands a group's changes to its scheduler.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout_at},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    expand::Expander,
    following::{Change, Following, wait_for_redis},
    handover::Handover,
};
use crate::{
    daemon::{
        config::{ChangeSource, Shard},
        driver::{Route, Routes, route_of},
        metrics::ChangeCounters,
        scheduler::{Event, RowChanges},
    },
    model::{Millis, duration, millis},
    store::Store,
};

/// Changes that come within this time of each other share a batch.
const SPACING: Duration = Duration::from_millis(15);
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);
/// Replicas' readings of Redis's clock differ by less than this.
const CLOCK_ERROR: Millis = 2;
/// A replica that sees a change this much later than the first loads its keys again.
const REMEMBERED: Millis = 30_000;

pub struct Delivery {
    following: Arc<Following>,
    route: Route,
    routes: watch::Receiver<Routes>,
    shard: Shard,
    expander: Expander,
    handovers: Vec<Handover>,
    counters: ChangeCounters,
    has_warned: bool,
}

impl Delivery {
    pub fn new(
        following: Arc<Following>,
        route: Route,
        routes: watch::Receiver<Routes>,
        shard: Shard,
        counters: ChangeCounters,
    ) -> Self {
        let replica = fastrand::u64(..);
        let handovers = following.entries.iter().map(|entry| {
            let settings = format!("{shard} {} {:?} {:?}", entry.origin.address, entry.source, entry.columns);
            Handover::new(replica, xxh3_64(settings.as_bytes()))
        });
        let (handovers, expander) = (handovers.collect(), Expander::new(route.group.spec.key.clone()));
        Self { following, route, routes, shard, expander, handovers, counters, has_warned: false }
    }

    /// Never returns.
    pub async fn run(mut self) {
        let mut announce_at = Instant::now();
        loop {
            let _ = timeout_at(announce_at, self.following.news.notified()).await;
            wait_for_redis(self.store()).await;
            let (began, (changes, runs)) = (Instant::now(), self.following.take());
            self.deliver(changes).await;
            let mut has_begun = false;
            self.handovers.iter_mut().zip(runs).for_each(|(handover, run)| has_begun |= handover.follow(run));
            self.counters.gaps.inc_by(has_begun.into());
            if has_begun || began >= announce_at {
                self.hand_over().await;
                announce_at = began + ANNOUNCE_EVERY;
            }
            sleep_until(began + SPACING).await;
        }
    }

    fn store(&self) -> &Store {
        self.route.refresher.store()
    }

    fn tell(&self, changes: RowChanges) {
        self.route.inbox.send(Event::Rows(changes));
    }

    async fn deliver(&mut self, changes: Vec<Change>) {
        if changes.is_empty() {
            return;
        }
        let instants = self.agree(&changes).await;
        let (mut hints, mut all_since) = (HashMap::<String, (Millis, bool)>::new(), None);
        for (change, since) in changes.into_iter().zip(instants) {
            all_since = all_since.max(change.hints.all.then_some(since));
            for (hint, is_new) in change.hints.ids {
                let known = hints.entry(hint).or_default();
                *known = (known.0.max(since), known.1 || is_new);
            }
        }

        self.counters.ids.inc_by(hints.len() as u64);
        self.counters.gaps.inc_by(all_since.is_some().into());

        let (mut listed, mut unlisted) = (Vec::new(), Vec::new());
        self.expander.set_listed(self.route.refresher.listed());
        for (hint, &(since, _)) in &hints {
            self.expander.expand(hint, |id, is_listed| match self.shard.owns(id) {
                true if is_listed => listed.push((id.to_owned(), since)),
                true => unlisted.push((id.to_owned(), since)),
                false => {}
            });
        }
        self.tell(RowChanges { ids: listed, all_since, told_at: 0 });
        let new = hints.iter().filter(|(_, (_, is_new))| *is_new).map(|(hint, _)| &**hint);
        tokio::join!(self.add_to_bloom_filter(new), self.deliver_those_in_redis(unlisted));
    }

    /// For each change, an instant at which queries could see it. Replicas all take that of the first of them, so
    /// the load of one satisfies the others. The commit's own time would not do: it is on another clock, and a
    /// commit can become visible much later.
    async fn agree(&mut self, changes: &[Change]) -> Vec<Millis> {
        let own = self.store().now() + CLOCK_ERROR;
        let names: Vec<u64> = changes.iter().map(|change| change.name).collect();
        let polls = self.following.entries.iter().map(|entry| match entry.source {
            ChangeSource::Query { every, .. } => millis(every),
            ChangeSource::Table(_) => 0,
        });
        let life = REMEMBERED + polls.max().unwrap_or(0);
        let agreed = self.store().first_seen(&self.route.group.spec.key, &names, own, life).await;
        if let Err(error) = &agreed
            && error.is_refusal()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(group = self.following.name, %error, "cannot share changes, so each replica loads them");
        }
        // A load that began sooner would not count.
        let latest = agreed.iter().flatten().max().map_or(own, |&latest| latest.min(own + CLOCK_ERROR));
        if let wait @ 1.. = latest - self.store().now() {
            sleep(duration(wait.min(2 * CLOCK_ERROR))).await;
        }
        agreed.unwrap_or_else(|_| vec![own; names.len()])
    }

    async fn add_to_bloom_filter(&self, hints: impl Iterator<Item = &str>) {
        if self.route.group.bloom.is_none() {
            return;
        }
        let ids: Vec<String> = hints.filter_map(|hint| self.expander.listed_id(hint)).collect();
        let own: Vec<&str> = ids.iter().map(String::as_str).filter(|id| self.shard.owns(id)).collect();
        if self.store().bloom_add(&self.route.group.spec.key, &own).await.is_err() {
            // That rebuilds the filter.
            self.tell(RowChanges { all_since: Some(self.store().now()), ..RowChanges::default() });
        }
    }

    /// A row's id can be any text, so it must not lead to the key of another group.
    async fn deliver_those_in_redis(&self, mut ids: Vec<(String, Millis)>) {
        let (routes, template) = (self.routes.borrow().clone(), &self.route.group.spec.key);
        let is_own = |id: &str| {
            let key = template.key(id);
            route_of(&routes, &key).is_some_and(|(own, route)| own == id && route.group.name == self.following.name)
        };
        for attempt in 0..3 {
            if ids.is_empty() {
                return;
            }
            sleep(Duration::from_secs(attempt)).await;
            wait_for_redis(self.store()).await;
            let exist = self.store().exist(&self.route.refresher.keys(ids.iter().map(|(id, _)| &**id))).await;
            let mut present = Vec::new();
            for (id, exists) in std::mem::take(&mut ids).into_iter().zip(exist) {
                match exists {
                    Ok(true) if is_own(&id.0) => present.push(id),
                    Err(error) if !error.is_refusal() => ids.push(id),
                    _ => {}
                }
            }
            if !present.is_empty() {
                self.tell(RowChanges { ids: present, all_since: None, told_at: 0 });
            }
        }
    }

    async fn hand_over(&mut self) {
        let (now, loaded_through) = (self.store().now(), self.route.summaries.borrow().changes_loaded_through);
        self.handovers.iter_mut().for_each(|handover| handover.loaded(loaded_through));
        let own: Vec<_> = self.handovers.iter().filter_map(|handover| handover.announcement(now)).collect();
        if own.is_empty() {
            return;
        }
        let followers = self.store().followers(&self.route.group.spec.key, &own).await.unwrap_or_default();
        let all_since = self.handovers.iter_mut().filter_map(|handover| handover.settle_gap(&followers)).max();
        // No change that was told so far has a later instant.
        let told_at = self.store().now() + 2 * CLOCK_ERROR;
        self.tell(RowChanges { ids: Vec::new(), all_since, told_at });
        self.handovers.iter_mut().for_each(|handover| handover.told(told_at));
    }
}
