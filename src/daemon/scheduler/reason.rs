//! What each reason to want a key asks of its load, and when it is satisfied.

use std::collections::HashMap;

use super::{
    database::DatabaseChanges,
    row::{Confirmation, Hindrance, Mark, Reason, Row},
};
use crate::{
    model::{Millis, NEVER},
    refresh::{Interest, Job, Outcome, Report},
    store::REQUEST_LIFE,
};

/// The most requested ids that a group works on.
const MOST_REQUESTS: usize = 100_000;
/// The most ids that are not listed and are stored as having no row.
pub(super) const MOST_MARKERS: usize = 20_000;
/// How often the records of such ids are collected.
const COLLECT_EVERY: Millis = 1000;

/// `warm` gives a key up after this many failed loads,
const MOST_FAILURES: u8 = 3;
/// or after this many attempts that met a lock or the app's writes.
const MOST_TRIES: u8 = 150;
/// It stops after this many writes of a key that the app keeps invalidating.
const MOST_WRITES: u8 = 3;
/// A confirmation or a change of a key that has no other reason is given up after this many failed loads.
const MOST_FAILED_CONFIRMATIONS: u8 = 20;

/// How many keys `warm` has done what with.
#[derive(Clone, Copy, Debug, Default)]
pub struct WarmProgress {
    pub unfinished: usize,
    /// They were still failing, locked or changing.
    pub given_up: usize,
    /// Asked of the origin and stored.
    pub loaded: usize,
    /// Only the TTL was moved.
    pub extended: usize,
}

/// What the reasons need beyond a bit in each row.
#[derive(Default)]
pub(super) struct Reasons {
    /// For each requested id, the instant from which a load will do.
    requests: HashMap<Box<str>, Millis>,
    pub database: DatabaseChanges,
    /// For all keys of `warm`, the instant from which a load will do.
    pub warm_since: Millis,
    pub warm: WarmProgress,
    /// For each unlisted id that has no row, when its marker and record are over.
    markers: HashMap<Box<str>, Millis>,
    collected_at: Millis,
}

/// What an attempt to refresh a key came to.
pub(super) struct Attempt<'a> {
    pub job: Job<'a>,
    pub report: &'a Report,
    /// The key needs nothing more for now.
    pub succeeded: bool,
}

impl Reasons {
    pub fn room_for_requests(&self) -> usize {
        MOST_REQUESTS.saturating_sub(self.requests.len())
    }

    pub fn request(&mut self, id: &str, since: Millis) {
        let known = self.requests.entry(id.into()).or_default();
        *known = since.max(*known);
    }

    /// The key is due unless it was loaded at this instant or later.
    pub fn loaded_since(&self, row: &Row, id: &str) -> Millis {
        let requested = row.has(Reason::Requested).then(|| self.requests.get(id).copied()).flatten();
        requested
            .max(row.has(Reason::Warm).then_some(self.warm_since))
            .max(self.database.loaded_since(row, id))
            .unwrap_or(0)
    }

    /// What to ask of the refresh path. The job's id is left empty.
    pub fn job(&self, row: &Row, id: &str) -> Job<'static> {
        let interest = match row.has_reason() {
            _ if row.is_kept() => Interest::Listed,
            true if self.markers.len() >= MOST_MARKERS && !self.markers.contains_key(id) => {
                Interest::UnlistedWithoutMarker
            }
            true => Interest::Unlisted,
            false => Interest::Confirmation,
        };
        let (untouched, evicted) = (row.mark == Mark::Untouched, row.hindrance == Hindrance::Eviction);
        Job { id: "", interest, loaded_since: self.loaded_since(row, id), untouched, evicted }
    }

    /// Drops the reasons that `attempt` has satisfied, or shown to be hopeless. Returns whether the key is still wanted.
    pub fn settle(&mut self, row: &mut Row, attempt: &Attempt<'_>, now: Millis) -> bool {
        let Attempt { job, report, succeeded } = *attempt;
        if row.has(Reason::Requested) {
            let since = self.requests.get(job.id).copied().unwrap_or(0);
            // A request that came during the load is not answered by it.
            if (succeeded && since <= job.loaded_since)
                || (since + REQUEST_LIFE < now && report.outcome != Outcome::Paused)
            {
                row.set(Reason::Requested, false);
                self.requests.remove(job.id);
            }
        }
        if succeeded {
            row.set(Reason::Leaving, false);
            self.database.settle(row, job.id, job.loaded_since);
        } else if !row.is_kept() && row.failures >= MOST_FAILED_CONFIRMATIONS {
            self.database.settle(row, job.id, NEVER);
        }
        if row.has(Reason::Warm) {
            let written = matches!(report.outcome, Outcome::Written | Outcome::NotFound | Outcome::Withheld);
            self.warm.loaded += usize::from(written && report.outcome != Outcome::Withheld && row.losses == 0);
            self.warm.extended += usize::from(report.outcome == Outcome::Extended);
            row.losses = row.losses.saturating_add(written.into());
            let is_hopeless = row.failures >= MOST_FAILURES || row.tries >= MOST_TRIES;
            let is_finished =
                is_hopeless || row.losses >= MOST_WRITES || (succeeded && row.confirmation != Confirmation::First);
            self.warm.given_up += usize::from(is_hopeless);
            self.warm.unfinished = self.warm.unfinished.saturating_sub(is_finished.into());
            return !is_finished;
        }
        row.has_reason() || (row.is_wanted() && row.failures < MOST_FAILED_CONFIRMATIONS)
    }

    /// Drops what is kept for the reasons of a key that is no longer to be loaded.
    pub fn abandon(&mut self, row: &mut Row, id: &str) {
        self.requests.remove(id);
        self.database.settle(row, id, NEVER);
    }

    pub fn note_marker(&mut self, id: &str, until: Millis) {
        self.markers.insert(id.into(), until);
    }

    pub fn next_collection(&self) -> Millis {
        if self.markers.is_empty() { NEVER } else { self.collected_at + COLLECT_EVERY }
    }

    /// The ids whose markers are over.
    pub fn collect_markers(&mut self, now: Millis) -> Vec<String> {
        self.collected_at = now;
        let ended = self.markers.extract_if(|_, until| *until < now).map(|(id, _)| id.into()).collect();
        if self.markers.is_empty() && self.requests.is_empty() {
            (self.markers, self.requests) = Default::default();
        }
        ended
    }
}
