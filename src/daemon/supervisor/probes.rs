//! Finds out whether an origin works when loads do not show it: it is idle, or only a few ids fail.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::tasks::{Task, Tasks};
use crate::daemon::{
    origin::{Limiter, Limiters},
    web::GroupView,
};

const TICK: Duration = Duration::from_millis(500);
/// The least time between two probes with an id, for each origin.
const SPACING: Duration = Duration::from_secs(5);

/// A task for each origin that some group loads from.
pub(super) fn start(groups: &[GroupView], limiters: &Limiters, tasks: &Tasks) -> Vec<Task> {
    let mut users = BTreeMap::<&str, Vec<GroupView>>::new();
    for group in groups {
        group.config.source.iter().for_each(|source| users.entry(&source.origin.name).or_default().push(group.clone()));
    }
    let start = |(name, groups)| {
        Some(tasks.spawn(format!("the probes of origin {name}"), run(limiters.get(name)?.clone(), groups)))
    };
    users.into_iter().filter_map(start).collect()
}

/// Never returns.
async fn run(origin: Arc<Limiter>, groups: Vec<GroupView>) {
    let mut next_probe = Instant::now();
    loop {
        sleep(TICK).await;
        let mut doubtful: Vec<&GroupView> = groups.iter().filter(|group| needs_probe(group)).collect();
        let matters = |group: &GroupView| group.summary().tally.total() > 0 || group.outage().is_some();
        if origin.is_idle() && groups.iter().any(matters) && origin.ping().await == Ok(false) {
            doubtful.extend(groups.iter().find(|group| can_be_probed(group)));
        }
        if Instant::now() >= next_probe
            && let Some(group) = fastrand::choice(doubtful)
            && let Some(loader) = &group.loader
        {
            loader.probe(&group.refresher.listed()).await;
            next_probe = Instant::now() + SPACING;
        }
    }
}

/// An endpoint that rewrites its key cannot be asked without a write.
fn can_be_probed(group: &GroupView) -> bool {
    let only_reads = group.config.source.as_ref().is_some_and(|source| !source.rewrites_key());
    only_reads && !group.summary().paused && !group.refresher.listed().is_empty()
}

/// Where most keys fail, their own retries show when the origin is back.
fn needs_probe(group: &GroupView) -> bool {
    let Some(loader) = group.loader.as_ref().filter(|loader| loader.is_in_doubt()) else { return false };
    let summary = group.summary();
    if !can_be_probed(group) && summary.failing == 0 && summary.backlog == 0 {
        loader.forget_outage();
    }
    can_be_probed(group) && 2 * summary.failing <= summary.tally.total()
}
