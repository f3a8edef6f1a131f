//! All that talks to Redis.
//!
//! Besides the users' keys it keeps these, each named after a key template or an origin's address:
//!
//! | Key | Type | Holds |
//! |---|---|---|
//! | `keepwarm:keys:…` | hashes | a [`Record`](crate::model::Record) for each key |
//! | `keepwarm:locks:…` | hash | for each lock token, its deadline and the keys that it covers |
//! | `keepwarm:budget:…` | string | an origin's next free moment |
//! | `keepwarm:pause:…` | string | nothing; it exists while the group is paused |
//! | `keepwarm:bloom:…` | string | a group's [Bloom filter](crate::bloom) |
//! | `keepwarm:bloom-draft:…` | string | a filter on its way to Redis |
//! | `keepwarm:decay:…` | string | nothing; it exists while a set of read counts needs no halving |
//! | `keepwarm:list:…` | string | the last good ids of a remote list |

mod app_lock;
mod bloom;
mod commit;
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
mod requests;
mod scripts;
mod settings;
mod slots;
mod tracking;

use std::sync::Arc;

use redis::{Cmd, FromRedisValue};
use tokio_util::task::TaskTracker;

pub use self::{
    bloom::Draft,
    commit::{Committed, Swap, Write},
    control::Memory,
    dial::choose_tls_provider,
    error::StoreError,
    inspect::ValueSize,
    keys::Key,
    link::Health,
    lists::ListCopy,
    lock::Lease,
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
}

impl Store {
    /// Fails only on settings that could never work.
    pub fn new(settings: &RedisSettings) -> Result<Self, StoreError> {
        Ok(Self { link: Arc::new(link::Link::new(dial::Dialer::new(settings)?)), cleanup: TaskTracker::new() })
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
