//! How a request to an origin fails.

use std::time::Duration;

/// The kind of failure, which decides who backs off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No connection, or no login: every group on this origin is affected.
    Unreachable,
    /// The origin asked for fewer requests, perhaps saying for how long.
    Throttled(Option<Duration>),
    Timeout,
    /// One id or row may be the cause, so a smaller batch may work.
    Data,
    /// The reply is over a limit, so a smaller batch may work.
    TooLarge,
    /// Any other error or unusable reply.
    Rejected,
}

/// A whole request failed. The message holds no secret and no cached value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct OriginError {
    pub fault: Fault,
    pub message: String,
}

impl OriginError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into() }
    }

    pub fn rejected(message: impl Into<String>) -> Self {
        Self::new(Fault::Rejected, message)
    }
}

/// Why a group's requests fail, since the last one that worked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub error: OriginError,
    /// It is known not to be the fault of a few bad ids.
    pub is_confirmed: bool,
}
