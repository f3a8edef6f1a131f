//! Telling how a value is serialised, and whether a loaded value is of the same kind as the app's.

use serde_json::value::RawValue;

use super::envelope::{Members, expiry_beside, members};
use crate::model::{Content, Encoding, GroupSpec, RedisType, Value};

/// What Spring caches for a null, whatever its serialiser.
pub const SPRING_NULL: &[u8; 64] =
    b"\xAC\xED\x00\x05sr\x00\x2Borg.springframework.cache.support.NullValue\0\0\0\0\0\0\0\x01\x02\0\0xp";
/// Text of up to this many bytes, such as `""`, `*` or `__NULL__`, is how apps mark an id that has no row.
const LONGEST_MARKER: usize = 16;

pub fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(bytes).is_ok()
}

pub fn encoding_of(value: &Value) -> Encoding {
    let Some(bytes) = value.as_string() else { return of_type(Some(value.kind())) };
    if let Some(members) = members(bytes) {
        let is_class =
            |name: &str| ["@class", "@type", "@c", "$type", "__class__", "_class", "py/object"].contains(&name);
        return match ["data", "value"].into_iter().find_map(|payload| expiry_beside(&members, payload)) {
            Some(_) => Encoding::Wrapped,
            None if members.keys().any(|name| is_class(name)) => Encoding::Typed,
            None => Encoding::Object,
        };
    }
    let is_text =
        || str::from_utf8(bytes).is_ok_and(|text| !text.contains(|c: char| c.is_control() && !c.is_whitespace()));
    match bytes {
        [0xAC, 0xED, 0x00, 0x05, ..] => Encoding::Java,
        [0x80, 2..=5, .., b'.'] | [b'!', 0x80, 2..=5, .., b'.'] => Encoding::Pickle,
        [0x04, 0x08, ..] | [0x00, 0x04, 0x08, ..] | [0x00, 0x11, ..] => Encoding::Ruby,
        [b'a' | b'O' | b'C' | b's' | b'i' | b'd', b':', b'0'..=b'9' | b'-', .., b';' | b'}'] => Encoding::Php,
        [0, 0, 0, 2, ..] => Encoding::Php,
        _ => match (bytes.trim_ascii_start().first(), items(bytes).as_deref()) {
            // Jackson writes `["com.example.Product",{...}]`.
            (_, Some([class, body])) if class.get().starts_with('"') && class.get().contains('.') && nests(body) => {
                Encoding::Typed
            }
            (_, Some(_)) => Encoding::Array,
            (Some(b'"'), _) if is_json(bytes) => Encoding::JsonString,
            _ if is_text() => Encoding::Text,
            _ => Encoding::Binary,
        },
    }
}

fn of_type(kind: Option<RedisType>) -> Encoding {
    match kind {
        Some(RedisType::Hash) => Encoding::Hash,
        Some(RedisType::List) => Encoding::List,
        Some(RedisType::Set) => Encoding::Set,
        Some(RedisType::Zset) => Encoding::Zset,
        Some(RedisType::String) | None => Encoding::OtherType,
    }
}

fn items(bytes: &[u8]) -> Option<Vec<&RawValue>> {
    serde_json::from_slice(bytes).ok()
}

fn nests(json: &RawValue) -> bool {
    json.get().starts_with(['{', '['])
}

/// How the app serialises its values, if `content` shows that. A short marker does not.
pub fn evidence(content: &Content) -> Option<Encoding> {
    let value = match content {
        Content::Absent => return None,
        Content::Unread(name) => return Some(of_type(RedisType::named(name))),
        Content::Value(value) => value,
    };
    let encoding = encoding_of(value);
    let is_marker = match encoding {
        Encoding::Text | Encoding::JsonString => value.bytes().len() <= LONGEST_MARKER,
        _ => [&b"{}"[..], b"[]", b"\0", SPRING_NULL].contains(&value.bytes()),
    };
    (!is_marker).then_some(encoding)
}

/// Why a loaded value must not take the place of the app's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("{0}, where this group writes {1}")]
    Encoding(Encoding, Encoding),
    #[error("JSON whose members are not those that this group writes")]
    Members,
    #[error("a collection whose numbers differ from the origin's, so the app may be counting in it; see `integers`")]
    Numbers,
}

/// Compares the app's `stored` value with the `loaded` one, which is `None` if the id has no row.
pub fn mismatch(spec: &GroupSpec, stored: &Value, loaded: Option<&Value>) -> Option<Mismatch> {
    if !spec.integers && has_own_numbers(stored, loaded) {
        return Some(Mismatch::Numbers);
    }
    let loaded = loaded?;
    if stored.kind() == RedisType::Hash {
        let names = |hash: &Value| hash.items().step_by(2).map(<[u8]>::to_vec).collect::<Vec<_>>();
        let (theirs, ours) = (names(stored), names(loaded));
        let is_unrelated = theirs.len() > 1 && theirs.iter().all(|name| ours.binary_search(name).is_err());
        return is_unrelated.then_some(Mismatch::Members);
    }
    match (stored.items().next(), loaded.items().next()) {
        (Some(theirs), Some(ours)) => strings_differ(&theirs.into(), &ours.into(), false),
        _ => strings_differ(stored, loaded, true),
    }
}

/// With `deep`, arrays are compared by their first items too.
fn strings_differ(stored: &Value, loaded: &Value, deep: bool) -> Option<Mismatch> {
    let (theirs, ours) = (encoding_of(stored), encoding_of(loaded));
    let is_json_marker = is_json(stored.bytes()) && evidence(&Content::Value(stored.clone())).is_none();
    match (theirs, ours) {
        (_, Encoding::Object | Encoding::Array | Encoding::Typed | Encoding::Wrapped) if is_json_marker => None,
        _ if theirs != ours => Some(Mismatch::Encoding(theirs, ours)),
        (Encoding::Object, _) => {
            are_unrelated(&members(stored.bytes())?, &members(loaded.bytes())?).then_some(Mismatch::Members)
        }
        (Encoding::Array, _) if deep => {
            let first = |array: &Value| Some(Value::from(items(array.bytes())?.first()?.get()));
            strings_differ(&first(stored)?, &first(loaded)?, false)
        }
        _ => None,
    }
}

/// A row may gain or lose a column. Another kind of object has nothing in common with it, or is mostly a wrapper.
fn are_unrelated(theirs: &Members<'_>, ours: &Members<'_>) -> bool {
    let extra: Vec<_> = theirs.iter().filter(|(name, _)| !ours.contains_key(*name)).collect();
    let shared = theirs.len() - extra.len();
    let wraps = extra.iter().any(|(name, json)| nests(json) || ["value", "data"].contains(&&***name));
    !ours.is_empty() && extra.len() > shared && (wraps || (shared == 0 && extra.len() > 1))
}

/// Whether a hash or a sorted set has a number that the origin does not have.
fn has_own_numbers(stored: &Value, loaded: Option<&Value>) -> bool {
    fn numbers(value: &Value) -> Vec<(&[u8], f64)> {
        let number = |text: &[u8]| str::from_utf8(text).ok()?.parse().ok().filter(|number: &f64| number.is_finite());
        let pairs = value.items().step_by(2).zip(value.items().skip(1).step_by(2));
        pairs.filter_map(|(name, text)| Some((name, number(text)?))).collect()
    }
    let ours = loaded.map(numbers).unwrap_or_default();
    let is_ours = |(name, number): &(&[u8], f64)| {
        ours.binary_search_by_key(name, |it| it.0).is_ok_and(|at| ours[at].1 == *number)
    };
    stored.kind().width() == 2 && !numbers(stored).iter().all(is_ours)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Format, TimingOptions};

    fn spec() -> GroupSpec {
        let timing = TimingOptions { ttl: 60_000, ..Default::default() }.resolve(false).unwrap();
        GroupSpec::new("p:{id}", Format::Plain { json: false }, timing)
    }

    #[test]
    fn a_row_replaces_only_another_row() {
        let row = Value::from(r#"{"id":7,"name":"Kettle"}"#);
        let replaces = |stored: &[u8]| mismatch(&spec(), &stored.into(), Some(&row)).is_none();
        for stored in [r#"{"id":7,"name":"Old","price":1}"#, r#"{"name":"Old"}"#, "{}", "null", r#""""#] {
            assert!(replaces(stored.as_bytes()), "{stored}");
        }
        for stored in [
            &br#"{"value":{"id":7},"expires":1798859045678}"#[..],
            br#"{"value":{"id":7}}"#,
            br#"{"@class":"com.x.P","id":7,"name":"Kettle"}"#,
            br#"["com.x.P",{"id":7,"name":"Kettle"}]"#,
            br#"{"Id":7,"Name":"Kettle"}"#,
            br#""{\"id\":7,\"name\":\"Kettle\"}""#,
            br#"[{"id":7,"name":"Kettle"}]"#,
            b"a:1:{s:2:\"id\";i:7;}",
            b"!\x80\x04K\x01.",
            b"\x04\x08{\x06",
            b"\x82\xa2id\x07",
            b"\x1f\x8b\x08\x00",
        ] {
            assert!(!replaces(stored), "{}", stored.escape_ascii());
        }
        assert!(mismatch(&spec(), &r#"s:6:"Kettle";"#.into(), Some(&"Kettle".into())).is_some());
        assert!(mismatch(&spec(), &r#""Kettle""#.into(), Some(&"Kettle".into())).is_some());
    }

    #[test]
    fn a_collection_is_replaced_unless_it_has_numbers_of_its_own() {
        let hash = |items: &[&str]| Value::from_items(RedisType::Hash, items).unwrap();
        let loaded = hash(&["name", "Kettle", "price", "19.90", "stock", "5"]);
        let judge = |spec: &GroupSpec, items| mismatch(spec, &hash(items), Some(&loaded));
        assert_eq!(judge(&spec(), &["name", "Old", "price", "19.9", "stock", "5"]), None);
        assert_eq!(judge(&spec(), &["name", "Kettle", "stock", "4"]), Some(Mismatch::Numbers));
        assert_eq!(judge(&spec(), &["name", "Kettle", "views", "1"]), Some(Mismatch::Numbers));
        assert_eq!(judge(&GroupSpec { integers: true, ..spec() }, &["stock", "4"]), None);
    }

    #[test]
    fn any_value_is_of_its_own_kind() {
        let pieces: [&[u8]; 14] = [
            b"{",
            b"}",
            b"[",
            b"]",
            b"\"a.b\"",
            b"\"data\"",
            b":",
            b",",
            b"1",
            b"\x80\x04",
            b".",
            b"\0\x11",
            b"a:",
            b";",
        ];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let value = Value::from(
                (0..random.usize(..9)).flat_map(|_| pieces[random.usize(..14)]).copied().collect::<Vec<_>>(),
            );
            assert_eq!(mismatch(&spec(), &value, Some(&value)), None);
            assert!(crate::format::inner_expiry(value.bytes()).is_none_or(|at| at > 0));
        }
    }
}
