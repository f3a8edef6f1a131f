//! Asking the origin without writing, and what that says about budget and memory.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{StreamExt as _, stream};
use indicatif::HumanBytes;

use super::{
    context::{Context, GROUPS_AT_ONCE, Inventory},
    text,
};
use crate::{
    daemon::{scheduler::Tally, supervisor::Prepared},
    format,
    model::{Format, IdSet, Loaded, Millis, State},
    store::StoreError,
};

/// A dry run takes about this many seconds of an origin's budget, and a sample if that is too few.
const BUDGET_SECONDS: f64 = 1.0;
/// An app's pages are slow, and their requests go one at a time.
const MOST_PAGES: f64 = 20.0;
/// What Redis needs for a key beside its name and value: its entry, its TTL and its record.
const KEY_OVERHEAD: usize = 200;
const MOST_REASONS: usize = 20;

/// What the origin says about some of a group's ids.
#[derive(Default)]
pub struct DryRun {
    /// `fresh` counts the ids that have a row, and `missing` those that failed.
    answers: Tally,
    bytes: usize,
    /// The longest TTL that the app gave a value.
    ttl: Option<Millis>,
    /// Each reason, with the ids that failed for it.
    failures: Vec<(String, Vec<String>)>,
}

impl DryRun {
    /// For each group, what Redis holds of its `listed` ids and what its origin says about them.
    pub async fn of_all(context: &Context, listed: &[Arc<IdSet>]) -> Result<Vec<(Inventory, Self)>, StoreError> {
        let each = context.groups.iter().zip(listed).map(|(group, ids)| Self::of(group, ids));
        let dry_runs = stream::iter(each).buffered(GROUPS_AT_ONCE).collect::<Vec<_>>();
        let (inventories, dry_runs) = tokio::join!(context.inventories(listed), dry_runs);
        Ok(inventories?.into_iter().zip(dry_runs).collect())
    }

    async fn of(group: &Prepared, ids: &IdSet) -> Self {
        let mut dry_run = Self::default();
        let (Some(loader), Some(source)) = (&group.loader, &group.config.source) else { return dry_run };
        let most = match group.config.spec.format {
            _ if source.rewrites_key() => return dry_run,
            Format::App => MOST_PAGES,
            _ => 200.0,
        };
        let requests = (source.origin.max_requests_per_second * BUDGET_SECONDS).clamp(1.0, most) as usize;
        let per_request = loader.max_ids();
        let sample: Vec<&str> = ids.iter().step_by(ids.len().div_ceil(requests * per_request).max(1)).collect();
        for batch in sample.chunks(per_request) {
            let answers = loader.load_all(batch).await;
            for (id, answer) in batch.iter().zip(answers) {
                if let Loaded::Built { ttl, .. } = answer {
                    dry_run.ttl = dry_run.ttl.max(ttl);
                }
                let state = match answer {
                    Loaded::Found(value) | Loaded::Built { value, .. } => {
                        let now = chrono::Utc::now().timestamp_millis();
                        dry_run.bytes += format::encode(&group.config.spec, Some(value), now, now)
                            .map_or(0, |value| value.bytes().len());
                        State::Fresh
                    }
                    Loaded::Rewritten | Loaded::Deferred => State::Fresh,
                    Loaded::NotFound => State::NotFound,
                    Loaded::Failed(reason) => {
                        dry_run.note_failure(reason, id);
                        State::Missing
                    }
                };
                dry_run.answers.add(state, || id);
            }
            // The sample was sized for full batches.
            if loader.failures() > 0 || loader.max_ids() < per_request / 2 {
                break;
            }
        }
        dry_run
    }

    fn note_failure(&mut self, reason: String, id: &str) {
        match self.failures.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, ids)) => ids.push(id.into()),
            None => self.failures.push((reason, vec![id.into()])),
        }
    }

    /// Says which ids have no row and which failed, out of `total`. Returns whether none failed.
    pub fn report(&self, group: &str, total: usize) -> bool {
        let (answers, asked) = (&self.answers, self.answers.total());
        let sample = if asked < total { format!(" (in a sample of {asked})") } else { String::new() };
        let named = |state| text::some_of(answers.examples(state), answers.count(state));
        if answers.count(State::NotFound) > 0 {
            text::say(format_args!("{group}: no row{sample}: {}", named(State::NotFound)));
        }
        for (reason, ids) in self.failures.iter().take(MOST_REASONS) {
            text::error(format_args!(
                "{group}: {reason}\n  ids that failed{sample}: {}",
                text::some_of(ids, ids.len())
            ));
        }
        self.failures.is_empty()
    }

    fn mean_size(&self) -> Option<usize> {
        self.bytes.checked_div(self.answers.count(State::Fresh))
    }
}

/// Adds up what the groups need of their origins and of Redis.
#[derive(Default)]
pub struct Needs {
    /// For each origin's name: requests a second, and its budget.
    rates: BTreeMap<String, (f64, f64)>,
    /// Bytes that Redis does not hold yet.
    memory: usize,
    warnings: Vec<String>,
}

/// How many requests it takes to load `keys` of the group's keys.
pub fn requests(group: &Prepared, keys: usize) -> usize {
    group.loader.as_ref().map_or(0, |loader| keys.div_ceil(loader.max_ids()))
}

impl Needs {
    /// Returns the bytes that the group's missing keys will take.
    pub fn add(&mut self, group: &Prepared, ids: &IdSet, inventory: &Inventory, dry_run: Option<&DryRun>) -> usize {
        let Some(source) = &group.config.source else { return 0 };
        let (spec, origin) = (&group.config.spec, &source.origin);
        let notice = group.loader.as_ref().and_then(|loader| loader.notice());
        self.warnings.extend(notice.map(|notice| format!("{}: {notice}", group.config.name)));
        let (round, budget) = (requests(group, ids.len()) as f64, origin.max_requests_per_second);
        let period = match dry_run.and_then(|dry_run| dry_run.ttl) {
            Some(ttl) => (ttl - spec.timing.ahead_of(ttl)) as f64 / 1000.0,
            None if spec.timing.is_nominal => f64::INFINITY,
            None => spec.timing.period() as f64 / 1000.0 * (1.0 - spec.timing.jitter / 2.0),
        };
        self.rates.entry(origin.name.clone()).or_insert((0.0, budget)).0 += round / period;
        let flip = ((round / budget - 0.5) * 1000.0) as Millis;
        if !group.config.cutovers.entries().is_empty() && flip > 1000 {
            self.warnings.push(format!(
                "{}: within the budget of origin {}, a cutover takes {} to reach every key; raise max_requests_per_second or batch_size",
                group.config.name,
                origin.name,
                text::span(flip),
            ));
        }
        let size = dry_run.and_then(DryRun::mean_size).or(inventory.bytes.checked_div(inventory.present)).unwrap_or(0);
        // The allocator rounds a value up by about an eighth, and the name is in the record too.
        let name = ids.iter().next().map_or(0, str::len) + spec.key.as_str().len();
        let memory = inventory.tally.count(State::Missing) * (size + size / 8 + 2 * name + KEY_OVERHEAD);
        self.memory += memory;
        memory
    }

    pub async fn warnings(mut self, context: &Context) -> Vec<String> {
        for (origin, (rate, budget)) in self.rates.into_iter().filter(|(_, (rate, budget))| rate > budget) {
            self.warnings.push(format!(
                "the lists cannot be refreshed within the budget of origin {origin}: they need {rate:.1} requests a second, \
                 and max_requests_per_second is {budget}; raise it, or batch_size, or ttl"
            ));
        }
        if let Ok(Some(memory)) = context.store.memory().await
            && memory.limit > 0
            && memory.used + self.memory as u64 > memory.limit
        {
            self.warnings.push(format!(
                "the lists will not fit under Redis's maxmemory: the missing keys need about {}, and {} of {} is free",
                HumanBytes(self.memory as u64),
                HumanBytes(memory.limit.saturating_sub(memory.used)),
                HumanBytes(memory.limit),
            ));
        }
        self.warnings
    }
}
