//! What a read returns.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use crate::store::StoreError;

/// A value, and how it was served.
#[derive(Debug)]
#[non_exhaustive]
pub struct Served<T> {
    /// `None` if there is no such id.
    pub value: Option<Arc<T>>,
    /// Where the value came from.
    pub source: Source,
}

impl<T> Clone for Served<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), source: self.source }
    }
}

/// Where a value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The local cache.
    Local,
    /// Redis, where it was fresh.
    Redis,
    /// Redis, where it was past its `ttl`. One caller is loading it again in the background.
    Stale,
    /// The Bloom filter, which says that there is no such id.
    Filtered,
    /// This call's loader. The value is now in Redis.
    Loaded,
    /// Another caller's load, in this process or another, which this call waited for.
    Waited,
    /// This call's loader, but the value is not in Redis: Redis is down or full, the group is
    /// paused, or the key holds something other than an envelope.
    Uncached,
    /// The last value that this process saw, because no better one could be had. It may be out of date.
    LastKnown,
}

impl Source {
    /// A name for metrics and logs, such as `last_known`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Redis => "redis",
            Self::Stale => "stale",
            Self::Filtered => "filtered",
            Self::Loaded => "loaded",
            Self::Waited => "waited",
            Self::Uncached => "uncached",
            Self::LastKnown => "last_known",
        }
    }
}

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another caller's load, or a turn to load, did not come within
    /// [`max_wait`](crate::ReaderBuilder::max_wait). Over HTTP this is a 503.
    #[error("the value is not cached, and no load of it finished in time")]
    Busy,
    /// The loader failed, panicked or timed out. Callers that shared the load share its error,
    /// which `downcast_ref` turns back into the loader's own type.
    #[error("the load failed: {0}")]
    Load(Arc<dyn std::error::Error + Send + Sync>),
    /// The id is empty, too long, or could name another group's key.
    /// See [`allow_separators`](crate::ReaderBuilder::allow_separators).
    #[error("an id must have 1 to 256 bytes, and no ':', '{{' or '}}' unless separators are allowed")]
    InvalidId,
    /// Redis did not take a command. [`get`](crate::Reader::get) and
    /// [`get_many`](crate::Reader::get_many) never fail this way.
    #[error("{0}")]
    Redis(String),
    /// The settings could never work.
    #[error("{0}")]
    Settings(String),
}

impl Error {
    pub(super) fn load(cause: impl Into<Cause>) -> Self {
        Self::Load(cause.into().into())
    }

    pub(super) fn redis(error: StoreError) -> Self {
        Self::Redis(error.to_string())
    }
}

pub(super) type Answer<T> = Result<Served<T>, Error>;

/// `None` for an id that does not exist.
pub(super) type Value<T> = Option<Arc<T>>;

pub(super) trait Cacheable: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Cacheable for T {}

pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;
