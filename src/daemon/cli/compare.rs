//! How a stored value differs from the one that we would write, member by member. Pure.

use std::collections::{HashMap, HashSet};

use crate::{
    daemon::json::{Level, string},
    model::{Format, TimeFormat},
};

/// Anything nested deeper is compared as text.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    OnlyStored,
    OnlyLoaded,
    /// What each side has there, such as "a string".
    Form(&'static str, &'static str),
    /// Only we have the member, and it is null. Some apps leave out a member when it is null.
    NullLeftOut,
    Value,
}

impl Change {
    /// Whether the app might fail to read our value.
    pub fn is_format(&self) -> bool {
        *self != Self::Value
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OnlyStored => f.write_str("only in Redis"),
            Self::OnlyLoaded | Self::NullLeftOut => f.write_str("only from the origin"),
            Self::Form(stored, loaded) => write!(f, "{stored} in Redis but {loaded} from the origin"),
            Self::Value => f.write_str("differs"),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Difference<'a> {
    /// A JSON pointer, with `*` for any item of an array.
    pub path: String,
    pub change: Change,
    pub stored: Option<&'a [u8]>,
    pub loaded: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct Comparison<'a> {
    pub differences: Vec<Difference<'a>>,
    /// The paths that both sides have.
    pub shared: HashSet<String>,
}

pub fn compare<'a>(format: &Format, stored: &'a [u8], loaded: &'a [u8]) -> Comparison<'a> {
    let mut found = Comparison::default();
    let json =
        |bytes: &'a [u8]| std::str::from_utf8(bytes.trim_ascii()).ok().filter(|text| Level::parse(text).is_some());
    let change = match (json(stored), json(loaded)) {
        (Some(stored), Some(loaded)) => {
            found.walk(String::new(), stored, loaded, 0);
            found.differences.retain(|difference| !is_about_expiry(format, difference));
            return found;
        }
        _ if stored == loaded => return found,
        (None, None) => Change::Value,
        (stored, loaded) => Change::Form(stored.map_or("not JSON", kind), loaded.map_or("not JSON", kind)),
    };
    found.differences.push(Difference { path: String::new(), change, stored: Some(stored), loaded: Some(loaded) });
    found
}

/// An envelope's times differ at each write.
fn is_about_expiry(format: &Format, Difference { path, change, .. }: &Difference<'_>) -> bool {
    match format {
        Format::Envelope => {
            matches!((&**path, change), ("/expire_at" | "/loaded_at", Change::Value) | ("/loaded_at", _))
        }
        Format::Custom(envelope) if *path == member("", &envelope.expiry_field) => match change {
            // Jackson writes a LocalDateTime as an array, and also reads this form.
            Change::Form("an array", _) => envelope.time == TimeFormat::IsoLocal,
            change => *change == Change::Value,
        },
        _ => false,
    }
}

pub fn member(path: &str, name: &str) -> String {
    format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"))
}

impl<'a> Comparison<'a> {
    fn note(&mut self, path: String, change: Change, stored: Option<&'a str>, loaded: Option<&'a str>) {
        let (stored, loaded) = (stored.map(str::as_bytes), loaded.map(str::as_bytes));
        self.differences.push(Difference { path, change, stored, loaded });
    }

    fn walk(&mut self, path: String, stored: &'a str, loaded: &'a str, depth: usize) {
        self.shared.insert(path.clone());
        let open = |json| Level::parse(json).filter(|_| depth < MAX_DEPTH);
        let change = match (open(stored), open(loaded)) {
            (Some(Level::Object(theirs)), Some(Level::Object(ours))) => {
                let mut unmatched: HashMap<_, _> = ours.iter().cloned().collect();
                for (name, stored) in theirs {
                    match unmatched.remove(&name) {
                        Some(loaded) => self.walk(member(&path, &name), stored, loaded, depth + 1),
                        None => self.note(member(&path, &name), Change::OnlyStored, Some(stored), None),
                    }
                }
                for (name, loaded) in ours.into_iter().filter(|(name, _)| unmatched.contains_key(name)) {
                    let change = if loaded == "null" { Change::NullLeftOut } else { Change::OnlyLoaded };
                    self.note(member(&path, &name), change, None, Some(loaded));
                }
                None
            }
            (Some(Level::Array(theirs)), Some(Level::Array(ours))) => {
                for (stored, loaded) in theirs.iter().zip(&ours) {
                    self.walk(format!("{path}/*"), stored, loaded, depth + 1);
                }
                (theirs.len() != ours.len()).then_some(Change::Value)
            }
            _ => scalars(stored, loaded),
        };
        if let Some(change) = change {
            self.note(path, change, Some(stored), Some(loaded));
        }
    }
}

fn scalars(stored: &str, loaded: &str) -> Option<Change> {
    let unpadded = |number: &'_ str| match number.contains('.') && !number.contains(['e', 'E']) {
        true => number.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => number.to_owned(),
    };
    let forms = match (kind(stored), kind(loaded)) {
        _ if stored == loaded => return None,
        ("null", _) | (_, "null") => None,
        ("a number", "a number") if unpadded(stored) == unpadded(loaded) => return None,
        ("a number", "a number") => epoch_unit(stored).zip(epoch_unit(loaded)),
        ("a string", "a string") if string(stored) == string(loaded) => return None,
        ("a string", "a string") => {
            string(stored).and_then(|it| time_form(&it)).zip(string(loaded).and_then(|it| time_form(&it)))
        }
        kinds => Some(kinds),
    };
    Some(forms.filter(|(a, b)| a != b).map_or(Change::Value, |(a, b)| Change::Form(a, b)))
}

fn kind(json: &str) -> &'static str {
    match json.as_bytes().first() {
        Some(b'{') => "an object",
        Some(b'[') => "an array",
        Some(b'"') => "a string",
        Some(b't' | b'f') => "a boolean",
        Some(b'n') => "null",
        _ => "a number",
    }
}

/// The unit in which `number` would be an instant of this century.
fn epoch_unit(number: &str) -> Option<&'static str> {
    match number.parse::<u64>().ok()? {
        946_684_800..4_102_444_800 => Some("epoch_s"),
        946_684_800_000..4_102_444_800_000 => Some("epoch_ms"),
        _ => None,
    }
}

/// The `time_format` of text that is a time.
pub fn time_form(text: &str) -> Option<&'static str> {
    let (_, rest) = chrono::NaiveDate::parse_and_remainder(text, "%F").ok()?;
    match rest.as_bytes() {
        [] => Some("a date"),
        [b'T', ..] if rest.contains(['Z', '+', '-']) => Some("rfc3339"),
        [b'T', ..] => Some("iso_local"),
        [b' ', _, _, b':', ..] => Some("datetime_local"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(stored: &str, loaded: &str) -> Vec<String> {
        let found = compare(&Format::Plain { json: true }, stored.as_bytes(), loaded.as_bytes());
        found.differences.iter().map(|found| format!("{} {}", found.path, found.change)).collect()
    }

    #[test]
    fn spelling_and_order_are_no_difference() {
        assert_eq!(lines(r#" {"a": 19.9, "b": "\u6c34", "c": [20]}"#, r#"{"c":[20.00],"b":"水","a":19.90}"#), [""; 0]);
    }

    #[test]
    fn each_difference_is_named_at_its_path() {
        for (stored, loaded, line) in [
            ("1234567890123456788", "1234567890123456789", " differs"),
            ("100", "1", " differs"),
            (r#"{"a/b":1}"#, "{}", "/a~1b only in Redis"),
            (r#"[{"a":null}]"#, r#"[{"a":1}]"#, "/*/a differs"),
            ("[1]", "[1,2]", " differs"),
            (r#"{"a":"1"}"#, r#"{"a":1}"#, "/a a string in Redis but a number from the origin"),
            ("1798859045", "1798859045000", " epoch_s in Redis but epoch_ms from the origin"),
            (
                r#""2027-01-02 03:04:05""#,
                r#""2027-01-02T03:04:05Z""#,
                " datetime_local in Redis but rfc3339 from the origin",
            ),
            ("<p>", "{}", " not JSON in Redis but an object from the origin"),
        ] {
            assert_eq!(lines(stored, loaded), [line]);
        }
    }

    #[test]
    fn deep_nesting_is_compared_without_running_out_of_stack() {
        let nest = |core| format!("{}{core}{}", "[".repeat(20_000), "]".repeat(20_000));
        assert_eq!(lines(&nest(1), &nest(2)).len(), 1);
    }
}
