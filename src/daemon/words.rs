//! Numbers, spans and instants, as people read them.

use chrono::TimeZone as _;
use chrono_tz::Tz;

use crate::model::Millis;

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

/// `in 5m 3s`, `2h 0m ago`.
pub fn from_now(instant: Millis, now: Millis) -> String {
    if instant > now { format!("in {}", span(instant - now)) } else { format!("{} ago", span(now - instant)) }
}

/// In the config's zone, or else in UTC, and in a form that `--at` takes.
pub fn instant(instant: Millis, zone: Option<Tz>) -> String {
    let time = zone.unwrap_or_default().timestamp_millis_opt(instant).single();
    time.map(|time| time.format("%Y-%m-%d %H:%M:%S%.f %:z").to_string()).unwrap_or_default()
}

/// `a, b, c and 7 more`.
pub fn some_of(ids: &[String], total: usize) -> String {
    let shown: Vec<&str> = ids.iter().take(20).map(|id| if id.is_empty() { "its one key" } else { id }).collect();
    let more = total.saturating_sub(shown.len());
    shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// A command that can be pasted into a shell, whatever a key has in it.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = words.into_iter().map(|word| shlex::try_quote(word).unwrap_or_default());
    quoted.collect::<Vec<_>>().join(" ")
}
