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
    dry_run::{DryRun, Needs, requests},
    exit::{AllWell, Usage},
    run::interrupted,
    text,
};
use crate::{
    daemon::{
        driver::{self, Completion, Driver},
        scheduler::Summary,
        supervisor::Prepared,
    },
    model::{IdSet, IdSetBuilder, State},
    refresh::Demand,
};

pub async fn warm(path: &Path, args: WarmArgs) -> AllWell {
    let access = if args.dry_run { Access::ReadOnly } else { Access::Write };
    let context = Context::open(path, args.group.as_deref(), access).await?;
    let mut well = true;
    let listed = match &context.groups[..] {
        [group] if !args.ids.is_empty() => {
            let named = named_ids(group, &args.ids)?;
            context.listed(None, access).await?;
            vec![named]
        }
        groups => {
            let listed = context.listed(args.at.as_deref(), access).await?;
            for problems in groups.iter().map(ListProblems::of) {
                well &= problems.unreadable.is_empty();
                problems.unreadable.into_iter().for_each(text::error);
                problems.bad_ids.into_iter().for_each(text::warning);
            }
            context.overlaps(context.store.now(), context.store.now()).into_iter().for_each(text::warning);
            listed
        }
    };
    context.store.connect().await?;
    if args.dry_run {
        Ok(dry_run(&context, &listed, &args).await? && well)
    } else {
        load(&context, listed, &args, well).await
    }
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
async fn load(context: &Context, listed: Vec<Arc<IdSet>>, args: &WarmArgs, mut well: bool) -> AllWell {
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
        runs.push(AbortOnDropHandle::new(tokio::spawn(driver.warm(ids, since, demand))));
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
    for (group, completion) in context.groups.iter().zip(completions) {
        group
            .loader
            .iter()
            .filter_map(|loader| loader.notice())
            .for_each(|notice| text::warning(format_args!("{}: {notice}", group.config.name)));
        well &= report(&group.config.name, &completion);
    }
    if well {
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

fn report(name: &str, Completion { summary, given_up }: &Completion) -> bool {
    let tally = &summary.tally;
    if summary.paused {
        text::error(format_args!("{name} is paused; run `keepwarm resume` first"));
        return false;
    }
    let counts = State::ALL.into_iter().filter(|&state| state == State::Fresh || tally.count(state) > 0);
    let counts: Vec<String> =
        counts.map(|state| format!("{} {}", tally.count(state), state.label().replace('_', " "))).collect();
    text::say(format_args!("{name}: {}", counts.join(", ")));
    text::name_keys(name, tally).into_iter().for_each(text::say);
    if *given_up > 0 {
        let cause =
            if summary.failures.is_empty() { ", because the app holds their lock or keeps changing them" } else { "" };
        text::error(format_args!("{name}: {} not loaded{cause}", text::count(*given_up, "key")));
        summary.failures.iter().for_each(|failure| text::error(format_args!("{name}: {}", failure.cause)));
    }
    *given_up == 0 && tally.cold() == 0
}

async fn dry_run(context: &Context, listed: &[Arc<IdSet>], args: &WarmArgs) -> AllWell {
    let (mut well, mut needs) = (true, Needs::default());
    let tried = DryRun::of_all(context, listed).await?;
    for ((group, ids), (inventory, dry_run)) in context.groups.iter().zip(listed).zip(tried) {
        let (name, foreign) = (&group.config.name, inventory.tally.count(State::Foreign));
        let taken = if args.takeover { foreign } else { 0 };
        let due = (if args.force { ids.len() - foreign } else { inventory.due } + taken).min(ids.len());
        let fills = inventory.tally.count(State::Missing) + taken;
        let memory = needs.add(group, ids, &inventory, Some(&dry_run));
        text::say(format_args!(
            "{name}: would {} {due} of {}, in about {}, adding about {} to Redis",
            if group.loader.is_some() { "load" } else { "extend" },
            text::count(ids.len(), "key"),
            text::count(requests(group, due) + requests(group, fills), "origin request"),
            HumanBytes(memory as u64),
        ));
        if foreign > 0 {
            let fate = if args.takeover { "overwrite" } else { "leave alone" };
            let ids = text::some_of(inventory.tally.examples(State::Foreign), foreign);
            text::say(format_args!("{name}: would {fate} {}: {ids}", text::count(foreign, "foreign value")));
        }
        well &= dry_run.report(name, ids.len());
    }
    needs.warnings(context).await.into_iter().for_each(text::warning);
    if args.diff {
        well &= diff(context, listed).await?;
    }
    text::say("Nothing was written.");
    Ok(well)
}
