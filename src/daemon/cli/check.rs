//! `keepwarm check`.

use std::{collections::BTreeSet, ops::ControlFlow, path::Path, sync::Arc};

use futures_util::{StreamExt as _, stream};

use super::{
    context::{Access, Context, ListProblems},
    diff, dry_run,
    exit::AllWell,
    stand_ins::with_stand_ins,
    text,
};
use crate::{
    daemon::{
        changes,
        config::ListSource,
        driver,
        dry_run::{Inventory, Needs, Sample},
        origin::{IdQuery, Origin, OriginError},
        supervisor::Prepared,
        verdict,
    },
    model::{IdSet, Millis, NEVER},
    refresh::{Demand, Job, Outcome, require_proof},
    store::StoreError,
};

type Trial = Result<(Inventory, Sample), OriginError>;

pub async fn check(path: &Path, connect: bool) -> AllWell {
    let context = Context::open(path, None, Access::ReadOnly).await?;
    if connect {
        require_proof(&context.store, context.config.groups.iter().map(|group| &*group.spec));
        context.listed(None, Access::ReadOnly).await?;
        text::ok("Redis answers, and takes a lock and a write");
    }
    // Every window that has not ended counts, so that tonight's list is checked today.
    let listed = context.own_ids(NEVER, context.store.now());
    let listed = if connect { with_stand_ins(&context, listed).await } else { listed };
    let mut trials = if connect { try_the_origins(&context, &listed).await? } else { Vec::new() }.into_iter();
    let (mut well, mut needs) = (true, Needs::default());
    for (group, ids) in context.groups.iter().zip(&listed) {
        let remote = group.config.lists.iter().filter(|list| !matches!(list.source, ListSource::File(_))).count();
        let unread = if connect || remote == 0 {
            String::new()
        } else {
            format!(", and {} not read", text::count(remote, "remote list"))
        };
        text::say(format_args!("{}: {}{unread}", group.config.name, text::count(ids.len(), "key")));
        for problem in ListProblems::of(group).all() {
            text::error(problem);
            well = false;
        }
        warn_of_whole_keys(group, ids);
        if connect || remote == 0 {
            warn_of_unlisted_exclusions(group, context.store.now());
        }
        for note in verdict::past_dates(&group.config, context.store.now()) {
            let when: String =
                note.deadlines.iter().map(|it| it.words(context.store.now(), context.config.timezone)).collect();
            text::warning(format_args!("{}: {} {when}", group.config.name, note.detail));
        }
        if let Some(trial) = trials.next() {
            if !try_the_endpoint(&context, group, ids).await {
                well = false;
                continue;
            }
            well &= report(group, ids, trial, &mut needs);
            well &= try_the_apps_values(&context, group, ids).await?;
            well &= try_the_bloom_query(group).await;
        }
    }
    for overlap in context.overlaps(NEVER, context.store.now()) {
        text::error(overlap);
        well = false;
    }
    if connect {
        well &= try_the_changes(&context).await;
        needs.warnings(&context.store).await.into_iter().for_each(text::warning);
    }
    if well {
        text::ok(format_args!("{} is valid", path.display()));
    }
    Ok(well)
}

/// Where a key is itself a valid id, as `track_7` is, a list of keys has no bad id.
fn warn_of_whole_keys(group: &Prepared, ids: &IdSet) {
    let (name, pattern) = (&group.config.name, &group.config.id_pattern);
    let as_key = |id| pattern.as_whole_key(&pattern.parts().listed_id(id));
    if let Some((id, problem)) = ids.iter().next().and_then(|id| Some((id, as_key(id)?)))
        && ids.iter().all(|id| as_key(id).is_some())
    {
        text::warning(format_args!("{name}: every id looks like a key: {id:?} {problem}"));
    }
}

/// An id that is spelled otherwise than in the lists, as `3.0` for `3`, excludes nothing.
fn warn_of_unlisted_exclusions(group: &Prepared, now: Millis) {
    let (config, excluded) = (&group.config, group.lists.excluded_at(now).ids);
    let is_listed = |id: &str| config.ids.position(id).is_some() || group.lists.having(id).any(|list| !list.excludes);
    let ids = excluded.iter().map(|id| config.spec.key.parts().listed_id(id));
    let unlisted: BTreeSet<String> = ids.filter(|id| !is_listed(id)).map(String::from).collect();
    if !unlisted.is_empty() {
        let ids = text::some_of(&unlisted.iter().take(20).cloned().collect::<Vec<_>>(), unlisted.len());
        text::warning(format_args!("{}: excluded, but in no list, so check the spelling: {ids}", config.name));
    }
}

/// For each group: what Redis holds and what the origin says, or why the origin cannot be asked at all.
async fn try_the_origins(context: &Context, listed: &[Arc<IdSet>]) -> Result<Vec<Trial>, StoreError> {
    // A probe passes no limiter, so they go one at a time.
    let probes = stream::iter(&context.groups).then(async |group| group.loader.as_ref()?.fetcher().probe().await.err());
    let faults: Vec<Option<OriginError>> = probes.collect().await;
    let to_ask =
        listed.iter().zip(&faults).map(|(ids, fault)| if fault.is_none() { ids.clone() } else { Arc::default() });
    let tried = dry_run::of_all(context, &to_ask.collect::<Vec<_>>()).await?;
    Ok(faults.into_iter().zip(tried).map(|(fault, tried)| fault.map_or(Ok(tried), Err)).collect())
}

fn report(group: &Prepared, ids: &IdSet, trial: Trial, needs: &mut Needs) -> bool {
    let Some(source) = &group.config.source else { return true };
    let (name, origin) = (&group.config.name, &source.origin.name);
    let Ok((inventory, sample)) = trial.map_err(|error| text::error(format_args!("{name}: origin {origin}: {error}")))
    else {
        return false;
    };
    needs.add(&group.config, group.loader.as_ref(), ids.len(), &inventory, Some(&sample));
    let well = dry_run::report(&sample, name, ids.len());
    if well {
        text::ok(format_args!("{name}: origin {origin} answers"));
    }
    well
}

/// Whether the values that the app has cached are of the kind that the group writes.
async fn try_the_apps_values(context: &Context, group: &Prepared, ids: &IdSet) -> Result<bool, StoreError> {
    let mismatches =
        if group.loader.is_some() { diff::mismatches(&context.store, group, ids).await? } else { Default::default() };
    for (why, keys) in &mismatches {
        text::error(format_args!(
            "{}: the app could not read what this group writes: {} holds {why} ({} in a sample); make the format and \
             the query match the app's, use `format: app`, or replace the values with `keepwarm warm --takeover`",
            group.config.name,
            keys[0],
            text::count(keys.len(), "key"),
        ));
    }
    Ok(mismatches.is_empty())
}

/// An endpoint that rewrites its key can be tried only by a real refresh.
async fn try_the_endpoint(context: &Context, group: &Prepared, ids: &IdSet) -> bool {
    let rewrites_key = group.config.source.as_ref().is_some_and(|source| source.rewrites_key());
    let (Some(loader), Some(id), true) = (&group.loader, ids.iter().next(), rewrites_key) else { return true };
    let (refresher, permit) = (driver::refresher(&context.store, &group.config), loader.clone().admit(true).await);
    let job = Job { id, loaded_since: NEVER, ..Job::default() };
    let Some(report) = refresher.refresh(&[job], &permit, Demand::default()).await.pop() else { return true };
    match report.outcome {
        Outcome::Failed(reason) | Outcome::MassDeletion(reason) => {
            text::error(format_args!("{}: {reason}", group.config.name))
        }
        Outcome::Unreachable(error) => text::error(format_args!("{}: {error}", group.config.name)),
        _ => return true,
    }
    false
}

async fn try_the_changes(context: &Context) -> bool {
    let groups = || context.groups.iter().map(|group| &*group.config);
    let problems = changes::check(groups()).await;
    if problems.is_empty() && groups().any(|group| !group.changes.is_empty()) {
        text::ok("changes can be followed");
    }
    problems.iter().for_each(text::error);
    problems.is_empty()
}

/// Stops at the first row.
async fn try_the_bloom_query(group: &Prepared) -> bool {
    let Some(bloom) = &group.config.bloom else { return true };
    let first_row = async {
        Origin::new(&bloom.origin)?
            .ids(IdQuery { text: &bloom.query, columns: &[], parts: group.config.spec.key.parts() }, |_| {
                ControlFlow::Break(())
            })
            .await
            .map_err(|error| error.to_string())
    };
    first_row.await.map_err(|error| text::error(format_args!("{}: bloom.query: {error}", group.config.name))).is_ok()
}
