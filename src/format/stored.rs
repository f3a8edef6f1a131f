//! Reading a stored value, whoever wrote it, as far as the group's settings alone can tell.

use super::{
    encoding::{SPRING_NULL, encoding_of, is_json},
    envelope::{custom_envelope, expiry_beside, inner_expiry, members, own_envelope},
};
use crate::model::{Encoding, Format, GroupSpec, Millis, NEVER, Value};

/// A value in its group's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded<'a> {
    /// `None` in a null marker.
    pub data: Option<&'a [u8]>,
    /// The logical expiry, or [`NEVER`] where the format has none.
    pub expire_at: Millis,
}

/// Why a key is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Foreign {
    #[error("{0}, which this group does not write")]
    Encoding(Encoding),
    #[error("a collection that is too large to replace safely")]
    TooLarge,
    #[error("not this group's envelope")]
    NotEnvelope,
    #[error("an envelope, where this group writes plain values")]
    Envelope,
    #[error("not JSON, where this group writes JSON")]
    NotJson,
    #[error("a bare integer, which may be a live counter")]
    Integer,
    #[error("no key, but the app keeps {0} here or at most keys of this group")]
    Expected(Encoding),
}

pub fn decode<'a>(spec: &GroupSpec, value: &'a Value) -> Result<Decoded<'a>, Foreign> {
    let bare = |data| Ok(Decoded { data, expire_at: NEVER });
    let bytes = value.bytes();
    match value.as_string() {
        _ if spec.format == Format::App => {
            return Ok(Decoded { data: Some(bytes), expire_at: inner_expiry(bytes).unwrap_or(NEVER) });
        }
        Some(bytes) if spec.null_value.as_deref() == Some(bytes) || bytes == SPRING_NULL => return bare(None),
        _ if value.kind() != spec.kind => return Err(Foreign::Encoding(encoding_of(value))),
        None => return bare(Some(bytes)),
        Some(_) if is_counter(spec, value) => return Err(Foreign::Integer),
        Some(_) => {}
    }
    // A column may hold a pickle too, but what is in one cannot be compared.
    let or_opaque = |otherwise: Option<Foreign>| match encoding_of(value) {
        opaque @ (Encoding::Pickle | Encoding::Java) => Some(Foreign::Encoding(opaque)),
        _ => otherwise,
    };
    let opened = match &spec.format {
        Format::Envelope => own_envelope(bytes),
        Format::Custom(envelope) => custom_envelope(envelope, bytes),
        format => {
            let json = *format == Format::Plain { json: true };
            let wraps = |members: &_| {
                ["data", "value"][..1 + usize::from(json)].iter().any(|name| expiry_beside(members, name).is_some())
            };
            let foreign = match members(bytes) {
                Some(members) => wraps(&members).then_some(Foreign::Envelope),
                None if is_json(bytes) => None,
                None => or_opaque(json.then_some(Foreign::NotJson)),
            };
            return foreign.map_or(bare(Some(bytes)), Err);
        }
    };
    let (data, expire_at) = opened.ok_or_else(|| or_opaque(None).unwrap_or(Foreign::NotEnvelope))?;
    Ok(Decoded { data: (data != "null").then_some(data.as_bytes()), expire_at: expire_at.clamp(0, NEVER) })
}

/// Whether `value` may be a live counter, which is never overwritten and never created.
pub fn is_counter(spec: &GroupSpec, value: &Value) -> bool {
    let digits = value.as_string().map_or(&[][..], |bytes| bytes.strip_prefix(b"-").unwrap_or(bytes));
    !spec.integers && spec.format != Format::App && !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}
