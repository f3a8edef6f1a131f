//! What the refresh path knows of one group.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use crate::{
    model::{AppEncoding, Cutovers, GroupSpec, IdSet, Millis, Record, millis},
    policy::Moment,
    store::{Key, Store, ValueSize},
};

/// Gives the cutovers on either side of an instant.
pub type Calendar = Arc<dyn Fn(Millis) -> Cutovers + Send + Sync>;

/// What some of a group's keys held at an instant: the app's encoding, or `None` for our own value.
pub(super) type Encodings = (Millis, Vec<Option<AppEncoding>>);

/// Refreshes the keys of one group.
pub struct Refresher {
    pub(super) store: Store,
    pub(super) spec: Arc<GroupSpec>,
    pub(super) size: ValueSize,
    /// The ids to take samples from: those that are listed, and some others that were loaded lately.
    pub(super) listed: Mutex<Arc<IdSet>>,
    pub(super) unlisted: Mutex<VecDeque<String>>,
    pub(super) encodings: tokio::sync::Mutex<Encodings>,
    /// The records of foreign keys, by a hash of the id, for when Redis loses them along with the keys.
    pub(super) foreign: Mutex<HashMap<u64, Record>>,
    live_settings: Mutex<Arc<[u32]>>,
    calendar: Option<Calendar>,
    created: Instant,
}

impl Refresher {
    pub fn new(store: Store, spec: Arc<GroupSpec>, calendar: Option<Calendar>) -> Self {
        Self {
            store,
            spec,
            calendar,
            created: Instant::now(),
            size: ValueSize::default(),
            listed: Mutex::default(),
            unlisted: Mutex::default(),
            encodings: Default::default(),
            foreign: Mutex::default(),
            live_settings: Mutex::default(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn spec(&self) -> &Arc<GroupSpec> {
        &self.spec
    }

    /// About how many bytes a value has.
    pub fn value_size(&self) -> usize {
        self.size.get()
    }

    /// The ids of the whole group, of every shard. Checks that concern the group as a whole sample them.
    pub fn set_listed(&self, ids: Arc<IdSet>) {
        *self.listed.lock() = ids;
    }

    pub fn listed(&self) -> Arc<IdSet> {
        self.listed.lock().clone()
    }

    pub fn is_listed(&self, id: &str) -> bool {
        self.listed.lock().position(id).is_some()
    }

    /// Takes the fingerprints with which running replicas keep this group, and says whether one has gone.
    pub fn set_live_settings(&self, live: &[u32]) -> bool {
        let before = std::mem::replace(&mut *self.live_settings.lock(), live.into());
        before.iter().any(|settings| !live.contains(settings))
    }

    pub fn moment(&self) -> Moment {
        let now = self.store.now();
        Moment {
            now,
            cutovers: self.calendar.as_ref().map_or(Cutovers::NONE, |calendar| calendar(now)),
            settings_since: now - millis(self.created.elapsed()),
            live_settings: self.live_settings.lock().clone(),
        }
    }

    pub fn key<'a>(&self, id: &'a str) -> Key<'a> {
        self.store.key(&self.spec.key, id)
    }

    pub fn keys<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Vec<Key<'a>> {
        ids.into_iter().map(|id| self.key(id)).collect()
    }
}
