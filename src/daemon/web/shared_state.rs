//! What the running service shows of itself.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    daemon::{
        changes::{Following, FollowingReport},
        config::{GroupConfig, Shard},
        lists::Lists,
        metrics::Metrics,
        overlap::Overlap,
        scheduler::Summary,
    },
    model::Millis,
    store::Store,
};

pub struct SharedState {
    pub store: Store,
    pub metrics: Metrics,
    pub shard: Shard,
    pub view: watch::Sender<View>,
}

/// The config in force.
#[derive(Clone, Default)]
pub struct View {
    pub groups: Vec<GroupView>,
    pub loaded_at: Millis,
    /// Why the file as it is now was refused.
    pub config_error: Option<String>,
}

#[derive(Clone)]
pub struct GroupView {
    pub config: Arc<GroupConfig>,
    pub lists: Arc<Lists>,
    pub overlap: Arc<Mutex<Option<Overlap>>>,
    pub summaries: watch::Receiver<Arc<Summary>>,
    /// `None` unless it has `changes`.
    pub following: Option<Arc<Following>>,
}

impl GroupView {
    pub fn summary(&self) -> Arc<Summary> {
        self.summaries.borrow().clone()
    }

    pub fn changes(&self, now: Millis) -> Option<FollowingReport> {
        Some(self.following.as_ref()?.report(self.summary().oldest_change, now))
    }
}
