//! All that talks to Redis.
//! docs/architecture.md lists the keys that it keeps there.

mod adjust;
mod app_lock;
mod bloom;
mod commit;
mod contents;
mod control;
mod dial;
mod error;
mod hot;
mod inspect;
mod keys;
mod link;
mod lists;
mod lock;
mod parts;
mod pause;
mod replicas;
mod requests;
mod scripts;
mod settings;
mod slots;
mod tracking;

use std::sync::Arc;

use redis::{Cmd, FromRedisValue};
use tokio_util::task::TaskTracker;

pub use self::{
    adjust::Swap,
    bloom::Draft,
    commit::{Committed, Write},
    control::Memory,
    dial::choose_tls_provider,
    error::StoreError,
    inspect::ValueSize,
    keys::Key,
    link::Health,
    lists::ListCopy,
    lock::Lease,
    replicas::{Announcement, Replicas, settings_tag},
    requests::{EntryId, REQUEST_LIFE, Request},
    settings::{RedisSettings, Tls, Topology},
    tracking::{AFTER_REFUSAL, OnChange, Tracking},
};
use crate::model::Millis;

/// One answer for each key. On a Cluster some shards can fail while others work.
pub type PerKey<T> = Vec<Result<T, StoreError>>;

/// A handle on one Redis deployment. It is cheap to clone, connects when it is first used, and
/// connects again by itself.
#[derive(Clone)]
pub struct Store {
    link: Arc<link::Link>,
    /// Releases of the locks of cancelled work.
    cleanup: TaskTracker,
    known_pauses: Arc<pause::KnownPauses>,
}

impl Store {
    /// Fails only on settings that could never work.
    pub fn new(settings: &RedisSettings) -> Result<Self, StoreError> {
        Ok(Self {
            link: Arc::new(link::Link::new(dial::Dialer::new(settings)?)),
            cleanup: TaskTracker::new(),
            known_pauses: Arc::default(),
        })
    }

    /// Waits for the attempt to connect that is under way, if there is one.
    pub async fn connect(&self) -> Result<(), StoreError> {
        self.link.session().await.map(drop)
    }

    /// Runs one command whose keys are all in one slot.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        Ok(T::from_redis_value(self.link.query(command).await?)?)
    }

    /// Redis's clock, or a little behind it.
    pub fn now(&self) -> Millis {
        self.link.now()
    }

    pub fn health(&self) -> Health {
        self.link.health()
    }

    /// Waits for a change.
    pub async fn health_other_than(&self, known: &Health) -> Health {
        self.link.health_other_than(known).await
    }

    pub fn is_cluster(&self) -> bool {
        self.link.is_cluster()
    }

    /// Waits until the locks of cancelled work have been released.
    pub async fn settle(&self) {
        self.cleanup.close();
        self.cleanup.wait().await;
    }
}
