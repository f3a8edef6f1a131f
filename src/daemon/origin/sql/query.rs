//! A user's query, cut at each `{ids}`, and the ids as values to bind there.

use std::sync::Arc;

use super::sink::{Column, Kind, find};
use crate::daemon::{
    config::Backend,
    origin::{OriginError, cell::parse_uuid},
};

const PLACEHOLDER: &str = "{ids}";

/// An id may be bound in two forms and the list padded to twice its length, and SQLite takes 32,766 parameters.
const MAX_LISTED: usize = 8000;

pub struct Query {
    /// Identifies the query to a session that remembers how to run it.
    pub key: Arc<str>,
    /// The text around the placeholders.
    parts: Vec<String>,
    id_column: String,
    /// The ids are bound as one array.
    array: bool,
}

impl Query {
    /// A query that takes no ids.
    pub fn fixed(text: &str) -> Self {
        Self { key: text.into(), parts: vec![text.into()], id_column: String::new(), array: false }
    }

    pub fn parse(text: &str, backend: &Backend, id_column: &str) -> Result<Self, String> {
        let mut parts = split(text, backend);
        if parts.len() == 1 && text.contains(PLACEHOLDER) {
            return Err("{ids} stands only in quotes or in a comment; write it bare, as in `id IN ({ids})`".into());
        }
        let array = *backend == Backend::Postgres;
        if array {
            for n in 1..parts.len() {
                if let Some((before, after)) = as_array(&parts[n - 1], &parts[n]) {
                    (parts[n - 1], parts[n]) = (before, after);
                }
            }
        }
        Ok(Self { key: format!("{id_column}\0{text}").into(), parts, id_column: id_column.into(), array })
    }

    pub fn placeholders(&self) -> usize {
        self.parts.len() - 1
    }

    pub fn takes_ids(&self) -> bool {
        self.placeholders() > 0
    }

    pub fn max_ids(&self) -> usize {
        match self.placeholders() {
            0 => 1,
            _ if self.array => usize::MAX,
            count => (MAX_LISTED / count).max(1),
        }
    }

    /// The text, with what `fill` gives for each placeholder, counted from 0.
    pub fn render(&self, fill: impl Fn(usize) -> String) -> String {
        let mut text = self.parts[0].clone();
        for (n, part) in self.parts[1..].iter().enumerate() {
            text += &fill(n);
            text += part;
        }
        text
    }

    /// The text with `count` question marks for each placeholder.
    pub fn with_marks(&self, count: usize) -> String {
        self.render(|_| "?".to_owned() + &",?".repeat(count.saturating_sub(1)))
    }

    /// Refuses a query in which the server found other parameters than ours.
    pub fn check_parameters(&self, found: usize) -> Result<(), OriginError> {
        if found == self.placeholders() {
            return Ok(());
        }
        Err(OriginError::rejected("the query has a parameter such as ? or $1; only {ids} is filled in"))
    }

    /// The kind of the column that rows are matched by.
    pub fn id_kind<'a>(&self, columns: &'a [Column]) -> Result<&'a Kind, OriginError> {
        Ok(if self.takes_ids() { &columns[find(columns, &self.id_column, "id_column")?].kind } else { &Kind::Other })
    }

    /// The values for the question marks of one placeholder. Their number is a power of two, so
    /// that a few prepared statements serve batches of every size.
    pub fn list<'a>(&self, kind: &Kind, ids: &[&'a str]) -> Vec<Bound<'a>> {
        let mut list = Vec::with_capacity(ids.len().next_power_of_two());
        for &id in ids.iter().filter(|id| kind.admits(id)) {
            let number = || id.parse().map(Bound::Int).or_else(|_| id.parse().map(Bound::UInt)).ok();
            match kind {
                Kind::Integer => list.extend(number()),
                Kind::Decimal => list.push(number().unwrap_or(Bound::Text(id))),
                Kind::Bytes => {
                    list.extend(parse_uuid(id.as_bytes()).map(Bound::Uuid).into_iter().chain([Bound::Bytes(id)]))
                }
                Kind::Untyped => {
                    list.extend(number().filter(|_| Kind::Integer.admits(id)).into_iter().chain([Bound::Text(id)]))
                }
                _ => list.push(Bound::Text(id)),
            }
        }
        list.resize(list.len().next_power_of_two(), list.last().copied().unwrap_or(Bound::Null));
        list
    }
}

/// An id in the type of its column, so that the index is used and no digit is rounded away.
#[derive(Clone, Copy)]
pub enum Bound<'a> {
    Null,
    Int(i64),
    UInt(u64),
    Text(&'a str),
    Bytes(&'a str),
    Uuid(uuid::Uuid),
}

/// Cuts `text` at each placeholder that is outside quotes and comments.
fn split(text: &str, backend: &Backend) -> Vec<String> {
    let mysql = *backend == Backend::MySql;
    let bytes = text.as_bytes();
    let past = |from: usize, end: &[u8], escapes: bool| {
        let mut at = from;
        while at < bytes.len() && !bytes[at..].starts_with(end) {
            at += if escapes && bytes[at] == b'\\' { 2 } else { 1 };
        }
        at + end.len()
    };
    let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
    while at < bytes.len() {
        at = match &bytes[at..] {
            rest if rest.starts_with(PLACEHOLDER.as_bytes()) => {
                parts.push(text[start..at].to_owned());
                start = at + PLACEHOLDER.len();
                start
            }
            [b'E' | b'e', b'\'', ..] if *backend == Backend::Postgres && !ends_in_word(&bytes[..at]) => {
                past(at + 2, b"'", true)
            }
            [quote @ (b'\'' | b'"' | b'`'), ..] => past(at + 1, &[*quote], mysql && *quote != b'`'),
            [b'-', b'-', ..] => past(at, b"\n", false),
            [b'#', ..] if mysql => past(at, b"\n", false),
            [b'/', b'*', ..] => past(at + 2, b"*/", false),
            _ => at + 1,
        };
    }
    parts.push(text[start..].to_owned());
    parts
}

fn ends_in_word(text: &[u8]) -> bool {
    text.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

/// `text` without its last word, if that is `word`.
fn before_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let text = text.trim_end();
    let (before, last) = text.split_at_checked(text.len().checked_sub(word.len())?)?;
    (last.eq_ignore_ascii_case(word) && !ends_in_word(before.as_bytes())).then_some(before)
}

/// Turns the text around a list of ids into the text around an array of them.
fn as_array(before: &str, after: &str) -> Option<(String, String)> {
    let (before, rest) = (before.trim_end(), after.trim_start());
    if let (Some(before), Some(rest)) = (before.strip_suffix('['), rest.strip_prefix(']')) {
        return Some((before_word(before, "ARRAY")?.into(), rest.into()));
    }
    let before = before_word(before.strip_suffix('(').filter(|_| rest.starts_with(')'))?, "IN")?;
    let before = before_word(before, "NOT").map_or_else(|| format!("{before} = ANY("), |s| format!("{s} <> ALL("));
    Some((before, after.into()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn only_bare_placeholders_become_parameters() {
        for (backend, text, sql) in [
            (Backend::Postgres, "id in( {ids} ) -- {ids}", "id  = ANY(? ) -- {ids}"),
            (Backend::Postgres, "a NOT IN ({ids}) OR b IN ({ids})", "a  <> ALL(?) OR b  = ANY(?)"),
            (Backend::Postgres, "a = ANY(ARRAY[{ids}]) OR min({ids})", "a = ANY(?) OR min(?)"),
            (Backend::Postgres, r"'\' E'\'{ids}' /* it's */ {ids}", r"'\' E'\'{ids}' /* it's */ ?"),
            (Backend::MySql, "'it\\'s' # it's\n id IN ({ids})", "'it\\'s' # it's\n id IN (?)"),
        ] {
            assert_eq!(Query::parse(text, &backend, "id").unwrap().with_marks(1), sql);
        }
        assert!(Query::parse("id IN ('{ids}')", &Backend::MySql, "id").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn splitting_loses_no_text(text in r#"(\{ids\}|['"`\\#é e\n()\[\]]|--|/\*|\*/|IN|ARRAY){0,24}"#) {
            for backend in [Backend::Postgres, Backend::MySql] {
                prop_assert_eq!(&split(&text, &backend).join(PLACEHOLDER), &text);
                let _ = Query::parse(&text, &backend, "id");
            }
        }
    }
}
