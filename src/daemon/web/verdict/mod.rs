//! Whether all is warm, and if not, whose fault it is. No I/O and no clock.

use std::collections::BTreeMap;

use serde::Serialize;

use super::status::Group;
use crate::{
    daemon::scheduler::Cause,
    format::EXPIRED_INSIDE,
    model::{Millis, State},
    store::Health,
};

/// How many groups a problem names.
const NAMED: usize = 5;
/// A command that Redis refused counts as a problem for this long.
const REFUSAL_COUNTS: Millis = 5000;
/// Changes that take longer than this to reach Redis are a problem.
const LONGEST_LAG: Millis = 30_000;
/// A small group's summary is no longer believed at this age. A large one takes fewer of them.
const OLDEST_SUMMARY: Millis = 15_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    /// Every listed key is fresh or known not to exist, and nothing is wrong.
    Warm,
    /// Not all is warm yet, and nothing is known to be wrong.
    #[default]
    Warming,
    /// Somebody should look.
    Attention,
    /// Keys are cold and stay so, or nothing is known of them.
    Failing,
}

/// Among problems of one level the earlier comes first, so causes stand before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    RedisDown,
    RedisConnecting,
    RedisRefuses,
    MemoryPressure,
    Silent,
    Paused,
    OriginFailing,
    ListNeverLoaded,
    Cold,
    ChangesDown,
    ChangesBehind,
    ConfigRefused,
    ListFailing,
    BadIds,
    Overlap,
    Foreign,
    Starting,
    ChangesStarting,
    ListLoading,
    Unknown,
    Reloading,
    NothingListed,
}

impl Kind {
    /// Where to look for the fault.
    fn part(self) -> &'static str {
        match self {
            Self::RedisDown | Self::RedisConnecting | Self::RedisRefuses | Self::MemoryPressure => "redis",
            Self::OriginFailing | Self::ChangesDown | Self::ChangesBehind | Self::ChangesStarting => "origins",
            Self::ListNeverLoaded
            | Self::ListFailing
            | Self::BadIds
            | Self::Overlap
            | Self::ListLoading
            | Self::NothingListed => "lists",
            Self::ConfigRefused => "config",
            Self::Starting
            | Self::Silent
            | Self::Paused
            | Self::Cold
            | Self::Foreign
            | Self::Unknown
            | Self::Reloading => "keys",
        }
    }

    fn summary(self, count: usize) -> String {
        let (one, many) = match self {
            Self::RedisDown => return "Redis is unreachable".into(),
            Self::RedisConnecting => return "Connecting to Redis".into(),
            Self::RedisRefuses => return "Redis commands are failing".into(),
            Self::MemoryPressure => return "Redis is short of memory".into(),
            Self::ConfigRefused => return "The config was refused, and the last good one stays in force".into(),
            Self::NothingListed => return "No keys are listed now".into(),
            Self::Silent => ("group has stopped reporting", "groups have stopped reporting"),
            Self::Starting => ("group is starting", "groups are starting"),
            Self::Paused => ("group is paused", "groups are paused"),
            Self::OriginFailing => return "Loads from an origin are failing".into(),
            Self::ChangesDown => return "The database's changes are not followed".into(),
            Self::ChangesBehind => return "The database's changes arrive late".into(),
            Self::ChangesStarting => return "Starting to follow the database's changes".into(),
            Self::ListNeverLoaded => ("list has never loaded", "lists have never loaded"),
            Self::Cold => ("key is stale or missing", "keys are stale or missing"),
            Self::ListFailing => {
                ("list is failing, and keeps its last good ids", "lists are failing, and keep their last good ids")
            }
            Self::BadIds => ("bad id in a list is skipped", "bad ids in lists are skipped"),
            Self::Overlap => ("key is listed by two groups", "keys are listed by two groups"),
            Self::Foreign => ("key holds a foreign value", "keys hold foreign values"),
            Self::ListLoading => ("list is being read", "lists are being read"),
            Self::Unknown => ("key has not been inspected yet", "keys have not been looked at yet"),
            Self::Reloading => ("key is being loaded", "keys are being loaded"),
        };
        format!("{count} {}", if count == 1 { one } else { many })
    }
}

/// One thing that is not well, in the service or in one group.
#[derive(Debug)]
pub(super) struct Finding {
    kind: Kind,
    level: Level,
    count: usize,
    group: Option<String>,
    detail: String,
}

impl Finding {
    pub fn is_about_redis(&self) -> bool {
        self.kind.part() == "redis"
    }
}

pub(super) fn worst<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Level {
    findings.into_iter().map(|finding| finding.level).max().unwrap_or(Level::Warm)
}

pub(super) fn of_service(redis: &Health, config_error: Option<String>, groups: &[Group]) -> Vec<Finding> {
    let finding = |kind, level, detail| Finding { kind, level, count: 1, group: None, detail };
    let redis = match redis {
        Health::Up(_) => None,
        Health::Connecting => Some(finding(Kind::RedisConnecting, Level::Warming, String::new())),
        Health::Down(error) => Some(finding(Kind::RedisDown, Level::Failing, error.to_string())),
    };
    let config = config_error.map(|error| finding(Kind::ConfigRefused, Level::Attention, error));
    let is_empty = groups.iter().all(|group| group.summary.tally.total() == 0);
    let empty = is_empty.then(|| finding(Kind::NothingListed, Level::Warming, String::new()));
    [redis, config, empty].into_iter().flatten().collect()
}

pub(super) fn of_group(group: &Group, now: Millis) -> Vec<Finding> {
    let (summary, tally) = (&group.summary, &group.summary.tally);
    let mut findings = Vec::new();
    let mut add = |kind, level, count: usize, detail: &dyn Fn() -> String| {
        if count > 0 {
            findings.push(Finding { kind, level, count, group: Some(group.name.clone()), detail: detail() });
        }
    };

    let cold = (tally.count(State::Stale) + tally.count(State::Missing)).saturating_sub(summary.unknown);
    // A cutover, or the app's delete, leaves a key cold for a moment. That is no fault until it lasts or has a cause.
    let is_stuck = summary.overdue > 0 || summary.expired_inside > 0 || summary.failing > 0 || summary.paused;
    if is_stuck {
        add(Kind::Cold, Level::Failing, cold, &|| match summary.backlog {
            waiting if waiting > 0 && summary.failing == 0 && !summary.paused => {
                format!("Waiting for the origin or its request budget: {waiting}")
            }
            _ if summary.expired_inside > 0 => EXPIRED_INSIDE.into(),
            _ => String::new(),
        });
    } else {
        add(Kind::Reloading, Level::Warming, cold, &String::new);
    }
    add(Kind::Unknown, Level::Warming, summary.unknown, &String::new);
    add(Kind::Foreign, Level::Attention, tally.count(State::Foreign), &|| {
        "They are left alone. `keepwarm explain KEY` says why.".into()
    });
    add(Kind::Paused, Level::Attention, summary.paused.into(), &|| {
        "Nothing is written until `keepwarm resume`.".into()
    });
    add(Kind::MemoryPressure, Level::Attention, summary.memory_pressure.into(), &|| {
        "Raise maxmemory, or list fewer keys.".into()
    });
    let is_silent = now > summary.at + OLDEST_SUMMARY + tally.total() as Millis / 100;
    let (kind, level) = if summary.at == 0 { (Kind::Starting, Level::Warming) } else { (Kind::Silent, Level::Failing) };
    add(kind, level, is_silent.into(), &String::new);

    let newest =
        |from_redis| summary.failures.iter().rfind(|failure| matches!(failure.cause, Cause::Redis(_)) == from_redis);
    if let Some(failure) = newest(true).filter(|failure| now < failure.at + REFUSAL_COUNTS) {
        let level = if summary.unknown > 0 || (is_stuck && cold > 0) { Level::Failing } else { Level::Attention };
        add(Kind::RedisRefuses, level, 1, &|| failure.cause.to_string());
    }
    add(Kind::OriginFailing, if cold > 0 { Level::Failing } else { Level::Attention }, summary.failing, &|| {
        newest(false).or(summary.failures.last()).map(|failure| failure.cause.to_string()).unwrap_or_default()
    });
    if let Some(overlap) = &group.overlap {
        add(Kind::Overlap, Level::Attention, overlap.count, &|| overlap.to_string());
    }
    if let Some(changes) = &group.changes {
        add(Kind::ChangesDown, Level::Attention, changes.problems.len(), &|| changes.problems[0].clone());
        add(Kind::ChangesStarting, Level::Warming, (!changes.up && changes.problems.is_empty()).into(), &String::new);
        add(Kind::ChangesBehind, Level::Attention, (changes.lag > LONGEST_LAG).into(), &|| {
            format!("A change from {} s ago is not in Redis yet.", changes.lag / 1000)
        });
    }

    for list in &group.lists {
        let said = |words: Option<&String>| format!("{}: {}", list.label, words.map_or("", |words| words));
        let is_open = list.from.is_none_or(|from| from <= now) && list.until.is_none_or(|until| now < until);
        let error = || said(list.error.as_ref());
        match (list.loaded, list.error.is_some()) {
            (true, false) => {}
            (true, true) => add(Kind::ListFailing, Level::Attention, 1, &error),
            (false, true) => {
                add(Kind::ListNeverLoaded, if is_open { Level::Failing } else { Level::Attention }, 1, &error)
            }
            (false, false) => add(Kind::ListLoading, Level::Warming, 1, &|| list.label.clone()),
        }
        add(Kind::BadIds, Level::Attention, list.bad_ids, &|| said(list.bad_id_samples.first()));
    }
    findings
}

#[derive(Debug, Serialize)]
pub(super) struct Verdict {
    level: Level,
    summary: String,
    /// The worst comes first.
    problems: Vec<Problem>,
}

/// The findings of one kind, so that a fault that 1,000 groups share is said once.
#[derive(Debug, Serialize)]
struct Problem {
    kind: Kind,
    level: Level,
    part: &'static str,
    summary: String,
    /// Of the first group, which is among the worst.
    detail: String,
    groups: Vec<String>,
    more_groups: usize,
}

impl Verdict {
    pub fn new(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.level));
        let mut kinds: BTreeMap<Kind, Vec<Finding>> = BTreeMap::new();
        for finding in findings {
            kinds.entry(finding.kind).or_default().push(finding);
        }
        if kinds.contains_key(&Kind::RedisDown) {
            kinds.remove(&Kind::RedisRefuses);
        }
        let mut problems: Vec<Problem> = kinds.into_iter().map(|(kind, found)| Problem::new(kind, &found)).collect();
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.level));
        let (level, summary) =
            problems.first().map_or((Level::Warm, "All warm".into()), |first| (first.level, first.summary.clone()));
        Self { level, summary, problems }
    }
}

impl Problem {
    fn new(kind: Kind, findings: &[Finding]) -> Self {
        let mut groups: Vec<&String> = findings.iter().filter_map(|finding| finding.group.as_ref()).collect();
        groups.dedup();
        Self {
            kind,
            level: worst(findings),
            part: kind.part(),
            summary: kind.summary(findings.iter().map(|finding| finding.count).sum()),
            detail: findings.first().map(|finding| finding.detail.clone()).unwrap_or_default(),
            more_groups: groups.len().saturating_sub(NAMED),
            groups: groups.into_iter().take(NAMED).cloned().collect(),
        }
    }
}

#[cfg(test)]
mod tests;
