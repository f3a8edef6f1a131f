//! Ids one per line, or separated by commas.

use super::{
    table::add_headerless,
    text::{bare, lines},
};
use crate::daemon::lists::listing::{Collector, Listing};

const COMMAS: [char; 2] = [',', '，'];
/// These separate ids too, unless `id_pattern` lets an id contain them.
const OTHER_SEPARATORS: [char; 2] = [';', '\t'];
/// This many bytes with no separator are too long for an entry.
const UNBROKEN: usize = 128 << 10;

pub fn parse(text: &str, mut ids: Collector) -> Result<Listing, String> {
    // Finding this by splitting would take many passes over the whole entry.
    let may_separate = |byte: &u8| matches!(byte, b'\n' | b'\r' | b'\t' | b' ' | b',' | b';') || !byte.is_ascii();
    if let Some(at) = text.as_bytes().chunks_exact(UNBROKEN).position(|chunk| !chunk.iter().any(may_separate)) {
        let start = at * UNBROKEN;
        ids.add(&text[start..start + UNBROKEN], || format!("line {}", lines(&text[..start]).count()))?;
    }
    if is_table(text, &ids) {
        return Err(
            "looks like a table; set `column` to the header of its id column, or put one id on each line".into()
        );
    }
    for (index, line) in lines(text).enumerate() {
        let place = || format!("line {}", index + 1);
        // Most lines have nothing to trim or to split.
        if !line.is_empty() && line.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            add_headerless(&mut ids, line, place)?;
            continue;
        }
        let line = without_comment(line, &ids);
        if is_rounded_with_comma(line) {
            ids.add(bare(line), place)?;
            continue;
        }
        for piece in line.split(COMMAS) {
            let whole = !piece.contains(OTHER_SEPARATORS) || ids.is_id(bare(piece));
            for entry in piece.split(|c| !whole && OTHER_SEPARATORS.contains(&c)).map(bare) {
                if !entry.is_empty() {
                    add_headerless(&mut ids, entry, place)?;
                }
            }
        }
    }
    ids.finish()
}

fn without_comment<'a>(line: &'a str, ids: &Collector) -> &'a str {
    let line = line.trim();
    if !line.contains('#') {
        return line;
    }
    let is_formula_error = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!"].contains(&line);
    if is_formula_error || (!line.starts_with("# ") && ids.is_id(line)) {
        return line;
    }
    let comment = line.match_indices('#').find(|&(at, _)| at == 0 || line[..at].ends_with([' ', '\t']));
    comment.map_or(line, |(at, _)| &line[..at])
}

/// `1,23457E+18`, which must not be read as the id `1` and one more.
fn is_rounded_with_comma(line: &str) -> bool {
    line.as_bytes().get(1) == Some(&b',') && line.contains("E+") && line.replacen(',', ".", 1).parse::<f64>().is_ok()
}

/// Whether the first two lines with several cells are as wide as each other, and mix words with
/// numbers. Read as a list, such a file would make ids of its names and prices.
fn is_table(text: &str, ids: &Collector) -> bool {
    let separator = |c| COMMAS.contains(&c) || OTHER_SEPARATORS.contains(&c);
    let mut rows = lines(text)
        .filter(|line| line.contains(separator))
        .map(|line| without_comment(line, ids))
        .filter(|line| line.trim_end_matches(separator).contains(separator) && !ids.is_id(line));
    let (Some(first), Some(second)) = (rows.next(), rows.next()) else { return false };
    let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
    let cells = || first.split(separator).chain(second.split(separator)).filter(|cell| !bare(cell).is_empty());
    first.matches(separator).count() == second.matches(separator).count()
        && cells().any(has_digit)
        && !cells().all(has_digit)
}
