//! One value of a row, whichever origin it came from, and its exact forms as JSON and as bytes.

use std::{borrow::Cow, io::Write as _};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use chrono_tz::Tz;
use uuid::{Uuid, fmt::Hyphenated};

use crate::{
    format::{in_zone, is_json, write_time},
    model::TimeFormat,
};

/// What is wrong with a cell, to follow "column x". It never holds the value.
pub type Flaw = &'static str;

pub const NEEDS_ZONE: Flaw =
    "has times with no zone; say which zone they are in with a top-level `timezone`, such as `timezone: UTC`";
pub const BAD_TIME: Flaw = "has a date or time that does not exist or is out of range";
pub const MALFORMED: Flaw = "has a value that is not of the column's type";

#[derive(Debug)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    /// The digits of a JSON number.
    Decimal(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// Valid JSON.
    Json(&'a str),
    Bytes(&'a [u8]),
    Uuid([u8; 16]),
    Date(NaiveDate),
    /// A date and time with no zone.
    Local(NaiveDateTime),
    Instant(DateTime<Utc>),
    Array(Vec<Cell<'a>>),
}

/// How dates and times are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub format: TimeFormat,
    pub zone: Option<Tz>,
}

impl Clock {
    pub fn counts_from_epoch(self) -> bool {
        matches!(self.format, TimeFormat::EpochMs | TimeFormat::EpochS)
    }
}

impl<'a> Cell<'a> {
    pub fn text(bytes: &'a [u8]) -> Result<Self, Flaw> {
        Ok(Self::Text(utf8(bytes)?.into()))
    }

    /// Appends the value as JSON.
    pub fn json(&self, clock: Clock, out: &mut Vec<u8>) -> Result<(), Flaw> {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
            Self::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes()),
            Self::UInt(value) => out.extend_from_slice(itoa::Buffer::new().format(*value).as_bytes()),
            Self::Float(value) if value.is_finite() => serialize(value, out),
            Self::Float(value) => Self::Double((*value).into()).json(clock, out)?,
            Self::Double(value) if value.is_finite() => serialize(value, out),
            Self::Double(value) if value.is_nan() => quote("NaN", out),
            Self::Double(value) => quote(if *value > 0.0 { "Infinity" } else { "-Infinity" }, out),
            Self::Decimal(digits) => out.extend_from_slice(digits.as_bytes()),
            Self::Text(text) => quote(text, out),
            Self::Json(json) => out.extend_from_slice(json.as_bytes()),
            Self::Bytes(bytes) => quote(&STANDARD.encode(bytes), out),
            Self::Uuid(bytes) => {
                out.push(b'"');
                write_uuid(bytes, out);
                out.push(b'"');
            }
            Self::Date(date) if clock.counts_from_epoch() => {
                Self::Local(date.and_time(NaiveTime::MIN)).json(clock, out)?;
            }
            Self::Date(date) => quote(&date.to_string(), out),
            // From wall clock to wall clock there is nothing to convert.
            Self::Local(time) if clock.format.is_local() => write_time(time.and_utc(), clock.format, Tz::UTC, out),
            Self::Local(time) => {
                Self::Instant(in_zone(*time, clock.zone.ok_or(NEEDS_ZONE)?).ok_or(BAD_TIME)?).json(clock, out)?;
            }
            Self::Instant(instant) => {
                // At the very ends of chrono's range, a zone's offset would overflow it.
                if chrono::Datelike::year(instant).abs() > 200_000 {
                    return Err(BAD_TIME);
                }
                write_time(*instant, clock.format, clock.zone.unwrap_or(Tz::UTC), out);
            }
            Self::Array(items) => {
                out.push(b'[');
                for (n, item) in items.iter().enumerate() {
                    if n > 0 {
                        out.push(b',');
                    }
                    item.json(clock, out)?;
                }
                out.push(b']');
            }
        }
        Ok(())
    }

    /// Appends the value as all that a key holds, for `value: {column: ...}`. False if it is null.
    pub fn whole(&self, clock: Clock, enveloped: bool, out: &mut Vec<u8>) -> Result<bool, Flaw> {
        match self {
            Self::Null | Self::Json("null") => return Ok(false),
            Self::Text(text) if !enveloped || is_document(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bytes(bytes) if !enveloped => out.extend_from_slice(bytes),
            Self::Json(_) => self.json(clock, out)?,
            _ => {
                let start = out.len();
                self.json(clock, out)?;
                // What is left to be a string here is a time, a UUID or the like, with nothing escaped.
                if !enveloped && out.get(start) == Some(&b'"') {
                    out.remove(start);
                    out.pop();
                }
            }
        }
        Ok(true)
    }

    /// Appends the value as an id. False if it is null.
    pub fn id(&self, out: &mut Vec<u8>) -> Result<bool, Flaw> {
        match self {
            Self::Bool(value) => out.push(b'0' + u8::from(*value)),
            Self::Double(value) => drop(write!(out, "{value}")),
            Self::Bytes(bytes) => match <&[u8; 16]>::try_from(*bytes) {
                Ok(uuid) if !bytes.iter().all(u8::is_ascii_graphic) => write_uuid(uuid, out),
                _ => out.extend_from_slice(bytes),
            },
            _ => return self.whole(Clock { format: TimeFormat::IsoLocal, zone: None }, false, out),
        }
        Ok(true)
    }
}

pub fn utf8(bytes: &[u8]) -> Result<&str, Flaw> {
    std::str::from_utf8(bytes).map_err(|_| "has text that is not valid UTF-8")
}

/// Whether `text` is a JSON object or array.
pub fn is_document(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '[']) && is_json(text.as_bytes())
}

/// Appends `text` as a JSON string.
pub fn quote(text: &str, out: &mut Vec<u8>) {
    // Most text has nothing to escape. With no early exit, this test is done many bytes at a time.
    if text.bytes().fold(false, |found, byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\')) {
        return serialize(text, out);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

fn serialize(value: &(impl serde::Serialize + ?Sized), out: &mut Vec<u8>) {
    // Writing a string or a number to a vector cannot fail.
    let _ = serde_json::to_writer(out, value);
}

fn write_uuid(bytes: &[u8; 16], out: &mut Vec<u8>) {
    out.extend_from_slice(Uuid::from_bytes(*bytes).hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
}

/// Reads only the usual form, with its four hyphens, since no other comes back from a database.
pub fn parse_uuid(text: &[u8]) -> Option<Uuid> {
    (text.len() == Hyphenated::LENGTH).then(|| Uuid::try_parse_ascii(text).ok())?
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_quoted_as_serde_would(text in "(?s).{0,40}|[ -~]{0,80}") {
            let mut out = Vec::new();
            quote(&text, &mut out);
            prop_assert_eq!(out, serde_json::to_vec(&text).unwrap());
        }
    }
}
