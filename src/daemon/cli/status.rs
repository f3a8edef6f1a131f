//! `keepwarm status`.

use std::path::Path;

use console::style;
use serde::Serialize;

use super::{
    args::StatusArgs,
    context::{Access, Context},
    exit::AllWell,
    facts, text,
};
use crate::{
    daemon::{
        driver::ReadCounts,
        lists::ListReport,
        scheduler::Tally,
        verdict::{GroupFacts, Level, Problem, ServiceFacts, Verdict},
    },
    model::{Millis, State},
    store::{Health, StoreError},
};

#[derive(Serialize)]
struct StatusReport<'a> {
    /// The exit code is 0.
    ok: bool,
    level: Level,
    summary: &'a str,
    groups: Vec<Group<'a>>,
    /// A line for each problem that makes the exit code 1, and for each other.
    problems: Vec<String>,
    warnings: Vec<String>,
    verdict: &'a Verdict,
}

#[derive(Serialize)]
struct Group<'a> {
    name: &'a str,
    level: Level,
    #[serde(flatten)]
    tally: &'a Tally,
    paused: bool,
    min_remaining_ttl_ms: Option<Millis>,
    lists: &'a [ListReport],
    /// From the running replicas.
    reads: Option<ReadCounts>,
}

pub async fn status(path: &Path, args: StatusArgs) -> AllWell {
    let context = Context::open(path, args.group.as_deref(), Access::ReadOnly).await?;
    let at = context.instant(args.at.as_deref())?;
    let read = async {
        let (facts, needs) = facts::read(&context, &context.listed(at, Access::ReadOnly).await?, at).await?;
        Ok::<_, StoreError>((facts, needs.warnings(&context.store).await))
    };
    let (facts, warnings) =
        read.await.unwrap_or_else(|error| (facts::of_service(&context, Health::Down(error)), Vec::new()));
    let verdict = Verdict::of(&facts);
    // A later time is not covered while anything threatens the keys.
    let fails = |problem: &&Problem| problem.finding.kind.means_not_warm() || at.is_some();
    let (failures, others): (Vec<&Problem>, Vec<&Problem>) = verdict.problems.iter().partition(fails);
    let report = StatusReport {
        ok: failures.is_empty(),
        level: verdict.level,
        summary: &verdict.summary,
        groups: facts
            .groups
            .iter()
            .zip(&verdict.group_levels)
            .map(|(it, &level)| group(it, level, facts.now))
            .collect(),
        problems: failures.into_iter().map(text::headline).collect(),
        warnings: warnings
            .iter()
            .cloned()
            .chain(others.into_iter().chain(&verdict.notes).map(text::headline))
            .collect(),
        verdict: &verdict,
    };
    if args.json {
        text::say(serde_json::to_string_pretty(&report)?);
    } else {
        print_keys(&report.groups);
        verdict.problems.iter().chain(&verdict.notes).for_each(|problem| text::problem(problem, &facts));
        warnings.iter().for_each(text::warning);
        print_verdict(&verdict, &facts, at.filter(|&at| at > facts.now));
    }
    Ok(report.ok)
}

fn group(facts: &GroupFacts, level: Level, now: Millis) -> Group<'_> {
    let GroupFacts { config, summary, lists, reads, .. } = facts;
    let min_remaining_ttl_ms = summary.breakdown.all.stale_at.map(|soonest| (soonest - now).max(0));
    Group {
        name: &config.name,
        level,
        tally: &summary.tally,
        paused: summary.paused,
        min_remaining_ttl_ms,
        lists,
        reads: *reads,
    }
}

fn print_keys(groups: &[Group<'_>]) {
    if groups.is_empty() {
        return;
    }
    let heading = ["GROUP", "LISTED", "FRESH", "STALE", "MISSING", "NOT FOUND", "FOREIGN", "SOONEST EXPIRY"];
    let mut rows = vec![heading.map(|word| style(word).bold().to_string()).to_vec()];
    for group in groups {
        let cell = |state: State| match group.tally.count(state) {
            count @ 1.. if !state.is_warm() => style(count).red().to_string(),
            count => count.to_string(),
        };
        let mut row = vec![group.name.to_owned(), group.tally.total().to_string()];
        row.extend(State::ALL.map(cell));
        row.push(group.min_remaining_ttl_ms.map_or("-".into(), text::span));
        rows.push(row);
    }
    text::table(&rows);
    text::say("");
    print_reads(groups);
    groups.iter().flat_map(|group| text::name_keys(group.name, group.tally)).for_each(text::say);
}

fn print_reads(groups: &[Group<'_>]) {
    let heading = ["GROUP", "READ", "UNREAD", "WITHIN", "EXPIRIES PREVENTED"];
    let mut rows = vec![heading.map(|word| style(word).bold().to_string()).to_vec()];
    for (name, reads) in groups.iter().filter_map(|group| Some((group.name, group.reads?))) {
        let ReadCounts { read, unread, window, expiries_prevented, .. } = reads;
        let about = if reads.sampled < read.saturating_add(unread) { "~" } else { "" };
        let figure = |count: u64| format!("{about}{count}");
        rows.push(vec![
            name.into(),
            figure(read as u64),
            figure(unread as u64),
            text::span(window),
            figure(expiries_prevented),
        ]);
    }
    if rows.len() > 1 {
        text::table(&rows);
        text::say("");
    }
}

/// It begins with the page's headline.
fn print_verdict(verdict: &Verdict, facts: &ServiceFacts, at: Option<Millis>) {
    let sum = |count: fn(&Tally) -> usize| facts.groups.iter().map(|group| count(&group.summary.tally)).sum::<usize>();
    let (summary, listed) = (&verdict.summary, text::count(sum(Tally::total), "key"));
    let line = match (verdict.level, sum(Tally::cold)) {
        (Level::Warm, _) => format!("{summary}: {listed}."),
        (_, 0) => format!("{summary}."),
        (_, cold) => format!("{summary}. Not warm: {cold} of {listed}."),
    };
    text::say(match verdict.level {
        Level::Warm => style(line).green(),
        Level::Warming | Level::Attention => style(line).yellow(),
        Level::Failing => style(line).red(),
    });
    at.into_iter().for_each(|at| text::coverage(verdict, facts, at));
}
