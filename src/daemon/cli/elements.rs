//! Showing and comparing a value of any type, element by element. Pure.

use std::collections::BTreeMap;

use super::{
    compare::{Change, Comparison, Difference, compare, member, time_form},
    text,
};
use crate::model::{Format, RedisType, Value};

/// Each element's field or member, and its value or score if it has one.
fn elements(value: &Value) -> Vec<(&[u8], &[u8])> {
    let (mut items, has_pairs) = (value.items(), value.kind().width() == 2);
    std::iter::from_fn(|| Some((items.next()?, if has_pairs { items.next()? } else { &[][..] }))).collect()
}

/// Up to about `most` characters.
pub fn show(value: &Value, most: usize) -> String {
    if let Some(bytes) = value.as_string() {
        return text::printable(bytes, most);
    }
    let quoted = |item| format!("\"{}\"", text::printable(item, most).replace('"', "\\\""));
    let (mut elements, kind) = (elements(value), value.kind());
    if kind == RedisType::Zset {
        let score = |text| str::from_utf8(text).ok().and_then(|text| text.parse::<f64>().ok()).unwrap_or_default();
        elements.sort_by(|a, b| score(a.1).total_cmp(&score(b.1)));
    }
    let shown = elements.iter().map(|&(name, second)| match kind {
        RedisType::Hash => format!("{}: {}", quoted(name), quoted(second)),
        RedisType::Zset => format!("{}: {}", quoted(name), text::printable(second, most)),
        _ => quoted(name),
    });
    let mut length = 0;
    let has_room = |element: &String| {
        length += element.len();
        length - element.len() < most
    };
    let shown: Vec<String> = shown.take_while(has_room).collect();
    let more = if shown.len() < elements.len() { ", ..." } else { "" };
    format!("a {} of {}: {}{more}", kind.name(), elements.len(), shown.join(", "))
}

/// With `has_columns`, the fields of a hash are its format. Otherwise they come and go with the data, as members do.
pub fn compare_values<'a>(format: &Format, has_columns: bool, stored: &'a Value, loaded: &'a Value) -> Comparison<'a> {
    let (theirs, ours, mut found) = (elements(stored), elements(loaded), Comparison::default());
    match (stored.kind(), loaded.kind()) {
        (RedisType::String, RedisType::String) => return compare(format, stored.bytes(), loaded.bytes()),
        (a, b) if a != b => note(&mut found, String::new(), Change::Form(a.name(), b.name()), None, None),
        (RedisType::List, _) => in_turn(&mut found, theirs.iter().map(|it| it.0), ours.iter().map(|it| it.0)),
        (kind, _) => {
            let has_columns = has_columns && kind == RedisType::Hash;
            let path = |name: &[u8]| match kind {
                _ if has_columns => member("", &String::from_utf8_lossy(name)),
                RedisType::Zset => "(scores)".into(),
                _ => "(values)".into(),
            };
            let (mut only_ours, mut only_theirs) = (BTreeMap::from_iter(ours), Vec::new());
            for (name, stored) in theirs {
                match only_ours.remove(name) {
                    Some(loaded) => item(&mut found, &path(name), stored, loaded),
                    None if has_columns => note(&mut found, path(name), Change::OnlyStored, Some(stored), None),
                    None => only_theirs.push(name),
                }
            }
            if has_columns {
                for (name, loaded) in only_ours {
                    note(&mut found, path(name), Change::NullLeftOut, None, Some(loaded));
                }
            } else {
                in_turn(&mut found, only_theirs.into_iter(), only_ours.into_keys());
            }
        }
    }
    found
}

fn note<'a>(
    found: &mut Comparison<'a>,
    path: String,
    change: Change,
    stored: Option<&'a [u8]>,
    loaded: Option<&'a [u8]>,
) {
    found.differences.push(Difference { path, change, stored, loaded });
}

/// Two elements that differ in their data still show whether they have one format.
fn in_turn<'a>(
    found: &mut Comparison<'a>,
    mut stored: impl Iterator<Item = &'a [u8]>,
    mut loaded: impl Iterator<Item = &'a [u8]>,
) {
    loop {
        match (stored.next(), loaded.next()) {
            (None, None) => return,
            (Some(stored), Some(loaded)) => item(found, "/*", stored, loaded),
            (stored, loaded) => return note(found, "/*".into(), Change::Value, stored, loaded),
        }
    }
}

fn item<'a>(found: &mut Comparison<'a>, path: &str, stored: &'a [u8], loaded: &'a [u8]) {
    let form = |bytes| str::from_utf8(bytes).map_or(Some("binary"), time_form);
    let inner = compare(&Format::Plain { json: false }, stored, loaded);
    found.shared.extend(inner.shared.iter().map(String::as_str).chain([""]).map(|inner| format!("{path}{inner}")));
    for Difference { path: inner, change, stored: theirs, loaded: ours } in inner.differences {
        let change = match (change, form(stored), form(loaded)) {
            (Change::Value, Some(a), Some(b)) if a != b => Change::Form(a, b),
            (Change::Value, Some("binary"), None) => Change::Form("binary", "text"),
            (change, ..) => change,
        };
        note(found, format!("{path}{inner}"), change, theirs, ours);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_in_data_is_told_from_one_in_format() {
        use RedisType::*;
        for (kind, has_columns, stored, loaded, lines) in [
            (Hash, true, "a|19.9|b|x", "b|x|a|19.90", &[][..]),
            (Hash, true, "a|x|b|1", "a|y|c|1", &["/a differs", "/b only in Redis", "/c only from the origin"]),
            (Hash, true, "a|\"x\"", "a|x", &["/a a string in Redis but not JSON from the origin"]),
            (Hash, true, "a|1", "a|true", &["/a a number in Redis but a boolean from the origin"]),
            (
                Hash,
                true,
                "a|2027-01-02 03:04",
                "a|2027-01-02T03:04Z",
                &["/a datetime_local in Redis but rfc3339 from the origin"],
            ),
            (Hash, false, "a|x|b|x", "a|y|c|x", &["(values) differs", "/* differs"]),
            (Zset, true, "1|5|2|6", "1|7", &["(scores) differs", "/* differs"]),
            (Set, true, "t:1", "1", &["/* not JSON in Redis but a number from the origin"]),
            (List, true, r#"{"a":1}|x"#, r#"{"a":1,"b":2}|x"#, &["/*/b only from the origin"]),
        ] {
            let [stored, loaded] =
                [stored, loaded].map(|items| Value::from_items(kind, &Vec::from_iter(items.split('|'))).unwrap());
            let found = compare_values(&Format::Plain { json: false }, has_columns, &stored, &loaded).differences;
            assert_eq!(Vec::from_iter(found.iter().map(|it| format!("{} {}", it.path, it.change))), lines);
        }
    }
}
