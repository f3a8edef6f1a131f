//! Turns the bytes of a file, a Nacos config or an HTTP reply into ids. Pure, and may take a while.

mod archive;
mod delimited;
mod plain;
mod structured;
mod table;
mod workbook;

use super::listing::{Collector, Listing, SAVE_AS_UTF8};
use crate::daemon::config::IdPattern;

/// The largest document, in bytes.
pub const LARGEST: usize = 128 << 20;

/// What to take from a document.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The key to follow in a map.
    pub group: &'a str,
    /// The headers of a table's id columns.
    pub columns: &'a [String],
    pub sheet: Option<&'a str>,
    pub pattern: &'a IdPattern,
}

pub fn too_large() -> String {
    format!("is larger than {} MiB; leave out other columns, or split it into several lists", LARGEST >> 20)
}

/// The content decides the form, since a Nacos config or a URL has no telling name.
pub fn parse(bytes: &[u8], selection: Selection) -> Result<Listing, String> {
    if bytes.len() > LARGEST {
        return Err(too_large());
    }
    if bytes.starts_with(b"PK\x03\x04") {
        return workbook::parse(bytes, selection);
    }
    if bytes.starts_with(b"\xD0\xCF\x11\xE0") {
        return Err("is an old .xls workbook, or has a password; save it as xlsx with no password".into());
    }
    if is_too_large_as_text(bytes) {
        return Err(format!("is not UTF-8, and too large to convert; {SAVE_AS_UTF8}"));
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed && encoding != encoding_rs::UTF_8 {
        return Err(format!("is UTF-16 text that is cut off or damaged; {SAVE_AS_UTF8}"));
    }
    if text.contains('\0') {
        return Err(format!("is not text, or is UTF-16 with no byte order mark; {SAVE_AS_UTF8}"));
    }
    let start = text.trim();
    if start.is_empty() || start == "[]" {
        return Ok(Listing::default());
    }
    let ids = Collector::new(selection.pattern).ascii_only(malformed);
    let listing = match selection.columns {
        columns @ [_, ..] => delimited::parse(&text, columns, ids),
        [] if structured::is_structured(&text) => structured::parse(&text, selection.group, ids),
        [] if is_markup(start) => Err(String::new()),
        [] => plain::parse(&text, ids),
    };
    // A table's title may start with `<` too, so a table is given its chance first.
    listing.map_err(|error| if is_markup(start) { "is an HTML or XML page, not a list of ids".into() } else { error })
}

/// Each byte that is not UTF-8 becomes three.
fn is_too_large_as_text(bytes: &[u8]) -> bool {
    let may_grow = bytes.len() > LARGEST / 2 && encoding_rs::Encoding::for_bom(bytes).is_none_or(|(_, mark)| mark == 3);
    let grown = || bytes.len() + 2 * bytes.iter().filter(|byte| !byte.is_ascii()).count();
    may_grow && str::from_utf8(bytes).is_err() && grown() > LARGEST / 2 * 3
}

fn is_markup(text: &str) -> bool {
    text.starts_with('<')
}

/// A cell without the padding, invisible marks and quoting that editors and exports put round it.
fn bare(cell: &str) -> &str {
    let padding =
        |c: char| c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}');
    let cell = cell.trim_matches(padding);
    // Exports write ="007" so that a spreadsheet keeps the zeros.
    let inside = [("\"", '"'), ("=\"", '"'), ("'", '\'')]
        .into_iter()
        .find_map(|(open, close)| cell.strip_prefix(open)?.strip_suffix(close));
    inside.map_or(cell, |inside| inside.trim_matches(padding))
}

/// Lines, whether they end in LF, CRLF or CR.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}
