//! The facts for a verdict, as a command finds them: in Redis, in the lists, and in the replicas' reports.

use std::sync::Arc;

use super::context::Context;
use crate::{
    daemon::{
        dry_run::{Horizon, Needs, requests},
        reports::Running,
        supervisor::Prepared,
        verdict::{Coverage, GroupFacts, Kind, Replicas, ServiceFacts},
    },
    model::{IdSet, Millis, Mode, NEVER},
    store::{Health, StoreError},
};

/// With no group in them.
pub fn of_service(context: &Context, redis: Health) -> ServiceFacts {
    ServiceFacts {
        now: context.store.now(),
        zone: context.config.timezone,
        config_path: context.path.clone(),
        redis,
        config_error: None,
        reported: Vec::new(),
        groups: Vec::new(),
    }
}

/// Reads each of the `listed` keys. With `at`, it also finds those that will not be warm at that time.
pub async fn read(
    context: &Context,
    listed: &[Arc<IdSet>],
    at: Option<Millis>,
) -> Result<(ServiceFacts, Needs), StoreError> {
    let (store, now) = (&context.store, context.store.now());
    let (running, at) = (Running::read(store).await?, at.filter(|&at| at > now));
    let replicas: Vec<Replicas> = context.groups.iter().map(|group| running.of_group(&group.config)).collect();
    let mut horizons = Vec::new();
    for ((group, ids), replicas) in context.groups.iter().zip(listed).zip(&replicas) {
        let Some(at) = at else { break };
        let is_kept = replicas.keep_all_keys && !store.is_paused(&group.config.spec.key).await?;
        horizons
            .push(Horizon { at, kept: if is_kept { kept_until(group, ids.len(), now, at) } else { Arc::default() } });
    }
    let inventories = context.inventories(listed, &horizons).await?;
    // A Redis that refuses writes takes no replica's report either.
    let memory = store.memory().await.ok().flatten();
    let is_full = memory.is_some_and(|it| it.evicted == 0 && it.limit > 0 && it.used >= it.limit - it.limit / 100);

    let (mut groups, mut needs) = (Vec::new(), Needs::default());
    let overlaps = context.split_overlaps(at.unwrap_or(now), at.unwrap_or(now)).map(|(_, overlap)| overlap);
    for (((group, mut inventory), mut replicas), overlap) in
        context.groups.iter().zip(inventories).zip(replicas).zip(overlaps)
    {
        needs.add(&group.config, group.loader.as_ref(), inventory.summary.tally.total(), &inventory, None);
        inventory.summary.memory_pressure =
            is_full && replicas.reported.iter().all(|it| it.kind != Kind::MemoryPressure);
        inventory.summary.at = store.now();
        let mut facts = GroupFacts::new(group.config.clone(), inventory.summary.into(), group.lists.reports());
        facts.reads = running.reads_of(&group.config);
        // Whoever asks about a later time expects the reads then.
        replicas.reported.retain(|finding| at.is_none() || finding.kind != Kind::Unread);
        facts.coverage = at.map(|at| Coverage { at, lapsing: inventory.lapsing });
        (facts.background.overlap, facts.replicas) = (overlap, Some(replicas));
        groups.push(facts);
    }
    let reported = running.of_service(context.groups.iter().map(|group| &*group.config));
    Ok((ServiceFacts { reported, groups, ..of_service(context, store.health()) }, needs))
}

/// The ids that a running service will have warm at `at`: their list is open for long enough to load them.
fn kept_until(group: &Prepared, keys: usize, now: Millis, at: Millis) -> Arc<IdSet> {
    let spec = &group.config.spec;
    if spec.mode == Mode::Extend {
        // It can keep only what is there, and a value that ages goes stale all the same.
        return if spec.timing.max_stale == NEVER { group.lists.ids_at(now, at) } else { Arc::default() };
    }
    let rate = group.config.source.as_ref().map_or(1.0, |source| source.origin.max_requests_per_second);
    let loading = (requests(group.loader.as_ref(), keys) as f64 / rate * 1000.0) as Millis + spec.timing.confirm_after;
    group.lists.ids_at(now.max(at - loading), at)
}
