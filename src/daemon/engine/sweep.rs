//! The pace of the two sweeps that notice what others do to the keys.
//!
//! A quick one asks only whether keys exist. A slow one reads them, and so finds a TTL that was
//! cut or a value that was replaced. All groups together keep within one share of Redis's time.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use crate::model::Millis;

/// The nanoseconds of Redis's time that the sweeps may take in each millisecond.
const SHARE: i64 = 24_900;
/// How much of that the quick sweep may take.
const QUICK_SHARE: i64 = 23_400;
/// Estimates of Redis's time, in nanoseconds.
const EXISTS_COST: i64 = 450;
const READ_COST: i64 = 2800;
const LANE_COST: i64 = 6000;
/// Past this many keys, a look-up misses the processor's cache and costs over twice as much.
const CACHED_KEYS: i64 = 50_000;
const GROUP_COST: i64 = 60_000;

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

/// What one round of each sweep costs, over all groups.
#[derive(Debug, Default)]
pub struct Pace([AtomicI64; 2]);

impl Pace {
    fn round(&self, sweep: Sweep) -> Millis {
        let [quick, slow] = [&self.0[0], &self.0[1]].map(|cost| cost.load(Relaxed));
        let quick_round = (quick / QUICK_SHARE).max(100);
        match sweep {
            Sweep::Quick => quick_round,
            Sweep::Slow => (slow / (SHARE - quick / quick_round).max(SHARE - QUICK_SHARE)).max(250),
        }
    }
}

/// Where one group's sweeps stand.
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
        let (keys, lanes) = (keys as i64, lanes as i64);
        let quick = GROUP_COST + lanes * LANE_COST + (keys + (keys - CACHED_KEYS).max(0) * 3 / 2) * EXISTS_COST;
        self.set_costs([quick, 2 * (GROUP_COST + lanes * LANE_COST) + keys * (READ_COST + value_size as i64)]);
    }

    fn set_costs(&mut self, costs: [i64; 2]) {
        for (total, (new, old)) in self.pace.0.iter().zip(costs.into_iter().zip(self.costs)) {
            total.fetch_add(new - old, Relaxed);
        }
        self.costs = costs;
    }

    /// When the next step is due, unless one is under way.
    pub fn next_at(&self, sweep: Sweep, keys: usize) -> Option<Millis> {
        let (at, length) = self.last_step[sweep as usize];
        let rest = self.pace.round(sweep) * length.max(1) as Millis / keys.max(1) as Millis;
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
        self.set_costs([0; 2]);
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
        assert!(pace.round(Sweep::Quick) < 200);
        groups[1].resize(40_000, 1, 500);
        assert!((900..1000).contains(&pace.round(Sweep::Quick)));
        drop(groups);
        assert_eq!(pace.round(Sweep::Quick), 100);
    }
}
