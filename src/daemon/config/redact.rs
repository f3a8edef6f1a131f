//! Keeps secrets out of messages about a config. A typo can put one in any place that a message quotes.

use std::sync::LazyLock;

use regex::Regex;

type Rule = (Result<Regex, regex::Error>, &'static str);

static RULES: LazyLock<[Rule; 5]> = LazyLock::new(|| {
    [
        // A value in the wrong place.
        (r#"(invalid type: [a-z ]+) ["`].*["`](, expected)"#, "$1$2"),
        // With no space after its colon, a field's name runs on into its value.
        (
            r"(?s)(unknown field `[\w<-]*)[^\w<`-].*`(, expected|, there are)",
            "$1...` (a field's name is followed by a colon and a space)$2",
        ),
        // A URL where a name was wanted.
        (r#"([("`.][a-z][a-z0-9+:]*://)\S*?([)"`]?[:,]?(?:\s|$))"#, "$1...$2"),
        // One field's line that ran on into the next's.
        (r#"(?i)((?:password|passwd|secret|secret_key|token)[:=])[^\s:]\S*?([)"`]?(?:\s|$))"#, "$1...$2"),
        (r" at line \d+ column \d+$", ""),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern), replacement))
});

pub(super) fn redacted(message: String) -> String {
    let rules = RULES.iter().filter_map(|(pattern, replacement)| Some((pattern.as_ref().ok()?, *replacement)));
    rules.fold(message, |message, (pattern, replacement)| pattern.replace_all(&message, replacement).into_owned())
}

/// Hides an unknown field that stands right after a comma in `line`: it may be the rest of a password.
pub(super) fn without_split_value(message: String, line: &str) -> String {
    let field = message.split("unknown field `").nth(1).and_then(|rest| rest.split('`').next());
    match field.filter(|field| line.contains(&format!(",{field}")) && !line.contains(&format!(",{field}: "))) {
        Some(field) => {
            message.replacen(&format!("`{field}`"), "after a comma (put quotes round a value that has one)", 1)
        }
        None => message,
    }
}
