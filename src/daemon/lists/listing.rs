//! The ids that one reading of a list gave, and the entries that were no ids.

use std::sync::Arc;

use crate::{
    daemon::config::IdPattern,
    model::{IdSet, IdSetBuilder},
};

/// The most entries in one list, repeats and bad ids included.
pub const MOST_ENTRIES: usize = 5_000_000;
/// An entry past this many bytes is no mistyped id: the document is something else.
const LONGEST_ENTRY: usize = 1 << 16;
const SAMPLES: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub ids: Arc<IdSet>,
    pub bad_ids: usize,
    /// The first few bad ids, each with its place and the fix.
    pub bad_id_samples: Vec<String>,
}

/// Sorts entries into ids and bad ids. Its errors refuse the whole list.
///
/// A `place`, such as `row 7`, is only worked out for the few entries that are reported.
pub struct Collector<'a> {
    pattern: &'a IdPattern,
    keys_per_id: usize,
    ids: IdSetBuilder,
    bad_ids: usize,
    samples: Vec<String>,
    /// The document is not UTF-8, so only its ASCII can be trusted.
    ascii_only: bool,
}

impl<'a> Collector<'a> {
    pub fn new(pattern: &'a IdPattern) -> Self {
        let keys_per_id = pattern.parts().keys_per_id();
        Self { pattern, keys_per_id, ids: IdSetBuilder::default(), bad_ids: 0, samples: Vec::new(), ascii_only: false }
    }

    pub fn ascii_only(self, ascii_only: bool) -> Self {
        Self { ascii_only, ..self }
    }

    pub fn is_id(&self, entry: &str) -> bool {
        self.pattern.check(entry).is_ok()
    }

    pub fn entries(&self) -> usize {
        self.ids.pushed() + self.bad_ids
    }

    pub fn add(&mut self, entry: &str, place: impl FnOnce() -> String) -> Result<(), String> {
        if self.ascii_only && !entry.is_ascii() {
            return Err(format!("{}: the id is not UTF-8 text; {SAVE_AS_UTF8}", place()));
        }
        match self.pattern.check(entry) {
            Ok(()) => {
                self.ids.push(entry);
                self.check_size()
            }
            Err(_) if is_grouped(entry) => {
                self.reject(entry, "has thousands separators; format the column as text", place)
            }
            Err(fault) => self.reject(entry, &fault, place),
        }
    }

    /// Counts `entry` as a bad id. `fault` follows it in a sentence.
    pub fn reject(&mut self, entry: &str, fault: &str, place: impl FnOnce() -> String) -> Result<(), String> {
        if entry.len() > LONGEST_ENTRY {
            return Err(format!("{}: an entry is longer than 64 KiB; put one id on each line", place()));
        }
        self.bad_ids += 1;
        if self.samples.len() < SAMPLES {
            self.samples.push(format!("{}: {} {fault}", place(), quoted(entry)));
        }
        self.check_size()
    }

    fn check_size(&self) -> Result<(), String> {
        match self.keys_per_id {
            _ if self.entries() > MOST_ENTRIES => Err(too_many_entries()),
            count if self.ids.pushed() * count > MOST_ENTRIES => {
                Err(format!("gives more than {MOST_ENTRIES} keys, at {count} for each id; split it into several lists"))
            }
            _ => Ok(()),
        }
    }

    pub fn finish(self) -> Result<Listing, String> {
        match self.samples.first() {
            Some(first) if self.bad_ids > self.ids.pushed() => {
                Err(format!("{} of {} entries are bad ids, so none is used; {first}", self.bad_ids, self.entries()))
            }
            _ => Ok(Listing { ids: Arc::new(self.ids.build()), bad_ids: self.bad_ids, bad_id_samples: self.samples }),
        }
    }
}

/// `100,001` and its kin.
fn is_grouped(entry: &str) -> bool {
    let groups = entry.split([',', ' ', '\'', '\u{a0}', '\u{202f}']);
    groups.clone().count() > 1
        && groups.clone().all(|group| group.parse::<u16>().is_ok())
        && groups.skip(1).all(|group| group.len() == 3)
}

pub const SAVE_AS_UTF8: &str = "save the file as \"CSV UTF-8\" or as xlsx";

pub fn too_many_entries() -> String {
    format!("has more than {MOST_ENTRIES} entries; split it into several lists")
}

/// A user's text, short and escaped, for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first few of `names`, for a message.
pub fn some_of<S: AsRef<str>>(names: &[S]) -> String {
    let shown: Vec<_> = names.iter().take(SAMPLES).map(|name| quoted(name.as_ref())).collect();
    shown.join(", ") + if names.len() > SAMPLES { " and more" } else { "" }
}
