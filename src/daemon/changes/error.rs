//! Why changes cannot be followed.

use std::{fmt, io};

use crate::daemon::origin::{Fault, OriginError};

/// A prerequisite that the database lacks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Missing {
    pub what: String,
    /// The statement or the edit that supplies it.
    pub fix: String,
}

impl Missing {
    pub fn new(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { what: what.into(), fix: fix.into() }
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.what, self.fix)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FollowError {
    #[error("{}", .0.iter().map(Missing::to_string).collect::<Vec<_>>().join(" Also: "))]
    Missing(Vec<Missing>),
    #[error(transparent)]
    Origin(#[from] OriginError),
    /// The server has answered a replication command with an error.
    #[error("{message} (code {code})")]
    Refused { code: String, message: String },
    #[error("the stream has a message that keepwarm cannot read")]
    Unreadable,
    #[error("the stream cannot start until the transactions that are open have ended")]
    OpenTransactions,
}

impl FollowError {
    pub fn closed() -> Self {
        OriginError::new(Fault::Unreachable, "the database closed the connection").into()
    }

    pub fn timed_out() -> Self {
        OriginError::new(Fault::Timeout, "the database does not answer").into()
    }
}

impl From<Missing> for FollowError {
    fn from(missing: Missing) -> Self {
        Self::Missing(vec![missing])
    }
}

impl From<sqlx::Error> for FollowError {
    fn from(error: sqlx::Error) -> Self {
        Self::Origin(error.into())
    }
}

impl From<io::Error> for FollowError {
    fn from(error: io::Error) -> Self {
        sqlx::Error::Io(error).into()
    }
}
