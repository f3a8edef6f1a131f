//! Sorts what the reader saw into violations, what a fault excuses, and what a stalled machine explains.

use std::fmt;

use super::site::{CONCURRENCY, RATE, REPLICAS, TTL};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// A key that only keepwarm writes exists.
    Present,
    /// A key that the app sets exists, and one that it deletes soon does again.
    Refilled,
    /// No envelope has expired, and no value lacks a change that is older than `ttl`.
    Fresh,
    /// A key that follows the database soon has each change.
    Followed,
    /// No key goes back to a version that the app's own write removed.
    Newest,
    /// A key holds all of one version, and nothing else.
    Whole,
    /// When the writes have stopped, the cache comes to equal the database.
    Converged,
}

const CHECKS: [Check; 7] =
    [Check::Present, Check::Refilled, Check::Fresh, Check::Followed, Check::Newest, Check::Whole, Check::Converged];

/// One second of burst, and the requests that were paid for earlier but reach the database late.
const BURST: f64 = RATE + (REPLICAS * CONCURRENCY) as f64;

/// With stalls of more than this in one `ttl`, keepwarm may be late through no fault of its own.
const STARVED: i64 = 1000;

pub struct Finding {
    pub check: Check,
    pub at: i64,
    /// It is about a key that the app builds.
    pub captured: bool,
    pub what: String,
}

#[derive(Default)]
pub struct Observations {
    pub from: i64,
    pub until: i64,
    pub reads: usize,
    pub writes: usize,
    pub findings: Vec<Finding>,
}

/// A fault, with the time that it is given to wear off.
#[derive(Clone)]
pub struct Episode {
    pub name: String,
    pub excused: &'static [Check],
    /// It excuses nothing about other keys.
    pub only_captured: bool,
    pub from: i64,
    pub until: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ruling {
    Excused,
    Starved,
    Violation,
}

pub struct Verdict {
    seen: Observations,
    episodes: Vec<Episode>,
    /// One for each finding.
    rulings: Vec<Ruling>,
    requests: usize,
    burst: f64,
}

/// `stalled` is how long the machine was stalled in the `ttl` before the finding. That can make
/// keepwarm late, but never wrong.
fn rule(finding: &Finding, episodes: &[Episode], stalled: i64) -> Ruling {
    // A read that began just before a fault can be answered just after it.
    let covers = |episode: &Episode| {
        (episode.from - 100..=episode.until).contains(&finding.at) && (finding.captured || !episode.only_captured)
    };
    if episodes.iter().any(|episode| covers(episode) && episode.excused.contains(&finding.check)) {
        Ruling::Excused
    } else if stalled > STARVED && !matches!(finding.check, Check::Newest | Check::Whole | Check::Converged) {
        Ruling::Starved
    } else {
        Ruling::Violation
    }
}

impl Verdict {
    pub fn reach(seen: Observations, episodes: &[Episode], requests: &[i64]) -> Self {
        let rulings = seen.findings.iter().map(|it| rule(it, episodes, stalled_between(it.at - TTL, it.at))).collect();
        Self { seen, episodes: episodes.to_vec(), rulings, requests: requests.len(), burst: burst(requests, RATE) }
    }

    pub fn is_clean(&self) -> bool {
        self.seen.reads > 0 && self.seen.writes > 0 && self.burst <= BURST && !self.rulings.contains(&Ruling::Violation)
    }

    /// Whether the machine stalled so often that most findings could not have counted.
    pub fn was_starved(&self) -> bool {
        let moments = (self.seen.from..=self.seen.until).step_by(100);
        2 * moments.clone().filter(|&at| stalled_between(at - TTL, at) > STARVED).count() > moments.count()
    }

    /// The percentage of the run in which a finding would have been a violation.
    fn in_force(&self, check: Check) -> usize {
        let moments = (self.seen.from..=self.seen.until).step_by(100);
        let counts = |&at: &i64| {
            let finding = Finding { check, at, captured: true, what: String::new() };
            rule(&finding, &self.episodes, stalled_between(at - TTL, at)) == Ruling::Violation
        };
        100 * moments.clone().filter(counts).count() / moments.count()
    }

    fn findings(&self, check: Check, ruling: Ruling) -> impl Iterator<Item = &Finding> {
        let all = self.seen.findings.iter().zip(&self.rulings);
        all.filter(move |(finding, ruled)| finding.check == check && **ruled == ruling).map(|(finding, _)| finding)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Observations { from, until, reads, writes, .. } = self.seen;
        let (faults, stalled) = (self.episodes.len(), stalled_between(from, until));
        writeln!(out, "  {} s, {faults} faults, {reads} reads, {writes} writes", (until - from) / 1000)?;
        writeln!(out, "  the machine stalled for {stalled} ms")?;
        writeln!(out, "  {} origin requests, largest burst {:.1} (limit {BURST})", self.requests, self.burst)?;
        writeln!(out, "  check      in force  excused  starved  violations")?;
        for check in CHECKS {
            let share = self.in_force(check);
            let [excused, starved, violations] = [Ruling::Excused, Ruling::Starved, Ruling::Violation]
                .map(|ruling| self.findings(check, ruling).count());
            writeln!(out, "  {:10} {share:7}% {excused:8} {starved:8} {violations:11}", format!("{check:?}"))?;
        }
        let examples = |ruling| CHECKS.map(|check| self.findings(check, ruling).take(4).map(move |it| (ruling, it)));
        for (ruling, finding) in [Ruling::Violation, Ruling::Starved].into_iter().flat_map(examples).flatten() {
            write!(out, "  {ruling:?}: {:?} at {} ms: {}", finding.check, finding.at - from, finding.what)?;
            match self.episodes.iter().rfind(|episode| episode.from <= finding.at) {
                Some(last) => writeln!(out, ", {} ms after {} began", finding.at - last.from, last.name)?,
                None => writeln!(out, ", before any fault")?,
            }
        }
        Ok(())
    }
}

#[test]
fn an_excuse_covers_only_its_own_checks_and_time_and_a_stall_never_excuses_an_overwrite() {
    let episodes =
        [Episode { name: "Flush".into(), excused: &[Check::Present], only_captured: true, from: 1000, until: 2000 }];
    let ruled =
        |check, at, stalled| rule(&Finding { check, at, captured: true, what: String::new() }, &episodes, stalled);
    assert_eq!(ruled(Check::Present, 2000, 0), Ruling::Excused);
    let other_key = Finding { check: Check::Present, at: 1500, captured: false, what: String::new() };
    assert_eq!(rule(&other_key, &episodes, 0), Ruling::Violation);
    assert_eq!(ruled(Check::Present, 2001, 0), Ruling::Violation);
    assert_eq!(ruled(Check::Fresh, 1500, 0), Ruling::Violation);
    assert_eq!(ruled(Check::Fresh, 1500, 5000), Ruling::Starved);
    assert_eq!(ruled(Check::Newest, 1500, 5000), Ruling::Violation);
}
