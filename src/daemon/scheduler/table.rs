//! A group's rows, and whose turn is next.

use std::{collections::HashMap, sync::Arc};

use super::{
    queue::Queue,
    row::{Phase, Reason, Row},
};
use crate::model::{IdSet, Millis, NEVER, State};

/// The ranks of keys that are missing and of those not inspected yet. Other keys come after them, by their expiry.
const MISSING: Millis = 0;
const UNKNOWN: Millis = 1;
/// Keys whose loads fail come last, so that they cannot starve the others.
const FAILING: Millis = NEVER;

/// Gives the order in which a Cluster's keys are cheapest to work through.
pub type SortKey = Arc<dyn Fn(&str) -> u16 + Send + Sync>;

pub(super) struct Table {
    /// The ids of the list, in a compact form.
    pub ids: Arc<IdSet>,
    /// First one for each of `ids`, by sort key and then by id. Then one for each of `extra_ids`.
    pub rows: Vec<Row>,
    /// For each of `ids`, its row.
    row_of: Vec<u32>,
    /// Ids that are wanted without being in the list, and their rows. A row that is done is used again.
    extra_ids: Vec<Arc<str>>,
    extra_rows: HashMap<Arc<str>, u32>,
    free_rows: Vec<u32>,
    /// How many requests it takes to touch every key, at the least.
    pub slots: usize,
    waiting: Queue,
    /// The due keys that the group keeps, by rank, and after them all keys that fail.
    ranked: Queue,
    /// The other due keys, and those that are awaited, in the order of their arrival.
    arrived: Queue,
    grain: Millis,
}

impl Table {
    pub fn new(grain: Millis) -> Self {
        Self {
            ids: Arc::default(),
            rows: Vec::new(),
            row_of: Vec::new(),
            extra_ids: Vec::new(),
            extra_rows: HashMap::new(),
            free_rows: Vec::new(),
            slots: 0,
            waiting: Queue::default(),
            ranked: Queue::default(),
            arrived: Queue::default(),
            grain,
        }
    }

    /// Switches to `ids`, keeping what is known of those that stay. New ones start as `new`. One that
    /// leaves stops being listed, and stays only if it is still wanted.
    pub fn relist(&mut self, ids: Arc<IdSet>, sort_key: Option<&SortKey>, new: Row) {
        // In place, since the rows are most of the memory of a long list.
        let mut rows = std::mem::take(&mut self.rows);
        let extras = rows.split_off(self.ids.len()).into_iter().zip(std::mem::take(&mut self.extra_ids));
        let mut others: Vec<(Row, Arc<str>)> = extras.filter(|(row, _)| row.phase != Phase::Done).collect();
        rows.sort_unstable_by_key(|row| row.id);
        let mut places = self.ids.positions_in(&ids);
        rows.retain_mut(|row| {
            let place = places.next().flatten();
            match place {
                Some(place) => row.id = place as u32,
                None => {
                    row.set(Reason::Listed, false);
                    row.set(Reason::Gap, false);
                    let stays = row.is_wanted() && row.phase != Phase::Done;
                    others.extend(stays.then(|| (*row, self.ids.get(row.id as usize).into())));
                }
            }
            place.is_some()
        });
        drop(places);
        let mut kept = rows.len();
        if rows.capacity() < ids.len() {
            // Room that is not written to takes no memory, and spares the next edit a copy.
            rows.reserve_exact(ids.len() + ids.len() / 4 - kept);
        }
        rows.resize(ids.len(), new);
        for id in (0..ids.len()).rev() {
            let stays = kept > 0 && rows[kept - 1].id as usize == id;
            kept -= usize::from(stays);
            rows[id] = if stays { rows[kept] } else { new };
            rows[id].id = id as u32;
        }
        rows.shrink_to(2 * ids.len());
        let mut slots = 1;
        if let Some(sort_key) = sort_key {
            let keys: Vec<u16> = ids.iter().map(&**sort_key).collect();
            rows.sort_unstable_by_key(|row| (keys[row.id as usize], row.id));
            slots = rows.chunk_by(|a, b| keys[a.id as usize] == keys[b.id as usize]).count();
        }
        *self = Self { row_of: vec![0; rows.len()], ids, rows, slots, ..Self::new(self.grain) };
        self.rows.iter().zip(0..).for_each(|(row, index)| self.row_of[row.id as usize] = index);
        for (mut row, id) in others {
            let index = self.find_or_add(&id) as usize;
            row.id = self.rows[index].id;
            row.set(Reason::Listed, self.rows[index].has(Reason::Listed));
            self.rows[index] = row;
        }
        (0..self.rows.len() as u32).for_each(|index| self.enqueue(index, 0));
    }

    pub fn id(&self, index: u32) -> &str {
        match (index as usize).checked_sub(self.ids.len()) {
            None => self.ids.get(self.rows[index as usize].id as usize),
            Some(extra) => &self.extra_ids[extra],
        }
    }

    pub fn find(&self, id: &str) -> Option<u32> {
        self.ids.position(id).map(|place| self.row_of[place]).or_else(|| self.extra_rows.get(id).copied())
    }

    /// The row of `id`, which was `index` before the list may have changed.
    pub fn find_again(&self, id: &str, index: u32) -> Option<u32> {
        if (index as usize) < self.ids.len() && self.id(index) == id { Some(index) } else { self.find(id) }
    }

    /// A row that is added is [`Phase::Done`] until it is given something to do.
    pub fn find_or_add(&mut self, id: &str) -> u32 {
        self.find(id).unwrap_or_else(|| {
            let (id, listed) = (Arc::<str>::from(id), self.ids.len());
            let index = self.free_rows.pop().unwrap_or_else(|| {
                self.rows.push(Row::UNKNOWN);
                self.extra_ids.push(id.clone());
                self.rows.len() as u32 - 1
            });
            self.rows[index as usize] = Row::UNKNOWN;
            self.rows[index as usize].phase = Phase::Done;
            self.extra_ids[index as usize - listed] = id.clone();
            self.extra_rows.insert(id, index);
            index
        })
    }

    /// Ends the work on a key, and frees its row if it is not of the list.
    pub fn finish(&mut self, index: u32) {
        self.rows[index as usize].phase = Phase::Done;
        let Some(extra) = (index as usize).checked_sub(self.ids.len()) else { return };
        self.extra_rows.remove(&self.extra_ids[extra]);
        self.free_rows.push(index);
        if self.extra_rows.is_empty() {
            self.rows.truncate(self.ids.len());
            (self.extra_ids, self.extra_rows, self.free_rows) = Default::default();
        }
    }

    fn enqueue(&mut self, index: u32, now: Millis) {
        let row = &self.rows[index as usize];
        match row.phase {
            Phase::Waiting | Phase::BackingOff if row.at < NEVER => self.waiting.push(row.at, index),
            Phase::Ready => {
                if row.is_kept() || row.failures > 0 {
                    self.ranked.push(row.at, index);
                }
                if row.failures == 0 && (!row.is_kept() || row.is_awaited()) {
                    self.arrived.push(now / self.grain, index);
                }
            }
            _ => {}
        }
    }

    /// `phase` is [`Phase::Waiting`] or [`Phase::BackingOff`].
    pub fn wait(&mut self, index: u32, phase: Phase, until: Millis) {
        let row = &mut self.rows[index as usize];
        if (row.phase, row.at) != (phase, until) {
            (row.phase, row.at) = (phase, until);
            self.enqueue(index, until);
        }
        // Each load before its time leaves an entry behind, which a busy row would otherwise pile up for a period.
        if self.waiting.len() > 4 * self.rows.len() + 1000 {
            self.waiting = Queue::default();
            let waits = |row: &Row| matches!(row.phase, Phase::Waiting | Phase::BackingOff) && row.at < NEVER;
            self.rows
                .iter()
                .zip(0..)
                .filter(|(row, _)| waits(row))
                .for_each(|(row, index)| self.waiting.push(row.at, index));
        }
    }

    fn rank(&self, row: &Row, now: Millis) -> Millis {
        match row.state {
            _ if row.failures > 0 => FAILING + Millis::from(row.failures),
            None => UNKNOWN,
            Some(_) if row.state_at(now) == State::Missing => MISSING,
            // A grain is wide enough to keep neighbours together.
            Some(_) => UNKNOWN + 1 + row.fresh_until / self.grain,
        }
    }

    pub fn make_ready(&mut self, index: u32, now: Millis) {
        let (row, rank) = (self.rows[index as usize], self.rank(&self.rows[index as usize], now));
        if (row.phase, row.at) != (Phase::Ready, rank) {
            self.requeue(index, now);
        }
    }

    /// Makes a key ready, also one that is ready already but whose reasons have changed.
    pub fn requeue(&mut self, index: u32, now: Millis) {
        let rank = self.rank(&self.rows[index as usize], now);
        let row = &mut self.rows[index as usize];
        (row.phase, row.at) = (Phase::Ready, rank);
        self.enqueue(index, now);
    }

    /// Makes ready the rows whose wait ended at `until` or before.
    pub fn promote(&mut self, until: Millis) {
        while self.waiting.first().is_some_and(|at| at <= until)
            && let Some((at, index)) = self.waiting.pop()
        {
            let waits = |row: &Row| matches!(row.phase, Phase::Waiting | Phase::BackingOff) && row.at == at;
            if self.rows.get(index as usize).is_some_and(waits) {
                self.make_ready(index, until);
            }
        }
    }

    pub fn next_deadline(&self) -> Millis {
        self.waiting.first().unwrap_or(NEVER)
    }

    pub fn any_ready(&self) -> bool {
        self.ranked.first().or(self.arrived.first()).is_some()
    }

    /// Whether a kept key is due, and is missing or stops being fresh before `instant`.
    pub fn lapses_before(&self, instant: Millis) -> bool {
        self.ranked.first().is_some_and(|rank| rank <= UNKNOWN + 1 + instant / self.grain)
    }

    /// Puts up to `most` due rows in flight. With `kept_first`, kept keys go before those that apps asked for.
    /// Keys that fail get a batch of their own, so that a slow one delays no other.
    pub fn take(&mut self, most: usize, kept_first: bool) -> Vec<u32> {
        let mut taken = Vec::new();
        for (is_ranked, below) in [(kept_first, FAILING), (!kept_first, FAILING), (true, Millis::MAX)] {
            let queue = if is_ranked { &mut self.ranked } else { &mut self.arrived };
            let most = if below > FAILING && !taken.is_empty() { 0 } else { most };
            while taken.len() < most
                && queue.first().is_some_and(|at| at < below)
                && let Some((at, index)) = queue.pop()
            {
                let is_current = |row: &&mut Row| {
                    row.phase == Phase::Ready && if is_ranked { row.at == at } else { row.failures == 0 }
                };
                if let Some(row) = self.rows.get_mut(index as usize).filter(is_current) {
                    row.phase = Phase::InFlight;
                    taken.push(index);
                }
            }
        }
        taken
    }

    /// Drops what is known of a key, so that it is inspected again.
    pub fn forget(&mut self, index: u32) {
        let row = &mut self.rows[index as usize];
        if row.phase != Phase::Done {
            row.forget();
            if row.phase != Phase::InFlight {
                self.make_ready(index, 0);
            }
        }
    }
}
