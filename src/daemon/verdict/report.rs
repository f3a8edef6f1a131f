//! The verdict: all findings, with those that are alike said once.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{
    facts::{GroupFacts, ServiceFacts},
    finding::Finding,
    foreign, keys,
    kind::{Kind, Level, Part},
    lists, loads, reads, sale, service,
};
use crate::daemon::words;

/// How many groups a problem names, and how many problems of one kind are told apart.
const MOST: usize = 5;

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub level: Level,
    pub summary: String,
    /// The worst comes first.
    pub problems: Vec<Problem>,
    /// What is worth knowing, and no fault.
    pub notes: Vec<Problem>,
    /// One for each group of the facts.
    #[serde(skip)]
    pub group_levels: Vec<Level>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
}

/// Findings with one cause, so that a fault that 1,000 groups share is said once.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    /// The worst of them, with the count and the soonest deadlines of all.
    #[serde(flatten)]
    pub finding: Finding,
    pub part: Part,
    pub summary: String,
    pub runbook: String,
    pub groups: Vec<String>,
    pub more_groups: usize,
}

impl Verdict {
    pub fn of(facts: &ServiceFacts) -> Self {
        let mut findings = service::findings(facts);
        // Without Redis nothing is known of any group, whatever its last summary says.
        let least = worst(findings.iter().filter(|finding| finding.kind.part() == Part::Redis));
        let mut group_levels = Vec::with_capacity(facts.groups.len());
        for group in &facts.groups {
            let own = of_group(group, facts);
            group_levels.push(worst(&own).max(least));
            findings
                .extend(own.into_iter().map(|finding| Finding { group: Some(group.config.name.clone()), ..finding }));
        }
        if least == Level::Failing {
            findings.retain(|finding| !matches!(finding.kind, Kind::RedisRefuses | Kind::ListReady));
        }
        let (mut problems, notes): (Vec<_>, Vec<_>) =
            merge(&findings, facts).into_iter().partition(|problem| problem.finding.level > Level::Warm);
        problems.sort_by_key(|problem| Reverse(problem.finding.level));
        let (level, summary) = problems
            .first()
            .map_or((Level::Warm, "All warm".into()), |first| (first.finding.level, first.summary.clone()));
        Self { level, summary, problems, notes, group_levels, findings }
    }
}

fn worst<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Level {
    findings.into_iter().map(|finding| finding.level).max().unwrap_or(Level::Warm)
}

fn of_group(group: &GroupFacts, facts: &ServiceFacts) -> Vec<Finding> {
    let mut findings = loads::findings(group, facts.now);
    findings.extend(group.replicas.iter().flat_map(|replicas| replicas.reported.iter().cloned()));
    findings.extend(lists::findings(group, facts.now));
    findings.extend(foreign::findings(group));
    findings.extend(reads::unread(group, facts.now));
    findings.extend(keys::findings(group, &findings, facts.now));
    findings.extend(sale::findings(group, &findings, facts.now, facts.zone));
    findings
}

/// The same cause can come with other numbers in each group. A name such as `db2` is no number.
fn cause(finding: &Finding) -> String {
    finding.detail.split(' ').filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect()
}

/// In the order of their kinds.
fn merge(findings: &[Finding], facts: &ServiceFacts) -> Vec<Problem> {
    let mut kinds: BTreeMap<Kind, BTreeMap<(&str, String), Vec<&Finding>>> = BTreeMap::new();
    for finding in findings {
        kinds.entry(finding.kind).or_default().entry((&finding.subject, cause(finding))).or_default().push(finding);
    }
    let mut problems = Vec::new();
    for causes in kinds.into_values() {
        let mut causes: Vec<Vec<&Finding>> = causes.into_values().collect();
        causes.sort_by_key(|alike| Reverse(worst(alike.iter().copied())));
        let rest = if causes.len() > MOST + 1 { causes.split_off(MOST) } else { Vec::new() };
        problems.extend(causes.iter().filter_map(|alike| Problem::new(alike, facts)));
        problems.extend(Problem::new(&rest.concat(), facts).map(|mixed| mixed.of_several_causes(rest.len())));
    }
    problems
}

impl Problem {
    fn new(findings: &[&Finding], facts: &ServiceFacts) -> Option<Self> {
        let mut finding = (*findings.iter().min_by_key(|finding| Reverse(finding.level))?).clone();
        finding.count = findings.iter().map(|finding| finding.count).sum();
        for deadline in findings.iter().flat_map(|finding| &finding.deadlines) {
            match finding.deadlines.iter_mut().find(|known| known.what == deadline.what) {
                Some(known) => known.at = known.at.min(deadline.at),
                None => finding.deadlines.push(deadline.clone()),
            }
        }
        if let Some(command) = finding.command.as_mut().filter(|_| facts.config_path.as_os_str() != "hotkeys.yaml") {
            *command += &format!(" -c {}", words::command([&*facts.config_path.to_string_lossy()]));
        }
        let first = finding.group.take();
        let mut groups: Vec<&String> = findings.iter().filter_map(|finding| finding.group.as_ref()).collect();
        groups.sort_by_key(|&group| Some(group) != first.as_ref());
        groups.dedup();
        Some(Self {
            part: finding.kind.part(),
            summary: finding.kind.summary(finding.count, &finding.subject),
            runbook: finding.kind.runbook(),
            more_groups: groups.len().saturating_sub(MOST),
            groups: groups.into_iter().take(MOST).cloned().collect(),
            finding,
        })
    }

    /// The cause of one must not pass for that of all.
    fn of_several_causes(mut self, causes: usize) -> Self {
        let finding = &mut self.finding;
        finding.detail = format!("{causes} more cases. One of them: {}", finding.detail);
        if finding.kind != Kind::NotCovered {
            finding.subject.clear();
        }
        Self { summary: finding.kind.summary(finding.count, &finding.subject), ..self }
    }
}
