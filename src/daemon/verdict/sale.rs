//! What is still to come: lists that have yet to open, a time that was asked about, and dates that are past.

use chrono_tz::Tz;

use super::{
    facts::GroupFacts,
    finding::Finding,
    foreign,
    kind::{Kind, Level},
};
use crate::{
    daemon::{
        config::{GroupConfig, ListConfig},
        dry_run::Readiness,
        words,
    },
    model::{Millis, Mode, State},
};

/// A coming list is ready although this share of its ids have no row. They are named all the same.
const TOLERATED_NO_ROW: f64 = 0.01;

/// `others` is what else was found in the group.
pub(super) fn findings(group: &GroupFacts, others: &[Finding], now: Millis, zone: Option<Tz>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = past_dates(&group.config, now).chain(coverage(group, now, zone)).collect();
    for (config, list) in group.config.lists.iter().zip(&group.lists) {
        let Some(from) = config.opens_after(now) else { continue };
        let said = || others.iter().filter(|other| other.subject == list.label);
        if said().any(|other| matches!(other.kind, Kind::ListNotReady | Kind::ListReady)) {
            continue;
        }
        // An earlier check that went well says nothing once loads have stopped.
        let stops_loads = |other: &&Finding| (Kind::MemoryPressure..=Kind::OriginFailing).contains(&other.kind);
        let is_of_list =
            |other: &&Finding| matches!(other.kind, Kind::ListNeverLoaded | Kind::ListFailing | Kind::BadIds);
        let fault = said().find(is_of_list).or(others.iter().find(stops_loads));
        let checked = group.background.coming.iter().find(|checked| checked.label == list.label);
        let finding = match (fault, checked) {
            (Some(fault), _) => {
                not_ready(format!("{}.", fault.kind.summary(fault.count, &fault.subject)), &fault.next_step)
            }
            (None, Some(checked)) => readiness(group, checked).due("It was checked", Some(checked.at)),
            (None, None) => {
                let detail = format!(
                    "list {} ({}) opens {}.",
                    list.label,
                    words::count(list.size, "id"),
                    words::from_now(from, now)
                );
                Finding::new(
                    Kind::ListUnchecked,
                    Level::Warm,
                    detail,
                    "A running keepwarm checks it. So does the command.",
                )
            }
        };
        let dry_run = ["warm", &group.config.name, "--dry-run", "--at", &words::instant(from, zone)];
        let mut finding = finding.about(&list.label).due("It opens", Some(from)).run(&dry_run);
        finding.deadlines.reverse();
        findings.push(finding);
    }
    findings
}

fn not_ready(detail: impl Into<String>, next_step: &str) -> Finding {
    Finding::new(Kind::ListNotReady, Level::Attention, detail, next_step)
}

fn readiness(group: &GroupFacts, checked: &Readiness) -> Finding {
    let (config, answers) = (&group.config, &checked.sample.answers);
    let (asked, no_row) = (answers.total(), answers.count(State::NotFound));
    let of_all = match asked < checked.ids {
        true => format!("a sample of {asked} of its {}", words::count(checked.ids, "id")),
        false => format!("its {}", words::count(asked, "id")),
    };
    let without_row =
        format!("No row for {no_row} of {of_all}: {}.", words::some_of(answers.examples(State::NotFound), no_row));
    if checked.ids == 0 {
        return not_ready("The list has no ids.", "Add the ids before it opens.");
    }
    if let Some((reason, ids)) = checked.sample.failures.first() {
        let detail = format!("{reason}\nThat is for {} of {of_all}.", ids.len());
        return not_ready(detail, "Fix the query, the path or the origin before the list opens.").naming(config, ids);
    }
    if no_row as f64 > TOLERATED_NO_ROW * asked as f64 && config.spec.max_not_found < 1.0 {
        let next_step = "Add the rows, or correct the list. If this is normal, set max_not_found: 100%.";
        return not_ready(without_row, next_step)
            .of_ids_with_no_row()
            .naming(config, answers.examples(State::NotFound));
    }
    if let Some((&kind, keys)) = checked.foreign.first_key_value() {
        let (_, cause, next_step) = foreign::explain(kind);
        let detail = format!("{} of the list will be left alone. {cause}", words::count(keys.count, "key"));
        return not_ready(detail, next_step).naming(config, &keys.ids);
    }
    if !checked.shortfalls.is_empty() {
        return not_ready(checked.shortfalls.join("\n"), "Make the change that this names, or list fewer keys.");
    }
    if asked == 0 {
        let detail = format!(
            "It has {}, but this group has no origin that can be asked without a write.",
            words::count(checked.ids, "id")
        );
        return Finding::new(
            Kind::ListUnchecked,
            Level::Warm,
            detail,
            "Try a few of its ids with `keepwarm warm GROUP ID`.",
        );
    }
    let (detail, next_step) = match no_row {
        0 => (format!("The origin has a row for each of {of_all}."), ""),
        _ => (without_row, "Check whether these ids are mistakes."),
    };
    Finding { no_row: no_row > 0, ..Finding::new(Kind::ListReady, Level::Warm, detail, next_step) }
}

fn coverage(group: &GroupFacts, now: Millis, zone: Option<Tz>) -> Option<Finding> {
    let coverage = group.coverage.as_ref().filter(|coverage| coverage.lapsing.count > 0)?;
    let (cause, next_step) = match group.config.spec.mode {
        _ if group.summary.paused => ("the group is paused", "Run `keepwarm resume`."),
        _ if group.is_unattended() => (
            "no `keepwarm run` is keeping them",
            "Start `keepwarm run` with a list that opens earlier, or warm nearer the time.",
        ),
        Mode::Extend => ("the group only extends TTLs", "Have the app write the keys nearer the time, or raise ttl."),
        Mode::Reload => {
            ("their list opens too late to reload them", "Move the list's from earlier, or warm nearer the time.")
        }
    };
    let end = match group.config.cutovers.around(now).next {
        cutover if coverage.lapsing.stale_at == Some(cutover) => "A cutover ends their freshness by then",
        _ => "They are fresh now, but will have expired by then",
    };
    let finding = Finding::new(Kind::NotCovered, Level::Failing, format!("{end}, and {cause}."), next_step);
    Some(finding.about(words::instant(coverage.at, zone)).of_keys(&group.config, &coverage.lapsing))
}

/// Notes on windows and cutovers that are over, which may have the wrong year.
pub fn past_dates(group: &GroupConfig, now: Millis) -> impl Iterator<Item = Finding> {
    let note = |subject: &str, detail: String, what, at| {
        let next_step = "If it is meant for a sale that is still to come, correct the date. Otherwise remove it.";
        Finding::new(Kind::PastDate, Level::Warm, detail, next_step).about(subject).due(what, Some(at))
    };
    let closed = move |list: &ListConfig| {
        let until = list.until.filter(|&until| until <= now)?;
        Some(note(&list.label, format!("The window of list {} is already past.", list.label), "It closed", until))
    };
    let cutover = group.cutovers.instants().iter().copied().filter(|&at| at <= now).max();
    let cutover = cutover.map(|at| note("cutovers", "A cutover is already past.".into(), "It was", at));
    group.lists.iter().filter_map(closed).chain(cutover)
}
