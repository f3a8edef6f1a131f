//! Looking into the text of a query, far enough to tell a placeholder from a string or a comment.

use super::settings::Backend;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    /// A word or a number, text with its quotes, a name with its braces, or one other character.
    pub text: &'a str,
    /// Its offset in the query.
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn end(self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it is this keyword or sign.
    pub fn is(self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_word(self) -> bool {
        self.text.bytes().all(in_word)
    }

    /// The name in `{name}`.
    pub fn braced(self) -> Option<&'a str> {
        self.text.strip_prefix('{')?.strip_suffix('}')
    }

    /// The name of a column or a table, without its quotes.
    pub fn identifier(self) -> Option<&'a str> {
        let is_bare = self.is_word() && !self.text.starts_with(|c: char| c.is_ascii_digit());
        (is_bare || self.text.starts_with(['"', '`'])).then(|| self.text.trim_matches(['"', '`']))
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Whether the query as a whole, and not just a subquery, has a `LIMIT`.
pub fn is_limited(tokens: &[Token<'_>]) -> bool {
    let mut depth = 0;
    tokens.iter().any(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0 && (token.is("LIMIT") || token.is("FETCH"))
    })
}

/// All of `text` but its spaces and comments.
pub fn tokens<'a>(text: &'a str, backend: &Backend) -> Vec<Token<'a>> {
    let (bytes, mysql) = (text.as_bytes(), *backend == Backend::MySql);
    let past = |from: usize, end: &[u8], escapes: bool| {
        let mut at = from;
        while at < bytes.len() && !bytes[at..].starts_with(end) {
            at += if escapes && bytes[at] == b'\\' { 2 } else { 1 };
        }
        bytes.len().min(at + end.len())
    };
    let past_word = |from: usize| from + bytes[from..].iter().take_while(|&&byte| in_word(byte)).count();
    let (mut tokens, mut start) = (Vec::new(), 0);
    while start < bytes.len() {
        let (end, is_token) = match bytes[start..] {
            [b'-', b'-', ..] => (past(start, b"\n", false), false),
            [b'#', ..] if mysql => (past(start, b"\n", false), false),
            [b'/', b'*', ..] => (past(start + 2, b"*/", false), false),
            [b'E' | b'e', b'\'', ..] if *backend == Backend::Postgres => (past(start + 2, b"'", true), true),
            [b'$', ..] if *backend == Backend::Postgres && bytes.get(past_word(start + 1)) == Some(&b'$') => {
                let opened = past_word(start + 1) + 1;
                (past(opened, &bytes[start..opened], false), true)
            }
            [quote @ (b'\'' | b'"' | b'`'), ..] => (past(start + 1, &[quote], mysql && quote != b'`'), true),
            [b'{', ..] if bytes.get(past_word(start + 1)) == Some(&b'}') => (past_word(start + 1) + 1, true),
            _ => (past_word(start).max(start + 1), !bytes[start].is_ascii_whitespace()),
        };
        tokens.extend(is_token.then(|| Token { text: &text[start..end], start }));
        start = end;
    }
    tokens
}
