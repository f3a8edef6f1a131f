//! Where a group's two sweeps stand.

use std::{ops::Range, sync::Arc};

pub(super) use super::pace::Sweep;
use super::pace::{Load, Pace};
use crate::model::{Millis, NEVER};

pub(super) struct Sweeps {
    pace: Arc<Pace>,
    keys: usize,
    load: Load,
    cursors: [usize; 2],
    last_step: [(Millis, usize); 2],
    running: [bool; 2],
}

impl Sweeps {
    pub fn new(pace: Arc<Pace>) -> Self {
        Self { pace, keys: 0, load: Load::default(), cursors: [0; 2], last_step: [(0, 0); 2], running: [false; 2] }
    }

    pub fn resize(&mut self, keys: usize, slots: usize, value_size: usize) {
        let load = Load::of(keys, slots, value_size);
        if load != self.load {
            self.pace.replace(std::mem::replace(&mut self.load, load), load);
        }
        self.keys = keys;
    }

    /// When the next step is due.
    pub fn next_at(&self, sweep: Sweep, now: Millis) -> Millis {
        if self.running[sweep as usize] || self.keys == 0 {
            return NEVER;
        }
        let (at, length) = self.last_step[sweep as usize];
        at + self.pace.round(sweep, now) * length.clamp(1, self.keys) as Millis / self.keys as Millis
    }

    /// The rows of the next step.
    pub fn begin(&mut self, sweep: Sweep, now: Millis) -> Range<usize> {
        let cursor = &mut self.cursors[sweep as usize];
        let start = if *cursor < self.keys { *cursor } else { 0 };
        *cursor = self.keys.min(start + sweep.step());
        self.last_step[sweep as usize] = (now, *cursor - start);
        self.running[sweep as usize] = true;
        start..*cursor
    }

    /// With `hurry` the next step follows at once, as it should after a flush.
    pub fn end(&mut self, sweep: Sweep, hurry: bool) {
        self.running[sweep as usize] = false;
        if hurry {
            self.last_step[sweep as usize] = (0, 0);
        }
    }
}

impl Drop for Sweeps {
    fn drop(&mut self) {
        self.pace.replace(self.load, Load::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_share_one_pace_and_give_it_back() {
        let pace = Arc::new(Pace::default());
        let mut groups = [Sweeps::new(pace.clone()), Sweeps::new(pace.clone())];
        groups[0].resize(10_000, 1, 500);
        assert!(pace.round(Sweep::Quick, 0) < 200);
        groups[1].resize(40_000, 1, 500);
        assert!((900..1000).contains(&pace.round(Sweep::Quick, 0)));
        drop(groups);
        assert_eq!(pace.round(Sweep::Quick, 0), 100);
    }
}
