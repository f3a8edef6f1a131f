//! The counters that work updates as it goes. Gauges are read from summaries when Prometheus asks.

use prometheus::{
    GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    proto::MetricFamily,
};

use crate::{model::Millis, refresh::Outcome};

const REFRESH_OUTCOMES: [&str; 7] = ["written", "not_found", "changed", "lock_lost", "failed", "withheld", "extended"];
const LOCK_OUTCOMES: [&str; 2] = ["acquired", "busy"];
const REQUEST_OUTCOMES: [&str; 4] = ["ok", "error", "timeout", "throttled"];
const REQUEST_SECONDS: [f64; 11] = [0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

pub struct Metrics {
    registry: Registry,
    refreshes: IntCounterVec,
    locks: IntCounterVec,
    redis_errors: IntCounterVec,
    requests: IntCounterVec,
    durations: HistogramVec,
    budget_waits: prometheus::CounterVec,
    reload_requests: IntCounterVec,
    changed_ids: IntCounterVec,
    gaps: IntCounterVec,
    bloom_rebuilds: IntCounterVec,
    bloom_built_at: GaugeVec,
    /// Locked while it catches up with the count.
    dropped_lines: parking_lot::Mutex<IntCounter>,
    pub listening: IntGauge,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let durations =
            HistogramOpts::new("keepwarm_origin_request_duration_seconds", "How long requests to an origin took.");
        let durations = HistogramVec::new(durations.buckets(REQUEST_SECONDS.into()), &["origin"])?;
        registry.register(Box::new(durations.clone()))?;
        let waits = Opts::new(
            "keepwarm_origin_budget_wait_seconds_total",
            "Time spent waiting for an origin's request budget.",
        );
        let budget_waits = prometheus::CounterVec::new(waits, &["origin"])?;
        registry.register(Box::new(budget_waits.clone()))?;
        let built_at =
            Opts::new("keepwarm_bloom_built_timestamp_seconds", "When the Bloom filter in Redis was built, or 0.");
        let bloom_built_at = GaugeVec::new(built_at, &["group"])?;
        registry.register(Box::new(bloom_built_at.clone()))?;
        let listening =
            IntGauge::new("keepwarm_redis_tracking", "Whether Redis reports changes to keys as they happen.")?;
        registry.register(Box::new(listening.clone()))?;
        let dropped_lines =
            IntCounter::new("keepwarm_log_lines_dropped_total", "Log lines lost because standard error was not read.")?;
        registry.register(Box::new(dropped_lines.clone()))?;
        Ok(Self {
            dropped_lines: dropped_lines.into(),
            listening,
            reload_requests: counter(
                "keepwarm_reload_requests_total",
                "Keys asked for on the keepwarm:requests stream.",
                &["outcome"],
            )?,
            changed_ids: counter("keepwarm_changes_total", "Ids that a database's changes have named.", &["group"])?,
            gaps: counter("keepwarm_changes_gaps_total", "Times when any row may have changed unnoticed.", &["group"])?,
            bloom_rebuilds: counter(
                "keepwarm_bloom_rebuilds_total",
                "Rebuilds of a Bloom filter.",
                &["group", "outcome"],
            )?,
            bloom_built_at,
            refreshes: counter(
                "keepwarm_refreshes_total",
                "Keys that were due, by what came of it.",
                &["group", "outcome"],
            )?,
            locks: counter(
                "keepwarm_lock_attempts_total",
                "Attempts to lock a key that was due.",
                &["group", "outcome"],
            )?,
            redis_errors: counter(
                "keepwarm_redis_errors_total",
                "Batches in which a Redis command failed.",
                &["group"],
            )?,
            requests: counter("keepwarm_origin_requests_total", "Requests to an origin.", &["origin", "outcome"])?,
            durations,
            budget_waits,
            registry,
        })
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        let dropped = self.dropped_lines.lock();
        dropped.inc_by(super::stderr::dropped_lines().saturating_sub(dropped.get()));
        self.registry.gather()
    }

    /// The counters of a group, which start at zero.
    pub fn group(&self, name: &str) -> GroupCounters {
        GroupCounters {
            refreshes: REFRESH_OUTCOMES.map(|outcome| self.refreshes.with_label_values(&[name, outcome])),
            locks: LOCK_OUTCOMES.map(|outcome| self.locks.with_label_values(&[name, outcome])),
            redis_errors: self.redis_errors.with_label_values(&[name]),
        }
    }

    pub fn reload_requests(&self) -> RequestCounters {
        let [accepted, unknown, bad, dropped] =
            ["accepted", "unknown", "bad", "dropped"].map(|outcome| self.reload_requests.with_label_values(&[outcome]));
        RequestCounters { accepted, unknown, bad, dropped }
    }

    pub fn changes(&self, group: &str) -> ChangeCounters {
        ChangeCounters {
            ids: self.changed_ids.with_label_values(&[group]),
            gaps: self.gaps.with_label_values(&[group]),
        }
    }

    pub fn bloom(&self, group: &str) -> BloomCounters {
        let [built, failed] =
            ["built", "failed"].map(|outcome| self.bloom_rebuilds.with_label_values(&[group, outcome]));
        BloomCounters { built, failed, built_at: self.bloom_built_at.clone(), group: group.to_owned() }
    }

    pub fn origin(&self, name: &str) -> OriginCounters {
        let [ok, error, timeout, throttled] =
            REQUEST_OUTCOMES.map(|outcome| self.requests.with_label_values(&[name, outcome]));
        let (duration, budget_wait) =
            (self.durations.with_label_values(&[name]), self.budget_waits.with_label_values(&[name]));
        OriginCounters { ok, error, timeout, throttled, duration, budget_wait }
    }
}

#[derive(Clone)]
pub struct GroupCounters {
    refreshes: [IntCounter; REFRESH_OUTCOMES.len()],
    locks: [IntCounter; LOCK_OUTCOMES.len()],
    redis_errors: IntCounter,
}

impl GroupCounters {
    /// Counts the outcomes of one batch.
    pub fn count<'a>(&self, outcomes: impl Iterator<Item = &'a Outcome>) {
        let (mut refreshes, mut busy, mut unreachable) = ([0; REFRESH_OUTCOMES.len()], 0, false);
        for outcome in outcomes {
            match outcome {
                Outcome::Written => refreshes[0] += 1,
                Outcome::NotFound | Outcome::Unmarked => refreshes[1] += 1,
                Outcome::Changed => refreshes[2] += 1,
                Outcome::LockLost => refreshes[3] += 1,
                Outcome::Failed(_) | Outcome::MassDeletion(_) => refreshes[4] += 1,
                Outcome::Withheld => refreshes[5] += 1,
                Outcome::Extended => refreshes[6] += 1,
                Outcome::Busy | Outcome::AppLocked => busy += 1,
                Outcome::Unreachable(_) => unreachable = true,
                Outcome::NotDue | Outcome::Paused | Outcome::Deferred => {}
            }
        }
        self.refreshes.iter().zip(refreshes).for_each(|(counter, count)| counter.inc_by(count));
        // An extension takes no lock.
        self.locks[0].inc_by(refreshes[..6].iter().sum());
        self.locks[1].inc_by(busy);
        self.redis_errors.inc_by(unreachable.into());
    }

    /// How many times a key was written or extended.
    pub fn renewed(&self) -> u64 {
        [0, 1, 6].iter().map(|&outcome| self.refreshes[outcome].get()).sum()
    }
}

pub struct OriginCounters {
    pub ok: IntCounter,
    pub error: IntCounter,
    pub timeout: IntCounter,
    pub throttled: IntCounter,
    pub duration: Histogram,
    pub budget_wait: prometheus::Counter,
}

pub struct RequestCounters {
    pub accepted: IntCounter,
    pub unknown: IntCounter,
    pub bad: IntCounter,
    pub dropped: IntCounter,
}

pub struct ChangeCounters {
    pub ids: IntCounter,
    pub gaps: IntCounter,
}

pub struct BloomCounters {
    pub built: IntCounter,
    pub failed: IntCounter,
    built_at: GaugeVec,
    group: String,
}

impl BloomCounters {
    pub fn set_built_at(&self, instant: Millis) {
        self.built_at.with_label_values(&[&self.group]).set(instant as f64 / 1000.0);
    }
}

impl Drop for BloomCounters {
    /// A filter that nobody watches any more has no age to report.
    fn drop(&mut self) {
        let _ = self.built_at.remove_label_values(&[&self.group]);
    }
}
