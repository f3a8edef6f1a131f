//! What Redis held for one key at one moment.

use super::{Millis, Record};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Absent,
    Bytes(Vec<u8>),
    /// A hash, a list or another type that is not a string, by its Redis name.
    OtherType(String),
}

impl Content {
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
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
