//! What Redis held for one key at one moment.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Millis, Record, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Absent,
    Value(Value),
    /// A key that was not read, with the name of its type: the group has no use for that type, or the key is too large.
    Unread(String),
}

impl Content {
    /// The digest of no key.
    pub const ABSENT: u64 = 0;
    /// The digest of any key that was not read.
    pub const UNREAD: u64 = 1;

    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }

    /// The bytes of a string.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.value()?.as_string()
    }

    /// Recognises the content later.
    pub fn digest(&self) -> u64 {
        match self {
            Self::Unread(_) => Self::UNREAD,
            _ => digest(self.value()),
        }
    }
}

/// As [`Content::digest`], for a value or for no key.
pub fn digest(value: Option<&Value>) -> u64 {
    value.map_or(Content::ABSENT, |value| xxh3_64_with_seed(value.bytes(), value.kind() as u64))
}

/// When Redis will drop a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// The earliest that it can be: [`NEVER`](super::NEVER) without a TTL, 0 for an absent key.
    pub at: Millis,
    /// How much later it can be. `PTTL` is relative to a moment that is only known to lie
    /// between two readings of the clock.
    pub slack: Millis,
}

impl Expiry {
    pub const fn exactly(at: Millis) -> Self {
        Self { at, slack: 0 }
    }

    pub fn may_be(self, instant: Millis) -> bool {
        (self.at..=self.at + self.slack).contains(&instant)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observed {
    pub content: Content,
    pub expiry: Expiry,
    pub record: Option<Record>,
}

impl Observed {
    /// No key and no record.
    pub const NOTHING: Self = Self { content: Content::Absent, expiry: Expiry::exactly(0), record: None };
}
