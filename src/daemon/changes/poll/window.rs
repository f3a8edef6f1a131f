//! How far back each poll looks, and which of its rows are news. It does no I/O and reads no clock.
//!
//! A row's time is from before its transaction committed, perhaps long before. So every poll looks back some
//! seconds, every second poll twice as far, every fourth twice as far again, and so on up to an hour. The rows that
//! were seen are remembered with their times, so each change is reported once.

use std::{collections::HashMap, ops::ControlFlow};

use crate::{daemon::changes::error::Missing, model::Millis};

const SHORTEST: Millis = 8000;
const LONGEST: Millis = 3_600_000;
/// The most rows of one poll. The window is cut short when it has half as many.
const MOST_ROWS: usize = 500_000;
/// A time in whole seconds is not given to another change after this long.
const COARSE: Millis = 2000;
/// If the window has to be shorter than this, everything is reloaded this much later, for the transactions left open.
const OPEN_FOR: Millis = 60_000;

pub struct Row {
    pub id: String,
    /// A hash of the id and the time of the change.
    pub version: u64,
    pub is_coarse: bool,
}

/// The rows of a poll under way.
#[derive(Default)]
pub struct Found {
    new: HashMap<u64, Row>,
    rows: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// Each id with a name for its change.
    pub changes: Vec<(u64, String)>,
    /// Changes before now may have been missed.
    pub begins: bool,
    /// It has looked as far back as it ever does.
    pub is_complete: bool,
}

/// Instants are on the database's clock.
pub struct Window {
    shortest: Millis,
    /// No poll looks further back than this.
    floor: Millis,
    /// When the last poll began. `None` while the rows that are already there are still to be learnt.
    polled_at: Option<Millis>,
    /// It starts again at 0 with each poll that reaches the floor.
    turn: u32,
    /// For each version, whether it has been seen since the floor was last reached.
    seen: HashMap<u64, bool>,
    /// Changes to report a second time, and when.
    repeats: Vec<(Millis, u64, String)>,
    begin_at: Option<Millis>,
    second_gap_at: Option<Millis>,
}

impl Window {
    pub fn new(every: Millis) -> Self {
        Self {
            shortest: SHORTEST.max(every.min(LONGEST / 2)),
            floor: 0,
            polled_at: None,
            turn: 0,
            seen: HashMap::new(),
            repeats: Vec::new(),
            begin_at: None,
            second_gap_at: None,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.polled_at.is_some()
    }

    /// What the next poll binds.
    pub fn since(&mut self, now: Millis) -> Millis {
        let (from, reach) = (self.polled_at.map_or(now, |at| at.min(now)), self.shortest << self.turn.trailing_zeros());
        if reach >= LONGEST {
            (self.turn, self.floor) = (0, self.floor.max(from - LONGEST).min(from));
            self.seen.values_mut().for_each(|is_seen| *is_seen = false);
        }
        (from - reach).max(self.floor)
    }

    pub fn take(&mut self, row: Row, found: &mut Found) -> ControlFlow<()> {
        match self.seen.get_mut(&row.version) {
            Some(is_seen) => *is_seen = true,
            None => drop(found.new.insert(row.version, row)),
        }
        found.rows += 1;
        if found.rows > MOST_ROWS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Looking far back may be too much for the database, and must not hold up the polls that do not.
    pub fn timed_out(&mut self, now: Millis) {
        match self.polled_at {
            None => self.floor = self.floor.max(now - ((now - self.floor) / 4).max(self.shortest)),
            Some(_) => self.turn |= 1,
        }
    }

    pub fn finish(&mut self, found: Found, now: Millis) -> Result<Step, Missing> {
        if found.rows > MOST_ROWS {
            return self.start_again(now);
        }
        let mut step = Step { is_complete: self.turn == 0, ..Step::default() };
        if step.is_complete {
            self.seen.retain(|_, is_seen| *is_seen);
            self.seen.shrink_to(2 * self.seen.len());
        }
        self.seen.extend(found.new.keys().map(|&version| (version, true)));
        if self.polled_at.replace(now).is_none() {
            self.begin_at = Some(now + if found.new.values().any(|row| row.is_coarse) { COARSE } else { 0 });
        } else {
            for Row { id, version, is_coarse } in found.new.into_values() {
                self.repeats.extend(is_coarse.then(|| (now + COARSE, !version, id.clone())));
                step.changes.push((version, id));
            }
        }
        step.changes.extend(self.repeats.extract_if(.., |(at, ..)| *at <= now).map(|(_, name, id)| (name, id)));
        step.begins = self.begin_at.take_if(|at| *at <= now).or(self.second_gap_at.take_if(|at| *at <= now)).is_some();
        self.turn += 1;
        if self.seen.len() > MOST_ROWS / 2 {
            self.raise_floor(self.floor.midpoint(now), now);
        }
        Ok(step)
    }

    fn raise_floor(&mut self, floor: Millis, now: Millis) {
        (self.floor, self.turn) = (floor, 0);
        if now - floor < OPEN_FOR {
            self.second_gap_at.get_or_insert(now + OPEN_FOR);
        }
    }

    /// Forgets all, and goes on with a much shorter window.
    fn start_again(&mut self, now: Millis) -> Result<Step, Missing> {
        let is_hopeless = self.polled_at.is_none() && self.second_gap_at.is_some_and(|at| at < now);
        self.raise_floor(now - (now - self.floor) / 64, now);
        (self.polled_at, self.seen) = (None, HashMap::new());
        if is_hopeless {
            return Err(Missing::new(
                format!("it keeps giving over {MOST_ROWS} rows"),
                "check how it compares with {since}",
            ));
        }
        Ok(Step::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Millis = 10 * LONGEST;

    /// Rows, each with its id and its time.
    struct Table {
        rows: Vec<(u64, Millis)>,
        window: Window,
        now: Millis,
    }

    impl Table {
        fn new(rows: Vec<(u64, Millis)>) -> Self {
            Self { rows, window: Window::new(1000), now: START }
        }

        fn poll(&mut self) -> Step {
            self.now += 1000;
            let (since, mut found) = (self.window.since(self.now), Found::default());
            let _ = self.rows.iter().filter(|(_, time)| *time >= since).try_for_each(|&(id, time)| {
                let row = Row { id: id.to_string(), version: id << 32 | time as u64, is_coarse: time % 1000 == 0 };
                self.window.take(row, &mut found)
            });
            self.window.finish(found, self.now).unwrap()
        }

        /// After how many seconds each change is reported.
        fn reported(&mut self, polls: usize) -> Vec<usize> {
            (1..=polls).flat_map(|poll| vec![poll; self.poll().changes.len()]).collect()
        }
    }

    #[test]
    fn a_late_commit_is_reported_once_and_within_half_of_its_lateness() {
        let mut table = Table::new(vec![(0, START - 5)]);
        assert_eq!(table.poll(), Step { changes: Vec::new(), begins: true, is_complete: true });
        for (id, late) in [(1, 0), (2, 5), (3, 30), (4, 300), (5, 3000)] {
            table.rows.push((id, table.now - late * 1000 - 1));
            let reported = table.reported(1234);
            assert!(matches!(reported[..], [after] if after as Millis <= (late / 2).max(1)), "{late}: {reported:?}");
        }
        assert!(table.reported(5000).is_empty() && table.window.seen.is_empty());
    }

    #[test]
    fn a_time_in_whole_seconds_is_reported_again_when_that_second_is_over() {
        let mut table = Table::new(Vec::new());
        table.poll();
        table.rows.push((1, table.now));
        assert_eq!(table.reported(20), [1, 3]);
    }

    #[test]
    fn a_huge_update_is_a_gap_and_is_not_remembered() {
        let mut table = Table::new(Vec::new());
        table.poll();
        table.rows = (0..=MOST_ROWS as u64).map(|id| (id, table.now - 1)).collect();
        let steps: Vec<Step> = (0..70).map(|_| table.poll()).collect();
        assert!(steps.iter().all(|step| step.changes.is_empty()) && table.window.seen.is_empty());
        assert_eq!(steps.iter().filter(|step| step.begins).count(), 2);
    }
}
