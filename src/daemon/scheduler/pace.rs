//! How much of Redis's time goes to noticing what others do to the keys. All groups share it.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::model::{Millis, NEVER};

/// The nanoseconds of Redis's time that the sweeps may take in each millisecond,
const SHARE: i64 = 24_900;
/// and how much of that the quick one may take.
const QUICK_SHARE: i64 = 23_400;
/// What each sweep may take while Redis reports changes.
const BACKSTOP_SHARE: i64 = 3000;
/// Reports may cost as much as [`SHARE`], averaged over this long.
const BURST: Millis = 10_000;

/// Estimates of Redis's time, in nanoseconds.
const EXISTS_COST: i64 = 450;
const READ_COST: i64 = 2800;
const SLOT_COST: i64 = 6000;
const GROUP_COST: i64 = 100_000;
const REPORT_COST: i64 = 6000;
const REPORTED_KEY_COST: i64 = 1500;
/// Past this many keys, a look-up misses the processor's cache and costs over twice as much.
const CACHED_KEYS: i64 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// Asks only whether keys exist.
    Quick,
    /// Reads them, and so finds a TTL that was cut or a value that was replaced.
    Slow,
}

impl Sweep {
    pub const BOTH: [Self; 2] = [Self::Quick, Self::Slow];

    /// How many keys it takes at a time.
    pub(super) fn step(self) -> usize {
        match self {
            Self::Quick => 4000,
            Self::Slow => 250,
        }
    }
}

#[derive(Debug)]
pub struct Pace {
    /// Of all groups together.
    load: Mutex<Load>,
    /// Every change since this instant has been reported; [`NEVER`] while none is.
    heard_since: AtomicI64,
    /// What reports have cost beyond their share.
    debt: AtomicI64,
}

impl Default for Pace {
    fn default() -> Self {
        Self { load: Mutex::default(), heard_since: NEVER.into(), debt: 0.into() }
    }
}

/// What some groups ask of the sweeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Load {
    groups: i64,
    keys: i64,
    /// For one round of each sweep: Redis's time in nanoseconds, and the number of commands.
    costs: [i64; 2],
    commands: [i64; 2],
}

impl Load {
    /// Of one group.
    pub fn of(keys: usize, slots: usize, value_size: usize) -> Self {
        if keys == 0 {
            return Self::default();
        }
        let requests = |sweep: Sweep| slots.max(keys.div_ceil(sweep.step())) as i64;
        let (keys, fixed) = (keys as i64, GROUP_COST + slots as i64 * SLOT_COST);
        let quick = fixed + (keys + (keys - CACHED_KEYS).max(0) * 3 / 2) * EXISTS_COST;
        Self {
            groups: 1,
            keys,
            costs: [quick, 2 * fixed + keys * (READ_COST + value_size as i64)],
            commands: [requests(Sweep::Quick), keys + keys.min(16) + 2 * requests(Sweep::Slow)],
        }
    }

    /// The shortest round that keeps a replica quiet, since some services bill by the command. Each sweep
    /// gets a few commands a second, and more only for many groups or long lists.
    fn quiet_round(&self, sweep: Sweep, is_catching_up: bool) -> Millis {
        let keys_in_a_group = self.keys / self.groups.max(1);
        // The slow sweep leaves room for the commands that count the app's reads.
        let room = if sweep == Sweep::Slow { (keys_in_a_group / 20).min(2) } else { 0 };
        let usual = 4 + self.groups / 80 + keys_in_a_group / 40 - room;
        self.commands[sweep as usize] * 1000 / (usual + if is_catching_up { 100 + 10 * keys_in_a_group } else { 0 })
    }
}

impl Pace {
    pub(super) fn replace(&self, old: Load, new: Load) {
        let total = &mut *self.load.lock();
        (total.groups, total.keys) = (total.groups + new.groups - old.groups, total.keys + new.keys - old.keys);
        for sweep in 0..2 {
            total.costs[sweep] += new.costs[sweep] - old.costs[sweep];
            total.commands[sweep] += new.commands[sweep] - old.commands[sweep];
        }
    }

    /// How long a round is to take.
    pub(super) fn round(&self, sweep: Sweep, now: Millis) -> Millis {
        let load = *self.load.lock();
        let [quick, slow] = load.costs;
        let quick_round = (quick / QUICK_SHARE).max(100);
        let (alone, backstop) = match sweep {
            Sweep::Quick => (quick_round, (quick / BACKSTOP_SHARE).max(2000)),
            Sweep::Slow => {
                let share = (SHARE - quick / quick_round).max(SHARE - QUICK_SHARE);
                ((slow / share).max(250), (slow / BACKSTOP_SHARE).max(1000))
            }
        };
        // What changed before the reports began takes a whole round to find, with some to spare.
        let catching_up = alone.max(load.quiet_round(sweep, true));
        match self.heard_since() {
            NEVER => alone.max(load.quiet_round(sweep, false)),
            since if now > since + catching_up * 5 / 4 + 500 => backstop.max(load.quiet_round(sweep, false)),
            _ => catching_up,
        }
    }

    pub(super) fn heard_since(&self) -> Millis {
        self.heard_since.load(Relaxed)
    }

    pub fn set_listening(&self, since: Option<Millis>) {
        self.heard_since.store(since.unwrap_or(NEVER), Relaxed);
        self.debt.store(0, Relaxed);
    }

    /// Keys have changed and were not named, so the sweeps make a round at full pace.
    pub fn catch_up(&self, now: Millis) {
        self.heard_since.fetch_max(now, Relaxed);
    }

    pub fn charge_report(&self, keys: usize) {
        self.debt.fetch_add(REPORT_COST + keys as i64 * REPORTED_KEY_COST, Relaxed);
    }

    pub(super) fn charge_reads(&self, keys: usize, value_size: usize) {
        self.debt.fetch_add(keys as i64 * (READ_COST + value_size as i64), Relaxed);
    }

    /// Pays the debt with the share of the time that has `passed`, and says whether what is left is bearable.
    pub fn affords_listening(&self, passed: Millis) -> bool {
        let left = self.debt.fetch_sub(passed * SHARE, Relaxed) - passed * SHARE;
        self.debt.fetch_max(0, Relaxed);
        left <= BURST * SHARE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sweeps_slow_down_only_after_a_full_round_since_the_last_gap_in_the_reports() {
        let pace = Pace::default();
        pace.replace(Load::default(), Load::of(50_000, 1, 500));
        let is_fast = |now| pace.round(Sweep::Quick, now) < 1000;
        assert!(is_fast(100_000));
        pace.set_listening(Some(100_000));
        assert_eq!([101_000, 102_000].map(is_fast), [true, false]);
        pace.catch_up(110_000);
        assert_eq!([111_000, 112_000].map(is_fast), [true, false]);
        pace.set_listening(None);
        pace.catch_up(120_000);
        assert!(is_fast(200_000));
    }

    #[test]
    fn the_slow_sweep_catches_up_by_its_own_round() {
        let pace = Pace::default();
        pace.replace(Load::default(), Load::of(1000, 1, 100_000));
        pace.set_listening(Some(0));
        let alone = pace.round(Sweep::Slow, 0);
        assert_eq!(pace.round(Sweep::Slow, alone), alone);
        assert!(pace.round(Sweep::Slow, 2 * alone) > 5 * alone);
    }

    #[test]
    fn reports_are_afforded_in_bursts_but_a_quiet_hour_buys_no_longer_one() {
        let pace = Pace::default();
        assert!(pace.affords_listening(3_600_000));
        let burst = || {
            pace.charge_report(100_000);
            pace.affords_listening(500)
        };
        assert_eq!([burst(), burst()], [true, false]);
    }
}
