//! Lines and cells, as editors and exports write them.

/// A cell without the padding, invisible marks and quoting that editors and exports put round it.
pub fn bare(cell: &str) -> &str {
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
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}
