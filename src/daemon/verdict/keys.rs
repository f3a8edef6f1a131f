//! Keys that are cold or soon will be, and why.

use super::{
    facts::GroupFacts,
    finding::Finding,
    kind::{Kind, Level},
};
use crate::{
    daemon::words,
    format::EXPIRED_INSIDE,
    model::{Millis, Mode, State},
};

/// `others` is what else was found in the group, which may be the cause.
pub(super) fn findings(group: &GroupFacts, others: &[Finding], now: Millis) -> Vec<Finding> {
    let (summary, config, breakdown) = (&group.summary, &group.config, &group.summary.breakdown);
    let mut findings = Vec::new();
    if group.has_stuck_keys() {
        for (state, keys) in [(State::Stale, &breakdown.stale), (State::Missing, &breakdown.missing)] {
            if keys.count > 0 {
                let (cause, next_step) = cause(group, state, others, now);
                let effect = match state {
                    State::Stale if keys.gone_at.is_none() => "Readers get old values, which have no TTL.",
                    State::Stale => "Readers get old values.",
                    _ => "Readers find nothing, and go to the origin.",
                };
                let finding = Finding::new(Kind::Cold, Level::Failing, format!("{effect} {cause}"), next_step);
                findings.push(finding.about(state.label()).of_keys(config, keys));
            }
        }
    } else if group.cold() > 0 {
        findings.push(Finding::passing(Kind::Reloading, "").counting(group.cold()));
    }
    if breakdown.late.count > 0 && findings.is_empty() && others.iter().all(|other| !stops_loads(other.kind)) {
        let (cause, next_step) = cause(group, State::Fresh, others, now);
        findings.push(Finding::new(Kind::Late, Level::Attention, cause, next_step).of_keys(config, &breakdown.late));
    }
    if summary.unknown > 0 {
        findings.push(Finding::passing(Kind::Unknown, "").counting(summary.unknown));
    }
    findings
}

fn stops_loads(kind: Kind) -> bool {
    (Kind::MemoryPressure..=Kind::AppLock).contains(&kind)
}

/// Why keys in `state` are not reloaded, and what to do.
fn cause(group: &GroupFacts, state: State, others: &[Finding], now: Millis) -> (String, String) {
    let summary = &group.summary;
    // A fault of single keys is the cause only if they are most of those that are cold.
    let explains = |finding: &&Finding| match finding.kind {
        Kind::IdsFailing | Kind::AppLock => finding.level == Level::Failing && 2 * finding.count >= group.cold(),
        kind => stops_loads(kind),
    };
    let causes = others.iter().filter(explains);
    if let Some(first) = causes.min_by_key(|cause| cause.kind) {
        return (format!("{}.", first.kind.summary(first.count, &first.subject)), first.next_step.clone());
    }
    let is_coming = |at| group.lists.iter().any(|list| list.from.is_some_and(|from| now < from && from <= at));
    let waiting;
    let (cause, next_step) = match state {
        State::Stale if summary.expired_inside > 0 => {
            return (format!("In {}, {EXPIRED_INSIDE}.", words::count(summary.expired_inside, "key")), RELOAD.into());
        }
        State::Missing if group.config.spec.mode == Mode::Extend => {
            ("This group only extends TTLs, so it cannot bring back a key that is gone.", RELOAD)
        }
        _ if group.is_unattended() => (
            "No `keepwarm run` is keeping these keys.",
            "Start `keepwarm run`, or run `keepwarm warm` once. If one is running, it cannot use Redis: read its log.",
        ),
        State::Stale if group.config.spec.mode == Mode::Extend => {
            ("This group only extends TTLs, and the app has not changed these values for a whole ttl.", RELOAD)
        }
        _ if group.coverage.as_ref().is_some_and(|coverage| is_coming(coverage.at)) => (
            "A list has not opened yet. keepwarm loads its keys when it does.",
            "To load them sooner, move the list's from, or give `keepwarm warm` the same --at.",
        ),
        _ if summary.backlog > 0 => {
            waiting =
                format!("Waiting for the origin or its request budget: {}.", words::count(summary.backlog, "key"));
            (&*waiting, "Watch that the count falls. If it does not, raise max_requests_per_second or batch_size.")
        }
        _ if group.replicas.is_some() => (
            "keepwarm is running and reports no error, so loads are under way, slow, or waiting for the budget.",
            "Ask again in a moment. If nothing changes, check that every shard runs.",
        ),
        _ => (
            "No load has failed. Loads are slow, or the app keeps changing the keys.",
            "Check the origin's load. The command shows whether a key is being loaded.",
        ),
    };
    (cause.into(), next_step.into())
}

const RELOAD: &str = "Have the app write the keys again, or give the group an origin in place of mode: extend.";
