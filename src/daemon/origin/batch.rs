//! Sorts the rows or items of one reply out among the ids that were asked for.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use super::{Fault, OriginError, cell::parse_uuid, row::Row};
use crate::{
    daemon::config::{LoadConfig, Shape},
    model::{LARGEST_BATCH, LARGEST_COLLECTION, Loaded, MOST_ELEMENTS, Parts, RedisType, Value},
};

/// The largest value, in bytes.
const MAX_VALUE: usize = 64 << 20;
/// The rows of a collection may repeat its elements, so they are given more room than it has.
const MAX_ROWS: usize = 8 * LARGEST_COLLECTION;

pub struct Batch<'a> {
    ids: &'a [&'a str],
    source: &'a LoadConfig,
    slots: HashMap<Cow<'a, [u8]>, usize>,
    /// Each id that repeats an earlier one, and that one.
    repeats: Vec<(usize, usize)>,
    loose: Option<HashSet<String>>,
    drafts: Vec<Draft>,
    /// A row is written here and then copied, so that a value of one row is allocated once and at its size.
    scratch: Row,
    /// The bytes of all rows so far, and how many ids have had one.
    bytes: usize,
    begun: usize,
}

/// What an id has got so far.
#[derive(Clone, Default)]
enum Draft {
    #[default]
    NoRow,
    /// Its rows were NULL.
    Null,
    Rows(Row),
    Failed(String),
}

pub enum Owner {
    Id(usize),
    /// The origin took an id for another, such as `007` for 7 or `abc` for `ABC`. Ids are exact, so the row is nobody's.
    Lookalike,
    /// Nothing like it was asked for.
    Stray,
}

impl<'a> Batch<'a> {
    pub fn new(ids: &'a [&'a str], source: &'a LoadConfig) -> Self {
        let (mut slots, mut repeats) = (HashMap::with_capacity(ids.len()), Vec::new());
        for (slot, id) in ids.iter().enumerate() {
            let first = *slots.entry(exact(&source.parts, id.as_bytes())).or_insert(slot);
            if first != slot {
                repeats.push((slot, first));
            }
        }
        let drafts = vec![Draft::NoRow; ids.len()];
        Self { ids, source, slots, repeats, loose: None, drafts, scratch: Row::default(), bytes: 0, begun: 0 }
    }

    pub fn owner(&mut self, id: &[u8]) -> Owner {
        let parts = &self.source.parts;
        // A CHAR(n) column pads its values.
        let slot = self.slots.get(&*exact(parts, id)).or_else(|| self.slots.get(id.trim_ascii_end()));
        if let Some(&slot) = slot {
            return Owner::Id(slot);
        }
        let asked = self.loose.get_or_insert_with(|| self.ids.iter().map(|id| loose(parts, id)).collect());
        if asked.contains(&loose(parts, &String::from_utf8_lossy(id))) { Owner::Lookalike } else { Owner::Stray }
    }

    /// Adds a row to the id in `slot`. `write` says whether there was a value, or why the row is bad.
    pub fn add(&mut self, slot: usize, write: impl FnOnce(&mut Row) -> Result<bool, String>) {
        let Some(draft) = self.drafts.get_mut(slot) else { return };
        let (row, source, is_string) = (&mut self.scratch, self.source, self.source.kind == RedisType::String);
        row.clear();
        let held = if let Draft::Rows(rows) = draft { rows.size() } else { 0 };
        *draft = match (std::mem::take(draft), write(row)) {
            (Draft::Failed(reason), _) | (_, Err(reason)) => Draft::Failed(reason),
            _ if !is_string && held + row.size() > MAX_ROWS => Draft::Failed(too_large(source.kind)),
            _ if held + row.bytes().len() > MAX_VALUE => {
                Draft::Failed(format!("the value is larger than {} MiB", MAX_VALUE >> 20))
            }
            (Draft::Null | Draft::Rows(_), _) if !source.takes_many_rows() => Draft::Failed(match is_string {
                true => "more than one row has this id; `value: rows` stores them all".into(),
                false => "more than one row has this id; `value: {field: A, column: B}` gives each a field".into(),
            }),
            (Draft::Rows(rows), Ok(false)) => Draft::Rows(rows),
            (_, Ok(false)) => Draft::Null,
            (earlier, Ok(true)) => {
                let mut rows = if let Draft::Rows(rows) = earlier { rows } else { Row::default() };
                if !is_string {
                    rows.append(row);
                } else if source.value == Shape::Rows {
                    rows.open_item().push(if held == 0 { b'[' } else { b',' });
                    rows.open_item().extend_from_slice(row.bytes());
                } else {
                    rows.open_item().extend_from_slice(row.bytes());
                }
                self.bytes += row.bytes().len();
                self.begun += usize::from(held == 0);
                Draft::Rows(rows)
            }
        };
    }

    /// Fails once the rows so far show the batch to be too large, before the rest take more memory.
    pub fn check_size(&self) -> Result<(), OriginError> {
        let expected =
            if self.bytes > LARGEST_BATCH / 16 { self.bytes / self.begun.max(1) * self.ids.len() / 2 } else { 0 };
        if self.bytes.max(expected) > LARGEST_BATCH && self.ids.len() > 1 {
            return Err(OriginError::new(Fault::TooLarge, format!("the rows have over {} MiB", LARGEST_BATCH >> 20)));
        }
        Ok(())
    }

    /// The answers. With a `failure`, an id that got no row has failed for that reason.
    pub fn finish(mut self, failure: Option<&str>) -> Vec<Loaded> {
        for (slot, first) in self.repeats {
            self.drafts[slot] = self.drafts[first].clone();
        }
        let kind = self.source.kind;
        let is_array = kind == RedisType::String && self.source.value == Shape::Rows;
        let answer = |draft| match (draft, failure) {
            (Draft::Failed(reason), _) => Loaded::Failed(reason),
            (Draft::NoRow, Some(reason)) => Loaded::Failed(reason.into()),
            (Draft::NoRow, None) if is_array => Loaded::Found("[]".into()),
            (Draft::NoRow | Draft::Null, _) => Loaded::NotFound,
            (Draft::Rows(rows), _) if kind == RedisType::String => {
                let mut bytes = rows.into_bytes();
                bytes.extend(is_array.then_some(b']'));
                Loaded::Found(bytes.into())
            }
            (Draft::Rows(rows), _) => match Value::from_items(kind, &rows.items()) {
                Some(value) if value.is_too_large() => Loaded::Failed(too_large(kind)),
                value => value.map_or(Loaded::NotFound, Loaded::Found),
            },
        };
        self.drafts.into_iter().map(answer).collect()
    }
}

fn too_large(kind: RedisType) -> String {
    format!(
        "the {} has more than {MOST_ELEMENTS} elements or {} KiB, and writing it would hold Redis up; \
         load fewer rows, or split the key with parts",
        kind.name(),
        LARGEST_COLLECTION >> 10,
    )
}

/// A UUID is the same in either letter case. Every other part is its bytes.
fn exact<'i>(parts: &Parts, id: &'i [u8]) -> Cow<'i, [u8]> {
    let is_capital_uuid = |part: &[u8]| part.iter().any(u8::is_ascii_uppercase) && parse_uuid(part).is_some();
    let split = || id.splitn(parts.count(), |&byte| byte == b':');
    if id.len() < 36 || !split().any(is_capital_uuid) {
        return id.into();
    }
    let lower = split().map(|part| if is_capital_uuid(part) { part.to_ascii_lowercase() } else { part.into() });
    lower.collect::<Vec<_>>().join(&b':').into()
}

fn loose(parts: &Parts, id: &str) -> String {
    parts.split(id).map(|part| part.trim().trim_start_matches(['0', '+'])).collect::<Vec<_>>().join(":").to_lowercase()
}
