//! What a group's sources have found and not yet handed on, and how each of them is doing.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

use super::{
    error::FollowError,
    hints::{Hints, MOST_IDS},
};
use crate::{
    daemon::config::{ChangesConfig, GroupConfig},
    model::Millis,
    store::{Health, Store},
};

/// A change that queries can see. Its name is the same on every replica.
pub(super) struct Change {
    pub name: u64,
    pub hints: Hints,
}

/// A stretch of time in which a source misses no change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub since: Millis,
    /// A hash of how it reads the ids.
    pub layout: u64,
    /// Every change from `since` until this instant has been handed in.
    pub read_through: Millis,
}

#[derive(Clone, Default)]
struct Source {
    run: Option<Run>,
    /// Changes from this instant are still on their way.
    behind_since: Option<Millis>,
    problem: Option<FollowError>,
}

#[derive(Default)]
struct State {
    changes: Vec<Change>,
    ids: usize,
    sources: Vec<Source>,
}

pub struct Following {
    pub(super) name: String,
    pub(super) entries: Vec<ChangesConfig>,
    state: Mutex<State>,
    pub(super) news: Notify,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct FollowingReport {
    /// Every entry is followed, and lacks nothing.
    pub up: bool,
    /// Each names its entry.
    pub problems: Vec<String>,
    /// The age of the oldest change that is not in Redis yet.
    pub lag: Millis,
}

impl Following {
    pub fn new(group: &GroupConfig) -> Arc<Self> {
        let state = State { sources: vec![Source::default(); group.changes.len()], ..State::default() };
        Arc::new(Self {
            name: group.name.clone(),
            entries: group.changes.clone(),
            state: state.into(),
            news: Notify::new(),
        })
    }

    /// `oldest_unloaded` is the oldest change that the scheduler has not finished with.
    pub fn report(&self, oldest_unloaded: Option<Millis>, now: Millis) -> FollowingReport {
        let sources = &self.state.lock().sources;
        let problem = |(source, entry): (&Source, _)| Some(format!("{entry}: {}", source.problem.as_ref()?));
        let oldest = sources.iter().filter_map(|source| source.behind_since).chain(oldest_unloaded).min();
        FollowingReport {
            up: sources.iter().all(|source| source.run.is_some() && source.problem.is_none()),
            problems: sources.iter().zip(&self.entries).filter_map(problem).collect(),
            lag: oldest.map_or(0, |oldest| (now - oldest).max(0)),
        }
    }

    /// The changes that have come in, and the run of each entry as of then.
    pub(super) fn take(&self) -> (Vec<Change>, Vec<Option<Run>>) {
        let mut state = self.state.lock();
        state.ids = 0;
        (std::mem::take(&mut state.changes), state.sources.iter().map(|source| source.run).collect())
    }
}

/// One entry of one group, as its source sees it.
#[derive(Clone)]
pub(super) struct Watch {
    following: Arc<Following>,
    index: usize,
    store: Store,
}

impl Watch {
    pub fn all(following: &Arc<Following>, store: &Store) -> impl Iterator<Item = Self> {
        (0..following.entries.len()).map(|index| Self { following: following.clone(), index, store: store.clone() })
    }

    pub fn entry(&self) -> &ChangesConfig {
        &self.following.entries[self.index]
    }

    pub fn now(&self) -> Millis {
        self.store.now()
    }

    pub fn hand_in(&self, name: u64, hints: Hints) {
        let mut state = self.following.state.lock();
        state.ids += hints.ids.len().max(1);
        if state.ids > 2 * MOST_IDS {
            // Which changes these were differs between replicas, so they have no common name.
            (state.changes, state.ids) = (vec![Change { name: fastrand::u64(..), hints: Hints::everything() }], 1);
        } else {
            state.changes.push(Change { name, hints });
        }
        self.following.news.notify_one();
    }

    /// No change is missed from now on, though any before may have been.
    pub fn begin(&self, layout: u64) {
        self.update(|source| source.run = Some(Run { since: self.now(), layout, read_through: 0 }));
        self.following.news.notify_one();
    }

    pub fn end(&self) {
        self.update(|source| (source.run, source.behind_since) = (None, None));
    }

    pub fn progress(&self, read_through: Millis, behind_since: Option<Millis>) {
        self.update(|source| {
            source.run.iter_mut().for_each(|run| run.read_through = read_through);
            source.behind_since = behind_since;
        });
    }

    pub fn set_problem(&self, problem: Option<FollowError>) {
        if self.update(|source| std::mem::replace(&mut source.problem, problem.clone())) == problem {
            return;
        }
        let (group, changes) = (&self.following.name, self.entry().to_string());
        match problem {
            Some(error) => tracing::warn!(group, changes, %error, "cannot follow changes"),
            None => tracing::info!(group, changes, "following changes again"),
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Source) -> T) -> T {
        change(&mut self.following.state.lock().sources[self.index])
    }
}

pub(super) async fn wait_for_redis(store: &Store) {
    let mut health = store.health();
    while !matches!(health, Health::Up(_)) {
        health = store.health_other_than(&health).await;
    }
}
