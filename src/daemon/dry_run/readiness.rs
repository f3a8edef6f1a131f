//! A dry run of a list that has yet to open.

use std::{collections::BTreeMap, sync::Arc};

use super::{inventory::Inventory, needs::Needs, sample::Sample};
use crate::{
    daemon::{config::GroupConfig, origin::GroupLoader, scheduler::Affected},
    model::{IdSet, Millis},
    policy::ForeignKind,
    store::{Store, StoreError},
};

/// A longer list than this many seconds of the origin's budget can ask about is sampled.
const BUDGET_SECONDS: f64 = 10.0;

#[derive(Debug, Default)]
pub struct Readiness {
    pub label: String,
    pub at: Millis,
    /// How many keys the list gives.
    pub ids: usize,
    pub sample: Sample,
    pub foreign: BTreeMap<Option<ForeignKind>, Affected>,
    /// Where the budget or Redis's memory is too small for it.
    pub shortfalls: Vec<String>,
}

impl Readiness {
    /// `others` is how many keys the group lists that are not among `ids`.
    pub async fn check(
        store: &Store,
        group: &GroupConfig,
        loader: Option<&Arc<GroupLoader>>,
        label: &str,
        ids: &IdSet,
        others: usize,
    ) -> Result<Self, StoreError> {
        let inventory = Inventory::take(store, group, ids, None).await?;
        let (sample, mut needs) = (Sample::take(group, loader, ids, BUDGET_SECONDS).await, Needs::default());
        needs.add(group, loader, ids.len() + others, &inventory, Some(&sample));
        let (shortfalls, foreign) = (needs.shortfalls(store).await, inventory.summary.breakdown.foreign);
        Ok(Self { label: label.into(), at: store.now(), ids: ids.len(), sample, foreign, shortfalls })
    }
}
