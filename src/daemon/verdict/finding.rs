//! One thing that is not well, in the service or in one group.

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::kind::{Kind, Level};
use crate::{
    daemon::{config::GroupConfig, scheduler::Affected, words},
    model::Millis,
};

/// Nothing in it is a secret or a cached value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub level: Level,
    /// What sets it apart from others of its kind, such as the name of an origin or of a list. Never an id.
    pub subject: String,
    /// How many keys, ids or lists it is about.
    pub count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The cause.
    pub detail: String,
    /// A few of its keys, each whole.
    pub keys: Vec<String>,
    /// It is about ids that have no row, which `/api/no-row` lists in full.
    pub no_row: bool,
    pub deadlines: Vec<Deadline>,
    pub next_step: String,
    pub command: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadline {
    /// Words that a time can follow.
    pub what: String,
    pub at: Millis,
}

impl Deadline {
    pub fn words(&self, now: Millis, zone: Option<Tz>) -> String {
        format!(
            "{} {}, at {}.",
            self.what,
            words::from_now(self.at, now),
            words::instant(self.at - self.at % 1000, zone)
        )
    }
}

impl Finding {
    /// What passes in a moment has nothing to run, and gets no line of its own on the page or in the log.
    pub fn is_lasting(&self) -> bool {
        self.level != Level::Warming || self.command.is_some()
    }

    pub(super) fn new(kind: Kind, level: Level, detail: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            kind,
            level,
            subject: String::new(),
            count: 1,
            group: None,
            detail: detail.into(),
            keys: Vec::new(),
            no_row: false,
            deadlines: Vec::new(),
            next_step: next_step.into(),
            command: None,
        }
    }

    /// One that should be over in a moment.
    pub(super) fn passing(kind: Kind, detail: impl Into<String>) -> Self {
        Self::new(kind, Level::Warming, detail, "Wait a moment.")
    }

    pub(super) fn about(self, subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..self }
    }

    pub(super) fn of_ids_with_no_row(self) -> Self {
        Self { no_row: true, ..self }
    }

    pub(super) fn counting(self, count: usize) -> Self {
        Self { count, ..self }
    }

    /// Takes the arguments of `keepwarm`.
    pub(super) fn run(self, arguments: &[&str]) -> Self {
        Self { command: Some(words::command(["keepwarm"].iter().chain(arguments).copied())), ..self }
    }

    pub(super) fn due(mut self, what: &str, at: Option<Millis>) -> Self {
        self.deadlines.extend(at.map(|at| Deadline { what: what.into(), at }));
        self
    }

    /// Says how long these keys have left.
    pub(super) fn threatening(self, keys: &Affected) -> Self {
        self.due("The next key goes stale", keys.stale_at).due("The first stale key will be gone", keys.gone_at)
    }

    /// Names the keys of `ids`, and gives the command that explains the first.
    pub(super) fn naming(self, group: &GroupConfig, ids: &[String]) -> Self {
        let keys: Vec<String> = ids.iter().take(5).map(|id| group.spec.key.key(id)).collect();
        match keys.first() {
            Some(first) => Self { keys: keys.clone(), ..self.run(&["explain", first]) },
            None => self,
        }
    }

    /// Counts and names these keys, and says how long they have left.
    pub(super) fn of_keys(self, group: &GroupConfig, keys: &Affected) -> Self {
        self.counting(keys.count).naming(group, &keys.ids).threatening(keys)
    }
}
