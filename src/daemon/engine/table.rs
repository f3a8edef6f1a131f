//! What is known of each listed key, and whose turn is next. No I/O and no clock.

use std::sync::Arc;

use super::queue::Queue;
use crate::{
    model::{IdSet, Millis, NEVER, State},
    policy::KeyStatus,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Until `at`.
    Waiting,
    /// Due, with `at` as its rank.
    Ready,
    InFlight,
    /// A run to completion has finished with it.
    Done,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    at: Millis,
    pub fresh_until: Millis,
    pub expires_at: Millis,
    pub late_at: Millis,
    /// Its place in the set of ids.
    pub id: u32,
    /// `None` until Redis has been asked.
    pub state: Option<State>,
    pub phase: Phase,
    pub unconfirmed: bool,
    pub untouched: bool,
    pub found: bool,
    /// The key is due, and waits out a backoff.
    pub held_back: bool,
    /// Redis is still to report our own write of the key.
    pub echo: bool,
    /// Loads in a row that failed.
    pub failures: u8,
    /// Attempts in a row that came to nothing for another reason.
    pub tries: u8,
    /// How often the key has lately vanished.
    pub losses: u8,
    /// For about how many seconds every census has found the key stale or missing.
    pub cold_for: u8,
    /// Changes with each refresh, so that a look from before it can be ignored.
    pub version: u8,
}

impl Row {
    fn new(untouched: bool) -> Self {
        Self {
            at: 0,
            fresh_until: 0,
            expires_at: 0,
            late_at: NEVER,
            id: 0,
            state: None,
            phase: Phase::Waiting,
            unconfirmed: false,
            untouched,
            found: false,
            held_back: false,
            echo: false,
            failures: 0,
            tries: 0,
            losses: 0,
            cold_for: 0,
            version: 0,
        }
    }

    /// Takes in what was seen, and says whether that is news.
    pub fn learn(&mut self, status: &KeyStatus) -> bool {
        let known = |row: &Self| (row.state, row.fresh_until, row.late_at, row.unconfirmed);
        let before = known(self);
        self.state = Some(status.state);
        (self.fresh_until, self.expires_at, self.late_at) = (status.fresh_until, status.expires_at, status.late_at);
        (self.unconfirmed, self.untouched, self.found) = (status.unconfirmed, status.untouched, status.found);
        before != known(self)
    }

    /// The state at `now`, if nobody has touched the key. One that is not known is not claimed to be there.
    pub fn state_at(&self, now: Millis) -> State {
        match self.state {
            None => State::Missing,
            Some(_) if (1..=now).contains(&self.expires_at) => State::Missing,
            Some(state) if !state.is_warm() || now < self.fresh_until => state,
            Some(_) if self.expires_at == 0 => State::Missing,
            Some(_) => State::Stale,
        }
    }

    /// Missing keys go first, then those not looked at yet, then the soonest to expire. Keys
    /// whose loads keep failing go last, so that they cannot starve the others.
    fn rank(&self, now: Millis, grain: Millis) -> Millis {
        match self.state {
            _ if self.failures > 0 => NEVER + Millis::from(self.failures),
            None => 1,
            Some(_) if self.state_at(now) == State::Missing => 0,
            // A grain is wide enough to keep neighbours together.
            Some(_) => 2 + self.fresh_until / grain,
        }
    }
}

pub(super) struct Table {
    pub ids: Arc<IdSet>,
    /// In the order of their lanes, and then of their ids.
    pub rows: Vec<Row>,
    /// For each id, its row.
    row_of: Vec<u32>,
    /// How many requests it takes to touch every key, at the least.
    pub lanes: usize,
    waiting: Queue,
    ready: Queue,
    grain: Millis,
}

impl Table {
    pub fn new(grain: Millis) -> Self {
        let (waiting, ready) = Default::default();
        Self { ids: Arc::default(), rows: Vec::new(), row_of: Vec::new(), lanes: 0, waiting, ready, grain }
    }

    /// Switches to `ids`, keeping what is known of those that stay. New ones are due at once.
    pub fn relist(&mut self, ids: Arc<IdSet>, lane: Option<impl Fn(&str) -> u16>, untouched: bool) {
        // In place, since the rows are most of the memory of a long list.
        let mut rows = std::mem::take(&mut self.rows);
        rows.sort_unstable_by_key(|row| row.id);
        let mut places = self.ids.positions_in(&ids);
        rows.retain_mut(|row| places.next().flatten().map(|id| row.id = id as u32).is_some());
        drop(places);
        let mut kept = rows.len();
        if rows.capacity() < ids.len() {
            // Room that is not written to takes no memory, and spares the next edit a copy.
            rows.reserve_exact(ids.len() + ids.len() / 4 - kept);
        }
        rows.resize(ids.len(), Row::new(untouched));
        for id in (0..ids.len()).rev() {
            let stays = kept > 0 && rows[kept - 1].id as usize == id;
            kept -= usize::from(stays);
            rows[id] = if stays { rows[kept] } else { Row { id: id as u32, ..Row::new(untouched) } };
        }
        rows.shrink_to(2 * ids.len());
        self.lanes = 1;
        if let Some(lane) = lane {
            let lanes: Vec<u16> = ids.iter().map(lane).collect();
            rows.sort_unstable_by_key(|row| (lanes[row.id as usize], row.id));
            self.lanes = rows.chunk_by(|a, b| lanes[a.id as usize] == lanes[b.id as usize]).count();
        }
        *self = Self { row_of: vec![0; rows.len()], ids, rows, lanes: self.lanes, ..Self::new(self.grain) };
        for (row, index) in self.rows.iter().zip(0..) {
            self.row_of[row.id as usize] = index;
            match row.phase {
                Phase::Waiting if row.at < NEVER => self.waiting.push(row.at, index),
                Phase::Ready => self.ready.push(row.at, index),
                _ => {}
            }
        }
    }

    pub fn id(&self, row: &Row) -> &str {
        self.ids.get(row.id as usize)
    }

    pub fn row_of(&self, id: &str) -> Option<u32> {
        self.ids.position(id).map(|place| self.row_of[place])
    }

    /// The row of the id that has place `id` in `ids`, which may be an earlier list.
    pub fn find(&self, ids: &Arc<IdSet>, id: u32) -> Option<u32> {
        if Arc::ptr_eq(ids, &self.ids) { Some(self.row_of[id as usize]) } else { self.row_of(ids.get(id as usize)) }
    }

    pub fn wait(&mut self, index: u32, until: Millis) {
        let row = &mut self.rows[index as usize];
        if (row.phase, row.at) != (Phase::Waiting, until) {
            (row.phase, row.at) = (Phase::Waiting, until);
            if until < NEVER {
                self.waiting.push(until, index);
            }
        }
    }

    pub fn make_ready(&mut self, index: u32, now: Millis) {
        let row = &mut self.rows[index as usize];
        let rank = row.rank(now, self.grain);
        if (row.phase, row.at) != (Phase::Ready, rank) {
            (row.phase, row.at, row.held_back) = (Phase::Ready, rank, false);
            self.ready.push(rank, index);
        }
    }

    /// Makes ready the rows whose wait ended at `until` or before.
    pub fn promote(&mut self, until: Millis) {
        while self.waiting.first().is_some_and(|at| at <= until)
            && let Some((at, index)) = self.waiting.pop()
        {
            let row = &self.rows[index as usize];
            if (row.phase, row.at) == (Phase::Waiting, at) {
                self.make_ready(index, until);
            }
        }
    }

    pub fn next_deadline(&self) -> Millis {
        self.waiting.first().unwrap_or(NEVER)
    }

    pub fn any_ready(&self) -> bool {
        self.ready.first().is_some()
    }

    /// Puts up to `most` of the most urgent rows in flight.
    pub fn take(&mut self, most: usize) -> Vec<Row> {
        let mut taken = Vec::new();
        while taken.len() < most
            && let Some((rank, index)) = self.ready.pop()
        {
            let row = &mut self.rows[index as usize];
            if (row.phase, row.at) == (Phase::Ready, rank) {
                row.phase = Phase::InFlight;
                taken.push(*row);
            }
        }
        taken
    }

    /// Drops what is known of a key, so that it is looked at again.
    pub fn forget(&mut self, index: u32) {
        let row = &mut self.rows[index as usize];
        if row.phase != Phase::Done {
            *row = Row {
                at: row.at,
                id: row.id,
                phase: row.phase,
                version: row.version.wrapping_add(1),
                ..Row::new(false)
            };
            if row.phase != Phase::InFlight {
                self.make_ready(index, 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_LANE: Option<fn(&str) -> u16> = None;

    fn ids(ids: &[&str]) -> Arc<IdSet> {
        Arc::new(ids.iter().collect())
    }

    fn take_all(table: &mut Table) -> Vec<String> {
        table.take(usize::MAX).iter().map(|row| table.id(row).to_owned()).collect()
    }

    #[test]
    fn missing_keys_go_first_then_the_soonest_to_expire_then_those_that_fail() {
        let mut table = Table::new(10);
        table.relist(ids(&["a", "b", "c", "d", "e"]), ONE_LANE, false);
        let known = [(State::Missing, 0, 2), (State::Fresh, 900, 0), (State::Fresh, 500, 0), (State::Missing, 0, 0)];
        for (row, (state, fresh_until, failures)) in table.rows.iter_mut().zip(known) {
            (row.state, row.fresh_until, row.expires_at, row.failures) =
                (Some(state), fresh_until, fresh_until, failures);
        }
        table.promote(100);
        assert_eq!(take_all(&mut table), ["d", "e", "c", "b", "a"]);
        assert!(take_all(&mut table).is_empty());
    }

    #[test]
    fn a_new_list_keeps_the_deadlines_of_the_ids_that_stay() {
        let (mut table, before) = (Table::new(10), ids(&["2", "3"]));
        table.relist(before.clone(), ONE_LANE, false);
        table.wait(1, 400);
        table.wait(1, 500);
        table.relist(ids(&["1", "3"]), Some(|id: &str| u16::from(id == "1")), false);
        assert_eq!((table.find(&before, 0), table.find(&before, 1)), (None, Some(0)));
        table.promote(499);
        assert_eq!(take_all(&mut table), ["1"]);
        table.promote(500);
        assert_eq!(take_all(&mut table), ["3"]);
    }

    #[test]
    fn any_edit_keeps_each_row_with_its_id() {
        let (mut table, mut random) = (Table::new(10), fastrand::Rng::with_seed(5));
        for round in 0..200 {
            let (before, size) = (table.ids.clone(), random.usize(..40));
            let ids: IdSet = (0..size).map(|_| random.u16(1..50).to_string()).collect();
            table.relist(Arc::new(ids), (round % 2 == 0).then_some(|id: &str| id.parse::<u16>().unwrap() % 3), false);
            assert_eq!(table.rows.len(), table.ids.len());
            for (place, id) in table.ids.clone().iter().enumerate() {
                let index = table.find(&table.ids, place as u32).unwrap() as usize;
                let mark = id.parse().unwrap();
                assert_eq!(table.rows[index].fresh_until, if before.position(id).is_some() { mark } else { 0 });
                table.rows[index].fresh_until = mark;
            }
        }
    }

    #[test]
    fn a_row_stays_small() {
        assert!(size_of::<Row>() <= 48);
    }
}
