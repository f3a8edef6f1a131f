//! Whether Redis is short of memory.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
};

use super::row::{Reason, Row};
use crate::model::Millis;

/// How long an eviction, or a refused write, counts as a sign of pressure.
const MEMORY: Millis = 20_000;
/// How long after an eviction a key that is found missing may have been its victim.
const RECENT: Millis = 5000;
/// A key's count of losses halves in this time.
const FORGIVE: Millis = 30_000;

/// What Redis says of its evictions.
#[derive(Debug, Default)]
pub struct Evictions {
    last_seen: AtomicI64,
    /// The user may not run `INFO`.
    hidden: AtomicBool,
}

impl Evictions {
    pub fn seen_at(&self, now: Millis) {
        self.last_seen.store(now, Relaxed);
    }

    pub fn set_hidden(&self, hidden: bool) {
        self.hidden.store(hidden, Relaxed);
    }

    /// Whether Redis may be evicting now. Keys that are flushed once it has stopped need not wait.
    fn go_on(&self, now: Millis) -> bool {
        self.hidden.load(Relaxed) || now < self.last_seen.load(Relaxed) + RECENT
    }

    /// Whether the keys that keep vanishing from a group are being evicted. Many a Redis evicts
    /// all day, and many an app deletes a few keys all day, so neither is enough by itself.
    fn explain(&self, now: Millis, keys: usize, lost_twice: usize, lost_often: usize) -> bool {
        if self.hidden.load(Relaxed) {
            lost_often >= (keys / 10).max(50)
        } else {
            now < self.last_seen.load(Relaxed) + MEMORY && lost_twice >= (keys / 50).max(1)
        }
    }
}

/// Whether one group's keys are being evicted.
pub(super) struct Pressure {
    evictions: Arc<Evictions>,
    pub out_of_memory_at: Millis,
    is_evicting: bool,
    forgiven_at: Millis,
    /// Until when the keys that came back at once have used up their rate.
    spent_until: Millis,
}

impl Pressure {
    pub fn new(evictions: Arc<Evictions>) -> Self {
        Self { evictions, out_of_memory_at: 0, is_evicting: false, forgiven_at: 0, spent_until: 0 }
    }

    /// Whether Redis has lately evicted the group's keys, or refused a write for lack of memory.
    pub fn assess(&mut self, rows: &mut [Row], now: Millis) -> bool {
        let forgives = now >= self.forgiven_at + FORGIVE;
        let (mut listed, mut twice, mut often) = (0, 0, 0);
        for row in rows.iter_mut().filter(|row| row.has(Reason::Listed)) {
            (listed, twice, often) =
                (listed + 1, twice + usize::from(row.losses >= 2), often + usize::from(row.losses >= 5));
            row.losses >>= u8::from(forgives);
        }
        if forgives {
            self.forgiven_at = now;
        }
        let is_evicted = self.evictions.explain(now, listed, twice, often);
        self.is_evicting = is_evicted && self.evictions.go_on(now);
        is_evicted || now < self.out_of_memory_at + MEMORY
    }

    /// Whether a key that has vanished must wait. An app's delete looks just like an eviction, so twenty
    /// keys a second come back at once all the same, with a second of burst.
    pub fn holds_back(&mut self, now: Millis) -> bool {
        let next = self.spent_until.max(now - 1000) + 50;
        if self.is_evicting && next <= now {
            self.spent_until = next;
        }
        self.is_evicting && next > now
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
