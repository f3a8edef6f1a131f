//! What a group publishes about itself. Pages and metrics read this, and never Redis.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Millis, State};

/// How many ids are named for each state.
const EXAMPLES: usize = 20;

/// Keys by state, with the first few ids of each state but `fresh`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    counts: [usize; State::ALL.len()],
    examples: [Vec<String>; State::ALL.len()],
    names_all_not_found: bool,
}

impl Tally {
    /// One that names every id that has no row, since each of them is a mistake to fix in a list.
    pub fn naming_all_not_found() -> Self {
        Self { names_all_not_found: true, ..Self::default() }
    }

    pub fn add<'a>(&mut self, state: State, id: impl FnOnce() -> &'a str) {
        self.counts[state as usize] += 1;
        let always = self.names_all_not_found && state == State::NotFound;
        if always || (state != State::Fresh && self.examples[state as usize].len() < EXAMPLES) {
            self.examples[state as usize].push(id().to_owned());
        }
    }

    pub fn count(&self, state: State) -> usize {
        self.counts[state as usize]
    }

    pub fn examples(&self, state: State) -> &[String] {
        &self.examples[state as usize]
    }

    pub fn total(&self) -> usize {
        self.counts.iter().sum()
    }

    /// How many keys are neither fresh nor known not to exist.
    pub fn cold(&self) -> usize {
        State::ALL.into_iter().filter(|state| !state.is_warm()).map(|state| self.count(state)).sum()
    }
}

impl Serialize for Tally {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            listed: usize,
            keys: BTreeMap<State, usize>,
            examples: BTreeMap<State, &'a [String]>,
        }
        let keys = State::ALL.into_iter().map(|state| (state, self.count(state))).collect();
        let examples =
            State::ALL.into_iter().map(|state| (state, self.examples(state))).filter(|(_, ids)| !ids.is_empty());
        Shown { listed: self.total(), keys, examples: examples.collect() }.serialize(serializer)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Snapshot {
    /// When it was taken. This and the other instants are on Redis's clock.
    pub at: Millis,
    #[serde(flatten)]
    pub tally: Tally,
    /// Keys that have not been looked at yet. They count as missing.
    pub unknown: usize,
    /// Keys that have been stale or missing for longer than a cutover or the app's delete explains.
    pub overdue: usize,
    /// Keys whose last load failed.
    pub failing: usize,
    /// Keys that are due and wait for the origin.
    pub backlog: usize,
    /// Fills that are still to be loaded again.
    pub unconfirmed: usize,
    /// Keys that a run to completion has finished with.
    #[serde(skip)]
    pub done: usize,
    /// The earliest end of freshness among the keys that should have a value.
    pub soonest_expiry: Option<Millis>,
    /// Fresh keys by the twentieth of `ttl` that they have left.
    pub time_left: [usize; 20],
    pub paused: bool,
    /// Redis evicts the group's keys, or refuses writes for lack of memory.
    pub memory_pressure: bool,
    /// How long the last cutover took to reach every key, or has taken so far.
    pub flip_lag: Option<Millis>,
    /// The ids that left the list at this cutover have been reloaded and confirmed.
    #[serde(skip)]
    pub settled_cutover: Millis,
    /// The newest comes last.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// When it last happened.
    pub at: Millis,
    pub message: String,
    /// How many times a key met it.
    pub count: u64,
    pub example_id: String,
    #[serde(skip)]
    pub(super) logged_at: Millis,
}
