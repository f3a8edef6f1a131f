//! The loop around a scheduler, and the tasks that its actions start.

use std::sync::Arc;

use futures_util::{
    FutureExt as _,
    future::{BoxFuture, OptionFuture},
};
use tokio::{
    sync::watch,
    task::{JoinError, JoinSet},
};
use tokio_util::sync::CancellationToken;

use super::{inbox::Inbox, reads::Reads};
use crate::{
    daemon::{
        config::GroupConfig,
        metrics::GroupCounters,
        origin::{GroupLoader, Permit},
        scheduler::{
            Action, Batch, Event, Evictions, Pace, Priority, Scheduler, Settings, Summary, Task, WarmProgress,
        },
    },
    model::{IdSet, Millis, duration},
    policy,
    refresh::{Calendar, Demand, Job, Refresher},
    store::Store,
};

/// `warm` stops once this many requests in a row have failed.
const HOPELESS: u32 = 6;

/// What the groups of one service have in common.
#[derive(Debug, Default)]
pub struct Shared {
    pub pace: Arc<Pace>,
    pub evictions: Arc<Evictions>,
}

/// How a `warm` ended.
#[derive(Debug)]
pub struct Completion {
    pub summary: Summary,
    pub progress: WarmProgress,
}

fn calendar(group: &GroupConfig) -> Calendar {
    let cutovers = group.cutovers.clone();
    Arc::new(move |moment| cutovers.around(moment))
}

pub fn refresher(store: &Store, group: &GroupConfig) -> Arc<Refresher> {
    Arc::new(Refresher::new(store.clone(), group.spec.clone(), Some(calendar(group))))
}

pub struct Driver {
    name: String,
    scheduler: Scheduler,
    refresher: Arc<Refresher>,
    /// `None` in `mode: extend`.
    loader: Option<Arc<GroupLoader>>,
    demand: Demand,
    counters: GroupCounters,
    reads: Arc<Reads>,
    summaries: watch::Sender<Arc<Summary>>,
    /// The permit that the scheduler waits for, and the one that it has just been told of.
    asking: Option<BoxFuture<'static, Permit>>,
    permit: Option<Permit>,
    tasks: JoinSet<Option<Event>>,
}

impl Driver {
    /// A service passes what its groups share, and a command passes `None`.
    pub fn new(
        group: &GroupConfig,
        refresher: Arc<Refresher>,
        loader: Option<Arc<GroupLoader>>,
        counters: GroupCounters,
        shared: Option<&Shared>,
    ) -> Self {
        let (store, spec) = (refresher.store().clone(), group.spec.clone());
        let most_stagger = shared.map_or(0, |_| (policy::grain(spec.timing.refresh_ahead) / 2).min(50));
        let (now, is_sharded) = (store.now(), store.is_sharded());
        let sort_key = move |id: &str| store.sort_key(&store.key(&spec.key, id));
        let settings = Settings {
            spec: group.spec.clone(),
            calendar: calendar(group),
            sort_key: if is_sharded { Some(Arc::new(sort_key)) } else { None },
            stagger: fastrand::i64(0..=most_stagger),
            pace: shared.map(|shared| shared.pace.clone()).unwrap_or_default(),
            evictions: shared.map(|shared| shared.evictions.clone()).unwrap_or_default(),
            seed: fastrand::u64(..),
        };
        Self {
            name: group.name.clone(),
            scheduler: Scheduler::new(settings, now),
            refresher,
            loader,
            demand: Demand::default(),
            counters,
            reads: Arc::default(),
            summaries: watch::Sender::default(),
            asking: None,
            permit: None,
            tasks: JoinSet::new(),
        }
    }

    pub fn summaries(&self) -> watch::Receiver<Arc<Summary>> {
        self.summaries.subscribe()
    }

    pub fn reads(&self) -> Arc<Reads> {
        self.reads.clone()
    }

    /// Follows `inbox` until `stop`, and then lets the batches under way finish.
    pub async fn serve(mut self, inbox: Arc<Inbox>, stop: CancellationToken) {
        stop.run_until_cancelled(self.run(&inbox, |_| false)).await;
        self.drain().await;
    }

    /// Loads those of `ids` that are due or were not loaded `since`, confirms them, and returns.
    pub async fn warm(mut self, ids: Arc<IdSet>, since: Millis, demand: Demand) -> Completion {
        self.demand = demand;
        self.scheduler.handle(Event::Warm(ids, since), self.now());
        // Failures from before the start may be over by now.
        let failures = |driver: &Self| driver.loader.as_ref().map_or(0, |loader| loader.failures());
        let hopeless = failures(&self) + HOPELESS;
        let is_over = |driver: &Self| {
            driver.scheduler.warm_progress().unfinished == 0
                || driver.scheduler.is_paused()
                || failures(driver) >= hopeless
        };
        self.run(&Inbox::default(), is_over).await;
        self.drain().await;
        Completion { summary: self.scheduler.summarise(self.now()), progress: self.scheduler.warm_progress() }
    }

    fn now(&self) -> Millis {
        self.refresher.store().now()
    }

    async fn run(&mut self, inbox: &Inbox, is_over: impl Fn(&Self) -> bool) {
        while !is_over(self) {
            for event in inbox.take(self.scheduler.room_for_requests()) {
                self.scheduler.handle(event, self.now());
            }
            let (actions, wake_at) = self.scheduler.poll(self.now());
            actions.into_iter().for_each(|action| self.carry_out(action));
            // The scheduler may have found nothing to use it for.
            self.permit = None;
            let rest = duration(wake_at - self.now());
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next() => self.take_in(ended),
                Some(permit) = OptionFuture::from(self.asking.as_mut()) => {
                    self.scheduler.handle(Event::Permit { keys: permit.keys, bytes: permit.bytes }, self.now());
                    (self.asking, self.permit) = (None, Some(permit));
                }
                () = inbox.news() => {}
                () = tokio::time::sleep(rest) => {}
            }
        }
    }

    async fn drain(&mut self) {
        self.asking = None;
        while self.scheduler.batches_in_flight() > 0
            && let Some(ended) = self.tasks.join_next().await
        {
            self.take_in(ended);
        }
    }

    fn take_in(&mut self, ended: Result<Option<Event>, JoinError>) {
        match ended.map_err(JoinError::try_into_panic) {
            Ok(Some(event)) => {
                if let Event::Done { batch, reports, .. } = &event {
                    self.reads.count_refreshes(batch.jobs().map(|job| job.id), reports);
                }
                self.scheduler.handle(event, self.now());
            }
            // Its keys would stay in flight for ever, so the fault must not pass quietly.
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Ok(None) | Err(Err(_)) => {}
        }
    }

    fn carry_out(&mut self, action: Action) {
        let refresher = self.refresher.clone();
        match action {
            Action::AskPermit(priority) => {
                self.asking = self.loader.clone().map(|loader| loader.admit(priority == Priority::Urgent).boxed());
            }
            Action::Start(batch) => {
                let permit = self.permit.take_if(|_| batch.task == Task::Load);
                self.tasks.spawn(work(refresher, batch, permit, self.demand, self.counters.clone()).map(Some));
            }
            Action::CollectRecords(ids) => {
                self.tasks.spawn(async move {
                    // Where this fails, later commits come across the records.
                    let keys = refresher.keys(ids.iter().map(String::as_str));
                    refresher.store().collect_records(&refresher.spec().key, &keys).await;
                    None
                });
            }
            Action::Publish(summary) => _ = self.summaries.send_replace(summary.into()),
            Action::Log(failure) => {
                let (keys, example_id, error) = (failure.count, failure.example_id, failure.cause.to_string());
                tracing::warn!(group = self.name, keys, example_id, error, "cannot refresh");
            }
        }
    }
}

/// With a permit it refreshes the batch, and otherwise it inspects it.
async fn work(
    refresher: Arc<Refresher>,
    mut batch: Batch,
    permit: Option<Permit>,
    demand: Demand,
    counters: GroupCounters,
) -> Event {
    let reports = if let Some(permit) = permit {
        refresher.refresh(&batch.jobs().collect::<Vec<Job<'_>>>(), &permit, demand).await
    } else {
        let exist = refresher.store().exist(&refresher.keys(batch.ids_to_find())).await;
        batch.drop_found(exist.into_iter().map(|exists| exists == Ok(true)));
        let keys = refresher.keys(batch.jobs().map(|job| job.id));
        refresher.inspect_and_adjust(&keys.iter().collect::<Vec<_>>()).await
    };
    counters.count(reports.iter().map(|report| &report.outcome));
    Event::Done { batch, reports, value_size: refresher.value_size() }
}
