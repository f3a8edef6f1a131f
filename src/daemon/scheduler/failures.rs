//! A group's latest failures, for the status page and the log.

use std::sync::Arc;

use serde::Serialize;

use crate::{model::Millis, refresh::Outcome, store::StoreError};

const KEPT: usize = 10;
/// The same failure is logged again after this.
const LOG_AGAIN: Millis = 30_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Load(Arc<str>),
    #[error("{0}")]
    MassDeletion(Arc<str>),
    #[error(transparent)]
    Redis(StoreError),
}

impl Cause {
    pub(super) fn of(outcome: &Outcome) -> Option<Self> {
        match outcome {
            Outcome::Failed(reason) => Some(Self::Load(reason.clone())),
            Outcome::MassDeletion(reason) => Some(Self::MassDeletion(reason.clone())),
            Outcome::Unreachable(error) => Some(Self::Redis(error.clone())),
            _ => None,
        }
    }

    /// The same fault can come with other numbers each time.
    fn words(&self) -> String {
        self.to_string().replace(|c: char| c.is_ascii_digit(), "")
    }
}

impl Serialize for Cause {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// When it last happened.
    pub at: Millis,
    #[serde(rename = "message")]
    pub cause: Cause,
    /// How many times a key met it.
    pub count: u64,
    pub example_id: String,
}

/// Each with when it was last logged. The newest comes last.
#[derive(Default)]
pub(super) struct Failures(Vec<(Failure, Millis)>);

impl Failures {
    /// Keeps `failure`, and says whether it is to be logged.
    pub fn add(&mut self, failure: &Failure) -> bool {
        let (failures, now, words) = (&mut self.0, failure.at, failure.cause.words());
        let known = failures.iter().position(|(known, _)| known.cause.words() == words).map(|at| failures.remove(at));
        let (before, logged_at) = known.map_or((0, 0), |(known, logged_at)| (known.count, logged_at));
        let is_recent = |logged_at: Millis| now < logged_at + LOG_AGAIN;
        let is_logged = !is_recent(logged_at) && failures.iter().filter(|(_, at)| is_recent(*at)).count() < KEPT / 2;
        if failures.len() >= KEPT {
            // Those that were logged stay, since they are what holds the log back.
            failures.remove(failures.iter().position(|(_, at)| !is_recent(*at)).unwrap_or(0));
        }
        failures.push((
            Failure { count: before + failure.count, ..failure.clone() },
            if is_logged { now } else { logged_at },
        ));
        is_logged
    }

    pub fn latest(&self) -> Vec<Failure> {
        self.0.iter().map(|(failure, _)| failure.clone()).collect()
    }
}
