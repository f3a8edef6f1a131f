//! What a report means for its key's next turn.

use super::{Batch, Engine, Goal, table::Phase};
use crate::{
    model::{Millis, NEVER, State},
    policy::backoff,
    refresh::{Outcome, Report},
};

/// A run to completion gives a key up after this many failed loads,
const MOST_FAILURES: u8 = 3;
/// or after this many attempts that met a lock or the app's writes.
const MOST_TRIES: u8 = 150;
/// It stops after this many writes of a key that the app keeps invalidating.
const MOST_WRITES: u8 = 3;

impl Engine {
    /// Takes in the reports of a batch. `refreshed` is false if the keys were only looked at.
    pub(super) fn absorb(&mut self, batch: &Batch, reports: &[Report], refreshed: bool) {
        let now = self.refresher.store().now();
        // One draw for the batch keeps its keys together.
        let random = fastrand::f64();
        self.counters.count(reports.iter().map(|report| &report.outcome));
        for (&(id, version), report) in batch.members.iter().zip(reports) {
            let Some(index) = self.table.find(&batch.ids, id) else { continue };
            let row = &self.table.rows[index as usize];
            if refreshed && row.phase == Phase::InFlight {
                self.after_refresh(index, report, now, random);
            } else if !refreshed && row.version == version && row.phase != Phase::Done {
                self.after_look(index, report, now, random);
            }
        }

        let mut place = 0;
        for run in reports.chunk_by(|a, b| a.outcome == b.outcome) {
            let id = batch.ids.get(batch.members[place].0 as usize);
            place += run.len();
            match &run[0].outcome {
                Outcome::Failed(reason) => self.note_failure(reason, id, run.len() as u64, now),
                Outcome::Unreachable(error) => {
                    if error.is_out_of_memory() {
                        self.census.out_of_memory_at = now;
                    }
                    self.note_failure(&error.to_string(), id, run.len() as u64, now);
                }
                Outcome::Paused => self.set_paused(true),
                _ => {}
            }
        }
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        if paused && !self.paused {
            self.await_resume();
        }
        self.census.outdated |= self.paused != paused;
        self.paused = paused;
    }

    fn after_look(&mut self, index: u32, report: &Report, now: Millis, random: f64) {
        let row = &mut self.table.rows[index as usize];
        let Some(status) = &report.status else {
            if row.state.is_some() {
                self.census.outdated = true;
                self.table.forget(index);
            }
            return;
        };
        let vanished = status.expires_at == 0 && row.expires_at > now && status.state == State::Missing;
        self.census.outdated |= row.learn(status);
        row.losses = row.losses.saturating_add(vanished.into());
        match row.phase {
            Phase::InFlight | Phase::Done => {}
            _ if status.due_at > now => {
                (row.failures, row.tries, row.held_back) = (0, 0, false);
                self.table.wait(index, status.due_at);
            }
            // Putting an evicted key straight back would only evict another.
            _ if vanished && self.census.evicting && !self.census.trickle.admits(now) => {
                row.held_back = true;
                let wait = backoff(row.losses.into(), 1000, 15_000, random);
                self.table.wait(index, now + wait);
            }
            _ if row.held_back && !vanished => {}
            _ => self.table.make_ready(index, now),
        }
    }

    fn after_refresh(&mut self, index: u32, report: &Report, now: Millis, random: f64) {
        let longest = (self.refresher.spec().timing.refresh_ahead / 2).clamp(250, 10_000);
        let row = &mut self.table.rows[index as usize];
        self.census.outdated = true;
        row.version = row.version.wrapping_add(1);
        row.untouched = false;
        if let Some(status) = &report.status {
            row.learn(status);
        }
        row.echo = self.heard_since < NEVER
            && row.expires_at > 0
            && matches!(report.outcome, Outcome::Written | Outcome::NotFound | Outcome::Extended);
        let mut due_at = report.status.map_or(now, |status| status.due_at);
        let mut again = |count: &mut u8, first, cap| {
            *count = count.saturating_add(1);
            // What the key holds now may be fine by its own measure, and still not what was asked for.
            due_at = if self.demand.loaded_since > 0 || self.goal == Goal::Requests { now } else { due_at };
            Some(backoff((*count).into(), first, cap, random))
        };
        let wait = match report.outcome {
            Outcome::Failed(_) => again(&mut row.failures, 250, longest),
            Outcome::Unreachable(_) if self.goal == Goal::Completion => again(&mut row.failures, 500, 1000),
            Outcome::Unreachable(_) => again(&mut row.tries, 100, 1000),
            Outcome::Busy | Outcome::Paused => again(&mut row.tries, 30, 200),
            Outcome::Changed | Outcome::LockLost => {
                // These cost a load each, so they count for more.
                row.tries = row.tries.saturating_add(if row.tries > 4 { 20 } else { 0 });
                again(&mut row.tries, 20, longest.min(2000))
            }
            Outcome::NotDue | Outcome::Written | Outcome::NotFound | Outcome::Withheld | Outcome::Extended => None,
        };
        let wait = wait.filter(|_| due_at <= now);
        row.held_back = wait.is_some();
        if wait.is_none() {
            (row.failures, row.tries) = (0, 0);
        }

        if self.goal != Goal::Forever {
            let settled = wait.is_none() && !row.unconfirmed && due_at > now;
            let written = matches!(report.outcome, Outcome::Written | Outcome::NotFound | Outcome::Withheld);
            row.losses = row.losses.saturating_add(written.into());
            let given_up = self.goal == Goal::Completion && (row.failures >= MOST_FAILURES || row.tries >= MOST_TRIES);
            self.given_up += usize::from(given_up);
            if settled || given_up || row.losses >= MOST_WRITES {
                row.state = row.state.map(|_| row.state_at(now));
                row.phase = Phase::Done;
                self.unfinished = self.unfinished.saturating_sub(1);
                return;
            }
        }
        self.table.wait(index, wait.map_or(due_at, |wait| now + wait));
    }
}
