//! Why a key is foreign, in as much detail as its remedy needs. It fits in a byte.

use crate::{format::Foreign, model::Encoding};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ForeignKind {
    /// Another Redis type than the group's.
    OtherType,
    TooLarge,
    /// A language's own serialisation, such as a pickle.
    Serialised,
    NotEnvelope,
    Envelope,
    NotJson,
    /// The key holds a bare integer.
    Integer,
    /// The origin gives one.
    LoadedInteger,
    /// The app's value is of another kind than the one that was loaded.
    Mismatch,
    /// There is no key, but the app keeps foreign values here or at most keys of the group.
    Expected,
}

impl From<Foreign> for ForeignKind {
    fn from(why: Foreign) -> Self {
        match why {
            Foreign::Encoding(Encoding::Pickle | Encoding::Java | Encoding::Php | Encoding::Ruby) => Self::Serialised,
            Foreign::Encoding(_) => Self::OtherType,
            Foreign::TooLarge => Self::TooLarge,
            Foreign::NotEnvelope => Self::NotEnvelope,
            Foreign::Envelope => Self::Envelope,
            Foreign::NotJson => Self::NotJson,
            Foreign::Integer => Self::Integer,
            Foreign::Expected(_) => Self::Expected,
        }
    }
}
