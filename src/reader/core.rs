//! What the clones of a reader share.

use std::{fmt::Display, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::Instant};

use super::{
    flights::Flights,
    hot::HotKeys,
    local::Local,
    served::{Answer, Value},
    warnings::Warnings,
};
use crate::{
    model::{GroupSpec, duration},
    policy,
    refresh::Refresher,
    store::{Store, StoreError},
};

/// The most ids that a loader is given at once.
pub(super) const BATCH: usize = 500;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub max_wait: Duration,
    pub load_timeout: Duration,
    pub max_loads: usize,
    pub allow_separators: bool,
}

pub(super) struct Core<T> {
    pub refresher: Refresher,
    pub local: Option<Local<Value<T>>>,
    pub hot_keys: Option<HotKeys>,
    pub bloom_filter: bool,
    pub limits: Limits,
    /// One for each loader that may run.
    pub permits: Arc<Semaphore>,
    pub flights: Arc<Flights<Answer<T>>>,
    pub rebuilds: Arc<Flights<()>>,
    pub warnings: Warnings,
}

/// The wait before a caller that lost the lock reads again.
pub(super) fn next_retry(tries: u32, deadline: Instant) -> Instant {
    deadline.min(Instant::now() + duration(policy::backoff(tries, 4, 50, fastrand::f64())))
}

impl<T> Core<T> {
    pub fn store(&self) -> &Store {
        self.refresher.store()
    }

    pub fn spec(&self) -> &GroupSpec {
        self.refresher.spec()
    }

    pub fn warn(&self, message: &'static str, cause: impl Display) {
        self.warnings.warn(self.spec().key.as_str(), message, cause);
    }

    /// Deleting a value makes a load under way fail its commit. Deleting an absent key does not,
    /// so that is done again until the load is over. The lock is checked first: a load that
    /// takes it later reads the origin after the app's change.
    pub async fn delete(&self, id: &str) -> Result<(), StoreError> {
        let (key, deadline) = (self.refresher.key(id), Instant::now() + self.limits.max_wait);
        for tries in 1.. {
            let loading = self.store().is_locked(self.spec(), &key).await;
            let deleted: bool = self.store().query(redis::cmd("DEL").arg(&key.name)).await?;
            if deleted || loading != Ok(true) || Instant::now() >= deadline {
                break;
            }
            tokio::time::sleep_until(next_retry(tries, deadline)).await;
        }
        Ok(())
    }
}
