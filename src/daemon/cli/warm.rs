//! `keepwarm warm`.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::bail;
use futures_util::future::try_join_all;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    args::WarmArgs,
    context::{Access, Context, ListProblems},
    diff::diff,
    dry_run,
    exit::{AllWell, Usage},
    run::interrupted,
    stand_ins::with_stand_ins,
    text, warmed,
};
use crate::{
    daemon::{
        driver::{self, Driver},
        dry_run::{Needs, requests},
        exclusion::Pass,
        scheduler::Summary,
        supervisor::Prepared,
        verdict::Kind,
    },
    model::{IdSet, IdSetBuilder, Millis, State},
    refresh::Demand,
};

pub async fn warm(path: &Path, args: WarmArgs) -> AllWell {
    let access = if args.dry_run { Access::ReadOnly } else { Access::Write };
    let context = Context::open(path, args.group.as_deref(), access).await?;
    let named = context.groups.first().filter(|_| !args.ids.is_empty()).map(|group| named_ids(group, &args.ids));
    let (named, at) = (named.transpose()?, context.instant(args.at.as_deref())?);
    let (mut listed, mut well) = (context.listed(at, access).await?, true);
    if let Some(named) = named {
        listed = vec![named];
    } else {
        for problems in context.groups.iter().map(ListProblems::of) {
            well &= problems.unreadable.is_empty();
            problems.unreadable.into_iter().for_each(text::error);
            problems.bad_ids.into_iter().for_each(text::warning);
        }
        context.overlaps(context.store.now(), context.store.now()).into_iter().for_each(text::warning);
    }
    for (group, ids) in context.groups.iter().zip(&mut listed) {
        well &= leave_out_excluded(&context, group, ids, &args).await;
    }
    if args.dry_run {
        Ok(estimate(&context, &with_stand_ins(&context, listed).await, &args).await? && well)
    } else {
        load(&context, &listed, &args, at, well).await
    }
}

/// Takes the excluded ids out of `ids`, and deletes their keys. Returns whether all that was asked for can be done.
async fn leave_out_excluded(context: &Context, group: &Prepared, ids: &mut Arc<IdSet>, args: &WarmArgs) -> bool {
    let (name, excluded) = (&group.config.name, group.lists.excluded_at(context.store.now()));
    if excluded.is_incomplete {
        text::error(format_args!("{name}: nothing is loaded, since an exclude list cannot be read"));
        *ids = Arc::default();
        return false;
    }
    let wanted = std::mem::replace(ids, ids.clone().without(&excluded.ids));
    if !args.ids.is_empty() && wanted.len() > ids.len() {
        let refused: Vec<String> = wanted.without(ids).iter().map(String::from).collect();
        text::error(format_args!("{name}: excluded, and not loaded: {}", text::some_of(&refused, refused.len())));
        return false;
    }
    if args.dry_run || !args.ids.is_empty() {
        return true;
    }
    let refresher = driver::refresher(&context.store, &group.config);
    let pass = Pass::run(&refresher, &excluded.ids.iter().collect::<Vec<_>>()).await;
    if pass.deleted > 0 {
        text::say(format_args!("{name}: deleted {}", text::count(pass.deleted, "excluded key")));
    }
    if let Some((id, obstacle)) = pass.left.first() {
        let (keys, key) = (text::count(pass.left.len(), "excluded key"), group.config.spec.key.key(id));
        text::error(format_args!("{name}: {keys} not deleted, such as {key}: {obstacle}"));
    }
    pass.left.is_empty()
}

fn named_ids(group: &Prepared, ids: &[String]) -> Result<Arc<IdSet>, Usage> {
    if group.config.spec.key.is_single() {
        return Err(Usage(format!("group {} is a single key, and takes no ids", group.config.name)));
    }
    let (pattern, mut named) = (&group.config.id_pattern, IdSetBuilder::default());
    let (parts, is_listed) = (pattern.parts(), group.config.spec.key.is_listed());
    for id in ids {
        let refuse = |problem| Usage(format!("the id {id:?} {problem}"));
        // With its fixed parts, as other commands show it, an id names just one of its keys.
        if parts.is_whole(id) && (!is_listed || pattern.check(&parts.listed_id(id)).is_ok()) {
            named.push(id);
        } else if is_listed {
            pattern.check(id).map_err(refuse)?;
            parts.expand(id, |id| named.push(id));
        } else {
            return Err(refuse("is not among the values under parts".into()));
        }
    }
    Ok(Arc::new(named.build()))
}

/// `well` is false if a list could not be read, so that the job cannot be whole.
async fn load(
    context: &Context,
    listed: &[Arc<IdSet>],
    args: &WarmArgs,
    at: Option<Millis>,
    mut well: bool,
) -> AllWell {
    let (store, interrupted) = (&context.store, interrupted()?);
    let start = store.now();
    let (since, demand) =
        (if args.force { start } else { 0 }, Demand { takeover: args.takeover, accept_vanishing: args.force });
    let total = listed.iter().map(|ids| ids.len()).sum();
    let (mut runs, mut summaries) = (Vec::new(), Vec::new());
    for ((group, ids), whole) in context.groups.iter().zip(listed).zip(context.own_ids(start, start)) {
        // Named ids are judged against the group's own.
        let refresher = driver::refresher(store, &group.config);
        refresher.set_listed(if args.ids.is_empty() { ids.clone() } else { whole });
        let counters = context.metrics.group(&group.config.name);
        let driver = Driver::new(&group.config, refresher, group.loader.clone(), counters, None);
        summaries.push(driver.summaries());
        runs.push(AbortOnDropHandle::new(tokio::spawn(driver.warm(ids.clone(), since, demand))));
    }
    let bar = ProgressBar::new(total as u64)
        .with_style(ProgressStyle::with_template("{bar:40} {human_pos}/{human_len} {msg}")?);
    let completions = tokio::select! {
        completions = try_join_all(&mut runs) => Some(completions?),
        () = show_progress(&bar, &summaries) => None,
        () = interrupted => None,
    };
    bar.finish_and_clear();
    let Some(completions) = completions else {
        for run in runs.into_iter().filter(|run| !run.is_finished()) {
            run.abort();
            let _ = run.await;
        }
        store.settle().await;
        bail!("interrupted; what was written stays, and `keepwarm warm` goes on from there");
    };
    let mut is_as_expected = true;
    for (group, completion) in context.groups.iter().zip(completions) {
        group
            .loader
            .iter()
            .filter_map(|loader| loader.notice())
            .for_each(|notice| text::warning(format_args!("{}: {notice}", group.config.name)));
        well &= warmed::report_keys(&group.config.name, &completion);
        is_as_expected &= warmed::report_reloads(group, &completion, args);
        // Reloading it was the whole job.
        well &= !(args.force && args.group.is_some() && group.loader.is_none());
    }
    if let Some(at) = at.filter(|&at| well && total > 0 && at > store.now()) {
        well &= warmed::report_coverage(context, listed, at).await?;
    }
    if well && total == 0 {
        text::warning(Kind::NothingListed.summary(0, ""));
    } else if well && is_as_expected {
        text::ok(format_args!("{} warm after {}", text::count(total, "key"), text::span(store.now() - start)));
    }
    Ok(well)
}

async fn show_progress(bar: &ProgressBar, summaries: &[watch::Receiver<Arc<Summary>>]) {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let sum =
            |count: fn(&Summary) -> usize| summaries.iter().map(|summary| count(&summary.borrow())).sum::<usize>();
        let unconfirmed = sum(|summary| summary.unconfirmed);
        bar.set_position((sum(|summary| summary.done) + unconfirmed) as u64);
        bar.set_message(if unconfirmed > 0 { format!("{unconfirmed} to confirm") } else { String::new() });
    }
}

async fn estimate(context: &Context, listed: &[Arc<IdSet>], args: &WarmArgs) -> AllWell {
    let (mut well, mut needs) = (true, Needs::default());
    let tried = dry_run::of_all(context, listed).await?;
    for ((group, ids), (inventory, sample)) in context.groups.iter().zip(listed).zip(tried) {
        let (tally, loader) = (&inventory.summary.tally, group.loader.as_ref());
        let (name, foreign) = (&group.config.name, tally.count(State::Foreign));
        let taken = if args.takeover { foreign } else { 0 };
        let due = (if args.force { ids.len() - foreign } else { inventory.due } + taken).min(ids.len());
        let fills = tally.count(State::Missing) + taken;
        let memory = needs.add(&group.config, loader, ids.len(), &inventory, Some(&sample));
        text::say(format_args!(
            "{name}: would {} {due} of {}, in about {}, adding about {} to Redis",
            if group.loader.is_some() { "load" } else { "extend" },
            text::count(ids.len(), "key"),
            text::count(requests(loader, due) + requests(loader, fills), "origin request"),
            HumanBytes(memory as u64),
        ));
        if foreign > 0 {
            let fate = if args.takeover { "overwrite" } else { "leave alone" };
            let ids = text::some_of(tally.examples(State::Foreign), foreign);
            text::say(format_args!("{name}: would {fate} {}: {ids}", text::count(foreign, "foreign value")));
        }
        well &= dry_run::report(&sample, name, ids.len());
    }
    needs.warnings(&context.store).await.into_iter().for_each(text::warning);
    if args.diff {
        well &= diff(context, listed).await?;
    }
    text::say("Nothing was written.");
    Ok(well)
}
