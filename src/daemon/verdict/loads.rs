//! What stops a group's keys from being reloaded: Redis, the origin, single ids, a lock or a pause.

use super::{
    facts::GroupFacts,
    finding::Finding,
    kind::{Kind, Level},
};
use crate::{
    daemon::{
        changes::FollowingReport,
        origin::Fault,
        scheduler::{Cause, Failure},
        words,
    },
    model::Millis,
};

/// A command that Redis refused counts as a problem for this long.
const REFUSAL_COUNTS: Millis = 5000;
/// A key whose loads fail is tried again within about this time.
const LONGEST_RETRY: Millis = 15_000;
/// Changes that take longer than this to reach Redis are a problem.
const LONGEST_LAG: Millis = 30_000;
/// A small group's summary is no longer believed at this age. A large one takes fewer of them.
const OLDEST_SUMMARY: Millis = 15_000;

pub(super) fn findings(group: &GroupFacts, now: Millis) -> Vec<Finding> {
    let changes = group.changes.iter().flat_map(|changes| self::changes(group, changes));
    let own = [memory(group), refusal(group, now), silence(group, now), pause(group), failures(group), app_lock(group)];
    own.into_iter().chain([bloom(group)]).flatten().chain(changes).collect()
}

fn memory(group: &GroupFacts) -> Option<Finding> {
    group.summary.memory_pressure.then(|| {
        let is_full = |failure: &Failure| matches!(&failure.cause, Cause::Redis(error) if error.is_out_of_memory());
        let detail = match group.summary.failures.last().is_some_and(is_full) {
            _ if group.replicas.is_some() => "Redis is under memory pressure: it has reached maxmemory.",
            true => "Redis is under memory pressure: it has reached maxmemory, and refuses writes.",
            false => "Redis is under memory pressure: it evicts listed keys, so they are put back more slowly.",
        };
        let next_step = "Raise maxmemory, or list fewer keys. The command estimates what the lists need.";
        Finding::new(Kind::MemoryPressure, Level::failing_if(group.has_stuck_keys()), detail, next_step)
            .threatening(&group.summary.breakdown.all)
            .run(&["warm", "--dry-run"])
    })
}

fn refusal(group: &GroupFacts, now: Millis) -> Option<Finding> {
    let (failure, error) = group.summary.failures.iter().rev().find_map(|failure| match &failure.cause {
        Cause::Redis(error) if !error.is_out_of_memory() && now < failure.at + REFUSAL_COUNTS => Some((failure, error)),
        _ => None,
    })?;
    let next_step = match error.is_refusal() {
        true => "Give keepwarm's Redis user the command or the key pattern that the error names.",
        false => "Check the Redis node that has this key. On a Cluster, check that every slot has a primary.",
    };
    let level = Level::failing_if(group.summary.unknown > 0 || group.has_stuck_keys());
    let finding = Finding::new(Kind::RedisRefuses, level, error.to_string(), next_step);
    Some(
        finding
            .naming(&group.config, std::slice::from_ref(&failure.example_id))
            .threatening(&group.summary.breakdown.all),
    )
}

fn silence(group: &GroupFacts, now: Millis) -> Option<Finding> {
    let summary = &group.summary;
    match summary.at {
        0 => Some(Finding::passing(Kind::Starting, "")),
        at if now <= at + OLDEST_SUMMARY + summary.tally.total() as Millis / 100 => None,
        at => {
            let detail = "The group's scheduler is not running. The process may be short of CPU.";
            let next_step = "Check the replica's CPU limit, and restart it. The command reads the keys from Redis.";
            let finding = Finding::new(Kind::Silent, Level::Failing, detail, next_step);
            Some(finding.due("It last reported", Some(at)).run(&["status", &group.config.name]))
        }
    }
}

fn pause(group: &GroupFacts) -> Option<Finding> {
    group.summary.paused.then(|| {
        let detail = "Somebody ran `keepwarm pause`, so nothing is written.";
        Finding::new(Kind::Paused, Level::Attention, detail, "Find out why it was paused, and then resume it.")
            .threatening(&group.summary.breakdown.all)
            .run(&["resume", &group.config.name])
    })
}

/// The origin is at fault if it is known to be, or if most ids fail. Otherwise the ids are.
fn failures(group: &GroupFacts) -> Option<Finding> {
    let (summary, origin) = (&group.summary, &group.config.source.as_ref()?.origin);
    let failing = &summary.breakdown.failing;
    let newest = summary.failures.iter().map(|failure| &failure.cause).rfind(|cause| !matches!(cause, Cause::Redis(_)));
    let most_fail = 2 * failing.count > summary.tally.total() && (failing.count > 1 || group.outage.is_some());
    let (detail, next_step) = match (&group.outage, newest) {
        (Some(outage), _) if outage.is_confirmed || most_fail => {
            (format!("origin {}: {}", origin.name, outage.error), remedy(outage.error.fault))
        }
        _ if failing.count == 0 => return None,
        (_, Some(Cause::MassDeletion(reason))) => {
            (reason.to_string(), "Find out whether the rows were meant to go. Until then the old values stay.")
        }
        (_, Some(cause)) if most_fail => (cause.to_string(), remedy(Fault::Data)),
        _ => return Some(failing_ids(group)),
    };
    let finding = Finding::new(Kind::OriginFailing, Level::failing_if(group.cold() > 0), detail, next_step);
    let finding = finding.about(&origin.name).counting(failing.count).naming(&group.config, &failing.ids);
    Some(finding.threatening(&summary.breakdown.all).run(&["check", "--connect"]))
}

fn remedy(fault: Fault) -> &'static str {
    match fault {
        Fault::Unreachable => "Check that the origin runs, and its address and login.",
        Fault::Throttled(_) => "The origin asks for fewer requests. Lower its max_requests_per_second.",
        Fault::Timeout => {
            "Check the origin's load, and that the query uses an index. Lower batch_size, or raise timeout."
        }
        Fault::TooLarge => "Lower batch_size, or load less for each id.",
        Fault::Data | Fault::Rejected => "Check the origin, and that the group's query or path still fits it.",
    }
}

/// Each cause is given with a key that met it, since ids can fail for different reasons.
fn failing_ids(group: &GroupFacts) -> Finding {
    let (summary, failing) = (&group.summary, &group.summary.breakdown.failing);
    let of_loads = || summary.failures.iter().filter(|failure| matches!(failure.cause, Cause::Load(_)));
    let newest = of_loads().map(|failure| failure.at).max().unwrap_or(0);
    let is_current = |failure: &&Failure| match failing.count > failing.ids.len() {
        true => failure.at + LONGEST_RETRY > newest,
        false => failing.ids.contains(&failure.example_id) || failure.at == newest,
    };
    let line = |failure: &Failure| format!("{}: {}", group.config.spec.key.key(&failure.example_id), failure.cause);
    let mut lines: Vec<String> = of_loads().filter(is_current).map(line).collect();
    lines.sort();
    let next_step = "The origin answers, so these ids are at fault. Fix their rows, or take them off the list.";
    Finding::new(Kind::IdsFailing, Level::failing_if(failing.cold > 0), lines.join("\n"), next_step)
        .of_keys(&group.config, failing)
}

fn app_lock(group: &GroupFacts) -> Option<Finding> {
    let (locked, lock) = (&group.summary.breakdown.app_locked, group.config.spec.app_lock.as_ref()?);
    let detail =
        format!("The app holds the lock {}, so keepwarm does not load the key.", lock.key.key(locked.ids.first()?));
    let next_step = "The command shows how long the lock has left. If no rebuild is running, DEL the lock.";
    Some(
        Finding::new(Kind::AppLock, Level::failing_if(locked.cold > 0), detail, next_step)
            .of_keys(&group.config, locked),
    )
}

fn bloom(group: &GroupFacts) -> Option<Finding> {
    let next_step = "Fix bloom.query or its origin. Until then the old filter stays, and may refuse new ids.";
    let finding = Finding::new(Kind::BloomFailing, Level::Attention, group.background.bloom_error.as_ref()?, next_step);
    Some(finding.run(&["check", "--connect"]))
}

fn changes(group: &GroupFacts, changes: &FollowingReport) -> Vec<Finding> {
    let mut findings = Vec::new();
    for problem in &changes.problems {
        let next_step =
            "Keys stay warm, but an edit waits for the next reload. The command says what the database lacks.";
        findings
            .push(Finding::new(Kind::ChangesDown, Level::Attention, problem, next_step).run(&["check", "--connect"]));
    }
    if !changes.up && changes.problems.is_empty() {
        findings.push(Finding::passing(Kind::ChangesStarting, ""));
    }
    if changes.lag > LONGEST_LAG {
        let detail = format!("A change from {} ago is not in Redis yet.", words::span(changes.lag));
        let next_step = match group.summary.backlog + group.summary.failing {
            0 => "Look for a very large transaction, or a commit that waits for a standby.",
            _ => "Loads fail or wait for the budget. Fix the origin, or raise its max_requests_per_second.",
        };
        findings
            .push(Finding::new(Kind::ChangesBehind, Level::Attention, detail, next_step).run(&["check", "--connect"]));
    }
    findings
}
