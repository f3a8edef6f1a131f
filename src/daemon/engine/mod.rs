//! One task for each group: it owns the group's table, and decides what is done next.

mod census;
mod changes;
mod pace;
mod pressure;
mod queue;
mod react;
mod requested;
mod snapshot;
mod sweep;
mod table;
mod work;

use std::{collections::HashMap, sync::Arc};

use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use self::{
    census::Census,
    changes::FollowUp,
    sweep::{Sweep, Sweeps},
    table::Table,
    work::{Batch, Event},
};
pub use self::{
    changes::Changes,
    requested::Inbox,
    snapshot::{Failure, Snapshot, Tally},
};
use super::{config::GroupConfig, metrics::GroupCounters, origin::GroupLoader};
use crate::{
    model::{IdSet, Millis, NEVER, duration},
    policy,
    refresh::{Calendar, Demand, Refresher},
    store::{Health, Store},
};

/// A run to completion stops once this many requests in a row have failed.
const HOPELESS: u32 = 6;

/// What the groups of one process have in common.
#[derive(Debug, Default)]
pub struct Shared {
    pub pace: Arc<pace::Pace>,
    pub evictions: pressure::Evictions,
}

/// Where news of a group's keys goes.
#[derive(Clone)]
pub struct Route {
    pub group: Arc<GroupConfig>,
    pub requests: Arc<Inbox>,
    pub changes: Arc<Changes>,
}

/// One for each group of the config in force.
pub type Routes = Arc<[Route]>;

/// The ids that a group is to keep warm.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub ids: Arc<IdSet>,
    /// A cutover, and those of the ids that stay only until they are confirmed after it.
    pub leaving: Option<(Millis, Arc<IdSet>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Goal {
    Forever,
    Completion,
    Requests,
}

/// How a run to completion ended.
#[derive(Debug)]
pub struct Completion {
    pub snapshot: Arc<Snapshot>,
    /// Keys that were still failing, locked or changing, or were never reached.
    pub given_up: usize,
}

/// The refresher of `group`.
pub fn refresher(store: &Store, group: &GroupConfig) -> Arc<Refresher> {
    let cutovers = group.cutovers.clone();
    let calendar: Calendar = Arc::new(move |moment| cutovers.around(moment));
    Arc::new(Refresher::new(store.clone(), group.spec.clone(), Some(calendar)))
}

pub struct Engine {
    name: String,
    refresher: Arc<Refresher>,
    /// `None` in `mode: extend`.
    loader: Option<Arc<GroupLoader>>,
    counters: GroupCounters,
    shared: Arc<Shared>,
    snapshots: watch::Sender<Arc<Snapshot>>,
    listing: watch::Receiver<Listing>,
    changes: Arc<Changes>,
    goal: Goal,
    demand: Demand,
    /// For each id that an app has asked for, the instant from which a load will do.
    requested: HashMap<String, Millis>,

    table: Table,
    sweeps: Sweeps,
    follow_up: FollowUp,
    /// As the pace last gave it.
    heard_since: Millis,
    census: Census,
    tasks: JoinSet<Event>,
    /// How long after each deadline this replica acts, so that replicas do not all claim at once.
    stagger: Millis,
    started_at: Millis,
    health: Health,
    paused: bool,
    /// Since when the next batch has waited for the origin.
    admitting: Option<Millis>,
    in_flight: usize,
    surveying: bool,
    unfinished: usize,
    given_up: usize,
}

impl Engine {
    pub fn new(
        name: &str,
        refresher: Arc<Refresher>,
        loader: Option<Arc<GroupLoader>>,
        counters: GroupCounters,
    ) -> Self {
        let grain = policy::grain(refresher.spec().timing.refresh_ahead);
        let shared = Arc::<Shared>::default();
        Self {
            name: name.to_owned(),
            loader,
            counters,
            snapshots: watch::Sender::default(),
            listing: watch::channel(Listing::default()).1,
            changes: Arc::default(),
            goal: Goal::Completion,
            demand: Demand::default(),
            requested: HashMap::new(),
            table: Table::new(grain * 2),
            sweeps: Sweeps::new(shared.pace.clone()),
            shared,
            follow_up: FollowUp::Idle(0),
            heard_since: NEVER,
            census: Census::default(),
            tasks: JoinSet::new(),
            stagger: fastrand::i64(0..=(grain / 2).min(50)),
            started_at: refresher.store().now(),
            health: Health::Connecting,
            paused: false,
            admitting: None,
            in_flight: 0,
            surveying: false,
            unfinished: 0,
            given_up: 0,
            refresher,
        }
    }

    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.subscribe()
    }

    pub fn changes(&self) -> Arc<Changes> {
        self.changes.clone()
    }

    /// Keeps the listed keys warm until `stop`, and then lets the batches under way finish.
    pub async fn keep_warm(mut self, listing: watch::Receiver<Listing>, shared: Arc<Shared>, stop: CancellationToken) {
        (self.goal, self.sweeps, self.shared, self.listing) =
            (Goal::Forever, Sweeps::new(shared.pace.clone()), shared, listing);
        self.listing.mark_changed();
        let store = self.refresher.store().clone();
        let _ = store.connect().await;
        while !stop.is_cancelled() {
            let (health, wake) = (store.health(), self.advance());
            tokio::select! {
                biased;
                () = stop.cancelled() => {}
                Ok(()) = self.listing.changed() => {
                    let ids = self.listing.borrow_and_update().ids.clone();
                    self.relist(ids);
                }
                Some(event) = self.tasks.join_next() => self.handle(event),
                () = self.changes.news.notified() => {}
                _ = store.health_other_than(&health) => {}
                () = tokio::time::sleep(wake) => {}
            }
        }
        self.drain().await;
    }

    /// Loads those of `ids` that are due or demanded, confirms them, and returns.
    pub async fn complete(mut self, ids: Arc<IdSet>, demand: Demand) -> Completion {
        (self.demand, self.stagger, self.unfinished) = (demand, 0, ids.len());
        self.relist(ids);
        // Failures from before the start may be over by now.
        let failures = |engine: &Self| engine.loader.as_ref().map_or(0, |loader| loader.failures());
        let hopeless = failures(&self) + HOPELESS;
        while self.unfinished > 0 && !self.paused && failures(&self) < hopeless {
            let wake = self.advance();
            tokio::select! {
                Some(event) = self.tasks.join_next() => self.handle(event),
                () = tokio::time::sleep(wake) => {}
            }
        }
        self.drain().await;
        self.take_census(self.refresher.store().now());
        let snapshot = self.snapshots.borrow().clone();
        Completion { snapshot, given_up: self.given_up + self.unfinished }
    }

    async fn drain(&mut self) {
        while self.in_flight > 0
            && let Some(event) = self.tasks.join_next().await
        {
            if !matches!(event, Ok(Event::Admitted(_))) {
                self.handle(event);
            }
        }
    }

    fn relist(&mut self, ids: Arc<IdSet>) {
        let refresher = &self.refresher;
        let lane = |id: &str| refresher.store().sort_key(&refresher.key(id));
        if !Arc::ptr_eq(&ids, &self.table.ids) {
            self.table.relist(ids, refresher.store().is_cluster().then_some(lane), self.demand.loaded_since > 0);
        }
        self.take_census(self.refresher.store().now());
    }

    /// Starts what is due, and returns how long there is until something else is.
    fn advance(&mut self) -> std::time::Duration {
        let now = self.refresher.store().now();
        let forever = self.goal == Goal::Forever;
        if forever {
            self.follow_redis();
        }
        // A run to completion goes on trying, so that its keys fail and it ends.
        let reachable = !forever || matches!(self.health, Health::Up(_));
        self.table.promote(now - self.stagger);
        if now >= self.next_census_at() {
            self.take_census(now);
        }
        if reachable {
            self.start_batch(now);
            self.start_survey();
        }
        let mut wake = (self.table.next_deadline() + self.stagger).min(self.next_census_at());
        wake = wake.min(self.follow_changes(now).unwrap_or(NEVER));
        for sweep in Sweep::BOTH.into_iter().filter(|_| forever && reachable) {
            match self.sweeps.next_at(sweep, self.table.rows.len(), now).unwrap_or(NEVER) {
                at if at <= now => self.start_sweep(sweep, now),
                at => wake = wake.min(at),
            }
        }
        duration((wake - now).max(1))
    }

    /// Nothing that was seen counts while Redis is away, nor after it may have been replaced.
    fn follow_redis(&mut self) {
        let health = self.refresher.store().health();
        if health != self.health && health != Health::Connecting {
            if matches!(self.health, Health::Up(_)) {
                (0..self.table.rows.len() as u32).for_each(|index| self.table.forget(index));
                self.census.outdated = true;
            }
            self.health = health;
        }
    }
}
