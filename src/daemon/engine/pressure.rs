//! Whether Redis is short of memory.

use std::{
    sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use crate::{model::Millis, store::Store};

/// How long an eviction, or a refused write, counts as a sign of pressure.
pub(super) const MEMORY: Millis = 20_000;

#[derive(Debug, Default)]
pub struct Evictions {
    last_seen: AtomicI64,
    /// The user may not run `INFO`.
    hidden: AtomicBool,
}

impl Evictions {
    /// Never returns.
    pub async fn watch(&self, store: &Store) {
        let mut before = None;
        loop {
            if let Ok(memory) = store.memory().await {
                self.hidden.store(memory.is_none(), Relaxed);
                let evicted = memory.map(|memory| memory.evicted);
                if before.is_some() && evicted > before {
                    self.last_seen.store(store.now(), Relaxed);
                }
                before = evicted;
            }
            // Each refusal is an entry in the server's ACL log.
            tokio::time::sleep(Duration::from_secs(if self.hidden.load(Relaxed) { 300 } else { 1 })).await;
        }
    }

    /// Whether the keys that keep vanishing from a group are being evicted. Many a Redis evicts
    /// all day, and many an app deletes a few keys all day, so neither is enough by itself.
    pub(super) fn explain(&self, now: Millis, keys: usize, lost_twice: usize, lost_often: usize) -> bool {
        if self.hidden.load(Relaxed) {
            lost_often >= (keys / 10).max(50)
        } else {
            now < self.last_seen.load(Relaxed) + MEMORY && lost_twice >= (keys / 50).max(1)
        }
    }
}

/// The lost keys that come back at once even under pressure. An app's delete looks just like an
/// eviction, and must not wait because Redis is full.
#[derive(Default)]
pub(super) struct Trickle {
    spent_until: Millis,
}

impl Trickle {
    /// Twenty keys a second, with a second of burst.
    pub fn admits(&mut self, now: Millis) -> bool {
        let next = self.spent_until.max(now - 1000) + 50;
        if next <= now {
            self.spent_until = next;
        }
        next <= now
    }
}
