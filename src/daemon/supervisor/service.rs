//! The running service: its groups, and the one path by which a config comes into force.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context as _;
use futures_util::future::{join, join_all};
use tokio::{net::TcpListener, sync::watch::Sender};
use tokio_util::sync::CancellationToken;

use super::{
    alarm::Alarms,
    background,
    changes::FollowedGroups,
    feed::Feed,
    prepare::{Prepared, prepare},
    probes, redis, replicas,
    tasks::{Task, Tasks},
    verdicts,
};
use crate::{
    daemon::{
        capture::Port,
        config::{Config, ConfigError, GroupConfig, Shard},
        driver::{self, Driver, Inbox, Route, Routes, Shared},
        exclusion::Deleter,
        listener::Listener,
        metrics::Metrics,
        origin::{Budget, Limiters, Sharing},
        overlap,
        reads::{Discoverer, ReadCounter},
        requests::Follower,
        scheduler::Event,
        web::{self, GroupView, SharedState, View},
    },
    refresh::require_proof,
    store::Store,
};

/// How long the batches under way get to finish at shutdown. The others' locks are released.
const DRAIN: Duration = Duration::from_secs(5);
const LAST_REPORT: Duration = Duration::from_millis(200);

pub(super) struct RunningGroup {
    pub view: GroupView,
    route: Route,
    /// How its loader was told to share the origin.
    sharing: Option<Sharing>,
    driver: Task,
    _deleter: Task,
    /// With the groups whose lists it watches too.
    feed: Option<(Task, Vec<GroupView>)>,
}

pub struct Supervisor {
    pub(super) path: PathBuf,
    /// The text of the config in force.
    pub(super) text: String,
    pub(super) config: Config,
    pub(super) shared_state: Arc<SharedState>,
    shared: Arc<Shared>,
    alarms: Arc<Alarms>,
    limiters: Limiters,
    tasks: Tasks,
    followed: FollowedGroups,
    /// One for each capture port.
    ports: Vec<Task>,
    /// One for each origin in use.
    probes: Vec<Task>,
    pub(super) groups: HashMap<String, RunningGroup>,
    routes: Sender<Routes>,
    stop: CancellationToken,
}

impl Supervisor {
    /// Starts the service of the config at `path`, and returns it with the socket for its pages.
    pub async fn start(path: &Path, shard: Shard) -> anyhow::Result<(Self, TcpListener)> {
        let text = Config::read(path)?;
        let config = Config::parse(path, &text)?;
        let shared_state = Arc::new(SharedState {
            store: Store::new(&config.redis)?,
            metrics: Metrics::new()?,
            shard,
            config_path: path.to_owned(),
            view: Sender::default(),
        });
        let socket = TcpListener::bind(config.listen).await;
        let socket = socket
            .with_context(|| format!("cannot listen on {}; set another address under `listen`", config.listen))?;
        let address = socket.local_addr()?;
        // Keys are ordered by slot on a sharded server, and only a connection tells whether this is one.
        require_proof(&shared_state.store, config.groups.iter().map(|group| &*group.spec));
        let _ = shared_state.store.connect().await;
        let mut supervisor = Self {
            path: path.to_owned(),
            text: String::new(),
            config: config.clone(),
            shared_state,
            shared: Arc::default(),
            alarms: Arc::default(),
            limiters: Limiters::default(),
            tasks: Tasks::default(),
            followed: FollowedGroups::default(),
            ports: Vec::new(),
            probes: Vec::new(),
            groups: HashMap::new(),
            routes: Sender::default(),
            stop: CancellationToken::new(),
        };
        supervisor.apply(text).await?;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), groups = config.groups.len(), %shard, listen = %address, "started");
        Ok((supervisor, socket))
    }

    pub fn shared_state(&self) -> Arc<SharedState> {
        self.shared_state.clone()
    }

    /// Runs until `shutdown`, and then drains.
    pub async fn serve(mut self, socket: TcpListener, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (store, shared) = (self.shared_state.store.clone(), self.shared.clone());
        let requests =
            Follower::new(store.clone(), self.shared_state.shard, self.routes.subscribe(), &self.shared_state.metrics);
        let listener = Listener {
            store: store.clone(),
            shared: shared.clone(),
            listening: self.shared_state.metrics.listening.clone(),
        };
        let (tasks, routes) = (self.tasks.clone(), || self.routes.subscribe());
        let replica = uuid::Uuid::new_v4().to_string();
        let background = [
            tasks.spawn("the pages", web::serve(socket, self.shared_state())),
            tasks.spawn("Redis's reports", listener.run(routes())),
            tasks.spawn("the request stream", requests.run()),
            tasks.spawn("Redis's health", redis::follow_health(store.clone(), routes())),
            tasks.spawn("Redis's evictions", redis::follow_evictions(store.clone(), shared.evictions.clone())),
            tasks.spawn("pauses and other replicas", replicas::run(store.clone(), replica.clone(), routes())),
            tasks.spawn("the verdict", verdicts::run(self.shared_state(), replica.clone())),
            tasks.spawn("reporting touches", store.report_touches()),
            tasks.spawn("counting reads", ReadCounter::new(store.clone(), self.shared_state.shard).run(routes())),
            tasks.spawn("discovery", Discoverer::new(store.clone()).run(routes())),
        ];
        let ended = tokio::select! {
            () = shutdown => Ok(()),
            stopped = tasks.stopped() => Err(stopped.into()),
            failed = self.follow_config() => failed,
        };
        tracing::info!("stopping");
        self.stop.cancel();
        let _ = tokio::time::timeout(DRAIN, join_all(self.groups.values_mut().map(|group| &mut group.driver))).await;
        for group in self.groups.into_values().filter(|group| !group.driver.is_finished()) {
            end(group.driver).await;
        }
        drop(background);
        // So that `status` does not count on this replica any longer.
        let last_words = join(store.send_touches(false), store.withdraw(&replica));
        let _ = tokio::join!(store.settle(), tokio::time::timeout(LAST_REPORT, last_words));
        tracing::info!("stopped");
        ended
    }

    /// Checks everything, and only then puts it in force.
    pub(super) async fn apply(&mut self, text: String) -> Result<(), ConfigError> {
        let config = Config::parse(&self.path, &text)?;
        let refuse = |problem: String| ConfigError(format!("{}: {problem}", self.path.display()));
        let SharedState { store, metrics, .. } = &*self.shared_state;
        let is_rotated = config.redis != self.config.redis;
        let fixed = [
            ("the address of redis", is_rotated && !store.can_rotate_to(&config.redis)),
            ("listen", config.listen != self.config.listen),
        ];
        if let Some((field, _)) = fixed.into_iter().find(|(_, changed)| *changed) {
            return Err(refuse(format!("a change to {field} needs a restart")));
        }
        let limiters =
            self.limiters.updated(&config, store, &Budget::Shared(store.clone()), metrics).map_err(refuse)?;
        let prepared = prepare(&config, store, &limiters, |name| self.groups.get(name).map(|group| &group.view))
            .await
            .map_err(refuse)?;

        require_proof(store, config.groups.iter().map(|group| &*group.spec));
        if is_rotated {
            store.rotate(&config.redis).map_err(|error| refuse(error.to_string()))?;
        }
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

        // A scheduler with old settings ends before any new one starts, so that nothing it loads
        // can pass for newer than the new settings.
        let mut kept = HashMap::new();
        for group in &prepared {
            let same = |old: &RunningGroup| {
                loads_alike(&old.view.config, &group.config) && old.sharing == limiters.sharing(&group.config)
            };
            if self.groups.get(&group.config.name).is_some_and(same) {
                kept.extend(self.groups.remove_entry(&group.config.name));
            }
        }
        for (_, outdated) in std::mem::replace(&mut self.groups, kept) {
            end(outdated.driver).await;
        }
        (self.text, self.config, self.limiters) = (text, config, limiters);
        let keep_open = |port: Arc<Port>| self.tasks.spawn("a capture port", async move { port.keep_open().await });
        self.ports = self.limiters.ports().cloned().map(keep_open).collect();
        let mut groups: Vec<GroupView> = prepared.into_iter().map(|group| self.install(group)).collect();
        for (view, rivals) in groups.iter().zip(overlap::rivals(&self.config.groups)) {
            self.feed(view, rivals.into_iter().map(|place| groups[place].clone()).collect());
        }
        self.routes.send_replace(self.groups.values().map(|group| group.route.clone()).collect());
        self.followed.update(self.routes.subscribe(), &self.limiters, &self.shared_state, &self.tasks);
        groups.iter_mut().for_each(|view| view.following = self.followed.of(&view.config.name));
        self.probes = probes::start(&groups, &self.limiters, &self.tasks);
        self.shared_state.view.send_replace(View {
            groups,
            zone: self.config.timezone,
            loaded_at: self.shared_state.store.now(),
            config_error: None,
        });
        Ok(())
    }

    /// Starts the group's scheduler, unless it runs already.
    fn install(&mut self, Prepared { config, loader, lists }: Prepared) -> GroupView {
        let SharedState { store, metrics, shard, .. } = &*self.shared_state;
        let group = self.groups.entry(config.name.clone()).or_insert_with(|| {
            let (refresher, inbox) = (driver::refresher(store, &config), Arc::<Inbox>::default());
            let driver = Driver::new(
                &config,
                refresher.clone(),
                loader.clone(),
                metrics.group(&config.name),
                Some(&self.shared),
            );
            let (summaries, reads) = (driver.summaries(), driver.reads());
            // It starts when it is told that Redis is there.
            inbox.send(Event::Disconnected);
            let view = GroupView {
                config: config.clone(),
                lists: lists.clone(),
                refresher: refresher.clone(),
                loader,
                excluded: Sender::default(),
                background: Arc::default(),
                summaries: summaries.clone(),
                reads: reads.clone(),
                following: None,
            };
            let name = &config.name;
            let deleter = Deleter {
                group: name.clone(),
                refresher: refresher.clone(),
                shard: *shard,
                background: view.background.clone(),
            };
            RunningGroup {
                driver: self.tasks.spawn(format!("group {name}"), driver.serve(inbox.clone(), self.stop.clone())),
                _deleter: self
                    .tasks
                    .spawn(format!("the exclusions of group {name}"), deleter.run(view.excluded.subscribe())),
                view,
                route: Route { group: config.clone(), inbox, refresher, reads, summaries },
                sharing: self.limiters.sharing(&config),
                feed: None,
            }
        });
        if !Arc::ptr_eq(&group.view.lists, &lists) {
            (group.route.group, group.view.config, group.view.lists, group.feed) =
                (config.clone(), config, lists, None);
        }
        group.view.clone()
    }

    /// Starts to follow the group's lists, unless that is under way with the same rivals.
    fn feed(&mut self, view: &GroupView, rivals: Vec<GroupView>) {
        let (SharedState { store, metrics, shard, .. }, name) = (&*self.shared_state, &view.config.name);
        let lists = |groups: &[GroupView]| groups.iter().map(|group| Arc::as_ptr(&group.lists)).collect::<Vec<_>>();
        let is_outdated =
            |group: &&mut RunningGroup| group.feed.as_ref().is_none_or(|(_, known)| lists(known) != lists(&rivals));
        let Some(group) = self.groups.get_mut(name).filter(is_outdated) else { return };
        group.feed = None;
        let feed = Feed::new(view.clone(), rivals.clone(), group.route.clone(), *shard, self.alarms.clone());
        let background = background::of(view, store, &self.limiters, metrics);
        group.feed =
            Some((self.tasks.spawn(format!("the lists of group {name}"), join(feed.run(), background)), rivals));
    }
}

/// Whether two versions of a group differ at most in their ids.
fn loads_alike(a: &GroupConfig, b: &GroupConfig) -> bool {
    (&a.spec, &a.source, &a.cutovers) == (&b.spec, &b.source, &b.cutovers)
}

async fn end(task: Task) {
    task.abort();
    let _ = task.await;
}
