//! The running service: its groups, and the one path by which a config comes into force.

mod alarm;
mod background;
mod feed;
mod watch;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Context as _;
use futures_util::{
    FutureExt as _,
    future::{join, join_all},
};
use tokio::{net::TcpListener, sync::watch::Sender};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub use self::alarm::Alarms;
use super::{
    config::{Config, ConfigError, GroupConfig, ListSource, Shard},
    engine::{self, Changes, Engine, Inbox, Listing, Route, Routes, Shared},
    listener::Listener,
    lists::Lists,
    metrics::Metrics,
    origin::{Budget, GroupLoader, Limiters},
    requests::Follower,
    web::{self, GroupView, SharedState, View},
};
use crate::{model::Millis, store::Store};

/// How long the batches under way get to finish at shutdown. The others' locks are released.
const DRAIN: Duration = Duration::from_secs(5);

type Task = AbortOnDropHandle<()>;

struct Group {
    view: GroupView,
    listing: Sender<Listing>,
    inbox: Arc<Inbox>,
    changes: Arc<Changes>,
    /// It was made to leave a request at a time for other groups.
    shares_origin: bool,
    engine: Task,
    feed: Option<Task>,
}

/// A group of a config that has passed every check.
pub struct Prepared {
    pub config: Arc<GroupConfig>,
    pub loader: Option<Arc<GroupLoader>>,
    pub lists: Arc<Lists>,
}

/// Makes all that `config` needs, and reads its list files. It changes nothing.
pub async fn prepare<'a>(
    config: &Config,
    store: &Store,
    limiters: &Limiters,
    before: impl Fn(&str) -> Option<&'a GroupView>,
) -> Result<Vec<Prepared>, String> {
    let mut groups = Vec::new();
    for group in &config.groups {
        let lists = match before(&group.name) {
            Some(before) if before.config == *group => before.lists.clone(),
            before => {
                Arc::new(Lists::new(group.clone(), store.clone(), limiters, before.map(|before| &*before.lists))?)
            }
        };
        groups.push(Prepared { config: group.clone(), loader: limiters.loader(group)?, lists });
    }
    join_all(groups.iter().map(|group| group.lists.read_local()).collect::<Vec<_>>()).await;
    // The file of a sale that is over may well have been tidied away.
    let is_over = |until: Option<Millis>| until.is_some_and(|until| until <= store.now());
    for group in &groups {
        let mut lists = group.config.lists.iter().zip(group.lists.reports());
        if let Some((_, report)) = lists
            .find(|(list, report)| matches!(list.source, ListSource::File(_)) && !report.loaded && !is_over(list.until))
        {
            return Err(format!(
                "groups.{}: list {}: {}",
                group.config.name,
                report.label,
                report.error.unwrap_or_default()
            ));
        }
    }
    Ok(groups)
}

pub struct Supervisor {
    path: PathBuf,
    /// The text of the config in force.
    text: String,
    config: Config,
    shared_state: Arc<SharedState>,
    shared: Arc<Shared>,
    alarms: Arc<Alarms>,
    limiters: Limiters,
    groups: HashMap<String, Group>,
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
            view: Sender::default(),
        });
        let socket = TcpListener::bind(config.listen).await;
        let socket = socket
            .with_context(|| format!("cannot listen on {}; set another address under `listen`", config.listen))?;
        let address = socket.local_addr()?;
        let mut supervisor = Self {
            path: path.to_owned(),
            text: String::new(),
            config: config.clone(),
            shared_state,
            shared: Arc::default(),
            alarms: Arc::default(),
            limiters: Limiters::default(),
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
        let _pages = AbortOnDropHandle::new(tokio::spawn(web::serve(socket, self.shared_state())));
        tokio::select! {
            () = shutdown => {}
            () = listener.run(self.routes.subscribe()) => {}
            () = requests.run() => {}
            () = shared.evictions.watch(&store) => {}
            () = watch::log_health(&store) => {}
            failed = self.follow_config() => failed?,
        }
        tracing::info!("stopping");
        self.stop.cancel();
        let _ = tokio::time::timeout(DRAIN, join_all(self.groups.values_mut().map(|group| &mut group.engine))).await;
        for group in self.groups.into_values().filter(|group| !group.engine.is_finished()) {
            end(group.engine).await;
        }
        store.settle().await;
        tracing::info!("stopped");
        Ok(())
    }

    /// Checks everything, and only then puts it in force.
    async fn apply(&mut self, text: String) -> Result<(), ConfigError> {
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
        let limiters = self.limiters.updated(&config, &Budget::Shared(store.clone()), metrics).map_err(refuse)?;
        let prepared = prepare(&config, store, &limiters, |name| self.groups.get(name).map(|group| &group.view))
            .await
            .map_err(refuse)?;

        if is_rotated {
            store.rotate(&config.redis).map_err(|error| refuse(error.to_string()))?;
        }
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

        // An engine with old settings ends before any new one starts, so that nothing it loads
        // can pass for newer than the new settings.
        let mut kept = HashMap::new();
        for group in &prepared {
            let same = |old: &Group| {
                loads_alike(&old.view.config, &group.config) && old.shares_origin == limiters.is_shared(&group.config)
            };
            if self.groups.get(&group.config.name).is_some_and(same) {
                kept.extend(self.groups.remove_entry(&group.config.name));
            }
        }
        for (_, outdated) in std::mem::replace(&mut self.groups, kept) {
            end(outdated.engine).await;
        }
        (self.text, self.config, self.limiters) = (text, config, limiters);
        let groups = prepared.into_iter().map(|group| self.install(group)).collect();
        let route = |group: &Group| Route {
            group: group.view.config.clone(),
            requests: group.inbox.clone(),
            changes: group.changes.clone(),
        };
        self.routes.send_replace(self.groups.values().map(route).collect());
        self.shared_state.view.send_replace(View {
            groups,
            loaded_at: self.shared_state.store.now(),
            config_error: None,
        });
        Ok(())
    }

    fn install(&mut self, Prepared { config, loader, lists }: Prepared) -> GroupView {
        let SharedState { store, metrics, shard, .. } = &*self.shared_state;
        let group = self.groups.entry(config.name.clone()).or_insert_with(|| {
            let refresher = engine::refresher(store, &config);
            let new_engine =
                || Engine::new(&config.name, refresher.clone(), loader.clone(), metrics.group(&config.name));
            let (engine, inbox) = (new_engine(), Arc::<Inbox>::default());
            let requested = new_engine().serve_requests(inbox.clone(), self.stop.clone());
            let (listing, snapshots, changes) = (Sender::default(), engine.snapshots(), engine.changes());
            let engine = engine.keep_warm(listing.subscribe(), self.shared.clone(), self.stop.clone());
            Group {
                view: GroupView { config: config.clone(), lists: lists.clone(), snapshots },
                listing,
                inbox,
                changes,
                shares_origin: self.limiters.is_shared(&config),
                engine: AbortOnDropHandle::new(tokio::spawn(join(engine, requested).map(drop))),
                feed: None,
            }
        });
        if group.feed.is_none() || !Arc::ptr_eq(&group.view.lists, &lists) {
            (group.view.config, group.view.lists) = (config, lists);
            let feed =
                feed::Feed::new(group.view.clone(), store.clone(), *shard, self.alarms.clone(), group.listing.clone());
            let background = background::of(&group.view.config, store, &self.limiters, metrics);
            group.feed = Some(AbortOnDropHandle::new(tokio::spawn(join(feed.run(), background).map(drop))));
        }
        group.view.clone()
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
