//! An origin's answer.

use super::{time::Millis, value::Value};

/// What an origin said about one id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loaded {
    /// What to cache. For an envelope it is a string of valid JSON.
    Found(Value),
    /// What the app built, with the TTL that it gave it.
    Built { value: Value, ttl: Option<Millis> },
    /// The app says that it has written the key by itself.
    Rewritten,
    /// The origin was not asked, because the batch had no room.
    Deferred,
    /// The origin answered, and has no such id.
    NotFound,
    /// This id could not be loaded. The reason holds no secret and no cached value.
    Failed(String),
}

impl Loaded {
    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Found(value) | Self::Built { value, .. } => Some(value),
            _ => None,
        }
    }
}
