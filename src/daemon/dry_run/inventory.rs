//! What Redis holds for a group's ids.

use std::sync::Arc;

use futures_util::{StreamExt as _, stream};

use crate::{
    daemon::{
        config::GroupConfig,
        driver,
        scheduler::{Affected, Life, Summary, Tally},
    },
    model::{IdSet, Millis, State},
    store::{Key, Store, StoreError},
};

#[derive(Default)]
pub struct Inventory {
    /// As much of a scheduler's summary as one reading can tell.
    pub summary: Summary,
    pub due: usize,
    /// How many keys hold a value, and the bytes in them.
    pub present: usize,
    pub bytes: usize,
    /// The keys that are fresh now, and will not be at the horizon.
    pub lapsing: Affected,
}

/// A later time at which keys are to be warm.
pub struct Horizon {
    pub at: Millis,
    /// The ids that a running service will have reloaded by then.
    pub kept: Arc<IdSet>,
}

impl Inventory {
    /// It uses read commands only.
    pub async fn take(
        store: &Store,
        group: &GroupConfig,
        ids: &IdSet,
        horizon: Option<&Horizon>,
    ) -> Result<Self, StoreError> {
        let refresher = &driver::refresher(store, group);
        let paused = store.is_paused(&group.spec.key).await?;
        let summary = Summary { paused, tally: Tally::naming_all_not_found(), ..Summary::default() };
        let mut inventory = Self { summary, ..Self::default() };
        let mut order: Vec<usize> = (0..ids.len()).collect();
        if store.is_sharded() {
            order.sort_by_cached_key(|&place| store.sort_key(&refresher.key(ids.get(place))));
        }
        let read = |places: Vec<usize>| async move {
            let keys: Vec<Key<'_>> = places.iter().map(|&place| refresher.key(ids.get(place))).collect();
            let inspections = refresher.inspect(&keys.iter().collect::<Vec<_>>()).await;
            (places, inspections)
        };
        let mut readings = stream::iter(order).chunks(500).map(read).buffered(3);
        while let Some((places, inspections)) = readings.next().await {
            let now = store.now();
            for (place, inspection) in places.into_iter().zip(inspections) {
                let (inspection, id) = (inspection?, || ids.get(place));
                let (status, summary) = (inspection.assessment.status, &mut inventory.summary);
                let life = Life { state: status.state, fresh_until: status.fresh_until, expires_at: status.expires_at };
                summary.tally.add(status.state, id);
                summary.breakdown.add(life, status.foreign, id);
                summary.expired_inside += usize::from(status.state == State::Stale && status.expires_inside);
                inventory.due += usize::from(status.due_at <= now);
                let lapses =
                    |horizon: &Horizon| status.fresh_until <= horizon.at && horizon.kept.position(id()).is_none();
                if status.state == State::Fresh && horizon.is_some_and(lapses) {
                    inventory.lapsing.add(life, id);
                }
                if let Some(value) = inspection.seen.content.value() {
                    inventory.present += 1;
                    inventory.bytes += value.bytes().len();
                }
            }
        }
        // One reading cannot tell how long a key has been cold.
        inventory.summary.overdue = inventory.summary.breakdown.all.cold;
        Ok(inventory)
    }
}
