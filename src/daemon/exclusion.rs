//! Deleting the keys of excluded ids, once.
//!
//! What the app writes there afterwards stays. What keepwarm writes there afterwards, because a load was under way or
//! a replica had not read the list yet, is deleted again.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{config::Shard, scheduler::Affected, verdict::Background};
use crate::{
    model::{Content, Excluded, Millis, State, duration},
    refresh::{Inspection, Refresher},
    store::{DELETIONS_LIFE, Key, Lease, StoreError},
};

const AT_ONCE: usize = 500;
/// How long after a pass the next one comes, if something was left or may have been written meanwhile.
const AGAIN: Duration = Duration::from_secs(1);
/// A key whose lock is still held after this many passes is reported.
const QUIET_PASSES: u32 = 5;
/// Replicas' readings of Redis's clock differ by less than this.
const CLOCK_ERROR: Millis = 2;

/// Why a key was not deleted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("A load of the key is under way, and it can be deleted only when that ends.")]
    Locked,
    #[error("The group is paused, so nothing is deleted.")]
    Paused,
    #[error("The key holds a foreign value, such as a counter, which keepwarm never deletes.")]
    Foreign,
    #[error(transparent)]
    Redis(#[from] StoreError),
}

#[derive(Default)]
pub struct Pass {
    pub deleted: usize,
    pub left: Vec<(String, Obstacle)>,
}

impl Pass {
    pub async fn run(refresher: &Refresher, ids: &[&str]) -> Self {
        let mut pass = Self::default();
        for ids in ids.chunks(AT_ONCE) {
            // With the lock, no load that began earlier can write after the delete.
            let lease = refresher.store().lease(refresher.spec());
            let ended = lease.renewing(pass.delete(refresher, &lease, ids)).await;
            lease.release().await;
            if let Err(obstacle) = ended {
                pass.left.extend(ids.iter().map(|&id| (id.to_owned(), obstacle.clone())));
            }
        }
        pass
    }

    async fn delete(&mut self, refresher: &Refresher, lease: &Lease, ids: &[&str]) -> Result<(), Obstacle> {
        let (store, template) = (refresher.store(), &refresher.spec().key);
        let is_paused = store.is_paused(template).await?;
        let keys = refresher.keys(ids.iter().copied());
        let keys: Vec<&Key<'_>> = keys.iter().collect();
        let locks = if is_paused { vec![Ok(None); keys.len()] } else { lease.lock(&keys).await };
        let (before, inspections) = (store.deletions_of(template, ids).await?, refresher.inspect(&keys).await);
        let (mut present, mut done, mut left) = (Vec::new(), Vec::new(), Vec::new());
        for (((&key, lock), deleted_at), inspection) in keys.iter().zip(locks).zip(before).zip(inspections) {
            let (has_lock, Inspection { seen, assessment }) = (lock?.is_some(), inspection?);
            let is_ours_since =
                |at: Millis| assessment.status.loaded_at.is_some_and(|loaded| loaded + CLOCK_ERROR > at);
            let must_go = seen.content != Content::Absent && deleted_at.is_none_or(is_ours_since);
            if must_go && assessment.status.state == State::Foreign {
                left.push((key.id, Obstacle::Foreign));
            } else if has_lock {
                present.extend(must_go.then_some(key));
                done.extend((must_go || deleted_at.is_none()).then_some(key.id));
            } else if must_go || !is_paused {
                left.push((key.id, if is_paused { Obstacle::Paused } else { Obstacle::Locked }));
            }
        }
        let now = store.now();
        store.delete(&present).await.into_iter().collect::<Result<(), _>>()?;
        if !done.is_empty() {
            store.note_deletions(template, &done, now).await?;
        }
        self.deleted += present.len();
        self.left.extend(left.into_iter().map(|(id, obstacle)| (id.to_owned(), obstacle)));
        Ok(())
    }

    /// The keys that were left for the same reason as the first.
    fn remainder(&self, tells_of_locks: bool) -> Option<(Affected, String)> {
        let (_, first) = self.left.iter().find(|(_, obstacle)| tells_of_locks || *obstacle != Obstacle::Locked)?;
        let ids = self.left.iter().filter(|(_, obstacle)| obstacle == first).map(|(id, _)| id);
        let keys = Affected { count: ids.clone().count(), ids: ids.take(5).cloned().collect(), ..Affected::default() };
        Some((keys, first.to_string()))
    }
}

/// Deletes the keys of one group of a running service.
pub struct Deleter {
    pub group: String,
    pub refresher: Arc<Refresher>,
    pub shard: Shard,
    /// Takes what could not be deleted.
    pub background: Arc<Mutex<Background>>,
}

impl Deleter {
    /// Never returns. It does nothing until the group has excluded an id.
    pub async fn run(self, mut excluded: watch::Receiver<Excluded>) {
        if excluded.wait_for(|excluded| !excluded.ids.is_empty()).await.is_err() {
            return std::future::pending().await;
        }
        let store = self.refresher.store();
        loop {
            let (current, health) = (excluded.borrow_and_update().clone(), store.health());
            let enforcing = Box::pin(self.enforce(&current));
            tokio::select! {
                _ = enforcing => {}
                Ok(()) = excluded.changed() => {}
                // A failover can undo a delete.
                _ = store.health_other_than(&health) => {}
            }
        }
    }

    async fn enforce(&self, excluded: &Excluded) -> Infallible {
        let own = self.shard.select(excluded.ids.clone());
        let mut ids: Vec<String> = own.iter().map(String::from).collect();
        let mut is_tidy = excluded.is_incomplete;
        for number in 0.. {
            let pass = Pass::run(&self.refresher, &ids.iter().map(String::as_str).collect::<Vec<_>>()).await;
            if pass.deleted > 0 {
                tracing::info!(group = self.group, keys = pass.deleted, "deleted the keys of excluded ids");
            }
            self.background.lock().not_deleted = pass.remainder(number >= QUIET_PASSES);
            is_tidy = is_tidy || self.forget_others(excluded).await.is_ok();
            // A batch that had started but not yet taken its lock is caught by the second pass.
            if number > 0 {
                ids = pass.left.into_iter().map(|(id, _)| id).collect();
            }
            if ids.is_empty() && is_tidy {
                break;
            }
            tokio::time::sleep(AGAIN).await;
        }
        loop {
            let _ = self.refresher.store().renew_deletions(&self.refresher.spec().key).await;
            tokio::time::sleep(duration(DELETIONS_LIFE / 6)).await;
        }
    }

    /// An id that is excluded a second time is deleted a second time.
    async fn forget_others(&self, excluded: &Excluded) -> Result<(), StoreError> {
        let (store, template) = (self.refresher.store(), &self.refresher.spec().key);
        let mut others: Vec<String> = store.deletions(template).await?.into_keys().collect();
        others.retain(|id| self.shard.owns(id) && excluded.ids.position(id).is_none());
        for ids in others.chunks(AT_ONCE) {
            store.forget_deletions(template, ids).await?;
        }
        Ok(())
    }
}
