//! Turns the bytes of a file, a Nacos config or an HTTP reply into ids. Pure, and may take a while.

mod archive;
mod delimited;
mod plain;
mod selection;
mod structured;
mod table;
mod text;
mod workbook;

pub use self::selection::Selection;
use super::listing::{Collector, Listing, SAVE_AS_UTF8};

/// The largest document, in bytes.
pub const LARGEST: usize = 128 << 20;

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
