//! Follows the verdict, to log each change of it and to pass it on to `status`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::timeout;

use crate::{
    daemon::{
        reports::Publisher,
        verdict::{Finding, Kind, Level, Problem, ServiceFacts, Verdict},
        web::SharedState,
        words,
    },
    model::Millis,
};

const TICK: Duration = Duration::from_secs(1);
/// A problem is over once it has been absent for this many ticks, so that one that comes and goes is logged once.
const CALM_TICKS: u32 = 2;
/// A problem that has changed, but is not much worse, is logged again after this.
const LOG_AGAIN: Millis = 30_000;

/// Never returns.
pub(super) async fn run(shared_state: Arc<SharedState>, replica: String) {
    let mut publisher = Publisher::new(shared_state.store.clone(), replica, shared_state.shard);
    let mut log = Log::default();
    loop {
        let facts = shared_state.facts();
        let verdict = Verdict::of(&facts);
        log.follow(&facts, &verdict);
        // The loss of Redis is in the verdict.
        let _ = timeout(TICK, publisher.publish(&facts, &verdict)).await;
        drop((facts, verdict));
        tokio::time::sleep(TICK).await;
    }
}

#[derive(Default)]
struct Log {
    /// By kind and subject.
    open: BTreeMap<(Kind, String), Logged>,
    /// "All warm" is the last that was said of the verdict.
    is_warm: bool,
}

struct Logged {
    level: Level,
    count: usize,
    summary: String,
    at: Millis,
    absent_for: u32,
    /// The count at the last tick.
    last_count: usize,
}

impl Logged {
    /// Keys go stale batch by batch, so a count is news when it has stopped rising.
    fn is_outdated_by(&mut self, finding: &Finding, now: Millis) -> bool {
        let is_steady = std::mem::replace(&mut self.last_count, finding.count) == finding.count;
        let is_much_more = is_steady && 4 * finding.count > 5 * self.count && self.count > 0;
        let has_changed = finding.level != self.level || finding.count > self.count;
        finding.level > self.level || is_much_more || (has_changed && now >= self.at + LOG_AGAIN)
    }
}

impl Log {
    fn follow(&mut self, facts: &ServiceFacts, verdict: &Verdict) {
        self.open.values_mut().for_each(|logged| logged.absent_for += 1);
        for problem in verdict.problems.iter().chain(&verdict.notes).filter(|problem| problem.finding.is_lasting()) {
            let (finding, name) = (&problem.finding, (problem.finding.kind, problem.finding.subject.clone()));
            // The first of several problems with one name speaks for them all.
            let is_news = |logged: &mut Logged| {
                std::mem::take(&mut logged.absent_for) > 0 && logged.is_outdated_by(finding, facts.now)
            };
            if self.open.get_mut(&name).is_none_or(is_news) {
                write(problem, facts);
                self.is_warm &= finding.level == Level::Warm;
                let (level, count, summary) = (finding.level, finding.count, problem.summary.clone());
                self.open
                    .insert(name, Logged { level, count, summary, at: facts.now, absent_for: 0, last_count: count });
            }
        }
        for ((kind, _), logged) in self.open.extract_if(.., |_, logged| logged.absent_for >= CALM_TICKS) {
            if logged.level > Level::Warming {
                tracing::info!(kind = kind.label(), was = logged.summary, "resolved");
            }
        }
        let is_warm = verdict.level == Level::Warm && self.open.values().all(|logged| logged.level == Level::Warm);
        if is_warm && !std::mem::replace(&mut self.is_warm, true) {
            let keys: usize = facts.groups.iter().map(|group| group.summary.tally.total()).sum();
            tracing::info!(keys, "{}", verdict.summary);
        }
    }
}

fn write(problem: &Problem, facts: &ServiceFacts) {
    let (finding, given) = (&problem.finding, |text: String| Some(text).filter(|text| !text.is_empty()));
    let groups = given(words::some_of(&problem.groups, problem.groups.len() + problem.more_groups));
    let deadlines = finding.deadlines.iter().map(|deadline| deadline.words(facts.now, facts.zone));
    let deadlines = given(deadlines.collect::<Vec<_>>().join(" "));
    // A list's name is the user's text, and must not start a line of its own.
    let summary = problem.summary.replace(char::is_control, " ");
    macro_rules! write_as {
        ($level:ident) => {
            tracing::$level!(
                kind = finding.kind.label(),
                groups,
                cause = finding.detail,
                key = finding.keys.first(),
                deadlines,
                next_step = given(finding.next_step.clone()),
                command = finding.command,
                runbook = problem.runbook,
                "{summary}"
            )
        };
    }
    match finding.level {
        Level::Failing => write_as!(error),
        Level::Attention => write_as!(warn),
        Level::Warming | Level::Warm => write_as!(info),
    }
}
