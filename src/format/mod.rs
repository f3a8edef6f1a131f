//! The bytes of a cached value: how to make them, and how to tell what somebody else's are. Pure.

mod time;

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;

pub use self::time::{in_zone, write_time};
use crate::model::{CustomEnvelope, Format, GroupSpec, Millis, NEVER};

/// A value in its group's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded<'a> {
    /// `None` in a null marker.
    pub data: Option<&'a [u8]>,
    /// The logical expiry, or [`NEVER`] where the format has none.
    pub expire_at: Millis,
}

/// Why a value is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Foreign {
    #[error("another Redis type than a string")]
    OtherType,
    #[error("a JDK-serialised object")]
    JavaSerialised,
    #[error("a Python pickle")]
    Pickle,
    #[error("not this group's envelope")]
    NotEnvelope,
    #[error("an envelope, where this group writes plain values")]
    Envelope,
    #[error("not JSON, where this group writes JSON")]
    NotJson,
    #[error("a bare integer, which may be a live counter")]
    Integer,
}

/// The bytes to store for `data`, or for an id that does not exist. `None` means no key at all.
pub fn encode(
    spec: &GroupSpec,
    data: Option<impl AsRef<[u8]> + Into<Vec<u8>>>,
    loaded_at: Millis,
    expire_at: Millis,
) -> Option<Vec<u8>> {
    match (&spec.format, data) {
        (Format::Envelope, data) => {
            let data = data.as_ref().map_or(&b"null"[..], AsRef::as_ref);
            let (mut expire, mut loaded) = (itoa::Buffer::new(), itoa::Buffer::new());
            let parts: [&[u8]; 7] = [
                b"{\"expire_at\":",
                expire.format(expire_at).as_bytes(),
                b",\"loaded_at\":",
                loaded.format(loaded_at).as_bytes(),
                b",\"data\":",
                data,
                b"}",
            ];
            Some(parts.concat())
        }
        (_, None) => spec.null_value.clone(),
        (Format::Plain { .. }, data) => data.map(Into::into),
        (Format::Custom(envelope), Some(data)) => {
            let name = |name: &str| serde_json::Value::from(name).to_string();
            let mut out = format!("{{{}:", name(&envelope.data_field)).into_bytes();
            out.extend_from_slice(data.as_ref());
            out.extend_from_slice(format!(",{}:", name(&envelope.expiry_field)).as_bytes());
            let instant = chrono::DateTime::from_timestamp_millis(expire_at).unwrap_or_default();
            write_time(instant, envelope.time, envelope.zone, &mut out);
            out.push(b'}');
            Some(out)
        }
    }
}

/// Reads a stored value, whoever wrote it.
pub fn decode<'a>(spec: &GroupSpec, bytes: &'a [u8]) -> Result<Decoded<'a>, Foreign> {
    if spec.null_value.as_deref() == Some(bytes) {
        return Ok(Decoded { data: None, expire_at: NEVER });
    }
    match bytes {
        [0xAC, 0xED, 0x00, 0x05, ..] => return Err(Foreign::JavaSerialised),
        [0x80, 2..=5, .., b'.'] => return Err(Foreign::Pickle),
        _ if is_counter(spec, bytes) => return Err(Foreign::Integer),
        _ => {}
    }
    let (data, expire_at) = match &spec.format {
        Format::Envelope => own_envelope(bytes).ok_or(Foreign::NotEnvelope)?,
        Format::Custom(envelope) => custom_envelope(envelope, bytes).ok_or(Foreign::NotEnvelope)?,
        Format::Plain { json } => {
            return match members(bytes) {
                Some(members) if resembles_envelope(&members) => Err(Foreign::Envelope),
                None if *json && !is_json(bytes) => Err(Foreign::NotJson),
                _ => Ok(Decoded { data: Some(bytes), expire_at: NEVER }),
            };
        }
    };
    Ok(Decoded { data: (data != "null").then_some(data.as_bytes()), expire_at: expire_at.clamp(0, NEVER) })
}

/// Whether `bytes` may be a live counter, which is never overwritten and never created.
pub fn is_counter(spec: &GroupSpec, bytes: &[u8]) -> bool {
    let digits = bytes.strip_prefix(b"-").unwrap_or(bytes);
    !spec.integers && !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}

pub fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(bytes).is_ok()
}

type Members<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

fn members(bytes: &[u8]) -> Option<Members<'_>> {
    serde_json::from_slice(bytes).ok()
}

/// `data` beside an expiry, under any of its usual names. A row that has such columns also has an id.
fn resembles_envelope(members: &Members<'_>) -> bool {
    members.contains_key("data")
        && !members.contains_key("id")
        && members.keys().any(|name| name.to_ascii_lowercase().contains("expir"))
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

fn own_envelope(bytes: &[u8]) -> Option<(&str, Millis)> {
    open_envelope::<&RawValue>(bytes).map(|(data, expire_at)| (data.get(), expire_at))
}

fn custom_envelope<'a>(envelope: &CustomEnvelope, bytes: &'a [u8]) -> Option<(&'a str, Millis)> {
    let members = members(bytes)?;
    let expire_at = time::read_time(members.get(&*envelope.expiry_field)?.get(), envelope.time, envelope.zone)?;
    match members.get(&*envelope.data_field) {
        Some(data) => Some((data.get(), expire_at)),
        // Some JSON libraries leave out a member that is null.
        None => (members.len() == 1).then_some(("null", expire_at)),
    }
}
