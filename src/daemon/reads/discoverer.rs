//! Fills the `discover` lists. One replica at a time does so for each, and leaves the ids in Redis for all.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use super::{
    observer::{Observer, next_tick},
    ranking::{Ranking, without_odd_ones},
};
use crate::{
    daemon::{
        config::{GroupConfig, ListSource, owner_of},
        driver::Routes,
        lists::identity,
    },
    model::{IdSet, Millis, duration},
    store::{Health, ListCopy, Scan, Store, StoreError},
};

/// The nanoseconds of a Redis node's time that all lists together may take in a second,
const SHARE: usize = 16_000_000;
/// and how much of that may go to keys that are already watched.
const WATCHING_SHARE: usize = SHARE / 3;
/// Estimates of Redis's time for one key, in nanoseconds.
const SCAN_COST: usize = 1100;
const SAMPLE_COST: usize = 1500;
const PAGE: usize = 500;
/// Another replica takes a list over this long after the last one has stopped.
const LEASE: Millis = 4000;
const AFTER_REFUSAL: Millis = 30_000;

pub struct Discoverer {
    store: Store,
    observer: Observer<(u128, String)>,
    token: String,
    /// By the list's identity.
    lists: BTreeMap<u128, Discovery>,
    scan: Scan,
    /// When the pass began, and how many keys it has gone over.
    pass: (Millis, usize),
    is_proved: bool,
    /// The second of the last tick.
    second: Millis,
}

struct Discovery {
    group: Arc<GroupConfig>,
    /// The groups that some of its keys may belong to, itself included.
    owners: Vec<Arc<GroupConfig>>,
    top: usize,
    window: Millis,
    /// `None` while another replica has the lease.
    work: Option<Work>,
}

struct Work {
    ranking: Ranking,
    /// The ids that are still to be sampled in this round, and how many are in a second.
    queue: Vec<String>,
    per_second: usize,
    round_began: Millis,
    round: Millis,
    /// The ids that are in Redis have been taken over.
    has_inherited: bool,
}

impl Discovery {
    /// The time between two samples of a key, unless there are too many for that.
    fn shortest_round(&self) -> Millis {
        (self.window / 10_000).clamp(1, 5) * 1000
    }

    /// The id of a key that is this group's, and is not watched yet.
    fn new_id(&self, name: &str) -> Option<String> {
        let (owner, id, checked) = owner_of(name, self.owners.iter(), |group| &group.id_pattern)?;
        let is_new = !self.work.as_ref()?.ranking.has(&id);
        (is_new && checked.is_ok() && owner.name == self.group.name).then(|| id.into_owned())
    }

    /// Ends a round: chooses the ids, stores them, and queues the next samples.
    async fn publish(&mut self, store: &Store, list: u128, most_per_second: usize) -> Result<(), StoreError> {
        let (shortest, pattern) = (self.shortest_round(), &self.group.id_pattern);
        let Some(work) = &mut self.work else { return Ok(()) };
        // After a flush the replicas put their copy back, which takes them a moment.
        if !work.has_inherited
            && let Some(ids) = store.read_list_copy(list).await?
        {
            let valid = ids.iter().filter(|id| pattern.check(id).is_ok());
            valid.for_each(|id| pattern.parts().expand(id, |id| work.ranking.inherit(id)));
            work.has_inherited = true;
        }
        let kept: Vec<String> = work.ranking.choose().into_iter().map(str::to_owned).collect();
        work.queue = work.ranking.next_round(work.round);
        work.per_second = (work.queue.len() * 1000).div_ceil(shortest as usize).clamp(1, most_per_second);
        work.round = shortest.max(work.queue.len().div_ceil(work.per_second) as Millis * 1000);
        work.round_began = store.now();

        let listed: Vec<_> = kept.iter().map(|id| pattern.parts().listed_id(id)).collect();
        let mut listed: Vec<&str> = listed.iter().map(|id| &**id).collect();
        if !pattern.is_custom() {
            listed = without_odd_ones(listed, work.ranking.ids().map(|id| pattern.parts().listed_id(id)));
        }
        let ids: IdSet = listed.into_iter().collect();
        work.has_inherited |= !ids.is_empty();
        if work.has_inherited { store.keep_list_copy(ListCopy::of(list, &ids), &ids, true).await } else { Ok(()) }
    }
}

impl Discoverer {
    pub fn new(store: Store) -> Self {
        Self {
            observer: Observer::new(store.clone()),
            store,
            token: uuid::Uuid::new_v4().to_string(),
            lists: BTreeMap::new(),
            scan: Scan::default(),
            pass: (0, 0),
            is_proved: false,
            second: 0,
        }
    }

    /// Never returns.
    pub async fn run(mut self, mut routes: watch::Receiver<Routes>) {
        routes.mark_changed();
        loop {
            if self.lists.is_empty() || routes.has_changed().unwrap_or(false) {
                if routes.changed().await.is_err() {
                    return std::future::pending().await;
                }
                let current = routes.borrow_and_update().clone();
                self.configure(&current);
                continue;
            }
            next_tick(&self.store, 1).await;
            if matches!(self.store.health(), Health::Up(_))
                && let Err(error) = self.tick().await
            {
                // The lists report a refusal, and the loss of Redis is reported elsewhere.
                tracing::debug!(%error, "cannot discover keys");
                if error.is_refusal() {
                    self.is_proved = false;
                    tokio::time::sleep(duration(AFTER_REFUSAL)).await;
                }
            }
        }
    }

    fn configure(&mut self, routes: &Routes) {
        let mut before = std::mem::take(&mut self.lists);
        for group in routes.iter().map(|route| &route.group) {
            for list in &group.lists {
                let ListSource::Discover { top, window, .. } = list.source else { continue };
                let (identity, prefix) = (identity(&group.name, list), group.spec.key.prefix());
                let may_overlap = |other: &str| other.starts_with(prefix) || prefix.starts_with(other);
                let owners = routes.iter().map(|route| route.group.clone());
                let owners = owners.filter(|other| may_overlap(other.spec.key.prefix())).collect();
                let work = before.remove(&identity).filter(|old| old.group == *group).and_then(|old| old.work);
                self.lists.insert(identity, Discovery { group: group.clone(), owners, top, window, work });
            }
        }
    }

    async fn tick(&mut self) -> Result<(), StoreError> {
        if !self.is_proved {
            self.store.prove_reads_show(true).await?;
            self.is_proved = true;
        }
        for (&identity, list) in &mut self.lists {
            if !self.store.hold_list(identity, &self.token, LEASE).await? {
                list.work = None;
            } else if list.work.is_none() {
                let (ranking, round) = (Ranking::new(list.top, list.window), list.shortest_round());
                let queue = Vec::new();
                list.work = Some(Work { ranking, queue, per_second: 0, round_began: 0, round, has_inherited: false });
            }
        }
        let held = self.lists.values().filter(|list| list.work.is_some()).count();
        if held == 0 {
            self.observer = Observer::new(self.store.clone());
            return Ok(());
        }

        for ((identity, id), sample) in self.observer.finished().await? {
            if let Some(work) = self.lists.get_mut(&identity).and_then(|list| list.work.as_mut()) {
                work.ranking.add(id, sample, work.round);
            }
        }
        let (mut due, mut has_chosen) = (Vec::new(), false);
        for (&identity, list) in &mut self.lists {
            let second = self.store.now() / 1000;
            let is_over = |work: &Work| work.queue.is_empty() && second >= (work.round_began + work.round) / 1000;
            if list.work.as_ref().is_some_and(is_over) {
                list.publish(&self.store, identity, (WATCHING_SHARE / SAMPLE_COST / held).max(1)).await?;
                has_chosen = true;
            }
            let Some(work) = &mut list.work else { continue };
            let ids = work.queue.split_off(work.queue.len().saturating_sub(work.per_second));
            due.extend(
                ids.into_iter().map(|id| (list.group.spec.key.key(&id), id)).map(|(key, id)| ((identity, id), key)),
            );
        }
        if has_chosen {
            let works = self.lists.values().filter_map(|list| Some((&list.group.spec.key, list.work.as_ref()?)));
            self.observer.retain(works.flat_map(|(key, work)| work.ranking.ids().map(|id| key.key(id))));
        }
        // On a busy machine a tick can run into the next second, whose own is then left out.
        let second = self.store.now() / 1000;
        let share = SHARE * (second - std::mem::replace(&mut self.second, second)).clamp(0, 2) as usize;
        let spent = due.len() * SAMPLE_COST;
        self.observer.sample(due).await?;
        self.search(share.saturating_sub(spent)).await
    }

    /// Goes on through Redis's keys for as long as `budget` lasts, and takes a first sample of those that are new.
    async fn search(&mut self, mut budget: usize) -> Result<(), StoreError> {
        let held = || self.lists.iter().filter(|(_, list)| list.work.is_some());
        if self.scan.is_finished() {
            // A small Redis does not need the whole budget.
            let pause = |list: &Discovery| (self.pass.1 as Millis * 2).min(list.window / 20).max(list.shortest_round());
            if self.store.now() / 1000 < (self.pass.0 + held().map(|(_, list)| pause(list)).min().unwrap_or(0)) / 1000 {
                return Ok(());
            }
            (self.scan, self.pass) = (self.store.start_scan().await?, (self.store.now(), 0));
        }
        let prefix = held().map(|(_, list)| list.group.spec.key.prefix()).reduce(common_prefix).unwrap_or_default();
        while budget > PAGE * SCAN_COST && !self.scan.is_finished() {
            let nodes = self.scan.nodes();
            let names =
                self.store.scan(&mut self.scan, prefix, PAGE).await.inspect_err(|_| self.scan = Scan::default())?;
            let names = names.into_iter().filter_map(|name| String::from_utf8(name).ok());
            let new = names.filter(|name| !name.starts_with("keepwarm:")).filter_map(|name| {
                Some((held().find_map(|(&identity, list)| Some((identity, list.new_id(&name)?)))?, name))
            });
            let new: Vec<_> = new.collect();
            budget = budget.saturating_sub(PAGE * SCAN_COST + new.len() * SAMPLE_COST / nodes);
            self.pass.1 += PAGE;
            self.observer.sample(new).await?;
        }
        Ok(())
    }
}

fn common_prefix<'a>(a: &'a str, b: &'a str) -> &'a str {
    let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum();
    &a[..shared]
}
