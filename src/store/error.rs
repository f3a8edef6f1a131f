//! How talking to Redis fails.

use std::sync::Arc;

use redis::{ConnectionAddr, ErrorKind, RedisError, ServerErrorKind};

const TIMED_OUT: &str = "no answer in time";
const FULL: &str = "out of memory: it has reached 'maxmemory', and refuses writes (OOM)";

/// The message holds no secret and no cached value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Redis: {message}")]
pub struct StoreError {
    message: Arc<str>,
    code: Option<Arc<str>>,
    /// A new connection may do better.
    pub(super) redial: bool,
}

impl StoreError {
    pub(crate) fn new(message: impl Into<Arc<str>>) -> Self {
        Self { message: message.into(), code: None, redial: false }
    }

    /// keepwarm itself says no, and will again.
    pub(crate) fn refusal(message: impl Into<Arc<str>>) -> Self {
        Self { code: Some("ERR".into()), ..Self::new(message) }
    }

    pub(super) fn cannot_connect(address: &ConnectionAddr, error: RedisError) -> Self {
        Self::new(format!("cannot connect to {address}: {}", Self::from(error).message))
    }

    pub(super) fn unexpected_reply() -> Self {
        Self::new("a reply had an unexpected form")
    }

    /// The server is working, and said no.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code.as_deref(), Some("NOPERM" | "ERR" | "WRONGTYPE")) && !self.redial
    }

    /// An ACL does not allow the command or its key.
    pub(crate) fn is_denial(&self) -> bool {
        self.code.as_deref() == Some("NOPERM")
    }

    pub(crate) fn is_denial_of_key(&self) -> bool {
        self.is_denial() && self.message.contains("to access")
    }

    pub(super) fn is_from_server(&self) -> bool {
        self.code.is_some()
    }

    /// The other side closed the connection.
    pub(super) fn is_closed(&self) -> bool {
        self.redial && self.code.is_none() && &*self.message != TIMED_OUT
    }

    pub(crate) fn is_moved(&self) -> bool {
        self.code.as_deref() == Some("MOVED")
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.message.contains("'maxmemory'")
    }

    pub(super) fn is_missing_script(&self) -> bool {
        self.code.as_deref() == Some("NOSCRIPT")
    }
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        let message = match error.kind() {
            // These would quote the reply, which may be a cached value.
            ErrorKind::Parse | ErrorKind::UnexpectedReturnType => Self::unexpected_reply().message,
            _ if error.is_timeout() => TIMED_OUT.into(),
            _ => plain_words(&error.to_string()).into(),
        };
        // Before Redis 7 a script wraps the error of a command that it ran.
        let demoted = error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly) || message.contains("READONLY");
        // A service can be sharded while it runs, and a new connection finds that out.
        let redial =
            demoted || error.code() == Some("CROSSSLOT") || error.is_io_error() || error.is_unrecoverable_error();
        Self { message, code: error.code().map(Into::into), redial }
    }
}

/// A server's error, without the hash of the script that met it, and without a command's arguments.
fn plain_words(error: &str) -> &str {
    let error = error.split(", with args beginning").next().unwrap_or_default();
    // Redis 7 puts the hash after the error, and older ones before it.
    match (error.split_once(" script: "), error.split_once("(call to f_")) {
        _ if error.contains("'maxmemory'") => FULL,
        (_, Some((_, after))) => after.split_once("): ").map_or(error, |(_, words)| words),
        (Some((words, after)), _) if after.contains("@user_script") => words,
        _ => error,
    }
}

impl From<redis::ParsingError> for StoreError {
    fn from(_: redis::ParsingError) -> Self {
        Self::unexpected_reply()
    }
}
