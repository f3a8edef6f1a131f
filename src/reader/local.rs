//! The cache in the process, and how far it can be trusted.
//!
//! A value is served while it is known to have been right less than [`TRUST`] ago: because it was
//! read then, or because the link that reports changes has been proved whole since it was read.
//! A dropped link, a silent one and a refused `CLIENT` are thus one case: the proofs stop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU8, AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use super::warnings::Warnings;
use crate::{
    model::{GroupSpec, KeyTemplate, Millis, duration, millis},
    policy,
    store::{AFTER_REFUSAL, OnChange, Store, StoreError},
};

const TRUST: Millis = 1000;
const PROVE_EVERY: Duration = Duration::from_millis(300);
const STRIPES: usize = 4096;

/// Stored, but not yet checked for a change during its read.
const NEW: u8 = 0;
const UNCHANGED: u8 = 1;
const CHANGED: u8 = 2;

pub(super) struct Local<V> {
    shared: Arc<LocalState<V>>,
    _listener: AbortOnDropHandle<()>,
}

/// Instants here count from `start`.
struct LocalState<V> {
    entries: moka::sync::Cache<String, Arc<Entry<V>>>,
    start: Instant,
    /// Counts the changes to the ids of each stripe, cached or not.
    changes: Vec<AtomicU32>,
    /// Moves on whenever changes may have gone unreported.
    epoch: AtomicU32,
    proved_at: AtomicI64,
}

struct Entry<V> {
    value: V,
    mark: ReadMark,
    fresh_until: Millis,
    usable_until: Millis,
    state: AtomicU8,
}

/// Taken before a read. The report of a change comes on another connection, and can overtake the
/// reply that it outdates.
#[derive(Clone, Copy, Default)]
pub(super) struct ReadMark {
    taken_at: Millis,
    epoch: u32,
    changes: u32,
    /// The value is not in Redis, so no report will ever come for it.
    unlinked: bool,
}

impl ReadMark {
    pub fn unlinked(self) -> Self {
        Self { unlinked: true, ..self }
    }
}

/// A value that can no longer be vouched for.
pub(super) struct Last<V> {
    pub value: V,
    pub expired: bool,
    pub changed: bool,
}

impl<V: Clone + Send + Sync + 'static> Local<V> {
    /// Returns after the first try to listen for changes, so that what is read next stays cached.
    pub async fn start(store: &Store, spec: &GroupSpec, capacity: u64) -> Self {
        let shared = Arc::new(LocalState::new(capacity));
        let (tried, first_try) = oneshot::channel();
        let listener =
            AbortOnDropHandle::new(tokio::spawn(shared.clone().listen(store.clone(), spec.key.clone(), tried)));
        let _ = first_try.await;
        Self { shared, _listener: listener }
    }

    pub fn get(&self, id: &str) -> Option<V> {
        let shared = &self.shared;
        let entry = shared.entries.get(id)?;
        // The proof is read before the epoch, so that a new link's proof never covers an old link's value.
        let proved_at = if entry.mark.unlinked { 0 } else { shared.proved_at.load(SeqCst) };
        let unchanged = entry.mark.epoch == shared.epoch.load(SeqCst) && entry.state.load(SeqCst) == UNCHANGED;
        let until = entry.fresh_until.min(entry.mark.taken_at.max(proved_at) + TRUST);
        (unchanged && shared.now() < until).then(|| entry.value.clone())
    }

    pub fn last(&self, id: &str) -> Option<Last<V>> {
        let (entry, now) = (self.shared.entries.get(id)?, self.shared.now());
        let (expired, changed) = (entry.fresh_until <= now, entry.state.load(SeqCst) != UNCHANGED);
        (now < entry.usable_until).then(|| Last { value: entry.value.clone(), expired, changed })
    }

    pub fn mark(&self, id: &str) -> ReadMark {
        let shared = &self.shared;
        let (epoch, changes) = (shared.epoch.load(SeqCst), shared.stripe(id).load(SeqCst));
        ReadMark { taken_at: shared.now(), epoch, changes, unlinked: false }
    }

    /// Keeps a value that is fresh for `fresh_for` more, and usable for `max_stale` after that.
    pub fn put(&self, id: &str, mark: ReadMark, value: V, fresh_for: Millis, max_stale: Millis) {
        let fresh_until = self.shared.now() + fresh_for;
        let entry =
            Arc::new(Entry { value, mark, fresh_until, usable_until: fresh_until + max_stale, state: NEW.into() });
        self.shared.entries.insert(id.to_owned(), entry.clone());
        // A change is counted before its entry is looked for, so either it finds this one or it shows here.
        if self.shared.stripe(id).load(SeqCst) == mark.changes {
            let _ = entry.state.compare_exchange(NEW, UNCHANGED, SeqCst, SeqCst);
        }
    }

    pub fn remove(&self, id: &str) {
        self.shared.changed(id);
        self.shared.entries.invalidate(id);
    }
}

impl<V: Clone + Send + Sync + 'static> LocalState<V> {
    fn new(capacity: u64) -> Self {
        Self {
            entries: moka::sync::Cache::new(capacity),
            start: Instant::now(),
            changes: (0..STRIPES).map(|_| AtomicU32::new(0)).collect(),
            epoch: 0.into(),
            proved_at: 0.into(),
        }
    }

    fn now(&self) -> Millis {
        millis(self.start.elapsed())
    }

    fn stripe(&self, id: &str) -> &AtomicU32 {
        &self.changes[xxh3_64(id.as_bytes()) as usize % STRIPES]
    }

    /// The value stays, as the last one known.
    fn changed(&self, id: &str) {
        self.stripe(id).fetch_add(1, SeqCst);
        // A `get` of every key that is written would count as a use, and skew what the cache admits.
        if self.entries.contains_key(id)
            && let Some(entry) = self.entries.get(id)
        {
            entry.state.store(CHANGED, SeqCst);
        }
    }

    fn on_change(self: Arc<Self>, template: KeyTemplate) -> OnChange {
        Arc::new(move |keys| match keys {
            None => _ = self.epoch.fetch_add(1, SeqCst),
            Some(keys) => {
                let keys = keys.iter().filter_map(|key| str::from_utf8(key).ok());
                keys.flat_map(|key| template.ids_of(key)).for_each(|id| self.changed(&id));
            }
        })
    }

    async fn listen(self: Arc<Self>, store: Store, template: KeyTemplate, tried: oneshot::Sender<()>) {
        let (warnings, mut tried, mut failures) = (Warnings::default(), Some(tried), 0);
        loop {
            let listening = async {
                let mut tracking =
                    store.track(&[template.prefix().as_bytes()], self.clone().on_change(template.clone())).await?;
                self.epoch.fetch_add(1, SeqCst);
                tried.take();
                loop {
                    let asked_at = self.now();
                    tracking.prove().await?;
                    self.proved_at.store(asked_at, SeqCst);
                    failures = 0;
                    tokio::time::sleep(PROVE_EVERY).await;
                }
            };
            let Err::<std::convert::Infallible, StoreError>(error) = listening.await;
            warnings.warn(template.as_str(), "not hearing of changes, so local values last one second", &error);
            tried.take();
            failures += 1;
            let wait = policy::backoff(failures, 100, 10_000, fastrand::f64());
            tokio::time::sleep(duration(if error.is_refusal() { AFTER_REFUSAL } else { wait })).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_change_that_overtakes_the_read_keeps_the_old_value_from_being_served() {
        let local =
            Local { shared: Arc::new(LocalState::new(10)), _listener: AbortOnDropHandle::new(tokio::spawn(async {})) };
        local.shared.proved_at.store(crate::model::NEVER, SeqCst);
        let mark = local.mark("7");
        local.shared.changed("7");
        local.put("7", mark, "old", 600_000, 0);
        assert_eq!(local.get("7"), None);
        local.put("7", local.mark("7"), "new", 600_000, 0);
        assert_eq!(local.get("7"), Some("new"));
    }
}
