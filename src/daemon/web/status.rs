//! `/api/status`: the verdict, and all that is known of each group. Instants and spans are in milliseconds.

use serde::Serialize;

use super::shared_state::{SharedState, View};
use crate::{
    daemon::{
        changes::FollowingReport,
        driver::ReadCounts,
        lists::ListReport,
        scheduler::Summary,
        verdict::{GroupFacts, Level, ServiceFacts, Verdict},
    },
    model::{Millis, NEVER},
};

/// The service at one moment.
pub(super) struct Snapshot<'a> {
    shared_state: &'a SharedState,
    pub view: View,
    pub facts: ServiceFacts,
    pub verdict: Verdict,
}

#[derive(Serialize)]
pub(super) struct Status<'a, G> {
    version: &'static str,
    shard: String,
    now: Millis,
    timezone: Option<&'static str>,
    #[serde(flatten)]
    verdict: &'a Verdict,
    config_loaded_at: Millis,
    groups: Vec<G>,
}

#[derive(Serialize)]
pub(super) struct Group<'a> {
    name: &'a str,
    level: Level,
    key: &'a str,
    /// `None` in `mode: extend`.
    origin: Option<&'a str>,
    ttl: Millis,
    refresh_ahead: Millis,
    /// How many times this replica has written or extended a key.
    refreshes: u64,
    next_cutover: Option<Millis>,
    /// When Redis drops the first of the stale keys.
    stale_gone_at: Option<Millis>,
    /// How many keys `exclude` names.
    excluded: usize,
    #[serde(flatten)]
    summary: &'a Summary,
    lists: &'a [ListReport],
    /// `None` unless the group has `changes`.
    changes: Option<&'a FollowingReport>,
    /// `None` until they have been counted.
    reads: Option<ReadCounts>,
}

impl<'a> Snapshot<'a> {
    pub fn take(shared_state: &'a SharedState) -> Self {
        let view = shared_state.view.borrow().clone();
        let facts = shared_state.facts_of(&view);
        Self { shared_state, view, verdict: Verdict::of(&facts), facts }
    }

    pub fn status<G>(&self, groups: Vec<G>) -> Status<'_, G> {
        Status {
            version: env!("CARGO_PKG_VERSION"),
            shard: self.shared_state.shard.to_string(),
            now: self.facts.now,
            timezone: self.facts.zone.map(|zone| zone.name()),
            verdict: &self.verdict,
            config_loaded_at: self.view.loaded_at,
            groups,
        }
    }

    pub fn group(&self, place: usize) -> Group<'_> {
        let GroupFacts { config, summary, lists, changes, reads, .. } = &self.facts.groups[place];
        let (ttl, refresh_ahead) =
            summary.timings.unwrap_or((config.spec.timing.ttl, config.spec.timing.refresh_ahead));
        Group {
            name: &config.name,
            level: self.verdict.group_levels[place],
            key: config.spec.key.as_str(),
            origin: config.source.as_ref().map(|source| &*source.origin.name),
            ttl,
            refresh_ahead,
            refreshes: self.shared_state.metrics.group(&config.name).renewed(),
            next_cutover: Some(config.cutovers.around(self.facts.now).next).filter(|&next| next < NEVER),
            stale_gone_at: summary.breakdown.stale.gone_at,
            excluded: self.view.groups[place].excluded.borrow().ids.len(),
            summary,
            lists,
            changes: changes.as_ref(),
            reads: *reads,
        }
    }
}
