//! Counts of keys, each with a few of its ids.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    model::{Millis, NEVER, State},
    policy::ForeignKind,
};

/// How many ids are named for each state,
const EXAMPLES: usize = 20;
/// and for each problem.
const NAMED: usize = 5;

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

/// What a reader of a key finds, and until when.
#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub state: State,
    pub fresh_until: Millis,
    pub expires_at: Millis,
}

/// The keys that have something in common, and how long they have left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Affected {
    pub count: usize,
    /// How many of them are stale or missing.
    pub cold: usize,
    /// The first few.
    pub ids: Vec<String>,
    /// When the first fresh one goes stale.
    pub stale_at: Option<Millis>,
    /// When Redis drops the first stale one. `None` if none of them has a TTL.
    pub gone_at: Option<Millis>,
}

impl Affected {
    pub fn add<'a>(&mut self, life: Life, id: impl FnOnce() -> &'a str) {
        let sooner = |known: &mut Option<Millis>, instant| {
            if instant < known.unwrap_or(NEVER) {
                *known = Some(instant);
            }
        };
        match life.state {
            State::Fresh => sooner(&mut self.stale_at, life.fresh_until),
            State::Stale => sooner(&mut self.gone_at, life.expires_at),
            State::Missing | State::NotFound | State::Foreign => {}
        }
        self.count += 1;
        self.cold += usize::from(matches!(life.state, State::Stale | State::Missing));
        if self.ids.len() < NAMED {
            self.ids.push(id().to_owned());
        }
    }
}

/// A group's keys, by what may be wrong with them. Keys that were not inspected are in none of these.
#[derive(Clone, Debug, Default)]
pub struct Breakdown {
    pub all: Affected,
    pub stale: Affected,
    pub missing: Affected,
    /// By why they are foreign, where that is known.
    pub foreign: BTreeMap<Option<ForeignKind>, Affected>,
    /// The rest is known only to a scheduler. These are the keys whose last load failed,
    pub failing: Affected,
    /// those that have waited some seconds for the app's lock,
    pub app_locked: Affected,
    /// and those that are due and have less than half of `refresh_ahead` left.
    pub late: Affected,
}

impl Breakdown {
    pub fn add<'a>(&mut self, life: Life, foreign: Option<ForeignKind>, id: impl Fn() -> &'a str) {
        self.all.add(life, &id);
        match life.state {
            State::Stale => self.stale.add(life, id),
            State::Missing => self.missing.add(life, id),
            State::Foreign => self.foreign.entry(foreign).or_default().add(life, id),
            State::Fresh | State::NotFound => {}
        }
    }
}
