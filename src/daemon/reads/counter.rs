//! Counts, for every group, the listed keys that the app reads and those that it does not.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
};

use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    heat::Heat,
    observer::{Observer, next_tick},
};
use crate::{
    daemon::{
        config::Shard,
        driver::{ReadCounts, Route, Routes},
    },
    model::{IdSet, Millis, duration},
    store::{AFTER_REFUSAL, Health, Store, StoreError},
};

/// In seconds.
const TICK: Millis = 3;
/// The most keys that are watched in one group, and in all.
const LARGEST_SAMPLE: usize = 2000;
const MOST_KEYS: usize = 20_000;
/// A key counts as read for a lifetime, but within these bounds, and for at least so many rounds of samples.
const WINDOW: (Millis, Millis) = (60_000, 3_600_000);
const ROUNDS_IN_A_WINDOW: Millis = 4;

pub struct ReadCounter {
    store: Store,
    shard: Shard,
    observer: Observer<(String, String)>,
    groups: BTreeMap<String, Group>,
    /// The group and the id of each key that is still to be sampled in this round.
    queue: Vec<(String, String)>,
    per_tick: usize,
    round: Millis,
    proved_at: Millis,
}

struct Group {
    route: Route,
    /// The ids that the sample was drawn from, and how many of them are this shard's.
    listed: Weak<IdSet>,
    total: usize,
    sample: HashMap<String, Heat>,
    unread_for: Millis,
}

impl Group {
    /// Draws by a hash of the id, so that an edit of the list leaves most of the sample as it is.
    fn draw_sample(&mut self, shard: Shard, most: usize) {
        let listed = self.route.refresher.listed();
        if self.listed.as_ptr() == Arc::as_ptr(&listed) {
            return;
        }
        let own = || listed.iter().filter(|id| shard == Shard::WHOLE || shard.owns(id));
        (self.listed, self.total) = (Arc::downgrade(&listed), own().count());
        let bound = (u64::MAX / self.total.max(1) as u64).saturating_mul(most as u64);
        let drawn = own().filter(|id| self.total <= most || xxh3_64_with_seed(id.as_bytes(), 1) <= bound);
        let mut before = std::mem::take(&mut self.sample);
        // Where discovery is the only source, a key is listed because it was read.
        let group = &self.route.group;
        let sources = group.lists.iter().filter(|list| !list.excludes).count() + group.ids.len();
        let new = if sources == 1 && group.discovery_window().is_some() { Heat::just_read() } else { Heat::default() };
        let entry = |id: &str| before.remove_entry(id).unwrap_or_else(|| (id.to_owned(), new.clone()));
        self.sample = drawn.map(entry).collect();
        // What was not read of another list says little of this one.
        if 2 * self.sample.values().filter(|heat| heat.samples > 0).count() < self.sample.len() {
            self.unread_for = 0;
        }
    }

    fn life(&self) -> Millis {
        self.route.summaries.borrow().timings.map_or(self.route.group.spec.timing.ttl, |(ttl, _)| ttl)
    }

    fn count(&mut self, round: Millis) {
        let discovery = self.route.group.discovery_window();
        let window = discovery.unwrap_or(self.life().clamp(WINDOW.0, WINDOW.1)).max(ROUNDS_IN_A_WINDOW * round);
        let read: IdSet =
            self.sample.iter().filter(|(_, it)| it.was_read_within(window)).map(|(id, _)| &**id).collect();
        // It takes two samples to see a read. Nor can a key that is not in Redis show one.
        let judged = || self.sample.values().filter(|heat| heat.samples >= 2 || heat.was_read_within(window));
        let can_show_reads = judged().any(|heat| !heat.is_absent()) || (discovery.is_some() && self.total == 0);
        self.unread_for = if read.is_empty() && can_show_reads { self.unread_for + TICK * 1000 } else { 0 };
        let sampled = judged().count();
        let share = read.len() as f64 / sampled.max(1) as f64;
        let estimate = ((share * self.total as f64).round() as usize).min(self.total);
        let (unread, unread_for) = (self.total - estimate, self.unread_for);
        let counts = ReadCounts { read: estimate, unread, sampled, window, unread_for, expiries_prevented: 0 };
        self.route.reads.set(Some(counts).filter(|_| sampled > 0 || self.total == 0), read);
    }
}

impl ReadCounter {
    pub fn new(store: Store, shard: Shard) -> Self {
        let observer = Observer::new(store.clone());
        let (groups, queue) = Default::default();
        Self { store, shard, observer, groups, queue, per_tick: 0, round: 0, proved_at: 0 }
    }

    /// Never returns.
    pub async fn run(mut self, mut routes: watch::Receiver<Routes>) {
        let mut was_refused = false;
        routes.mark_changed();
        loop {
            next_tick(&self.store, TICK).await;
            if routes.has_changed().unwrap_or(false) {
                let current = routes.borrow_and_update().clone();
                self.configure(&current);
            }
            if matches!(self.store.health(), Health::Up(_))
                && let Err(error) = self.tick().await
                && error.is_refusal()
            {
                if !std::mem::replace(&mut was_refused, true) {
                    tracing::info!(%error, "read and unread keys are not counted");
                }
                self.groups.values().for_each(|group| group.route.reads.set(None, IdSet::default()));
                self.proved_at = 0;
                tokio::time::sleep(duration(AFTER_REFUSAL)).await;
            }
        }
    }

    fn configure(&mut self, routes: &Routes) {
        let mut before = std::mem::take(&mut self.groups);
        for route in routes.iter().cloned() {
            let old = before.remove(&route.group.name).filter(|old| old.route.group.spec.key == route.group.spec.key);
            let (sample, unread_for) = old.map(|old| (old.sample, old.unread_for)).unwrap_or_default();
            let name = route.group.name.clone();
            self.groups.insert(name, Group { route, listed: Weak::new(), total: 0, sample, unread_for });
        }
    }

    async fn tick(&mut self) -> Result<(), StoreError> {
        // The policy can be changed while Redis runs.
        if self.store.now() > self.proved_at + AFTER_REFUSAL {
            self.store.prove_reads_show(false).await?;
            self.proved_at = self.store.now();
        }
        for ((group, id), sample) in self.observer.finished().await? {
            if let Some(heat) = self.groups.get_mut(&group).and_then(|group| group.sample.get_mut(&id)) {
                heat.add(sample, self.round);
            }
        }
        let most = (MOST_KEYS / self.groups.len().max(1)).clamp(4, LARGEST_SAMPLE);
        for group in self.groups.values_mut() {
            group.draw_sample(self.shard, most);
            group.count(self.round);
        }
        if self.queue.is_empty() {
            self.begin_round();
        }
        let due = self.queue.split_off(self.queue.len().saturating_sub(self.per_tick));
        let named = |(group, id): (String, String)| {
            let name = self.groups.get(&group)?.route.group.spec.key.key(&id);
            Some(((group, id), name))
        };
        self.observer.sample(due.into_iter().filter_map(named).collect()).await
    }

    fn begin_round(&mut self) {
        let keys = || self.groups.iter().flat_map(|(name, group)| group.sample.keys().map(move |id| (name, group, id)));
        self.queue = keys().map(|(name, _, id)| (name.clone(), id.clone())).collect();
        self.observer.retain(keys().map(|(_, group, id)| group.route.group.spec.key.key(id)));
        // Some services bill by the command. So it is one a second, and more only for long lists or many groups.
        let new = self.groups.values().flat_map(|group| group.sample.values()).filter(|heat| heat.samples < 2).count();
        let (keys, groups) = (self.queue.len(), self.groups.len().max(1));
        let to_catch_up = if 2 * new > keys { 4 + keys / groups / 5 } else { 0 };
        // Beside a key's refresh, one sample in each of its lives is little.
        let by_life = self.groups.values().map(|group| group.sample.len() as f64 * 1000.0 / group.life().max(1) as f64);
        let more = to_catch_up + (by_life.sum::<f64>() as usize).min(LARGEST_SAMPLE / TICK as usize);
        self.per_tick = TICK as usize * (1 + (keys / groups).saturating_sub(50) / 20 + groups / 200 + more);
        self.round = keys.div_ceil(self.per_tick).max(1) as Millis * TICK * 1000;
    }
}
