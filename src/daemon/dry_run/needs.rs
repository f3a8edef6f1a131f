//! What groups need of their origins and of Redis.

use std::{collections::BTreeMap, sync::Arc};

use indicatif::HumanBytes;

use super::{inventory::Inventory, sample::Sample};
use crate::{
    daemon::{config::GroupConfig, origin::GroupLoader, words},
    model::{Millis, State},
    store::Store,
};

/// What Redis needs for a key beside its name and value: its entry, its TTL and its record.
const KEY_OVERHEAD: usize = 200;

#[derive(Default)]
pub struct Needs {
    /// For each origin's name: requests a second, and its budget.
    rates: BTreeMap<String, (f64, f64)>,
    /// Bytes that Redis does not hold yet.
    memory: usize,
    /// What would work better with other settings.
    advice: Vec<String>,
}

/// How many requests it takes to load `keys` keys.
pub fn requests(loader: Option<&Arc<GroupLoader>>, keys: usize) -> usize {
    loader.map_or(0, |loader| keys.div_ceil(loader.max_ids()))
}

impl Needs {
    /// Adds a group that lists `keys` keys. Returns the bytes that the missing ones will take.
    pub fn add(
        &mut self,
        group: &GroupConfig,
        loader: Option<&Arc<GroupLoader>>,
        keys: usize,
        inventory: &Inventory,
        sample: Option<&Sample>,
    ) -> usize {
        let Some(source) = &group.source else { return 0 };
        let (spec, origin) = (&group.spec, &source.origin);
        let notice = loader.and_then(|loader| loader.notice());
        self.advice.extend(notice.map(|notice| format!("{}: {notice}", group.name)));
        let (round, budget) = (requests(loader, keys) as f64, origin.max_requests_per_second);
        let period = match sample.and_then(|sample| sample.ttl) {
            Some(ttl) => (ttl - spec.timing.ahead_of(ttl)) as f64 / 1000.0,
            None if spec.timing.is_nominal => f64::INFINITY,
            None => spec.timing.period() as f64 / 1000.0 * (1.0 - spec.timing.jitter / 2.0),
        };
        self.rates.entry(origin.name.clone()).or_insert((0.0, budget)).0 += round / period;
        let flip = ((round / budget - 0.5) * 1000.0) as Millis;
        if !group.cutovers.entries().is_empty() && flip > 1000 {
            self.advice.push(format!(
                "{}: within the budget of origin {}, a cutover takes {} to reach every key; raise max_requests_per_second or batch_size",
                group.name,
                origin.name,
                words::span(flip),
            ));
        }
        let size = sample.and_then(Sample::mean_size).or(inventory.bytes.checked_div(inventory.present)).unwrap_or(0);
        // The allocator rounds a value up by about an eighth, and the name is in the record too.
        let name = inventory.summary.breakdown.all.ids.first().map_or(0, String::len) + spec.key.as_str().len();
        let memory = inventory.summary.tally.count(State::Missing) * (size + size / 8 + 2 * name + KEY_OVERHEAD);
        self.memory += memory;
        memory
    }

    /// The advice, and then the shortfalls.
    pub async fn warnings(self, store: &Store) -> Vec<String> {
        let shortfalls = self.shortfalls(store).await;
        [self.advice, shortfalls].concat()
    }

    /// What the groups need and cannot have.
    pub(super) async fn shortfalls(&self, store: &Store) -> Vec<String> {
        let mut shortfalls = Vec::new();
        for (origin, (rate, budget)) in self.rates.iter().filter(|(_, (rate, budget))| rate > budget) {
            shortfalls.push(format!(
                "the lists cannot be refreshed within the budget of origin {origin}: they need {rate:.1} requests a second, \
                 and max_requests_per_second is {budget}; raise it, or batch_size, or ttl"
            ));
        }
        if let Ok(Some(memory)) = store.memory().await
            && memory.limit > 0
            && memory.used + self.memory as u64 > memory.limit
        {
            shortfalls.push(format!(
                "the lists will not fit under Redis's maxmemory: the missing keys need about {}, and {} of {} is free",
                HumanBytes(self.memory as u64),
                HumanBytes(memory.limit.saturating_sub(memory.used)),
                HumanBytes(memory.limit),
            ));
        }
        shortfalls
    }
}
