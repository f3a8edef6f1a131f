//! Sorts the rows or items of one reply out among the ids that were asked for.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use super::cell::parse_uuid;
use crate::{daemon::config::Shape, model::Loaded};

/// The largest value, in bytes.
const MAX_VALUE: usize = 64 << 20;

pub struct Batch<'a> {
    ids: &'a [&'a str],
    /// A value is an array of all the rows of its id.
    many: bool,
    slots: HashMap<Cow<'a, [u8]>, usize>,
    /// Each id that repeats an earlier one, and that one.
    repeats: Vec<(usize, usize)>,
    loose: Option<HashSet<String>>,
    answers: Vec<Option<Loaded>>,
    /// A row is written here and then copied, so that each value is allocated once and at its size.
    scratch: Vec<u8>,
}

pub enum Owner {
    Id(usize),
    /// The origin took an id for another, such as `007` for 7 or `abc` for `ABC`. Ids are exact, so the row is nobody's.
    Lookalike,
    /// Nothing like it was asked for.
    Stray,
}

impl<'a> Batch<'a> {
    pub fn new(ids: &'a [&'a str], shape: &Shape) -> Self {
        let (mut slots, mut repeats) = (HashMap::with_capacity(ids.len()), Vec::new());
        for (slot, id) in ids.iter().enumerate() {
            let first = *slots.entry(exact(id.as_bytes())).or_insert(slot);
            if first != slot {
                repeats.push((slot, first));
            }
        }
        let answers = vec![None; ids.len()];
        Self { ids, many: *shape == Shape::Rows, slots, repeats, loose: None, answers, scratch: Vec::new() }
    }

    pub fn owner(&mut self, id: &[u8]) -> Owner {
        // A CHAR(n) column pads its values.
        let slot = self.slots.get(&*exact(id)).or_else(|| self.slots.get(id.trim_ascii_end()));
        if let Some(&slot) = slot {
            return Owner::Id(slot);
        }
        let asked = self.loose.get_or_insert_with(|| self.ids.iter().map(|id| loose(id)).collect());
        if asked.contains(&loose(&String::from_utf8_lossy(id))) { Owner::Lookalike } else { Owner::Stray }
    }

    /// Adds a row to the id in `slot`. `write` says whether there was a value, or why the row is bad.
    pub fn add(&mut self, slot: usize, write: impl FnOnce(&mut Vec<u8>) -> Result<bool, String>) {
        let Some(answer) = self.answers.get_mut(slot) else { return };
        let row = &mut self.scratch;
        row.clear();
        let held = if let Some(Loaded::Found(rows)) = answer { rows.bytes().len() } else { 0 };
        *answer = Some(match (answer.take(), write(row)) {
            (Some(Loaded::Failed(reason)), _) | (_, Err(reason)) => Loaded::Failed(reason),
            _ if held + row.len() > MAX_VALUE => {
                Loaded::Failed(format!("the value is larger than {} MiB", MAX_VALUE >> 20))
            }
            (None, Ok(false)) => Loaded::NotFound,
            (None, Ok(true)) if self.many => Loaded::Found([b"[", &row[..], b"]"].concat().into()),
            (None, Ok(true)) => Loaded::Found(row.clone().into()),
            (Some(Loaded::Found(rows)), Ok(_)) if self.many => {
                let mut rows = rows.into_bytes();
                rows.pop();
                rows.push(b',');
                rows.extend_from_slice(row);
                rows.push(b']');
                Loaded::Found(rows.into())
            }
            (Some(_), Ok(_)) => Loaded::Failed("more than one row has this id; `value: rows` stores them all".into()),
        });
    }

    /// The answers. With a `failure`, an id that got no row has failed for that reason.
    pub fn finish(mut self, failure: Option<&str>) -> Vec<Loaded> {
        for (slot, first) in self.repeats {
            self.answers[slot] = self.answers[first].clone();
        }
        let absent = || match failure {
            Some(reason) => Loaded::Failed(reason.into()),
            None if self.many => Loaded::Found("[]".into()),
            None => Loaded::NotFound,
        };
        self.answers.into_iter().map(|answer| answer.unwrap_or_else(absent)).collect()
    }
}

/// A UUID is the same in either letter case. Every other id is its bytes.
fn exact(id: &[u8]) -> Cow<'_, [u8]> {
    let capital_uuid = id.len() == 36 && id.iter().any(u8::is_ascii_uppercase) && parse_uuid(id).is_some();
    if capital_uuid { id.to_ascii_lowercase().into() } else { id.into() }
}

fn loose(id: &str) -> String {
    id.trim().trim_start_matches(['0', '+']).to_lowercase()
}
