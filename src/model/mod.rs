//! The vocabulary that every other module shares. No I/O.

mod encoding;
mod ids;
mod key;
mod loaded;
mod observed;
mod parts;
mod record;
mod secret;
mod spec;
mod state;
mod time;
mod value;

pub use encoding::{AppEncoding, Encoding};
pub use ids::{Excluded, IdSet, IdSetBuilder, LONGEST_ID};
pub use key::KeyTemplate;
pub use loaded::Loaded;
pub use observed::{Content, Expiry, Observed, digest};
pub use parts::{MOST_PARTS, Part, Parts, Placeholder};
pub use record::{Held, Record, has_rows};
pub use secret::Secret;
pub use spec::{
    AppLock, CustomEnvelope, Format, GroupSpec, LockKind, Mode, TimeFormat, Timing, TimingError, TimingOptions,
};
pub use state::State;
pub use time::{Cutovers, Millis, NEVER, duration, millis};
pub use value::{LARGEST_BATCH, LARGEST_COLLECTION, MOST_ELEMENTS, RedisType, Value};
