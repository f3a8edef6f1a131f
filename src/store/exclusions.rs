//! Deleting the keys of excluded ids, and the hash that says when each was deleted, so that it happens once.

use std::collections::HashMap;

use super::{Key, PerKey, Store, StoreError, adjust::KEY_WEIGHT};
use crate::model::{KeyTemplate, Millis};

/// How long the hash outlives the last process that renewed it.
pub const DELETIONS_LIFE: Millis = 3_600_000;

fn key(template: &KeyTemplate) -> String {
    format!("keepwarm:excluded:{}", template.as_str())
}

impl Store {
    pub async fn delete(&self, keys: &[&Key<'_>]) -> PerKey<()> {
        let deleted = self.for_each_part(
            keys,
            |_| KEY_WEIGHT,
            |part, _, pipeline| part.items.iter().for_each(|key| _ = pipeline.cmd("DEL").arg(&key.name)),
            |part, _| Ok(vec![(); part.items.len()]),
        );
        deleted.await
    }

    /// When the key of each excluded id was last deleted.
    pub async fn deletions(&self, template: &KeyTemplate) -> Result<HashMap<String, Millis>, StoreError> {
        self.query(redis::cmd("HGETALL").arg(key(template))).await
    }

    pub async fn deletions_of(&self, template: &KeyTemplate, ids: &[&str]) -> Result<Vec<Option<Millis>>, StoreError> {
        self.query(redis::cmd("HMGET").arg(key(template)).arg(ids)).await
    }

    pub async fn note_deletions(&self, template: &KeyTemplate, ids: &[&str], at: Millis) -> Result<(), StoreError> {
        let fields: Vec<(&str, Millis)> = ids.iter().map(|&id| (id, at)).collect();
        self.query::<()>(redis::cmd("HSET").arg(key(template)).arg(fields)).await?;
        self.renew_deletions(template).await
    }

    pub async fn forget_deletions(&self, template: &KeyTemplate, ids: &[String]) -> Result<(), StoreError> {
        self.query(redis::cmd("HDEL").arg(key(template)).arg(ids)).await
    }

    pub async fn renew_deletions(&self, template: &KeyTemplate) -> Result<(), StoreError> {
        self.query(redis::cmd("PEXPIRE").arg(key(template)).arg(DELETIONS_LIFE)).await
    }
}
