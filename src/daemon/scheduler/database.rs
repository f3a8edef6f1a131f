//! The changes of a database that are still to be loaded.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use super::row::{Reason, Row};
use crate::model::{Millis, NEVER};

/// With more ids than this waiting, every listed key is reloaded in their place. Unlisted ids get half of the room.
pub(super) const MOST_CHANGED: usize = 200_000;
/// The time between two reloads of the whole list doubles from the first of these to the second.
const SPACINGS: (Millis, Millis) = (2000, 300_000);
/// It starts again after a time with no gap: this long, or twice the spacing.
const CALM: Millis = 60_000;
/// A failover of Redis can undo a load. It has been noticed by this long after the change.
const REMEMBERED: Millis = 300_000;

/// The instants of the oldest and the newest of some changes. A load that began at `newest` has them all.
#[derive(Clone, Copy, Debug)]
struct Span {
    oldest: Millis,
    newest: Millis,
}

impl Span {
    fn with(known: Option<Self>, since: Millis) -> Self {
        let Self { oldest, newest } = known.unwrap_or(Self { oldest: since, newest: since });
        Self { oldest: oldest.min(since), newest: newest.max(since) }
    }
}

#[derive(Default)]
pub(super) struct DatabaseChanges {
    /// For each row that has [`Reason::RowChanged`].
    rows: HashMap<Box<str>, Span>,
    /// The instant of the last change that was loaded, by a hash of the listed id.
    loaded: HashMap<u64, Millis>,
    /// A row that has [`Reason::Gap`] is due unless it was loaded since. 0 before the first gap.
    pub gap_since: Millis,
    /// The oldest gap that such rows may still be waiting for.
    oldest_gap: Option<Millis>,
    /// Gaps that came too soon after the last.
    held: Option<Span>,
    reloaded_at: Millis,
    spacing: Millis,
    /// Everything that was told by this instant has arrived.
    pub told_at: Millis,
}

impl DatabaseChanges {
    /// `false` if there is no room, and the change has become a gap.
    pub fn add(&mut self, id: &str, is_listed: bool, since: Millis) -> bool {
        let known = self.rows.get(id).copied();
        if known.is_none() && self.rows.len() >= if is_listed { MOST_CHANGED } else { MOST_CHANGED / 2 } {
            self.add_gap(since);
            return false;
        }
        self.rows.insert(id.into(), Span::with(known, since));
        true
    }

    pub fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    pub fn add_gap(&mut self, since: Millis) {
        self.held = Some(Span::with(self.held, since));
    }

    pub fn next_reload(&self) -> Millis {
        self.held.map_or(NEVER, |_| self.reloaded_at + self.spacing)
    }

    /// Whether every listed key is to be reloaded now.
    pub fn begin_reload(&mut self, now: Millis) -> bool {
        let is_time = self.next_reload() <= now;
        let Some(gaps) = self.held.take_if(|_| is_time) else { return false };
        let was_calm = now - self.reloaded_at > CALM.max(2 * self.spacing);
        self.spacing = if was_calm { SPACINGS.0 } else { (2 * self.spacing).clamp(SPACINGS.0, SPACINGS.1) };
        (self.reloaded_at, self.gap_since) = (now, self.gap_since.max(gaps.newest));
        self.oldest_gap = self.oldest_gap.or(Some(gaps.oldest));
        true
    }

    pub fn loaded_since(&self, row: &Row, id: &str) -> Option<Millis> {
        let changed = row.has(Reason::RowChanged).then(|| self.rows.get(id)).flatten().map(|span| span.newest);
        changed.max(row.has(Reason::Gap).then_some(self.gap_since))
    }

    /// The key needs no load for the changes up to `instant`. One that came during its load is not among them.
    pub fn settle(&mut self, row: &mut Row, id: &str, instant: Millis) {
        row.set(Reason::Gap, row.has(Reason::Gap) && self.gap_since > instant);
        match row.has(Reason::RowChanged).then(|| self.rows.get_mut(id)) {
            None => {}
            Some(Some(span)) if span.newest > instant => span.oldest = span.oldest.max(instant + 1),
            Some(_) => {
                row.set(Reason::RowChanged, false);
                if let Some(span) = self.rows.remove(id).filter(|_| row.has(Reason::Listed)) {
                    self.remember(id, span.newest);
                }
            }
        }
    }

    fn remember(&mut self, id: &str, since: Millis) {
        if self.loaded.len() == self.loaded.capacity() {
            self.loaded.retain(|_, known| *known > since - REMEMBERED);
            self.loaded.reserve(self.loaded.len());
        }
        self.loaded.insert(xxh3_64(id.as_bytes()), since);
    }

    /// The instant of a change or a gap that was loaded, if the key's value is now from before it again.
    pub fn undone(&self, row: &Row, id: &str, loaded_at: Millis) -> Option<Millis> {
        let is_settled = row.has(Reason::Listed) && !row.has(Reason::Gap) && !row.has(Reason::RowChanged);
        let changed = || if self.loaded.is_empty() { None } else { self.loaded.get(&xxh3_64(id.as_bytes())).copied() };
        is_settled.then(|| changed().unwrap_or(0).max(self.gap_since)).filter(|&since| loaded_at < since)
    }

    /// The instant of the oldest change that has not been loaded.
    pub fn oldest(&mut self, rows: &[Row]) -> Option<Millis> {
        self.rows.shrink_to(2 * self.rows.len() + 1000);
        self.oldest_gap = self.oldest_gap.filter(|_| rows.iter().any(|row| row.has(Reason::Gap)));
        self.rows.values().chain(&self.held).map(|span| span.oldest).chain(self.oldest_gap).min()
    }
}
