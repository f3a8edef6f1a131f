//! The vocabulary that every other module shares. No I/O.

mod encoding;
mod ids;
mod key;
mod observed;
mod parts;
mod record;
mod secret;
mod spec;
mod value;

pub use encoding::{AppEncoding, Encoding};
pub use ids::{IdSet, IdSetBuilder, LONGEST_ID};
pub use key::KeyTemplate;
pub use observed::{Content, Expiry, Observed, digest};
pub use parts::{MOST_PARTS, Part, Parts, Placeholder};
pub use record::{Held, Record, has_rows};
pub use secret::Secret;
pub use spec::{
    AppLock, CustomEnvelope, Format, GroupSpec, LockKind, Mode, TimeFormat, Timing, TimingError, TimingOptions,
};
pub use value::{LARGEST_BATCH, LARGEST_COLLECTION, MOST_ELEMENTS, RedisType, Value};

/// Milliseconds: a span, or an instant since the Unix epoch on Redis's clock.
pub type Millis = i64;

/// Later than any real instant, and small enough to add to and to store in six bytes.
pub const NEVER: Millis = 1 << 46;

/// A span as a [`std::time::Duration`]. A negative one is empty.
pub fn duration(span: Millis) -> std::time::Duration {
    std::time::Duration::from_millis(span.max(0).unsigned_abs())
}

/// A [`std::time::Duration`] as a span.
pub fn millis(span: std::time::Duration) -> Millis {
    Millis::try_from(span.as_millis()).map_or(NEVER, |span| span.min(NEVER))
}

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

/// The instants, on either side of some moment, at which an origin's answers change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cutovers {
    /// At or before the moment, or 0.
    pub last: Millis,
    /// After the moment, or [`NEVER`].
    pub next: Millis,
}

impl Cutovers {
    pub const NONE: Self = Self { last: 0, next: NEVER };
}

/// What a reader of a key would find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Fresh,
    Stale,
    Missing,
    NotFound,
    Foreign,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Fresh, Self::Stale, Self::Missing, Self::NotFound, Self::Foreign];

    pub fn label(self) -> &'static str {
        match self {
            Self::Fresh => "fresh",
            Self::Stale => "stale",
            Self::Missing => "missing",
            Self::NotFound => "not_found",
            Self::Foreign => "foreign",
        }
    }

    /// Fresh, or known not to exist.
    pub fn is_warm(self) -> bool {
        matches!(self, Self::Fresh | Self::NotFound)
    }
}
