//! What is known of the app's reads of one group.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    model::{IdSet, Millis},
    refresh::{Outcome, Report},
};

/// Where a list is longer than the sample, the counts are estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadCounts {
    /// Listed keys that the app has read within `window`, and the others.
    pub read: usize,
    pub unread: usize,
    pub sampled: usize,
    pub window: Millis,
    /// For how long keys have been watched, and not one was read.
    #[serde(skip)]
    pub unread_for: Millis,
    /// Refreshes of keys that were being read, since the start.
    pub expiries_prevented: u64,
}

impl ReadCounts {
    /// Whether the app has read none of the keys for a whole window.
    pub fn none_is_read(&self) -> bool {
        self.read == 0 && self.unread_for >= self.window
    }

    /// Replicas of one shard watch the same keys, but make different refreshes.
    pub fn with_replica(self, other: Self) -> Self {
        let expiries_prevented = self.expiries_prevented.saturating_add(other.expiries_prevented);
        Self { expiries_prevented, ..std::cmp::max_by_key(self, other, |it| it.read) }
    }

    pub fn with_shard(self, other: Self) -> Self {
        Self {
            read: self.read.saturating_add(other.read),
            unread: self.unread.saturating_add(other.unread),
            sampled: self.sampled.saturating_add(other.sampled),
            window: self.window.max(other.window),
            unread_for: self.unread_for.min(other.unread_for),
            expiries_prevented: self.expiries_prevented.saturating_add(other.expiries_prevented),
        }
    }
}

#[derive(Default)]
pub struct Reads(Mutex<Known>);

#[derive(Default)]
struct Known {
    counts: Option<ReadCounts>,
    /// Those of the sample that are being read.
    read: IdSet,
    prevented: f64,
}

impl Reads {
    /// `None` before the first samples, and where Redis does not show reads.
    pub fn counts(&self) -> Option<ReadCounts> {
        let known = self.0.lock();
        known.counts.map(|counts| ReadCounts { expiries_prevented: known.prevented.round() as u64, ..counts })
    }

    pub fn set(&self, counts: Option<ReadCounts>, read: IdSet) {
        let known = &mut *self.0.lock();
        (known.counts, known.read) = (counts, read);
    }

    /// A write that is still to be confirmed is left out, so that a fill and its confirmations count once.
    pub(super) fn count_refreshes<'a>(&self, ids: impl Iterator<Item = &'a str>, reports: &[Report]) {
        let known = &mut *self.0.lock();
        let Some(counts) = known.counts.filter(|_| !known.read.is_empty()) else { return };
        let is_renewed = |report: &Report| {
            matches!(report.outcome, Outcome::Written | Outcome::Extended)
                && report.status.is_some_and(|status| !status.confirming)
        };
        let count = ids.zip(reports).filter(|(id, it)| is_renewed(it) && known.read.position(id).is_some()).count();
        known.prevented += (count * (counts.read + counts.unread)) as f64 / counts.sampled.max(1) as f64;
    }
}
