//! When to inspect the keys that Redis has reported as changed.

use super::{
    row::{Phase, Reason, Reported, Row},
    table::Table,
};
use crate::model::{Millis, NEVER};

/// The least time between two follow-ups. An app that deletes a key on every request must not
/// cause a load on every request.
const SPACING: Millis = 100;
/// How long reports gather before a follow-up. It also gives the app time to commit after its `DEL`.
const GATHER: Millis = 20;

#[derive(Default)]
pub(super) struct Changes {
    /// The rows that have a report.
    rows: Vec<u32>,
    planned_at: Option<Millis>,
    /// When the last follow-up ended.
    ended_at: Millis,
    is_running: bool,
    /// As the pace last gave it.
    heard_since: Option<Millis>,
}

fn has_report(row: &Row) -> bool {
    matches!(row.reported, Reported::OwnWrite | Reported::Change)
}

impl Changes {
    pub fn report(&mut self, table: &mut Table, id: &str) {
        let Some(index) = table.find(id).filter(|&index| table.rows[index as usize].has(Reason::Listed)) else {
            return;
        };
        let row = &mut table.rows[index as usize];
        self.rows.extend((!has_report(row)).then_some(index));
        // The report of a commit can come before the commit's own reply.
        let may_be_ours =
            row.reported == Reported::OwnWriteAwaited || (row.phase == Phase::InFlight && !has_report(row));
        row.reported = if may_be_ours { Reported::OwnWrite } else { Reported::Change };
    }

    /// Takes note of how the refresh of `row` ended.
    pub fn after_refresh(&self, row: &mut Row, wrote: bool) {
        row.reported = match (row.reported, wrote) {
            (Reported::Nothing | Reported::OwnWriteAwaited, true) if self.heard_since.is_some() => {
                Reported::OwnWriteAwaited
            }
            (Reported::OwnWrite, false) => Reported::Change,
            (reported, _) => reported,
        };
    }

    /// After a gap in the reports, that of our own write may be lost, and the app's next would pass for it.
    pub fn set_heard_since(&mut self, table: &mut Table, since: Millis) {
        let since = (since < NEVER).then_some(since);
        if std::mem::replace(&mut self.heard_since, since) != since {
            for row in table.rows.iter_mut().filter(|row| row.reported != Reported::Nothing) {
                row.reported = if has_report(row) { Reported::Change } else { Reported::Nothing };
            }
        }
    }

    pub fn after_relist(&mut self, table: &Table) {
        self.rows = table.rows.iter().zip(0..).filter(|(row, _)| has_report(row)).map(|(_, index)| index).collect();
    }

    /// When the next follow-up is to start.
    pub fn next_at(&mut self, now: Millis) -> Millis {
        if self.is_running || self.rows.is_empty() {
            return NEVER;
        }
        *self.planned_at.get_or_insert((now + GATHER).max(self.ended_at + SPACING))
    }

    /// Up to `most` rows to inspect, each with whether the report is probably of our own write. That needs no
    /// reading, but Redis may have merged it with the report of a delete.
    pub fn begin(&mut self, table: &mut Table, most: usize, now: Millis) -> Vec<(u32, bool)> {
        let mut taken = Vec::new();
        let is_taken = |index: &mut u32| {
            let Some(row) = table.rows.get_mut(*index as usize).filter(|row| has_report(row)) else { return true };
            // An inspection from before the end of a refresh is ignored, so the key must wait for that.
            if row.phase == Phase::InFlight {
                return false;
            }
            // So is one from before the change, which could end after this one.
            row.version = row.version.wrapping_add(1);
            taken.push((*index, std::mem::replace(&mut row.reported, Reported::Nothing) == Reported::OwnWrite));
            true
        };
        let is_full = self.rows.extract_if(.., is_taken).take(most).count() == most;
        self.rows.shrink_to(2 * self.rows.len());
        (self.planned_at, self.is_running) = (is_full.then_some(now), true);
        taken
    }

    pub fn end(&mut self, now: Millis) {
        (self.is_running, self.ended_at) = (false, now);
    }
}
