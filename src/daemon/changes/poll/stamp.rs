//! The time at which a row was changed, in whatever form its column has.

use chrono::{DateTime, FixedOffset, Timelike as _};

use crate::{
    daemon::{config::Backend, origin::Cell},
    model::Millis,
};

/// Epoch seconds stay below this until the year 5138, and each finer unit passed it in 1973.
const SECONDS_END: i64 = 100_000_000_000;

/// In the order in which they are tried: a `{since}` of an earlier form finds every row of a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// With its units in a second.
    Epoch(i64),
    Text,
}

impl Form {
    pub const SECONDS: Self = Self::Epoch(1);

    pub fn of(stamp: &Cell<'_>) -> Self {
        let number = match stamp {
            Cell::Int(number) => *number,
            Cell::UInt(number) => (*number).try_into().unwrap_or(0),
            Cell::Text(_) | Cell::Local(_) | Cell::Instant(_) => return Self::Text,
            _ => 0,
        };
        Self::Epoch([1, 1000, 1_000_000].into_iter().find(|unit| number / unit < SECONDS_END).unwrap_or(1_000_000_000))
    }

    /// `offset` is that of the zone in which the database reads a time.
    pub fn write(self, instant: Millis, offset: Millis, backend: &Backend) -> String {
        match (self, DateTime::from_timestamp_millis(instant), FixedOffset::east_opt((offset / 1000) as i32)) {
            (Self::Epoch(unit), ..) => (instant / 1000).saturating_mul(unit).to_string(),
            (Self::Text, Some(time), Some(zone)) => {
                let pattern = if *backend == Backend::Postgres { "%F %T%:z" } else { "%F %T" };
                time.with_timezone(&zone).format(pattern).to_string()
            }
            _ => "1970-01-02 00:00:00".into(),
        }
    }
}

/// Whether it has whole seconds only, so that a second change may have left it as it was.
pub fn is_coarse(stamp: &Cell<'_>) -> bool {
    match stamp {
        Cell::Local(time) => time.nanosecond() == 0,
        Cell::Instant(time) => time.nanosecond() == 0,
        Cell::Text(text) => !text.contains('.'),
        other => Form::of(other) == Form::SECONDS,
    }
}
