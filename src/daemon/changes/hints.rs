//! Which ids a change concerns.

use std::collections::HashMap;

use super::error::Missing;
use crate::{
    daemon::{config::ChangesConfig, origin::Cell},
    model::LONGEST_ID,
};

/// With more ids than this in one place, every listed key is reloaded and the ids are dropped.
pub const MOST_IDS: usize = 100_000;

/// An id here has every part, and one that is empty stands for any value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// Each with whether its row may be new.
    pub ids: HashMap<String, bool>,
    /// Any row may have changed.
    pub all: bool,
}

/// What a row says of one part of its id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Text(String),
    /// The table has no column for it.
    Any,
    /// NULL, or something else that no id has.
    Null,
    /// The stream has left its column out.
    Omitted,
}

impl Part {
    /// A `CHAR(n)` column pads its values.
    pub fn text(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes).map(|text| text.trim_end_matches(' ')) {
            Ok(text) if (1..=LONGEST_ID).contains(&text.len()) => Self::Text(text.into()),
            _ => Self::Null,
        }
    }

    pub fn of_cell(cell: &Cell<'_>) -> Self {
        let mut id = Vec::new();
        if cell.id(&mut id) == Ok(true) { Self::text(&id) } else { Self::Null }
    }
}

/// `None` if no key can have these parts.
pub fn id_of(parts: &[Part]) -> Option<String> {
    let texts = parts.iter().map(|part| match part {
        Part::Text(text) if parts.len() == 1 || !text.contains(':') => Some(&**text),
        Part::Any => Some(""),
        _ => None,
    });
    Some(texts.collect::<Option<Vec<_>>>()?.join(":"))
}

impl Hints {
    pub fn everything() -> Self {
        Self { ids: HashMap::new(), all: true }
    }

    pub fn one(id: String) -> Self {
        Self { ids: HashMap::from([(id, true)]), all: false }
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty() && !self.all
    }

    pub fn inserted(&mut self, row: &[Part]) {
        self.add(row, true);
    }

    pub fn deleted(&mut self, row: &[Part]) {
        self.add(row, false);
    }

    /// A column that is left out of `after` has not changed. `before` is left out, in whole or in part, where the
    /// database does not log it; the prerequisites see to it that the id is then the same.
    pub fn updated(&mut self, before: Option<&[Part]>, mut after: Vec<Part>) {
        for (new, old) in after.iter_mut().zip(before.unwrap_or_default()).filter(|(new, _)| **new == Part::Omitted) {
            new.clone_from(old);
        }
        let moved_from = before.filter(|before| *before != after && !before.contains(&Part::Omitted));
        self.add(&after, moved_from.is_some());
        moved_from.into_iter().for_each(|before| self.add(before, false));
    }

    fn add(&mut self, row: &[Part], is_new: bool) {
        if row.contains(&Part::Omitted) || self.ids.len() >= MOST_IDS {
            *self = Self::everything();
        } else if let Some(id) = id_of(row).filter(|_| !self.all) {
            *self.ids.entry(id).or_default() |= is_new;
        }
    }
}

/// For each part of the entry's ids, the place of its column among `names`.
pub fn id_positions(entry: &ChangesConfig, names: &[&str]) -> Result<Vec<Option<usize>>, Missing> {
    let find = |wanted: &String| {
        let exact = names.iter().position(|name| name == wanted);
        exact.or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(wanted)))
    };
    let positions: Vec<_> = entry.columns.iter().map(|column| find(column.as_ref()?)).collect();
    let parts = || entry.key.parts().all().iter().zip(&entry.columns).zip(&positions);
    let names_no_listed_part =
        entry.key.is_listed() && !parts().any(|((part, _), at)| part.fixed.is_none() && at.is_some());
    let mut lacking = parts().filter(|((part, _), at)| {
        at.is_none() && (entry.needs_every_column || (names_no_listed_part && part.fixed.is_none()))
    });
    match lacking.find_map(|((_, column), _)| column.as_ref()) {
        Some(column) => Err(Missing::new(
            format!("it has no column `{column}` (it has: {})", names.join(", ")),
            "give this entry of changes the right id_column",
        )),
        None => Ok(positions),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(texts: &[&str]) -> Vec<Part> {
        let part = |text: &&str| match *text {
            "?" => Part::Omitted,
            "*" => Part::Any,
            text => Part::text(text.as_bytes()),
        };
        texts.iter().map(part).collect()
    }

    fn after_update(before: Option<&[&str]>, after: &[&str]) -> Vec<(String, bool)> {
        let mut hints = Hints::default();
        hints.updated(before.map(row).as_deref(), row(after));
        let mut ids: Vec<_> = hints.ids.into_iter().chain(hints.all.then(|| ("all".into(), false))).collect();
        ids.sort();
        ids
    }

    #[test]
    fn an_update_gives_both_ids_only_if_the_row_has_moved() {
        assert_eq!(after_update(None, &["7", "*"]), [("7:".into(), false)]);
        assert_eq!(after_update(Some(&["7", "DE"]), &["?", "?"]), [("7:DE".into(), false)]);
        assert_eq!(after_update(Some(&["7", "DE"]), &["?", "FR "]), [("7:DE".into(), false), ("7:FR".into(), true)]);
        assert_eq!(after_update(Some(&["7"]), &[""]), [("7".into(), false)]);
        assert_eq!(after_update(Some(&["?"]), &["?"]), [("all".into(), false)]);
        assert_eq!(after_update(None, &["7:8", "DE"]), []);
    }

    #[test]
    fn too_many_ids_are_dropped_for_good() {
        let mut hints = Hints::default();
        (0..MOST_IDS + 10).for_each(|id| hints.inserted(&[Part::Text(id.to_string())]));
        assert_eq!((hints.all, hints.ids.capacity()), (true, 0));
    }
}
