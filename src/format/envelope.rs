//! Putting data into a group's format, and opening envelopes.

use std::{borrow::Cow, collections::BTreeMap, ops::Range};

use serde_json::value::RawValue;

use super::time::{read_time, write_time};
use crate::model::{CustomEnvelope, Format, GroupSpec, Millis, NEVER, TimeFormat, Value};

/// Why a key that is in Redis is not fresh.
pub const EXPIRED_INSIDE: &str = "the expiry inside the value has passed, so the app takes it for expired; a longer TTL cannot help, so reload it instead";

const DATA: &[u8] = b",\"data\":";

/// What to store for `data`, or for an id that does not exist. `None` means no key at all.
pub fn encode(spec: &GroupSpec, data: Option<Value>, loaded_at: Millis, expire_at: Millis) -> Option<Value> {
    match (&spec.format, data) {
        (Format::Envelope, data) => {
            let (mut expire, mut loaded) = (itoa::Buffer::new(), itoa::Buffer::new());
            let parts: [&[u8]; 7] = [
                b"{\"expire_at\":",
                expire.format(expire_at).as_bytes(),
                b",\"loaded_at\":",
                loaded.format(loaded_at).as_bytes(),
                DATA,
                data.as_ref().map_or(b"null", Value::bytes),
                b"}",
            ];
            Some(parts.concat().into())
        }
        (_, None) => spec.null_value.clone().map(Into::into),
        (Format::Plain { .. } | Format::App, data) => data,
        (Format::Custom(envelope), Some(data)) => {
            let name = |name: &str| serde_json::Value::from(name).to_string();
            let mut out = format!("{{{}:", name(&envelope.data_field)).into_bytes();
            out.extend_from_slice(data.bytes());
            out.extend_from_slice(format!(",{}:", name(&envelope.expiry_field)).as_bytes());
            let instant = chrono::DateTime::from_timestamp_millis(expire_at).unwrap_or_default();
            write_time(instant, envelope.time, envelope.zone, &mut out);
            out.push(b'}');
            Some(out.into())
        }
    }
}

/// Where the times are, with their names, in an envelope from [`encode`]. Nothing else changes from one load of the
/// same data to the next.
pub fn times(spec: &GroupSpec, encoded: &[u8]) -> Range<usize> {
    match &spec.format {
        Format::Envelope => 0..encoded.windows(DATA.len()).position(|window| window == DATA).unwrap_or(0),
        Format::Custom(_) if spec.null_value.as_deref() != Some(encoded) => {
            encoded.iter().rposition(|&byte| byte == b',').map_or(0..0, |comma| comma..encoded.len())
        }
        _ => 0..0,
    }
}

pub(super) type Members<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

pub(super) fn members(bytes: &[u8]) -> Option<Members<'_>> {
    serde_json::from_slice(bytes).ok()
}

/// The expiry that stands beside the member `payload`, under any of its usual names. A row that has
/// such columns also has an id.
pub(super) fn expiry_beside<'a>(members: &Members<'a>, payload: &str) -> Option<&'a RawValue> {
    let is_wrapper = members.contains_key(payload) && !members.contains_key("id");
    members.iter().find(|(name, _)| is_wrapper && name.to_ascii_lowercase().contains("expir")).map(|(_, time)| *time)
}

/// The expiry that an app keeps inside a value, after which it takes the value for a miss or for stale.
pub fn inner_expiry(bytes: &[u8]) -> Option<Millis> {
    // Rails 7.1: a signature, a type, and seconds that are negative for none.
    if let [0x00, 0x11, _, rest @ ..] = bytes {
        return Some((f64::from_le_bytes(*rest.first_chunk()?) * 1000.0) as Millis).filter(|&at| at > 0);
    }
    let members = members(bytes)?;
    let time = expiry_beside(&members, "value").or_else(|| expiry_beside(&members, "data"))?.get();
    // A local time could be hours off, and a small number is a span.
    const YEAR_2001: Millis = 1_000_000_000_000;
    let as_number = |unit| time.parse::<f64>().ok().and_then(|_| read_time(time, unit, chrono_tz::UTC));
    let as_text = || chrono::DateTime::parse_from_rfc3339(time.trim_matches('"')).ok().map(|at| at.timestamp_millis());
    let readings = [as_number(TimeFormat::EpochMs), as_number(TimeFormat::EpochS), as_text()];
    readings.into_iter().flatten().find(|&at| at > YEAR_2001)
}

/// The data and the logical expiry of our own envelope, in one pass.
pub fn open_envelope<'a, Data: serde::Deserialize<'a>>(bytes: &'a [u8]) -> Option<(Data, Millis)> {
    #[derive(serde::Deserialize)]
    struct Envelope<Data> {
        expire_at: Millis,
        // Naming the function makes the member required even where `Data` is an `Option`.
        #[serde(deserialize_with = "Data::deserialize", bound = "Data: serde::Deserialize<'de>")]
        data: Data,
    }
    // serde would also read a struct from an array.
    let object = bytes.trim_ascii_start().starts_with(b"{").then_some(bytes)?;
    let envelope: Envelope<Data> = serde_json::from_slice(object).ok()?;
    Some((envelope.data, envelope.expire_at.clamp(0, NEVER)))
}

pub(super) fn own_envelope(bytes: &[u8]) -> Option<(&str, Millis)> {
    open_envelope::<&RawValue>(bytes).map(|(data, expire_at)| (data.get(), expire_at))
}

pub(super) fn custom_envelope<'a>(envelope: &CustomEnvelope, bytes: &'a [u8]) -> Option<(&'a str, Millis)> {
    let members = members(bytes)?;
    let expire_at = read_time(members.get(&*envelope.expiry_field)?.get(), envelope.time, envelope.zone)?;
    match members.get(&*envelope.data_field) {
        Some(data) => Some((data.get(), expire_at)),
        // Some JSON libraries leave out a member that is null.
        None => (members.len() == 1).then_some(("null", expire_at)),
    }
}
