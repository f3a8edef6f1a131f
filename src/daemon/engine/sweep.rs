//! Where a group's two sweeps stand.
//!
//! A quick one asks only whether keys exist. A slow one reads them, and so finds a TTL that was
//! cut or a value that was replaced.

use std::{ops::Range, sync::Arc};

use super::pace::{Pace, round_costs};
use crate::model::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sweep {
    Quick,
    Slow,
}

impl Sweep {
    pub const BOTH: [Self; 2] = [Self::Quick, Self::Slow];

    fn step(self) -> usize {
        match self {
            Self::Quick => 4000,
            Self::Slow => 250,
        }
    }
}

pub(super) struct Sweeps {
    pace: Arc<Pace>,
    costs: [i64; 2],
    cursors: [usize; 2],
    last_step: [(Millis, usize); 2],
    running: [bool; 2],
}

impl Sweeps {
    pub fn new(pace: Arc<Pace>) -> Self {
        Self { pace, costs: [0; 2], cursors: [0; 2], last_step: [(0, 0); 2], running: [false; 2] }
    }

    pub fn resize(&mut self, keys: usize, lanes: usize, value_size: usize) {
        let costs = round_costs(keys, lanes, value_size);
        self.pace.replace_costs(std::mem::replace(&mut self.costs, costs), costs);
    }

    /// When the next step is due, unless one is under way.
    pub fn next_at(&self, sweep: Sweep, keys: usize, now: Millis) -> Option<Millis> {
        let (at, length) = self.last_step[sweep as usize];
        let rest = self.pace.round(sweep, now) * length.max(1) as Millis / keys.max(1) as Millis;
        (!self.running[sweep as usize]).then_some(at + rest)
    }

    /// The rows of the next step.
    pub fn begin(&mut self, sweep: Sweep, keys: usize, now: Millis) -> Range<usize> {
        let cursor = &mut self.cursors[sweep as usize];
        let start = if *cursor < keys { *cursor } else { 0 };
        *cursor = keys.min(start + sweep.step());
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
        self.pace.replace_costs(self.costs, [0; 2]);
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
