//! One pass over the table, which gives the snapshot and finds the keys that cannot wait their turn.

use std::sync::Arc;

use super::{
    Engine, Failure, Goal, Snapshot, pressure,
    table::{Phase, Row},
};
use crate::{
    model::{Millis, NEVER, State},
    policy::VANISHING_SAMPLE,
};

const FAILURES_KEPT: usize = 10;
/// The same failure is logged again after this.
const LOG_AGAIN: Millis = 30_000;
/// Keys not looked at yet are looked at out of turn once the origin has kept a batch waiting this long.
const STUCK: Millis = 100;
/// A key's count of losses halves in this time.
const FORGIVE: Millis = 30_000;
/// A key is overdue once it has been stale or missing for more than this many seconds.
const GRACE: u8 = 5;

#[derive(Default)]
pub(super) struct Census {
    /// Something has changed since the last one.
    pub outdated: bool,
    taken_at: Millis,
    /// When time alone will change a key's state.
    next_change: Millis,
    forgiven_at: Millis,
    /// The last cutover, and how long it took if it is over.
    flip: (Millis, Option<Millis>),
    pub failures: Vec<Failure>,
    pub out_of_memory_at: Millis,
    pub evicting: bool,
    pub trickle: pressure::Trickle,
    /// Some ids that are known to exist.
    pub witnesses: Vec<u32>,
    /// Rows to look at out of turn.
    pub urgent: Vec<u32>,
}

impl Engine {
    pub(super) fn next_census_at(&self) -> Millis {
        let census = &self.census;
        // A pass costs some nanoseconds a key, so this keeps it to about a hundredth of a core.
        // A run to completion needs one only for its progress bar.
        let keys_per_ms = if self.goal == Goal::Completion { 250 } else { 1000 };
        let spacing = (self.table.rows.len() as Millis / keys_per_ms).max(20);
        let wanted = if census.outdated || self.table.any_ready() { 0 } else { census.next_change };
        wanted.clamp(census.taken_at + spacing, census.taken_at + (20 * spacing).max(2000))
    }

    pub(super) fn take_census(&mut self, now: Millis) {
        let overdue = self.age_cold_keys(now);
        let (table, census) = (&self.table, &mut self.census);
        let (ttl, cutover) = (self.refresher.spec().timing.ttl, self.refresher.moment().cutovers.last);
        let stuck =
            self.goal == Goal::Forever && (self.paused || self.admitting.is_some_and(|since| now > since + STUCK));
        let mut snapshot = Snapshot { at: now, overdue, paused: self.paused, ..Snapshot::default() };
        let (mut soonest, mut behind, mut lost) = (NEVER, 0, [0; 2]);
        let is_behind = |row: &Row| row.fresh_until <= cutover && row.state != Some(State::Foreign);
        census.next_change = NEVER;
        census.urgent = Vec::new();
        for (row, index) in table.rows.iter().zip(0..) {
            // A finished key is reported as it was left.
            let state = row.state_at(if row.phase == Phase::Done { 0 } else { now });
            snapshot.tally.add(state, || table.id(row));
            snapshot.unknown += usize::from(row.state.is_none());
            snapshot.failing += usize::from(row.failures > 0);
            snapshot.backlog += usize::from(row.phase == Phase::Ready);
            snapshot.unconfirmed += usize::from(row.unconfirmed);
            snapshot.done += usize::from(row.phase == Phase::Done);
            behind += usize::from(is_behind(row));
            lost = [lost[0] + usize::from(row.losses >= 2), lost[1] + usize::from(row.losses >= 5)];
            match state {
                State::Fresh => {
                    snapshot.time_left[((row.fresh_until - now).clamp(0, ttl - 1) * 20 / ttl) as usize] += 1;
                    soonest = soonest.min(row.fresh_until);
                }
                State::Stale | State::Missing => soonest = soonest.min(row.fresh_until.min(now)),
                State::NotFound | State::Foreign => {}
            }
            for change in [row.fresh_until, row.expires_at, row.late_at] {
                census.next_change = census.next_change.min(if change > now { change } else { NEVER });
            }
            let late = row.late_at <= now && !self.paused && row.phase != Phase::Done;
            if late || (stuck && row.state.is_none()) {
                census.urgent.push(index);
            }
        }

        let stride = (table.rows.len() / 200).max(1);
        let spread = table.rows.iter().skip(fastrand::usize(..stride)).step_by(stride);
        census.witnesses = spread.filter(|row| row.found).map(|row| row.id).collect();
        fastrand::shuffle(&mut census.witnesses);
        census.witnesses.truncate(2 * VANISHING_SAMPLE);

        if census.flip.0 != cutover {
            census.flip = (cutover, None);
        }
        // A cutover from long before the start was not seen.
        if cutover > 0 && cutover + ttl > self.started_at {
            census.flip.1 = census.flip.1.or((behind == 0).then_some(now - cutover));
            snapshot.flip_lag = Some(census.flip.1.unwrap_or(now - cutover));
        }
        let listing = self.listing.borrow();
        if let Some((cutover, leaving)) = listing.leaving.as_ref().filter(|_| Arc::ptr_eq(&listing.ids, &table.ids)) {
            let mut rows =
                (0..leaving.len() as u32).filter_map(|id| table.find(leaving, id)).map(|row| &table.rows[row as usize]);
            if rows.all(|row| row.state == Some(State::Foreign) || (row.fresh_until > *cutover && !row.unconfirmed)) {
                snapshot.settled_cutover = *cutover;
            }
        }
        drop(listing);

        let evicted = self.shared.evictions.explain(now, table.rows.len(), lost[0], lost[1]);
        census.evicting = evicted && self.shared.evictions.go_on(now);
        snapshot.memory_pressure = evicted || now < census.out_of_memory_at + pressure::MEMORY;
        snapshot.soonest_expiry = (soonest < NEVER).then_some(soonest);
        snapshot.failures.clone_from(&census.failures);
        (census.outdated, census.taken_at) = (false, now);
        if now >= census.forgiven_at + FORGIVE {
            census.forgiven_at = now;
            self.table.rows.iter_mut().for_each(|row| row.losses /= 2);
        }
        self.sweeps.resize(self.table.rows.len(), self.table.lanes, self.refresher.value_size());
        let snapshot = Arc::new(snapshot);
        let before = self.snapshots.send_replace(snapshot.clone());
        self.log_changes(&before, &snapshot);
    }

    /// Returns how many keys are overdue. Each key has its own age, since a busy app always has some key deleted.
    fn age_cold_keys(&mut self, now: Millis) -> usize {
        let seconds = (now / 1000 - self.census.taken_at / 1000).clamp(0, u8::MAX.into()) as u8;
        let mut overdue = 0;
        for row in &mut self.table.rows {
            let cold = row.state.is_some() && matches!(row.state_at(now), State::Stale | State::Missing);
            row.cold_for = if cold && row.cold_for > 0 { row.cold_for.saturating_add(seconds) } else { cold.into() };
            overdue += usize::from(row.cold_for > GRACE);
        }
        overdue
    }

    fn log_changes(&self, before: &Snapshot, after: &Snapshot) {
        let group = &self.name;
        if self.goal != Goal::Forever {
            return;
        }
        match (before.paused, after.paused) {
            (false, true) => tracing::warn!(group, "paused: nothing is written until `keepwarm resume`"),
            (true, false) => tracing::info!(group, "resumed"),
            _ => {}
        }
        match (before.memory_pressure, after.memory_pressure) {
            (false, true) => tracing::warn!(
                group,
                "Redis is under memory pressure, so keys that it evicts are reloaded more slowly; raise maxmemory or list fewer keys"
            ),
            (true, false) => tracing::info!(group, "the memory pressure is over"),
            _ => {}
        }
        if let (0, [id, ..]) = (before.tally.count(State::Foreign), after.tally.examples(State::Foreign)) {
            let (keys, example) = (after.tally.count(State::Foreign), self.refresher.spec().key.key(id));
            tracing::warn!(group, keys, example, "foreign values are left alone; `keepwarm explain KEY` says why");
        }
    }

    /// Keeps a failure for the status page, and logs it unless it was logged lately.
    pub(super) fn note_failure(&mut self, message: &str, id: &str, count: u64, now: Millis) {
        let failures = &mut self.census.failures;
        // The same fault can come with other numbers each time.
        let words = |text: &'_ str| text.replace(|c: char| c.is_ascii_digit(), "");
        let known = failures.iter().position(|failure| words(&failure.message) == words(message));
        let (before, mut logged_at) =
            known.map(|at| failures.remove(at)).map_or((0, 0), |old| (old.count, old.logged_at));
        let recently_logged = failures.iter().filter(|failure| now < failure.logged_at + LOG_AGAIN).count();
        if now >= logged_at + LOG_AGAIN && recently_logged < FAILURES_KEPT / 2 && self.goal != Goal::Completion {
            tracing::warn!(group = self.name, keys = count, example_id = id, error = message, "cannot refresh");
            logged_at = now;
        }
        if failures.len() >= FAILURES_KEPT {
            // Those that were logged stay, since they are what holds the log back.
            failures.remove(failures.iter().position(|failure| now >= failure.logged_at + LOG_AGAIN).unwrap_or(0));
        }
        failures.push(Failure {
            at: now,
            message: message.into(),
            count: before + count,
            example_id: id.into(),
            logged_at,
        });
        self.census.outdated = true;
    }
}
