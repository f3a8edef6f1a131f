//! What a group publishes about itself. Pages and metrics read this, and never Redis.

use std::sync::Arc;

use serde::Serialize;

use super::{
    failures::Failure,
    row::{Confirmation, Hindrance, Mark, Phase},
    table::Table,
    tally::{Breakdown, Life, Tally},
};
use crate::model::{Format, GroupSpec, IdSet, Millis, NEVER, State};

/// A key is overdue once it has been stale or missing for more than this many seconds.
const GRACE: u8 = 5;
/// It takes some seconds to meet the app's lock this often.
const LOCKED_TRIES: u8 = 25;

/// All listed ids that have no row, at four bytes each.
#[derive(Clone, Debug, Default)]
pub struct NoRow {
    listed: Arc<IdSet>,
    places: Vec<u32>,
}

impl NoRow {
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.places.iter().map(|&place| self.listed.get(place as usize))
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// When it was taken. This and the other instants are on Redis's clock.
    pub at: Millis,
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(skip)]
    pub breakdown: Breakdown,
    #[serde(skip)]
    pub no_row: NoRow,
    /// Keys that have not been inspected yet. They count as missing.
    pub unknown: usize,
    /// Keys that have been stale or missing for longer than a cutover or the app's delete explains.
    pub overdue: usize,
    /// Keys whose last load failed.
    pub failing: usize,
    /// Keys that the app takes for expired, by an expiry inside their value.
    pub expired_inside: usize,
    /// Keys that are due and wait for the origin.
    pub backlog: usize,
    /// Fills that are still to be loaded again.
    pub unconfirmed: usize,
    /// Keys that `warm` has finished with.
    #[serde(skip)]
    pub done: usize,
    /// The earliest end of freshness among the keys that should have a value.
    pub soonest_expiry: Option<Millis>,
    /// Where the app gives the TTLs: the longest that was seen, and the shortest `refresh_ahead` that follows from one.
    #[serde(skip)]
    pub timings: Option<(Millis, Millis)>,
    /// Fresh keys by the twentieth of `ttl` that they have left.
    pub time_left: [usize; 20],
    pub paused: bool,
    /// Redis evicts the group's keys, or refuses writes for lack of memory.
    pub memory_pressure: bool,
    /// How long the last cutover took to reach every key, or has taken so far.
    pub flip_lag: Option<Millis>,
    /// The instant of the oldest change of a database that has not been loaded.
    #[serde(skip)]
    pub oldest_change: Option<Millis>,
    /// Every change that the scheduler was told of by this instant has been loaded.
    #[serde(skip)]
    pub changes_loaded_through: Millis,
    /// The instant of the last gap for which the list was reloaded, or 0.
    #[serde(skip)]
    pub last_gap: Millis,
    /// The newest comes last.
    pub failures: Vec<Failure>,
}

/// Counts the keys, and says when that is next worth doing.
pub(super) struct Summaries {
    pub started_at: Millis,
    counted_at: Millis,
    /// When the last count stops being right.
    right_until: Millis,
    is_wanted_at_once: bool,
    longest_life: Millis,
}

impl Summaries {
    pub fn new(now: Millis) -> Self {
        Self { started_at: now, counted_at: now, right_until: 0, is_wanted_at_once: false, longest_life: 1 }
    }

    pub fn outdate(&mut self) {
        self.right_until = 0;
    }

    pub fn renew_at_once(&mut self) {
        self.is_wanted_at_once = true;
    }

    pub fn next_at(&self, table: &Table) -> Millis {
        // A count costs some nanoseconds a key, so this keeps it to about a hundredth of a core.
        let spacing = (table.rows.len() as Millis / 700).max(20);
        let wanted = if table.any_ready() { 0 } else { self.right_until };
        let latest = self.counted_at + (14 * spacing).max(2000);
        if self.is_wanted_at_once { 0 } else { wanted.clamp(self.counted_at + spacing, latest) }
    }

    /// What [`Summary::timings`] is for values that come with the app's TTL.
    fn timings_of_app(&mut self, table: &Table, now: Millis) -> Option<(Millis, Millis)> {
        let fresh = || table.rows.iter().filter(|row| row.is_kept() && row.state_at(now) == State::Fresh);
        self.longest_life = self.longest_life.max(fresh().map(|row| row.fresh_until - now).max()?);
        // A key is late when half of its `refresh_ahead` is left.
        let ahead = fresh().filter(|row| row.late_at < NEVER).map(|row| 2 * (row.expires_at - row.late_at)).min();
        Some((self.longest_life, ahead.unwrap_or(0).clamp(0, self.longest_life)))
    }

    /// The part of a summary that follows from the rows.
    pub fn count(&mut self, table: &mut Table, spec: &GroupSpec, now: Millis) -> Summary {
        let timings = (spec.format == Format::App).then(|| self.timings_of_app(table, now)).flatten();
        let (ttl, ahead) = timings.unwrap_or((spec.timing.ttl, spec.timing.refresh_ahead));
        let seconds = (now / 1000 - self.counted_at / 1000).clamp(0, u8::MAX.into()) as u8;
        let (mut summary, mut soonest) = (Summary { at: now, timings, ..Summary::default() }, NEVER);
        (self.counted_at, self.right_until, self.is_wanted_at_once) = (now, NEVER, false);
        for index in 0..table.ids.len() {
            let row = &mut table.rows[index];
            if !row.is_kept() {
                continue;
            }
            // A finished key is reported as it was left.
            let state = row.state_at(if row.phase == Phase::Done { 0 } else { now });
            // Each key has its own age, since a busy app always has some key deleted.
            let is_cold = row.state.is_some() && matches!(state, State::Stale | State::Missing);
            let is_due = !matches!(row.phase, Phase::Waiting | Phase::Done);
            let is_late = state == State::Fresh && is_due && row.fresh_until - now < ahead / 2;
            row.behind_for = match row.behind_for {
                1.. if is_cold || is_late => row.behind_for.saturating_add(seconds),
                _ => (is_cold || is_late).into(),
            };
            summary.overdue += usize::from(is_cold && row.behind_for > GRACE);
            summary.unknown += usize::from(row.state.is_none());
            summary.failing += usize::from(row.failures > 0);
            summary.expired_inside += usize::from(state == State::Stale && row.mark == Mark::ExpiresInside);
            summary.backlog += usize::from(row.phase == Phase::Ready);
            summary.unconfirmed += usize::from(row.confirmation == Confirmation::First);
            summary.done += usize::from(row.phase == Phase::Done);
            match state {
                State::Fresh => {
                    summary.time_left[((row.fresh_until - now).clamp(0, ttl - 1) * 20 / ttl) as usize] += 1;
                    soonest = soonest.min(row.fresh_until);
                }
                State::Stale | State::Missing => soonest = soonest.min(row.fresh_until.min(now)),
                State::NotFound => summary.no_row.places.push(row.id),
                State::Foreign => {}
            }
            for change in [row.fresh_until, row.expires_at, row.late_at] {
                self.right_until = self.right_until.min(if change > now { change } else { NEVER });
            }
            let (row, id) = (&table.rows[index], || table.id(index as u32));
            summary.tally.add(state, id);
            if row.state.is_some() {
                let life = Life { state, fresh_until: row.fresh_until, expires_at: row.expires_at };
                let breakdown = &mut summary.breakdown;
                breakdown.add(life, row.foreign(), id);
                if row.failures > 0 {
                    breakdown.failing.add(life, id);
                } else if row.hindrance == Hindrance::AppLock && row.tries >= LOCKED_TRIES {
                    breakdown.app_locked.add(life, id);
                } else if is_late && row.behind_for > GRACE {
                    breakdown.late.add(life, id);
                }
            }
        }
        summary.no_row.listed = table.ids.clone();
        Summary { soonest_expiry: (soonest < NEVER).then_some(soonest), ..summary }
    }
}
