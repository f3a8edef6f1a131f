//! The per-key lock. One token covers a batch, and lasts for a lease that its holder renews.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use redis::{Cmd, Pipeline, Value};
use tokio_util::task::task_tracker::TaskTrackerToken;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Key, PerKey, Store, StoreError,
    app_lock::Action,
    inspect::{flags, read_records},
    link::RedisSession,
    parts::Part,
    scripts,
};
use crate::model::{GroupSpec, Record, duration};

/// The locks of one batch. Dropping it releases them in the background.
pub struct Lease {
    pub(super) store: Store,
    pub(super) spec: Arc<GroupSpec>,
    pub(super) token: String,
    pub(super) holding: Mutex<Holding>,
    /// An aborted task is dropped a little later. Until then, this makes [`Store::settle`] wait.
    unsettled: TaskTrackerToken,
}

/// What may be held. An entry is made before Redis is asked, in case the answer never comes.
#[derive(Clone, Default)]
pub(super) struct Holding {
    pub slots: BTreeSet<u16>,
    /// The ids whose app lock was asked for.
    pub app_ids: Vec<String>,
}

impl Store {
    /// A lease with a new token and no keys yet.
    pub fn lease(&self, spec: &Arc<GroupSpec>) -> Lease {
        let token = uuid::Uuid::new_v4().to_string();
        Lease {
            store: self.clone(),
            spec: spec.clone(),
            token,
            holding: Mutex::default(),
            unsettled: self.cleanup.token(),
        }
    }

    /// Whether somebody holds the lock of `key`. It only reads.
    pub async fn is_locked(&self, spec: &GroupSpec, key: &Key<'_>) -> Result<bool, StoreError> {
        let entries: Vec<Vec<u8>> =
            self.query(redis::cmd("HVALS").arg(self.locks_key(&spec.key, self.slot(key)))).await?;
        let (now, hash) = (self.now().to_be_bytes(), hash(key));
        Ok(entries.iter().filter_map(|entry| entry.split_at_checked(6)).any(|(deadline, rest)| {
            let hashes = rest.splitn(3, |&byte| byte == 0).nth(2).unwrap_or_default();
            deadline > &now[2..] && hashes.chunks(8).any(|held| held == hash)
        }))
    }
}

fn hash(key: &Key<'_>) -> [u8; 8] {
    xxh3_64(key.id.as_bytes()).to_be_bytes()
}

/// Digits that sort as [`IdSet`](crate::model::IdSet) does. Lua compares text by the server's
/// locale, and every locale agrees on digits.
fn sortable(id: &str) -> Vec<u8> {
    let length = u8::try_from(id.len()).unwrap_or(u8::MAX);
    let bytes = [length].into_iter().chain(id.bytes().take(if length < u8::MAX { 64 } else { 0 }));
    bytes.flat_map(|byte| [byte / 100, byte / 10 % 10, byte % 10]).map(|digit| b'0' + digit).collect()
}

impl Lease {
    /// Locks the keys that nobody else holds, and then reads their records. The answer for a key
    /// that somebody else holds is `None`. A lease locks once.
    pub async fn lock(&self, keys: &[&Key<'_>]) -> PerKey<Option<Option<Record>>> {
        let (store, template) = (&self.store, &self.spec.key);
        let ask = |part: &Part<'_, &Key<'_>>, _: &RedisSession, pipeline: &mut Pipeline| {
            self.holding.lock().slots.insert(part.slot);
            let ids = || part.items.iter().map(|key| (key.id.len(), key.id));
            let bound = |id: Option<(usize, &str)>| sortable(id.unwrap_or_default().1);
            let hashes: Vec<u8> = part.items.iter().flat_map(|key| hash(key)).collect();
            pipeline
                .add_command(self.call(&scripts::LOCK, part.slot))
                .arg(bound(ids().min()))
                .arg(bound(ids().max()))
                .arg(hashes);
            store.ask_records(template, part, pipeline);
        };
        let read = |part: &Part<'_, &Key<'_>>, replies: Vec<Value>| {
            let mut replies = replies.into_iter();
            let busy = flags(part.items.len(), replies.next())?;
            if !busy.contains(&false) {
                self.holding.lock().slots.remove(&part.slot);
            }
            let records = read_records(part, &mut replies)?;
            Ok(busy.into_iter().zip(records).map(|(busy, record)| (!busy).then_some(record)).collect())
        };
        store.for_each_part(keys, |_| 0, ask, read).await
    }

    /// Takes the app's lock of each id, if the group shares one. `false` means that the app has it.
    pub async fn take_app_locks(&self, ids: &[&str]) -> PerKey<bool> {
        if self.spec.app_lock.is_none() {
            return vec![Ok(true); ids.len()];
        }
        let ids: Vec<String> = ids.iter().map(|&id| id.to_owned()).collect();
        self.holding.lock().app_ids.clone_from(&ids);
        self.store.app_locks(&self.spec, &self.token, Action::Take, &ids).await
    }

    fn call(&self, script: &scripts::Script, slot: u16) -> Cmd {
        let locks = self.store.locks_key(&self.spec.key, slot);
        script.call(1).arg(locks).arg(self.store.now()).arg(&self.token).arg(self.spec.timing.lease).take()
    }

    /// Runs `work` while renewing the lease. The renewals end with it, or with its caller.
    pub async fn renewing<T>(&self, work: impl Future<Output = T>) -> T {
        let watchdog = async {
            loop {
                tokio::time::sleep(duration(self.spec.timing.lease / 3)).await;
                let Holding { slots, app_ids } = self.holding.lock().clone();
                let renewals = slots.into_iter().map(|slot| self.call(&scripts::RENEW, slot)).collect();
                tokio::join!(
                    self.store.attempt(renewals),
                    self.store.app_locks(&self.spec, &self.token, Action::Renew, &app_ids)
                );
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = watchdog => never,
        }
    }

    /// Releases what is still ours.
    pub async fn release(self) {
        let Holding { slots, app_ids } = self.holding.lock().clone();
        let release = |slot| redis::cmd("HDEL").arg(self.store.locks_key(&self.spec.key, slot)).arg(&self.token).take();
        let releases = slots.into_iter().map(release).collect();
        tokio::join!(self.store.attempt(releases), self.store.release_app_locks(&self.spec, &self.token, &app_ids));
        *self.holding.lock() = Holding::default();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let holding = std::mem::take(&mut *self.holding.lock());
        if holding.slots.is_empty() && holding.app_ids.is_empty() {
            return;
        }
        // The heir is made inside the task: a runtime that is shutting down drops the task unrun.
        let (store, spec, token) = (self.store.clone(), self.spec.clone(), std::mem::take(&mut self.token));
        let unsettled = self.unsettled.clone();
        let release =
            async move { Self { store, spec, token, holding: Mutex::new(holding), unsettled }.release().await };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.store.cleanup.spawn_on(release, &runtime);
        }
    }
}
