//! The handle to which the other files of this module add their commands.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, Value};
use tokio_util::task::TaskTracker;

use super::{
    dial::Dialer,
    error::StoreError,
    link::{Health, Link},
    settings::RedisSettings,
    touch_log::TouchLog,
};
use crate::model::Millis;

/// One answer for each key. On a Cluster some shards can fail while others work.
pub type PerKey<T> = Vec<Result<T, StoreError>>;

/// A handle on one Redis deployment. It is cheap to clone, connects when it is first used, and
/// connects again by itself.
#[derive(Clone)]
pub struct Store {
    pub(super) link: Arc<Link>,
    /// Releases of the locks of cancelled work.
    pub(super) cleanup: TaskTracker,
    /// When each group was paused, by its template, as this process last knew.
    pub(super) known_pauses: Arc<Mutex<HashMap<String, Millis>>>,
    pub(super) touches: Arc<TouchLog>,
}

impl Store {
    /// Fails only on settings that could never work.
    pub fn new(settings: &RedisSettings) -> Result<Self, StoreError> {
        Ok(Self::over(Link::new(Dialer::new(settings)?)))
    }

    fn over(link: Link) -> Self {
        Self {
            link: Arc::new(link),
            cleanup: TaskTracker::new(),
            known_pauses: Arc::default(),
            touches: Arc::default(),
        }
    }

    /// Waits for the attempt to connect that is under way, if there is one.
    pub async fn connect(&self) -> Result<(), StoreError> {
        self.link.session().await.map(drop)
    }

    /// From the next connection on, none is used until `proof` has succeeded with a store of its own on it.
    pub fn require<F>(&self, proof: impl Fn(Self) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<(), StoreError>> + Send + 'static,
    {
        self.link.require(Arc::new(move |link| Box::pin(proof(Self::over(link)))));
    }

    /// Runs one command whose keys are all in one slot.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        Ok(T::from_redis_value(self.link.query(command).await?)?)
    }

    /// Runs commands whose failure needs no handling: a lock that is not renewed or released
    /// runs out, and the commit notices.
    pub(super) async fn attempt(&self, commands: Vec<Cmd>) {
        let mut attempts = Vec::new();
        for command in &commands {
            attempts.push(self.query::<Value>(command));
        }
        join_all(attempts).await;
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
