//! What a verdict is made from. The service has it in memory, and `status` reads it from Redis and the lists.

use std::{path::PathBuf, sync::Arc};

use chrono_tz::Tz;

use super::finding::Finding;
use crate::{
    daemon::{
        changes::FollowingReport,
        config::GroupConfig,
        driver::ReadCounts,
        dry_run::Readiness,
        lists::ListReport,
        origin::Outage,
        overlap::Overlap,
        scheduler::{Affected, Summary},
    },
    model::Millis,
    store::Health,
};

pub struct ServiceFacts {
    pub now: Millis,
    pub zone: Option<Tz>,
    pub config_path: PathBuf,
    pub redis: Health,
    /// Why the config file as it is now was refused.
    pub config_error: Option<String>,
    /// For a command: what running replicas have found that is not about one group.
    pub reported: Vec<Finding>,
    pub groups: Vec<GroupFacts>,
}

pub struct GroupFacts {
    pub config: Arc<GroupConfig>,
    pub summary: Arc<Summary>,
    /// One for each of `config.lists`.
    pub lists: Vec<ListReport>,
    /// `None` unless this process follows the group's `changes`.
    pub changes: Option<FollowingReport>,
    pub outage: Option<Outage>,
    /// `None` unless a replica has counted them.
    pub reads: Option<ReadCounts>,
    pub background: Background,
    /// `None` in the service itself.
    pub replicas: Option<Replicas>,
    /// `None` unless a command was asked about a later time.
    pub coverage: Option<Coverage>,
}

/// What a group's background jobs last found.
#[derive(Clone, Debug, Default)]
pub struct Background {
    pub overlap: Option<Overlap>,
    /// For each list that has yet to open and has been checked.
    pub coming: Vec<Arc<Readiness>>,
    /// The excluded ids whose keys could not be deleted, and why.
    pub not_deleted: Option<(Affected, String)>,
    /// Why the last rebuild of the Bloom filter failed.
    pub bloom_error: Option<String>,
}

/// What a command learns of the replicas that keep a group.
#[derive(Clone, Debug, Default)]
pub struct Replicas {
    /// One runs, or one of each shard.
    pub keep_all_keys: bool,
    pub reported: Vec<Finding>,
}

/// Whether the keys that are listed at some later time will be warm then.
#[derive(Clone, Debug)]
pub struct Coverage {
    pub at: Millis,
    /// Keys that are fresh now, will not be then, and that nothing reloads in time.
    pub lapsing: Affected,
}

impl GroupFacts {
    pub fn new(config: Arc<GroupConfig>, summary: Arc<Summary>, lists: Vec<ListReport>) -> Self {
        let background = Background::default();
        Self {
            config,
            summary,
            lists,
            changes: None,
            outage: None,
            reads: None,
            background,
            replicas: None,
            coverage: None,
        }
    }

    /// Nothing reloads its keys.
    pub(super) fn is_unattended(&self) -> bool {
        self.replicas.as_ref().is_some_and(|replicas| !replicas.keep_all_keys)
    }

    /// How many keys are stale or missing.
    pub(super) fn cold(&self) -> usize {
        self.summary.breakdown.all.cold
    }

    /// A cutover, or the app's delete, leaves a key cold for a moment. That is no fault until it lasts or has a cause.
    pub(super) fn has_stuck_keys(&self) -> bool {
        let summary = &self.summary;
        self.cold() > 0 && (summary.overdue > 0 || summary.expired_inside > 0 || summary.failing > 0 || summary.paused)
    }
}
