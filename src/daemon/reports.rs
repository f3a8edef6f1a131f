//! What only a running replica can know, such as why loads fail, reaches `status` through Redis.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    config::{GroupConfig, Shard},
    driver::ReadCounts,
    verdict::{Finding, GroupFacts, Level, Part, Replicas, ServiceFacts, Verdict},
};
use crate::{
    model::Millis,
    store::{Announcement, Store, StoreError},
};

/// The most findings in a report. The worst are kept.
const MOST_FINDINGS: usize = 1000;
const RENEW_EVERY: Millis = 3000;

/// A replica that has all keys, no finding and no counts leaves no report. A finding that the reader does not understand,
/// such as one from a newer version, is skipped.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Report {
    /// Its shard and the number of shards, if there are several.
    shard: Option<(String, u64)>,
    service: Vec<Value>,
    /// By key template.
    groups: BTreeMap<String, Vec<Value>>,
    #[serde(default)]
    reads: BTreeMap<String, ReadCounts>,
}

pub struct Publisher {
    store: Store,
    replica: String,
    shard: Shard,
    /// What Redis is known to hold, and when it was last renewed.
    stored: Option<(Report, Millis)>,
    /// They change all the time, so they are taken anew only at this instant.
    reads: (BTreeMap<String, ReadCounts>, Millis),
}

impl Publisher {
    pub fn new(store: Store, replica: String, shard: Shard) -> Self {
        Self { store, replica, shard, stored: Some(Default::default()), reads: Default::default() }
    }

    pub async fn publish(&mut self, facts: &ServiceFacts, verdict: &Verdict) -> Result<(), StoreError> {
        if facts.now >= self.reads.1 {
            let counts =
                |it: &GroupFacts| Some((it.config.spec.key.as_str().into(), ReadCounts { unread_for: 0, ..it.reads? }));
            let pause = RENEW_EVERY.max(20 * facts.groups.len() as Millis);
            self.reads = (facts.groups.iter().filter_map(counts).collect(), facts.now + pause);
        }
        let report = self.report(facts, verdict);
        let is_empty = report == Report::default();
        if let Some((stored, at)) = self.stored.take().filter(|(stored, _)| *stored == report) {
            let is_recent = is_empty || facts.now < at + RENEW_EVERY;
            if is_recent || self.store.renew_report(&self.replica).await? {
                self.stored = Some((stored, if is_recent { at } else { facts.now }));
                return Ok(());
            }
        }
        let json = serde_json::to_string(&report).ok().filter(|_| !is_empty);
        self.store.set_report(&self.replica, json.as_deref()).await?;
        self.stored = Some((report, facts.now));
        Ok(())
    }

    fn report(&self, facts: &ServiceFacts, verdict: &Verdict) -> Report {
        let shard = (self.shard.count() > 1).then(|| (self.shard.to_string(), self.shard.count()));
        let mut report = Report { shard, reads: self.reads.0.clone(), ..Report::default() };
        let mut findings: Vec<&Finding> = verdict.findings.iter().collect();
        findings.retain(|finding| finding.kind.is_seen_only_by_replicas() && finding.level != Level::Warming);
        if findings.is_empty() {
            return report;
        }
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.level));
        let templates: HashMap<_, _> =
            facts.groups.iter().map(|it| (&it.config.name, it.config.spec.key.as_str())).collect();
        for finding in findings.into_iter().take(MOST_FINDINGS) {
            let place = match finding.group.as_ref().and_then(|name| templates.get(name)) {
                Some(&template) => report.groups.entry(template.into()).or_default(),
                None => &mut report.service,
            };
            place.extend(serde_json::to_value(finding).ok());
        }
        report
    }
}

/// The replicas that run now, with their reports.
pub struct Running(Vec<(Announcement, Report)>);

impl Running {
    /// It only reads.
    pub async fn read(store: &Store) -> Result<Self, StoreError> {
        let each = store.read_replicas().await?.running.into_iter().map(async |(name, announcement)| {
            let report = store.report(&name).await?.and_then(|json| serde_json::from_slice(&json).ok());
            Ok((announcement, report.unwrap_or_default()))
        });
        join_all(each).await.into_iter().collect::<Result<_, _>>().map(Self)
    }

    pub fn of_group(&self, group: &GroupConfig) -> Replicas {
        let reports = || self.0.iter().filter(|(replica, _)| replica.keeps(&group.spec)).map(|(_, report)| report);
        let shards: BTreeSet<_> = reports().map(|report| &report.shard).collect();
        let is_whole = |count| shards.iter().copied().flatten().filter(|(_, of)| *of == count).count() as u64 == count;
        let findings = reports().filter_map(|report| Some((report, report.groups.get(group.spec.key.as_str())?)));
        Replicas {
            keep_all_keys: shards.iter().any(|shard| shard.as_ref().is_none_or(|(_, count)| is_whole(*count))),
            reported: distinct(findings),
        }
    }

    pub fn reads_of(&self, group: &GroupConfig) -> Option<ReadCounts> {
        let mut by_shard = BTreeMap::<_, ReadCounts>::new();
        for (_, report) in &self.0 {
            if let Some(&new) = report.reads.get(group.spec.key.as_str()) {
                by_shard.entry(&report.shard).and_modify(|known| *known = known.with_replica(new)).or_insert(new);
            }
        }
        by_shard.into_values().reduce(ReadCounts::with_shard)
    }

    /// Another team's replicas may share the Redis.
    pub fn of_service<'a>(&self, groups: impl Iterator<Item = &'a GroupConfig> + Clone) -> Vec<Finding> {
        let ours = self.0.iter().filter(|(replica, _)| groups.clone().any(|group| replica.keeps(&group.spec)));
        distinct(ours.map(|(_, report)| (report, &report.service)))
    }
}

/// Replicas find the same things, except that shards have different keys.
fn distinct<'a>(reports: impl Iterator<Item = (&'a Report, &'a Vec<Value>)>) -> Vec<Finding> {
    let mut worst = BTreeMap::new();
    for (report, findings) in reports {
        for finding in findings.iter().filter_map(|finding| Finding::deserialize(finding).ok()) {
            let shard = report.shard.as_ref().filter(|_| finding.kind.part() == Part::Keys);
            let known = worst.entry((finding.kind, finding.subject.clone(), shard)).or_insert_with(|| finding.clone());
            if (finding.level, finding.count) > (known.level, known.count) {
                *known = finding;
            }
        }
    }
    worst.into_values().collect()
}
