//! The page of metrics. Gauges are made anew for each scrape, so none outlives its group or list.

use std::collections::{BTreeMap, HashMap};

use prometheus::{
    TextEncoder,
    proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType},
};

use super::shared_state::SharedState;
use crate::{
    daemon::verdict::{GroupFacts, Kind, Level, ServiceFacts, Verdict},
    model::{Millis, NEVER, State},
    store::Health,
};

#[derive(Default)]
struct Gauges(BTreeMap<&'static str, MetricFamily>);

impl Gauges {
    /// A name that ends in `_total` is a counter's.
    fn set(&mut self, name: &'static str, help: &str, labels: &[(&str, &str)], value: impl Into<f64>) {
        let is_counter = name.ends_with("_total");
        let family = self.0.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("keepwarm_{name}"));
            family.set_help(help.into());
            family.set_field_type(if is_counter { MetricType::COUNTER } else { MetricType::GAUGE });
            family
        });
        let pair = |&(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(value.into());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(pair).collect());
        if is_counter {
            let mut counter = Counter::default();
            counter.set_value(value.into());
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value.into());
            metric.set_gauge(gauge);
        }
        family.mut_metric().push(metric);
    }
}

fn seconds(millis: Millis) -> f64 {
    millis as f64 / 1000.0
}

pub(super) fn page(shared_state: &SharedState) -> prometheus::Result<String> {
    let view = shared_state.view.borrow().clone();
    let facts = shared_state.facts_of(&view);
    let mut gauges = Gauges::default();
    gauges.set("build_info", "The version that is running.", &[("version", env!("CARGO_PKG_VERSION"))], 1);
    gauges.set(
        "shard_info",
        "The part of the keys that this process keeps.",
        &[("shard", &shared_state.shard.to_string())],
        1,
    );
    gauges.set("shards", "How many shards the keys are split into.", &[], shared_state.shard.count() as f64);
    gauges.set("redis_up", "Whether Redis answers.", &[], matches!(shared_state.store.health(), Health::Up(_)));
    gauges.set(
        "config_last_reload_successful",
        "Whether the config file as it is now is in force.",
        &[],
        view.config_error.is_none(),
    );
    gauges.set(
        "config_last_reload_success_timestamp_seconds",
        "When the config in force was loaded.",
        &[],
        seconds(view.loaded_at),
    );
    verdict_gauges(&mut gauges, &facts);
    for group in &facts.groups {
        group_gauges(&mut gauges, group, facts.now);
    }
    let mut families = shared_state.metrics.gather();
    families.extend(gauges.0.into_values());
    TextEncoder::new().encode_to_string(&families)
}

fn verdict_gauges(gauges: &mut Gauges, facts: &ServiceFacts) {
    let verdict = Verdict::of(facts);
    gauges.set("verdict_level", "The verdict: 0 warm, 1 warming, 2 attention, 3 failing.", &[], verdict.level as u8);
    let origins: HashMap<_, _> = facts
        .groups
        .iter()
        .filter_map(|it| Some((&it.config.name, &*it.config.source.as_ref()?.origin.name)))
        .collect();
    let mut levels: BTreeMap<_, _> = Kind::ALL.iter().map(|&kind| ((kind, None, ""), Level::Warm)).collect();
    for finding in verdict.findings.iter().filter(|finding| finding.level >= Level::Attention) {
        let level = levels.entry((finding.kind, finding.group.as_ref(), &finding.subject)).or_insert(finding.level);
        *level = finding.level.max(*level);
    }
    for ((kind, group, subject), level) in levels {
        let origin = group.and_then(|group| origins.get(group)).copied().unwrap_or_default();
        let labels = [
            ("kind", kind.label()),
            ("group", group.map_or("", |name| name)),
            ("origin", origin),
            ("subject", subject),
        ];
        let labels: Vec<_> = labels.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        gauges.set(
            "problem_level",
            "The level of each problem of the verdict: 2 attention, 3 failing.",
            &labels,
            level as u8,
        );
    }
}

fn group_gauges(gauges: &mut Gauges, view: &GroupFacts, now: Millis) {
    let (summary, timing) = (&view.summary, view.config.spec.timing);
    let group = ("group", view.config.name.as_str());
    for state in State::ALL {
        gauges.set(
            "keys",
            "Listed keys, by what Redis holds.",
            &[group, ("state", state.label())],
            summary.tally.count(state) as f64,
        );
    }
    gauges.set(
        "overdue_keys",
        "Keys that have been stale or missing for some seconds.",
        &[group],
        summary.overdue as f64,
    );
    gauges.set(
        "unknown_keys",
        "Keys that have not been inspected yet. They count as missing.",
        &[group],
        summary.unknown as f64,
    );
    gauges.set("failing_keys", "Keys whose last load failed.", &[group], summary.failing as f64);
    let remaining = summary.soonest_expiry.map_or(f64::INFINITY, |soonest| seconds((soonest - now).max(0)));
    gauges.set("min_remaining_ttl_seconds", "The least freshness that any listed key has left.", &[group], remaining);
    let (ttl, refresh_ahead) = summary.timings.unwrap_or((timing.ttl, timing.refresh_ahead));
    gauges.set("ttl_seconds", "The group's ttl.", &[group], seconds(ttl));
    gauges.set("refresh_ahead_seconds", "The group's refresh_ahead.", &[group], seconds(refresh_ahead));
    gauges.set("backlog_keys", "Keys that are due and wait for the origin.", &[group], summary.backlog as f64);
    gauges.set("unconfirmed_keys", "Fills that are still to be loaded again.", &[group], summary.unconfirmed as f64);
    gauges.set("paused", "Whether the group is paused.", &[group], summary.paused);
    gauges.set(
        "memory_pressure",
        "Whether Redis evicts the group's keys or refuses writes for lack of memory.",
        &[group],
        summary.memory_pressure,
    );
    if let Some(changes) = &view.changes {
        gauges.set("changes_up", "Whether every entry of the group's changes is followed.", &[group], changes.up);
        let help = "The age of the oldest change that is not in Redis yet.";
        gauges.set("changes_lag_seconds", help, &[group], seconds(changes.lag));
    }
    if let Some(reads) = view.reads {
        gauges.set("read_keys", "Listed keys that the app has read lately.", &[group], reads.read as f64);
        gauges.set("unread_keys", "Listed keys that the app has not read lately.", &[group], reads.unread as f64);
        let help = "Refreshes of keys that the app was reading.";
        gauges.set("expiries_prevented_total", help, &[group], reads.expiries_prevented as f64);
    }
    if let Some(lag) = summary.flip_lag {
        gauges.set(
            "cutover_flip_lag_seconds",
            "How long the last cutover took to reach every key, or has taken so far.",
            &[group],
            seconds(lag),
        );
    }
    let next = view.config.cutovers.around(now).next;
    if next < NEVER {
        gauges.set("next_cutover_timestamp_seconds", "When the group's next cutover is.", &[group], seconds(next));
    }
    for list in &view.lists {
        let labels = [group, ("list", list.label.as_str())];
        gauges.set("list_ids", "Ids in the list's last good copy.", &labels, list.size as f64);
        gauges.set(
            "list_bad_ids",
            "Entries of the list that are not ids, and were skipped.",
            &labels,
            list.bad_ids as f64,
        );
        gauges.set("list_loaded", "Whether there is a good copy of the list, however old.", &labels, list.loaded);
        gauges.set("list_last_fetch_successful", "Whether the last fetch of the list worked.", &labels, list.ok);
        gauges.set(
            "list_last_success_timestamp_seconds",
            "When a fetch of the list last worked.",
            &labels,
            seconds(list.last_success.unwrap_or(0)),
        );
    }
}
