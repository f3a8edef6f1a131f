//! What text tables and workbooks share: finding the id columns, and reading down them.

use std::borrow::Cow;

use super::text::bare;
use crate::daemon::lists::listing::{Collector, Listing, SAVE_AS_UTF8, quoted, some_of};

/// The header is looked for in this many rows.
pub const HEADER_ROWS: usize = 100;

/// A row near the top: where it is, and its cells that are not blank, by column.
pub struct TopRow<At> {
    pub at: At,
    pub cells: Vec<(usize, String)>,
}

/// Whether a header cell or a sheet's name is the one asked for, whatever its case and spacing.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        bare(name).chars().filter(|c| !c.is_whitespace() && *c != '_').flat_map(char::to_lowercase)
    }
    letters(a).eq(letters(b))
}

impl<At> TopRow<At> {
    fn columns_named(&self, name: &str) -> impl Iterator<Item = usize> {
        self.cells.iter().filter(move |(_, cell)| same_name(cell, name)).map(|&(column, _)| column)
    }

    fn has(&self, name: &str) -> bool {
        self.columns_named(name).next().is_some()
    }

    /// The one column that has each of `names`.
    pub fn columns(&self, names: &[String]) -> Result<Vec<usize>, String> {
        let column = |name: &String| match self.columns_named(name).collect::<Vec<_>>()[..] {
            [column] => Ok(column),
            _ => Err(format!("has more than one column called {}; rename the others", quoted(name))),
        };
        names.iter().map(column).collect()
    }
}

/// The first of the widest rows. A title is narrower than the header, even if it has the same word.
fn widest<'a, At>(rows: impl Iterator<Item = &'a TopRow<At>>) -> Option<&'a TopRow<At>> {
    rows.min_by_key(|row| std::cmp::Reverse(row.cells.len()))
}

pub fn find_header<'a, At>(rows: &'a [TopRow<At>], names: &[String]) -> Option<&'a TopRow<At>> {
    widest(rows.iter().filter(|row| names.iter().all(|name| row.has(name))))
}

pub fn no_such_column<At>(rows: &[TopRow<At>], names: &[String]) -> String {
    let nearest = names.iter().find_map(|name| widest(rows.iter().filter(|row| row.has(name))));
    let header = nearest.or_else(|| widest(rows.iter()));
    let name = names.iter().find(|name| !header.is_some_and(|header| header.has(name))).map_or("", String::as_str);
    let cells: Vec<&str> = header.iter().flat_map(|row| &row.cells).map(|(_, cell)| &**cell).collect();
    let missing = format!("has no column {} in its first {HEADER_ROWS} rows", quoted(name));
    if !name.is_ascii() && cells.iter().any(|cell| cell.contains(char::REPLACEMENT_CHARACTER)) {
        format!("{missing}, and is not UTF-8 text; {SAVE_AS_UTF8}")
    } else {
        format!("{missing}; set `column` to one of its headers, which seem to be {}", some_of(&cells))
    }
}

/// Whether a row that starts with this cell sums up the others.
pub fn is_total(cell: &str) -> bool {
    let label = bare(cell).trim_end_matches([':', '：']);
    ["total", "totals", "grand total", "subtotal", "合计", "总计", "小计"]
        .iter()
        .any(|total| label.eq_ignore_ascii_case(total))
}

/// The id that the cells of a row's id columns make.
pub fn joined<'a>(mut cells: impl Iterator<Item = &'a str>) -> Cow<'a, str> {
    let first = Cow::from(cells.next().unwrap_or_default());
    cells.fold(first, |id, cell| id + ":" + cell)
}

/// Takes the bare cells of the id columns in a row below the header.
pub fn add_row<'a>(
    ids: &mut Collector,
    cells: impl Iterator<Item = &'a str> + Clone,
    names: &[String],
    in_totals: bool,
    place: impl FnOnce() -> String,
) -> Result<(), String> {
    // A dash stands for no value, and exports that were joined together repeat their header.
    let is_blank = |cell: &str| cell.chars().all(|c| matches!(c, '-' | '–' | '—'));
    let mut named = cells.clone().zip(names);
    if named.clone().all(|(cell, name)| is_blank(cell) || same_name(cell, name) || (in_totals && is_total(cell))) {
        Ok(())
    } else if in_totals {
        ids.reject(&joined(cells), "is in a row of totals; delete the row", place)
    } else if let Some((_, name)) = named.find(|(cell, _)| is_blank(cell)) {
        ids.reject(
            &joined(cells),
            &format!("has nothing in column {}; fill it, or delete the row", quoted(name)),
            place,
        )
    } else {
        ids.add(&joined(cells), place)
    }
}

/// A table with rows and no ids has lost its column, which is not the same as an empty list.
pub fn finish(ids: Collector, names: &[String], has_rows: bool) -> Result<Listing, String> {
    if has_rows && ids.entries() == 0 {
        return Err(format!(
            "has rows, but column {} is empty in all of them; fill it, or delete them",
            some_of(names)
        ));
    }
    ids.finish()
}

/// Takes an entry of a list with no `column`, where a header would otherwise pass for an id.
pub fn add_headerless(ids: &mut Collector, entry: &str, place: impl FnOnce() -> String) -> Result<(), String> {
    let is_header = || {
        let last_word = entry.rsplit([' ', '_']).next().unwrap_or(entry);
        ["id", "ids", "sku", "skus"].iter().any(|word| last_word.eq_ignore_ascii_case(word))
    };
    if ids.entries() == 0 && is_header() {
        return ids.reject(entry, "looks like a header; set `column` to it, or delete it", place);
    }
    ids.add(entry, place)
}
