//! CSV and its kin.

use std::io::Read;

use csv::{Position, ReaderBuilder, StringRecord};

use super::{
    table::{self, HEADER_ROWS, TopRow},
    text::{bare, lines},
};
use crate::daemon::lists::listing::{Collector, Listing};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is looked for in this many bytes.
const TOP: usize = 1 << 20;
/// A row is held in memory, at up to nine times its size.
const LONGEST_ROW: u64 = 4 << 20;
/// A last row of our own. The csv crate forgives a quote that is never closed, which swallows it.
const END: &str = "\0";

#[derive(Clone, Copy)]
struct Layout {
    delimiter: u8,
    /// How many rows come before this one.
    index: usize,
    width: usize,
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// The first rows, as each delimiter would split them.
fn top_rows(text: &str) -> Vec<TopRow<Layout>> {
    let top = &text.as_bytes()[..text.floor_char_boundary(TOP)];
    let split = |delimiter| {
        reader(top, delimiter).into_records().take(HEADER_ROWS).flatten().enumerate().map(move |(index, row)| {
            let cells = row.iter().map(bare).enumerate().filter(|(_, cell)| !cell.is_empty());
            let cells = cells.map(|(column, cell)| (column, cell.to_owned())).collect();
            TopRow { at: Layout { delimiter, index, width: row.len() }, cells }
        })
    };
    let mut rows: Vec<_> = DELIMITERS.into_iter().flat_map(split).collect();
    // Among headers with equally many names, the delimiter that also finds the unnamed columns is right.
    rows.sort_by_key(|row| std::cmp::Reverse(row.at.width));
    rows
}

pub fn parse(text: &str, names: &[String], mut ids: Collector) -> Result<Listing, String> {
    let top = top_rows(text);
    let header = table::find_header(&top, names).ok_or_else(|| table::no_such_column(&top, names))?;
    let (columns, Layout { delimiter, index, width }) = (header.columns(names)?, header.at);

    let mut reader = reader(text.as_bytes().chain(&b"\n"[..]).chain(END.as_bytes()).take(0), delimiter);
    let mut row = StringRecord::new();
    let (mut has_rows, mut short_rows, mut last_is_short) = (false, 0, false);
    let mut start = 0;
    for at in 0.. {
        reader.get_mut().set_limit(LONGEST_ROW);
        let (next, read) = (reader.position().byte() as usize, reader.read_record(&mut row));
        if reader.get_ref().limit() == 0 {
            let (place, most) = (place(text, next), LONGEST_ROW >> 20);
            return Err(format!("{place}: a row is longer than {most} MiB, or a quote is never closed"));
        }
        if !read.map_err(|error| error.to_string())? {
            return Err(format!(
                "{}: a quote is never closed; the file is cut off, or the quote is stray",
                place(text, start)
            ));
        }
        if &row[0] == END {
            break;
        }
        start = row.position().map_or(0, Position::byte) as usize;
        let Some(first) = row.iter().find(|cell| at > index && !bare(cell).is_empty()) else {
            last_is_short = false;
            continue;
        };
        has_rows = true;
        last_is_short = row.len() < width && !table::is_total(first);
        short_rows += usize::from(last_is_short);
        let cells = columns.iter().map(|&column| bare(row.get(column).unwrap_or_default()));
        // A stray delimiter moves the cells after it, so only the first of several can be trusted.
        if (columns != [0] || width == 1) && row.iter().skip(width).any(|cell| !bare(cell).is_empty()) {
            let fault = "is in a row with more cells than the header; put quotes round cells that hold a separator";
            ids.reject(&table::joined(cells), fault, || place(text, start))?;
        } else {
            table::add_row(&mut ids, cells, names, table::is_total(first), || place(text, start))?;
        }
    }
    if last_is_short && short_rows == 1 && !text.ends_with(['\n', '\r']) {
        let place = place(text, start);
        return Err(format!(
            "{place}: the file is cut off in the middle of a row; if it is whole, end it with a line break"
        ));
    }
    table::finish(ids, names, has_rows)
}

/// Names the row that the reader took up at byte `start`, which may be before blank lines.
fn place(text: &str, start: usize) -> String {
    let rest = text.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
    format!("row {}", lines(&text[..text.len() - rest.len()]).count())
}
