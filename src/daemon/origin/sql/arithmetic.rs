//! Whole-number arithmetic after `LIMIT` or `OFFSET`, such as `20 * ({page} - 1)`. MySQL takes none there, and
//! SQLite would take a page `abc` or `0` for the first, so it is worked out here.

use super::sink::Kind;
use crate::{
    daemon::config::sql_text::Token,
    model::{Parts, Placeholder},
};

/// Anything longer is left to the database.
const MOST_TOKENS: usize = 64;

#[derive(Debug)]
pub enum Expression {
    Number(i64),
    Value(Placeholder),
    Operation(Box<[Self; 2]>, fn(i64, i64) -> Option<i64>),
}

impl Expression {
    /// The expression that `tokens` start with, and how many of them it takes.
    pub fn parse(tokens: &[Token<'_>], parts: &Parts) -> Option<(Self, usize)> {
        let first = &tokens[..tokens.len().min(MOST_TOKENS)];
        let mut rest = first;
        let expression = Self::sum(&mut rest, parts)?;
        let taken = first.len() - rest.len();
        let ends = |next: &Token<'_>| {
            matches!(next.text, ")" | "," | ";") || (next.is_word() && !next.is("DIV") && !next.is("MOD"))
        };
        tokens.get(taken).is_none_or(ends).then_some((expression, taken))
    }

    fn sum(rest: &mut &[Token<'_>], parts: &Parts) -> Option<Self> {
        let mut sum = Self::product(rest, parts)?;
        loop {
            let operation = match () {
                () if skip(rest, "+") => i64::checked_add,
                () if skip(rest, "-") => i64::checked_sub,
                () => return Some(sum),
            };
            sum = Self::Operation([sum, Self::product(rest, parts)?].into(), operation);
        }
    }

    fn product(rest: &mut &[Token<'_>], parts: &Parts) -> Option<Self> {
        let token = rest.split_off_first()?;
        let factor = match token.braced() {
            Some(name) => Self::Value(parts.placeholder(name)?),
            None if token.is("(") => Self::sum(rest, parts).filter(|_| skip(rest, ")"))?,
            None => Self::Number(token.text.parse().ok()?),
        };
        Some(match skip(rest, "*") {
            true => Self::Operation([factor, Self::product(rest, parts)?].into(), i64::checked_mul),
            false => factor,
        })
    }

    /// `None` if a part of `id` is no integer, or the result is no number of rows.
    pub fn count(&self, parts: &Parts, id: &str) -> Option<i64> {
        self.value(parts, id).filter(|count| *count >= 0)
    }

    fn value(&self, parts: &Parts, id: &str) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Value(placeholder) => {
                Some(parts.value(*placeholder, id)).filter(|text| Kind::Integer.admits(text))?.parse().ok()
            }
            Self::Operation(both, operation) => operation(both[0].value(parts, id)?, both[1].value(parts, id)?),
        }
    }
}

fn skip(rest: &mut &[Token<'_>], sign: &str) -> bool {
    rest.first().is_some_and(|token| token.is(sign)) && rest.split_off_first().is_some()
}
