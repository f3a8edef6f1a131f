//! Keeps a group's Bloom filter built.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use anyhow::{Context as _, anyhow, bail, ensure};
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    config::{BloomConfig, GroupConfig},
    metrics::BloomCounters,
    origin::{IdQuery, Limiter, Origin},
    scheduler::Summary,
};
use crate::{
    bloom::{self, Hash, Header, Shape},
    model::{GroupSpec, KeyTemplate, Millis, Parts, duration},
    policy,
    store::{Draft, Health, Store},
};

const POLL: Duration = Duration::from_millis(500);
/// How long an added id may take to show in the query: an open transaction, or a lagging replica.
const JOURNAL_LIFE: Millis = 600_000;
/// The least time between two rebuilds that reconnections cause.
const DOUBT_SPACING: Millis = 60_000;
/// The life of a filter after the second rebuild that it has missed.
const GRACE: Millis = 3_600_000;
/// The scan may keep a busy machine from renewing a shorter lease.
const LEASE: Millis = 10_000;

pub struct Builder {
    group: Arc<GroupConfig>,
    config: BloomConfig,
    store: Store,
    limiter: Arc<Limiter>,
    counters: BloomCounters,
    /// They say when new rows may have gone unnoticed.
    summaries: watch::Receiver<Arc<Summary>>,
    /// Only a filter from before this is outdated by the settings, so replicas that disagree during
    /// a rollout do not undo each other.
    started_at: Millis,
    /// When the connection last led to a server that may have lost adds.
    reconnected_at: Millis,
}

impl Builder {
    pub fn new(
        group: Arc<GroupConfig>,
        config: BloomConfig,
        store: Store,
        limiter: Arc<Limiter>,
        counters: BloomCounters,
        summaries: watch::Receiver<Arc<Summary>>,
    ) -> Self {
        Self { group, config, store, limiter, counters, summaries, started_at: 0, reconnected_at: 0 }
    }

    /// Never returns. It reports why a rebuild failed, and then that the filter is up to date.
    pub async fn run(mut self, report: impl Fn(Option<String>)) {
        let _ = self.store.connect().await;
        self.started_at = self.store.now();
        let (mut generation, mut failures, mut retry_at) = (None, 0, 0);
        loop {
            if let Health::Up(current) = self.store.health()
                && generation.replace(current).is_some_and(|before| before != current)
            {
                self.reconnected_at = self.store.now();
            }
            let header = self.store.bloom_header(&self.group.spec.key).await;
            let built = header.as_ref().ok().copied().flatten().filter(Header::is_built);
            self.counters.set_built_at(built.map_or(0, |header| header.built_at));
            if header.is_ok() && self.store.now() >= retry_at && built.is_none_or(|header| self.is_due(&header)) {
                if let Err(error) = self.rebuild_if_due().await {
                    self.counters.failed.inc();
                    tracing::warn!(
                        group = self.group.name,
                        error = format!("{error:#}"),
                        "cannot rebuild the Bloom filter"
                    );
                    report(Some(format!("{error:#}")));
                    failures += 1;
                    retry_at = self.store.now() + policy::backoff(failures, 2000, 600_000, fastrand::f64());
                }
            } else if built.is_some_and(|header| !self.is_due(&header)) {
                (failures, retry_at) = (0, 0);
                report(None);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn fingerprint(&self) -> u32 {
        let mut settings = format!("{} {}", self.config.false_positive_rate, self.config.query);
        let parts = self.group.spec.key.parts();
        if *parts != Parts::default() {
            settings.extend(parts.listed_names().flat_map(|name| [" ", name]));
        }
        xxh3_64(settings.as_bytes()) as u32
    }

    fn is_due(&self, header: &Header) -> bool {
        let (now, built_at) = (self.store.now(), header.built_at);
        if !header.is_built() {
            // An id that was added to the filter before it was lost has this long to be committed.
            return now >= header.marked_at + self.group.spec.timing.confirm_after;
        }
        built_at < self.config.schedule.around(now).last
            || built_at < self.summaries.borrow().last_gap
            || (built_at <= self.started_at && header.settings != self.fingerprint())
            || (built_at < self.reconnected_at && now >= built_at + DOUBT_SPACING)
    }

    /// The lock only saves duplicate work: of two builds from one filter, the second is refused.
    async fn rebuild_if_due(&self) -> anyhow::Result<()> {
        let (store, template) = (&self.store, &self.group.spec.key);
        if store.is_paused(template).await? || !self.is_due(&store.bloom_open(template).await?) {
            return Ok(());
        }
        let mut spec =
            GroupSpec { key: KeyTemplate::new(&format!("bloom:{}", template.as_str())), ..(*self.group.spec).clone() };
        spec.timing.lease = LEASE;
        let spec = Arc::new(spec);
        let lease = store.lease(&spec);
        let work = async {
            let locked = lease.lock(&[&store.key(&spec.key, "")]).await.pop().transpose()?.flatten().is_some();
            let old = store.bloom_open(template).await?;
            if locked && self.is_due(&old) { self.rebuild(old).await } else { Ok(()) }
        };
        let result = lease.renewing(work).await;
        lease.release().await;
        result
    }

    async fn rebuild(&self, old: Header) -> anyhow::Result<()> {
        let (store, spec) = (&self.store, &self.group.spec);
        self.limiter.spend().await?;
        let built_at = store.now();
        let mut hashes = self.scan().await?;
        let (ids, settings) = (hashes.len(), self.fingerprint());
        let vanished = (old.ids as usize).saturating_sub(ids);
        if old.settings == settings && policy::too_many_vanished(spec, vanished, old.ids as usize) {
            let (before, key) = (old.ids, bloom::key(&spec.key));
            bail!(
                "{vanished} of {before} ids have vanished, which is over max_not_found; if they are really gone, DEL {key}"
            );
        }

        let whole_journal = store.bloom_journal(&spec.key, &old).await?;
        let (journal, marked, marked_at) = carry_over(&whole_journal, &old, built_at, store.now());
        hashes.extend_from_slice(journal);
        let shape = Shape::for_ids(hashes.len(), self.config.false_positive_rate).context(TOO_MANY)?;
        let bitmap = tokio::task::spawn_blocking(move || shape.bitmap(hashes.into_iter())).await?;

        let header = Header { shape, ids: ids as u32, settings, marked, built_at, marked_at };
        let schedule = &self.config.schedule;
        let life = schedule.around(schedule.around(store.now()).next).next - store.now() + GRACE;
        let draft = Draft { replaces: old, replayed: whole_journal.len(), header, bitmap: &bitmap, journal, life };
        if store.is_paused(&spec.key).await? {
            return Ok(());
        }
        ensure!(store.bloom_replace(&spec.key, &draft).await?, "it was evicted or replaced during the rebuild");
        self.counters.built.inc();
        let took = duration(store.now() - built_at);
        tracing::info!(group = self.group.name, ids, bytes = bitmap.len(), ?took, "rebuilt the Bloom filter");
        Ok(())
    }

    async fn scan(&self) -> anyhow::Result<Vec<Hash>> {
        let origin = Origin::new(&self.config.origin).map_err(|error| anyhow!(error))?;
        let mut hashes = Vec::new();
        let each = |id: &str| {
            hashes.push(bloom::hash(id));
            // The count is then refused, so what is cut off here is never used.
            let full =
                hashes.len() % 65_536 == 0 && Shape::for_ids(hashes.len(), self.config.false_positive_rate).is_none();
            if full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let query = IdQuery { text: &self.config.query, columns: &[], parts: self.group.spec.key.parts() };
        let scanned = self.limiter.request(origin.ids(query, each), 5000).await;
        scanned.map_err(|error| anyhow!("origin {}: {error}", self.config.origin.name))?;
        Ok(hashes)
    }
}

const TOO_MANY: &str = "the filter would be over 256 MiB; raise false_positive_rate";

/// The entries of `journal` that a query begun at `began` may have missed, and the new mark.
///
/// Entries carry no time. The mark says how many there were at one instant, and those are dropped
/// once that instant is old enough.
fn carry_over<'a>(journal: &'a [Hash], old: &Header, began: Millis, now: Millis) -> (&'a [Hash], u32, Millis) {
    match journal.get(old.marked as usize..) {
        Some(newer) if began >= old.marked_at + JOURNAL_LIFE => (newer, newer.len() as u32, now),
        _ => (journal, old.marked, old.marked_at),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_added_id_is_replayed_for_ten_minutes_at_least_and_not_for_ever() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut header, mut journal, mut now) = (Header::default(), Vec::new(), 0);
        let mut added: Vec<Millis> = Vec::new();
        for _ in 0..2000 {
            now += random.i64(1..200_000);
            added.push(now);
            journal.push(now.to_be_bytes());
            let (kept, marked, marked_at) = carry_over(&journal, &header, now, now);
            let recent: Vec<Hash> =
                added.iter().filter(|&&at| at > now - JOURNAL_LIFE).map(|at| at.to_be_bytes()).collect();
            assert!(kept.ends_with(&recent));
            assert!(Millis::from_be_bytes(kept[0]) > now - 3 * JOURNAL_LIFE);
            (journal, header) = (kept.to_vec(), Header { marked, marked_at, ..header });
        }
    }
}
