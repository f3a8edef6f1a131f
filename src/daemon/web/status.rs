//! `/api/status`: all that the status page shows. Instants and spans are in milliseconds.

use serde::Serialize;

use super::{
    GroupView, SharedState,
    verdict::{self, Finding, Verdict},
};
use crate::{
    daemon::{changes::FollowingReport, lists::ListReport, overlap::Overlap, scheduler::Summary},
    model::{Millis, NEVER},
};

#[derive(Serialize)]
pub(super) struct ServiceStatus {
    version: &'static str,
    shard: String,
    now: Millis,
    #[serde(flatten)]
    verdict: Verdict,
    config_loaded_at: Millis,
    groups: Vec<Group>,
}

#[derive(Default, Serialize)]
pub(super) struct Group {
    pub name: String,
    pub level: verdict::Level,
    pub key: String,
    /// `None` in `mode: extend`.
    pub origin: Option<String>,
    pub ttl: Millis,
    pub refresh_ahead: Millis,
    /// How many times this replica has written or extended a key.
    pub refreshes: u64,
    pub next_cutover: Option<Millis>,
    #[serde(flatten)]
    pub summary: Summary,
    pub lists: Vec<ListReport>,
    /// `None` unless the group has `changes`.
    pub changes: Option<FollowingReport>,
    #[serde(skip)]
    pub overlap: Option<Overlap>,
}

pub(super) fn of(shared_state: &SharedState) -> ServiceStatus {
    let (view, now) = (shared_state.view.borrow().clone(), shared_state.store.now());
    let mut groups: Vec<Group> = view.groups.iter().map(|view| group(shared_state, view, now)).collect();
    let mut findings = verdict::of_service(&shared_state.store.health(), view.config_error, &groups);
    // Without Redis nothing is known of any group, whatever its last summary says.
    let least = verdict::worst(findings.iter().filter(|finding| finding.is_about_redis()));
    for group in &mut groups {
        let own: Vec<Finding> = verdict::of_group(group, now);
        group.level = verdict::worst(&own).max(least);
        findings.extend(own);
    }
    ServiceStatus {
        version: env!("CARGO_PKG_VERSION"),
        shard: shared_state.shard.to_string(),
        now,
        verdict: Verdict::new(findings),
        config_loaded_at: view.loaded_at,
        groups,
    }
}

fn group(shared_state: &SharedState, view: &GroupView, now: Millis) -> Group {
    let (config, timing) = (&view.config, view.config.spec.timing);
    let (ttl, refresh_ahead) = view.summary().timings.unwrap_or((timing.ttl, timing.refresh_ahead));
    Group {
        name: config.name.clone(),
        level: verdict::Level::default(),
        key: config.spec.key.as_str().into(),
        origin: config.source.as_ref().map(|source| source.origin.name.clone()),
        ttl,
        refresh_ahead,
        refreshes: shared_state.metrics.group(&config.name).renewed(),
        next_cutover: Some(config.cutovers.around(now).next).filter(|&next| next < NEVER),
        summary: Summary::clone(&view.summary()),
        lists: view.lists.reports(),
        changes: view.changes(now),
        overlap: view.overlap.lock().clone(),
    }
}
