//! What the running service shows of itself.

use std::{path::PathBuf, sync::Arc};

use chrono_tz::Tz;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    daemon::{
        changes::Following,
        config::{GroupConfig, Shard},
        driver::Reads,
        lists::Lists,
        metrics::Metrics,
        origin::{GroupLoader, Outage},
        scheduler::Summary,
        verdict::{Background, GroupFacts, ServiceFacts},
    },
    model::{Excluded, Millis},
    refresh::Refresher,
    store::Store,
};

pub struct SharedState {
    pub store: Store,
    pub metrics: Metrics,
    pub shard: Shard,
    pub config_path: PathBuf,
    pub view: watch::Sender<View>,
}

/// The config in force.
#[derive(Clone, Default)]
pub struct View {
    pub groups: Vec<GroupView>,
    pub zone: Option<Tz>,
    pub loaded_at: Millis,
    /// Why the file as it is now was refused.
    pub config_error: Option<String>,
}

#[derive(Clone)]
pub struct GroupView {
    pub config: Arc<GroupConfig>,
    pub lists: Arc<Lists>,
    pub refresher: Arc<Refresher>,
    /// `None` in `mode: extend`.
    pub loader: Option<Arc<GroupLoader>>,
    pub excluded: watch::Sender<Excluded>,
    pub background: Arc<Mutex<Background>>,
    pub reads: Arc<Reads>,
    pub summaries: watch::Receiver<Arc<Summary>>,
    /// `None` unless it has `changes`.
    pub following: Option<Arc<Following>>,
}

impl SharedState {
    pub fn facts(&self) -> ServiceFacts {
        self.facts_of(&self.view.borrow())
    }

    /// Its groups are in the order of those of `view`.
    pub(super) fn facts_of(&self, view: &View) -> ServiceFacts {
        let now = self.store.now();
        ServiceFacts {
            now,
            zone: view.zone,
            config_path: self.config_path.clone(),
            redis: self.store.health(),
            config_error: view.config_error.clone(),
            reported: Vec::new(),
            groups: view.groups.iter().map(|group| group.facts(now)).collect(),
        }
    }
}

impl GroupView {
    pub fn summary(&self) -> Arc<Summary> {
        self.summaries.borrow().clone()
    }

    pub fn outage(&self) -> Option<Outage> {
        self.loader.as_ref()?.outage()
    }

    fn facts(&self, now: Millis) -> GroupFacts {
        let summary = self.summary();
        GroupFacts {
            changes: self.following.as_ref().map(|following| following.report(summary.oldest_change, now)),
            outage: self.outage(),
            reads: self.reads.counts(),
            background: self.background.lock().clone(),
            ..GroupFacts::new(self.config.clone(), summary, self.lists.reports())
        }
    }
}
