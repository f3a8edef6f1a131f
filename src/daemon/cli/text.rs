//! Words and numbers for people. Colour appears only on a terminal.

use std::{fmt::Display, io::Write as _};

use console::{Alignment, measure_text_width, pad_str, style};

use crate::{
    daemon::{scheduler::Tally, stderr::Stderr},
    model::{Millis, State},
};

/// Prints a line. Unlike `println!` it does not panic when the reader has gone, as `head` does.
pub fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn error(message: impl Display) {
    let _ = Stderr.write_all(format!("{} {message}\n", style("error:").for_stderr().red().bold()).as_bytes());
}

pub fn warning(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{} {message}", style("warning:").for_stderr().yellow().bold());
}

pub fn ok(message: impl Display) {
    say(format_args!("{} {message}", style("ok:").green().bold()));
}

/// `1 key`, `50000 keys`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A span in its two largest units.
pub fn span(span: Millis) -> String {
    match span.max(0) / 1000 {
        0..10 => format!("{:.1}s", span.max(0) as f64 / 1000.0),
        s @ ..60 => format!("{s}s"),
        s @ ..3600 => format!("{}m {}s", s / 60, s % 60),
        s @ ..172_800 => format!("{}h {}m", s / 3600, s / 60 % 60),
        s => format!("{}d {}h", s / 86_400, s / 3600 % 24),
    }
}

/// Up to `most` characters of somebody's bytes, with nothing in them that a terminal would obey.
pub fn printable(bytes: &[u8], most: usize) -> String {
    let mut pieces = bytes.utf8_chunks().flat_map(|chunk| {
        let text = chunk.valid().chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() });
        text.chain(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")))
    });
    let shown: String = pieces.by_ref().take(most).collect();
    if pieces.next().is_some() { format!("{shown}... ({} bytes)", bytes.len()) } else { shown }
}

/// `a, b, c and 7 more`.
pub fn some_of(ids: &[String], total: usize) -> String {
    let shown: Vec<&str> = ids.iter().take(20).map(|id| if id.is_empty() { "its one key" } else { id }).collect();
    let more = total.saturating_sub(shown.len());
    shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// A line for each state but `fresh` that some keys are in.
pub fn name_keys(group: &str, tally: &Tally) -> Vec<String> {
    let words = [
        (State::Missing, "missing"),
        (State::Stale, "stale"),
        (State::Foreign, "foreign, and left alone (see `keepwarm explain KEY` and `keepwarm warm --takeover`)"),
        (State::NotFound, "no row"),
    ];
    let present = words.into_iter().filter(|(state, _)| tally.count(*state) > 0);
    present
        .map(|(state, words)| format!("{group}: {words}: {}", some_of(tally.examples(state), tally.count(state))))
        .collect()
}

/// The first column is set left, and the others right.
pub fn table(rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cell = |(column, text): (usize, &'_ String)| {
            pad_str(text, widths[column], if column == 0 { Alignment::Left } else { Alignment::Right }, None)
                .into_owned()
        };
        say(row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  "));
    }
}
