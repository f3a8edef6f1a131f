//! The ids that discovery has left in Redis. Each replica remembers them, and puts them back after a flush.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    model::{IdSet, Millis},
    store::{ListCopy, Store, StoreError},
};

/// How often it is checked that discovery can work on this Redis.
const PROVE_EVERY: Millis = 30_000;

pub struct Discovered {
    store: Store,
    identity: u128,
    last: Mutex<Option<(ListCopy, Arc<IdSet>)>>,
    proof: Mutex<(Millis, Result<(), StoreError>)>,
}

impl Discovered {
    pub fn new(store: Store, identity: u128) -> Self {
        Self { store, identity, last: Mutex::default(), proof: Mutex::new((0, Ok(()))) }
    }

    pub async fn fetch(&self) -> Result<Arc<IdSet>, StoreError> {
        let last = self.last.lock().clone();
        let is_current = match &last {
            Some((copy, _)) => self.store.has_list_copy(*copy).await?,
            None => false,
        };
        let stored = if is_current { None } else { self.store.read_list_copy(self.identity).await? };
        if let Some(ids) = stored.map(Arc::new) {
            *self.last.lock() = Some((ListCopy::of(self.identity, &ids), ids.clone()));
            return Ok(ids);
        }
        if let Some((copy, ids)) = last.as_ref().filter(|_| !is_current) {
            self.store.keep_list_copy(*copy, ids, false).await?;
        }
        self.prove().await?;
        Ok(last.map(|(_, ids)| ids).unwrap_or_default())
    }

    async fn prove(&self) -> Result<(), StoreError> {
        let (proved_at, proof) = self.proof.lock().clone();
        if self.store.now() < proved_at + PROVE_EVERY {
            return proof;
        }
        let proof = self.store.prove_reads_show(true).await;
        if proof.as_ref().err().is_none_or(StoreError::is_refusal) {
            *self.proof.lock() = (self.store.now(), proof.clone());
        }
        proof
    }
}
