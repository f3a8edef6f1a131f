//! Whether Redis is short of memory.

use std::{
    sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    time::Duration,
};

use crate::{model::Millis, store::Store};

/// How long an eviction, or a refused write, counts as a sign of pressure.
pub(super) const MEMORY: Millis = 20_000;
/// How long after an eviction a key that is found missing may have been its victim.
const RECENT: Millis = 5000;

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

    /// Whether Redis may be evicting now. Keys that are flushed once it has stopped need not wait.
    pub(super) fn go_on(&self, now: Millis) -> bool {
        self.hidden.load(Relaxed) || now < self.last_seen.load(Relaxed) + RECENT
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pressure_is_reported_for_longer_than_it_holds_keys_back() {
        let evictions = Evictions { last_seen: 100_000.into(), hidden: false.into() };
        let at = |now| (evictions.explain(now, 100, 10, 0), evictions.go_on(now));
        assert_eq!([101_000, 110_000, 130_000].map(at), [(true, true), (true, false), (false, false)]);
    }
}
