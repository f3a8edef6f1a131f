//! `keepwarm status`.

use std::path::Path;

use console::style;
use serde::Serialize;

use super::{
    args::StatusArgs,
    context::{Access, Context, ListProblems},
    dry_run::Needs,
    exit::AllWell,
    text,
};
use crate::{
    daemon::{lists::ListReport, scheduler::Tally},
    format::EXPIRED_INSIDE,
    model::{Millis, State},
};

#[derive(Serialize)]
struct StatusReport {
    /// Every listed key is fresh or known not to exist, and every list loaded without errors.
    ok: bool,
    groups: Vec<Group>,
    problems: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(flatten)]
    tally: Tally,
    paused: bool,
    min_remaining_ttl_ms: Option<Millis>,
    lists: Vec<ListReport>,
}

pub async fn status(path: &Path, args: StatusArgs) -> AllWell {
    let context = Context::open(path, args.group.as_deref(), Access::ReadOnly).await?;
    let listed = context.listed(args.at.as_deref(), Access::ReadOnly).await?;
    let (mut groups, mut notes, mut needs) = (Vec::new(), Vec::new(), Needs::default());
    let mut problems = context.overlaps(context.store.now(), context.store.now());
    for ((group, ids), inventory) in context.groups.iter().zip(&listed).zip(context.inventories(&listed).await?) {
        needs.add(group, ids, &inventory, None);
        problems.extend(ListProblems::of(group).all());
        if inventory.expired_inside > 0 {
            let keys = text::count(inventory.expired_inside, "key");
            notes.push(format!("{}: in {keys}, {EXPIRED_INSIDE}", group.config.name));
        }
        groups.push(Group {
            name: group.config.name.clone(),
            tally: inventory.tally,
            paused: inventory.paused,
            min_remaining_ttl_ms: inventory.soonest_expiry.map(|soonest| (soonest - context.store.now()).max(0)),
            lists: group.lists.reports(),
        });
    }
    let mut warnings = needs.warnings(&context).await;
    warnings.extend(notes);
    warnings.extend(
        groups
            .iter()
            .filter(|group| group.paused)
            .map(|group| format!("{} is paused; run `keepwarm resume`", group.name)),
    );
    if args.at.is_none() {
        warnings.extend(groups.iter().flat_map(|group| yet_to_open(group, context.store.now())));
    }
    let ok = problems.is_empty() && groups.iter().all(|group| group.tally.cold() == 0);
    let status = StatusReport { ok, groups, problems, warnings };
    if args.json {
        text::say(serde_json::to_string_pretty(&status)?)
    } else {
        print(&status)
    }
    Ok(ok)
}

/// "All warm" must not be taken to cover tonight's list.
fn yet_to_open(group: &Group, now: Millis) -> impl Iterator<Item = String> {
    group.lists.iter().filter_map(move |list| {
        let wait = text::span(list.from.filter(|&from| from > now)? - now);
        let (name, label, size) = (&group.name, &list.label, text::count(list.size, "id"));
        Some(format!("{name}: list {label} ({size}) opens in {wait} and is not counted; `--at TIME` counts it"))
    })
}

fn print(status: &StatusReport) {
    let heading = ["GROUP", "LISTED", "FRESH", "STALE", "MISSING", "NOT FOUND", "FOREIGN", "SOONEST EXPIRY"];
    let mut rows = vec![heading.map(|word| style(word).bold().to_string()).to_vec()];
    for group in &status.groups {
        let cell = |state: State| match group.tally.count(state) {
            count @ 1.. if !state.is_warm() => style(count).red().to_string(),
            count => count.to_string(),
        };
        let mut row = vec![group.name.clone(), group.tally.total().to_string()];
        row.extend(State::ALL.map(cell));
        row.push(group.min_remaining_ttl_ms.map_or("-".into(), text::span));
        rows.push(row);
    }
    text::table(&rows);
    text::say("");
    status.groups.iter().flat_map(|group| text::name_keys(&group.name, &group.tally)).for_each(text::say);
    status.problems.iter().for_each(text::error);
    status.warnings.iter().for_each(text::warning);
    let sum = |count: fn(&Tally) -> usize| status.groups.iter().map(|group| count(&group.tally)).sum::<usize>();
    let listed = text::count(sum(Tally::total), "key");
    text::say(match sum(Tally::cold) {
        _ if status.ok => style(format!("All warm: {listed}.")).green(),
        0 => style(format!("Not sure: a list has a problem. What could be read is warm: {listed}.")).red(),
        cold => style(format!("Not warm: {cold} of {listed}.")).red(),
    });
}
