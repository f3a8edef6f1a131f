//! Words and numbers for people. Colour appears only on a terminal.

use std::{fmt::Display, io::Write as _};

use console::{Alignment, measure_text_width, pad_str, style};

pub use crate::daemon::words::{count, some_of, span};
use crate::{
    daemon::{
        scheduler::Tally,
        stderr::Stderr,
        verdict::{Kind, Level, Problem, ServiceFacts, Verdict},
        words,
    },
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

/// Up to `most` characters of somebody's bytes, with nothing in them that a terminal would obey.
pub fn printable(bytes: &[u8], most: usize) -> String {
    let mut pieces = bytes.utf8_chunks().flat_map(|chunk| {
        let text = chunk.valid().chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() });
        text.chain(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")))
    });
    let shown: String = pieces.by_ref().take(most).collect();
    if pieces.next().is_some() { format!("{shown}... ({} bytes)", bytes.len()) } else { shown }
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

/// A problem's headline and cause, on one line unless the cause has several.
pub fn headline(problem: &Problem) -> String {
    let groups = some_of(&problem.groups, problem.groups.len() + problem.more_groups);
    let parts = [&groups, &problem.summary, &problem.finding.detail].into_iter().filter(|part| !part.is_empty());
    parts.map(String::as_str).collect::<Vec<_>>().join(": ")
}

/// All of a problem, on standard error.
pub fn problem(problem: &Problem, facts: &ServiceFacts) {
    let finding = &problem.finding;
    let mut lines: Vec<String> = headline(problem).lines().map(String::from).collect();
    lines.extend((!finding.keys.is_empty()).then(|| format!("Keys: {}", finding.keys.join(", "))));
    lines.extend(finding.deadlines.iter().map(|deadline| deadline.words(facts.now, facts.zone)));
    lines.extend((!finding.next_step.is_empty()).then(|| format!("Next: {}", finding.next_step)));
    lines.extend(finding.command.iter().map(|command| format!("Run: {command}")));
    lines.push(format!("See: {}", problem.runbook));
    let text = lines.iter().map(|line| printable(line.as_bytes(), usize::MAX)).collect::<Vec<_>>().join("\n  ");
    match finding.level {
        Level::Warm => _ = writeln!(std::io::stderr(), "{} {text}", style("note:").for_stderr().bold()),
        Level::Failing => error(text),
        _ if finding.kind.means_not_warm() => error(text),
        _ => warning(text),
    }
}

/// Says whether the keys will be warm at `at`, which they are taken to be only if nothing is wrong.
pub fn coverage(verdict: &Verdict, facts: &ServiceFacts, at: Millis) {
    let at = words::instant(at, facts.zone);
    say(match verdict.level {
        Level::Warm => format!("{at} will be covered: each key lasts until then, or the running keepwarm reloads it."),
        _ if verdict.problems.iter().any(|it| it.finding.kind == Kind::NotCovered) => {
            format!("{at} will not be covered.")
        }
        _ => format!("{at} is not covered yet."),
    });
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
