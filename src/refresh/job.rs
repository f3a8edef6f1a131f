//! What is asked of the refresh path, and what it answers.

use std::sync::Arc;

use crate::{
    model::{Held, Loaded, Millis},
    policy::KeyStatus,
    store::StoreError,
};

/// Where a group's values come from.
pub trait Loader: Sync {
    /// Waits until a load may start. A value's age counts from the end of this.
    fn ready(&self) -> impl Future<Output = Result<(), StoreError>> + Send {
        async { Ok(()) }
    }

    /// One answer for each id, in order.
    fn load(&self, ids: &[&str]) -> impl Future<Output = Vec<Loaded>> + Send;

    /// How many ids one request takes.
    fn ids_per_request(&self) -> usize {
        usize::MAX
    }

    /// The origin has nothing more to do for this batch.
    fn done(&self) {}
}

/// One key to refresh if it is due.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job<'a> {
    pub id: &'a str,
    pub interest: Interest,
    /// The key is also due unless we loaded it at this instant or later.
    pub loaded_since: Millis,
    /// The key is probably as we left it. It is then not read before the load, and the commit
    /// checks it against its record. A wrong guess costs a load, never a wrong write.
    pub untouched: bool,
    /// If the key is gone, Redis evicted it and the app did not delete it.
    pub evicted: bool,
}

/// How much a key matters, which decides what is stored for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interest {
    #[default]
    Listed,
    /// Anyone may have made the id up, so "no such id" is stored only briefly.
    Unlisted,
    /// As `Unlisted`, but there is no room for one more "no such id".
    UnlistedWithoutMarker,
    /// Nobody wants the key any more. It is loaded only to confirm what we wrote.
    Confirmation,
}

/// What a caller asks for beyond the group's own policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// Overwrite foreign values.
    pub takeover: bool,
    /// Believe the origin however many ids have vanished.
    pub accept_vanishing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing was needed, or somebody else had just done it.
    NotDue,
    /// Another replica holds the key's lock.
    Busy,
    /// The app holds its own rebuild lock.
    AppLocked,
    Paused,
    /// The batch had no room for it, and the origin was not asked.
    Deferred,
    Written,
    /// The origin has no such id, and the key now says so.
    NotFound,
    /// The origin has no such id, and nothing was stored.
    Unmarked,
    /// What was loaded is not safe to write there.
    Withheld,
    /// The TTL was moved: a top-up, or `mode: extend`.
    Extended,
    /// The app's write won.
    Changed,
    LockLost,
    /// The load failed, for this reason.
    Failed(Arc<str>),
    /// The origin says that the row is gone, but it says so of too many ids to be believed.
    MassDeletion(Arc<str>),
    Unreachable(StoreError),
}

impl Outcome {
    /// Why the origin gave nothing that could be stored.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed(reason) | Self::MassDeletion(reason) => Some(reason),
            _ => None,
        }
    }

    pub(super) fn of_writing(held: Held) -> Self {
        match held {
            Held::Value => Self::Written,
            Held::NullMarker | Held::Absence => Self::NotFound,
            Held::Withheld | Held::Theirs => Self::Withheld,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub outcome: Outcome,
    /// What the key is now, where that is known.
    pub status: Option<KeyStatus>,
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, status: None }
    }
}

impl From<StoreError> for Report {
    fn from(error: StoreError) -> Self {
        Outcome::Unreachable(error).into()
    }
}
