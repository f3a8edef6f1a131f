//! Cuts a user's query at its placeholders, and adapts the text around them to the database.

use std::ops::Range;

use super::arithmetic::Expression;
use crate::{
    daemon::config::{
        Backend,
        sql_text::{Token, tokens},
    },
    model::{Parts, Placeholder},
};

/// A place in a query at which parameters are bound.
#[derive(Debug)]
pub enum Hole {
    /// `{ids}`, with the position of the part that each member of a tuple has.
    Batch(Vec<usize>),
    /// `{id}`, or a part's name.
    Value(Placeholder),
    /// Text that must be found in a column which the database says is equal to this value.
    Spelling(Placeholder),
    /// A number of rows.
    Count(Expression),
}

struct Cutter<'a> {
    text: &'a str,
    tokens: &'a [Token<'a>],
    backend: &'a Backend,
    /// The text up to here has been dealt with.
    done: usize,
    open: String,
    holes: Vec<(String, Hole)>,
}

/// Each hole with the text before it, and the text after the last.
pub fn cut(
    text: &str,
    backend: &Backend,
    parts: &Parts,
    id_columns: &[String],
) -> Result<(Vec<(String, Hole)>, String), String> {
    let tokens = &tokens(text, backend);
    let mut cutter = Cutter { text, tokens, backend, done: 0, open: String::new(), holes: Vec::new() };
    for (at, token) in tokens.iter().enumerate() {
        match token.braced() {
            _ if token.start < cutter.done => {}
            Some("ids") if parts.count() == 1 => cutter.list(at),
            Some("ids") => cutter.tuples(at, parts, id_columns)?,
            Some(name) => parts.placeholder(name).into_iter().for_each(|placeholder| cutter.value(at, placeholder)),
            None if token.is("LIMIT") || token.is("OFFSET") => cutter.counts(at + 1, parts),
            None => {}
        }
    }
    Ok((cutter.holes, cutter.open + &text[cutter.done..]))
}

impl Cutter<'_> {
    /// Whether the tokens just before the one at `at` are these.
    fn follows(&self, at: usize, before: &[&str]) -> bool {
        at.checked_sub(before.len())
            .is_some_and(|from| before.iter().zip(&self.tokens[from..]).all(|(it, own)| own.is(it)))
    }

    fn precedes(&self, at: usize, after: &str) -> bool {
        self.tokens.get(at + 1).is_some_and(|token| token.is(after))
    }

    /// Puts `text` in the place of some tokens, or before one if the range is empty.
    fn replace(&mut self, tokens: Range<usize>, text: &str) {
        let start = self.tokens[tokens.start].start;
        self.open.extend([&self.text[self.done..start], text]);
        self.done = self.tokens[tokens].last().map_or(start, |token| token.end());
    }

    fn add(&mut self, hole: Hole) {
        self.holes.push((std::mem::take(&mut self.open), hole));
    }

    /// PostgreSQL gets one array in place of a list.
    fn list(&mut self, at: usize) {
        let is_array = *self.backend == Backend::Postgres;
        let is_in = is_array && self.follows(at, &["IN", "("]) && self.precedes(at, ")");
        match () {
            () if is_in && self.follows(at - 2, &["NOT"]) => self.replace(at - 3..at + 1, " <> ALL("),
            () if is_in => self.replace(at - 2..at + 1, " = ANY("),
            () if is_array && self.follows(at, &["ARRAY", "["]) && self.precedes(at, "]") => {
                self.replace(at - 2..at + 2, "");
            }
            () => self.replace(at..at + 1, ""),
        }
        self.add(Hole::Batch(vec![0]));
    }

    fn tuples(&mut self, at: usize, parts: &Parts, id_columns: &[String]) -> Result<(), String> {
        let end = [&[")", "IN", "("][..], &[")", "NOT", "IN", "("]].into_iter().find(|it| self.follows(at, it));
        let members = end.filter(|_| self.precedes(at, ")")).and_then(|it| members(&self.tokens[..at - it.len()]));
        let Some(members) = members.filter(|members| members.len() == parts.count()) else {
            let (names, columns) = (parts.names().collect::<Vec<_>>().join(", "), id_columns.join(", "));
            return Err(format!("{{ids}} gives tuples of {names}; write `({columns}) IN ({{ids}})`"));
        };
        // Columns that have the parts' names may be in any order.
        let is_named = |name: &str| members.iter().position(|member| member.eq_ignore_ascii_case(name));
        let places: Option<Vec<usize>> = id_columns.iter().map(|name| is_named(name)).collect();
        let places = places.or_else(|| parts.names().map(is_named).collect());
        let mut order: Vec<usize> = (0..parts.count()).collect();
        order.sort_by_key(|&part| places.as_ref().map(|places| places[part]));
        self.replace(at..at + 1, "");
        self.add(Hole::Batch(order));
        Ok(())
    }

    /// MySQL and SQLite find the row 7 for `007`, and MySQL for `7x` too. So `column = {id}` gets a second test.
    fn value(&mut self, at: usize, placeholder: Placeholder) {
        let compared = self.compared_column(at).filter(|_| *self.backend != Backend::Postgres);
        if let Some(column) = &compared {
            self.replace(column.start..column.start, "(");
            // With `=`, MySQL would put the id in the place of the column in the second test.
            self.replace(at - 1..at, if *self.backend == Backend::MySql { " <=>" } else { "=" });
        }
        self.replace(at..at + 1, "");
        self.add(Hole::Value(placeholder));
        if let Some(column) = compared {
            let column: String = self.tokens[column].iter().map(|token| token.text).collect();
            self.open = match self.backend {
                Backend::MySql => format!(" AND INSTR(CONVERT({column} USING utf8mb4) COLLATE utf8mb4_bin, "),
                _ => format!(" AND INSTR({column}, "),
            };
            self.add(Hole::Spelling(placeholder));
            self.open += ") > 0)";
        }
    }

    /// The tokens of `t.column`, if the one at `at` ends a whole condition `t.column = {id}`.
    fn compared_column(&self, at: usize) -> Option<Range<usize>> {
        const OPENERS: [&str; 7] = ["WHERE", "AND", "OR", "ON", "HAVING", "WHEN", "("];
        const OPERATORS: [&str; 12] =
            ["COLLATE", "DIV", "MOD", "IS", "ISNULL", "NOTNULL", "NOT", "IN", "BETWEEN", "LIKE", "REGEXP", "RLIKE"];
        let mut start = at.checked_sub(2).filter(|_| self.follows(at, &["="]))?;
        while start >= 2 && self.follows(start, &["."]) {
            start -= 2;
        }
        let closes = |next: &Token<'_>| {
            next.is(")") || next.is(";") || (next.is_word() && !OPERATORS.iter().any(|word| next.is(word)))
        };
        let is_whole = self.tokens[start..at - 1].iter().step_by(2).all(|token| token.identifier().is_some())
            && OPENERS.iter().any(|word| self.follows(start, &[word]))
            && self.tokens.get(at + 1).is_none_or(closes);
        is_whole.then_some(start..at - 1)
    }

    /// MySQL and SQLite also have `LIMIT offset, count`.
    fn counts(&mut self, mut at: usize, parts: &Parts) {
        let is_limit = self.follows(at, &["LIMIT"]);
        for _ in 0..=usize::from(is_limit) {
            let Some((expression, length)) = Expression::parse(&self.tokens[at..], parts) else { return };
            if self.tokens[at..at + length].iter().any(|token| token.braced().is_some()) {
                self.replace(at..at + length, " ");
                self.add(Hole::Count(expression));
                self.open += " ";
            }
            if !self.precedes(at + length - 1, ",") {
                return;
            }
            at += length + 1;
        }
    }
}

/// The last name in each member of the tuple whose `)` comes just after `tokens`.
fn members<'a>(tokens: &[Token<'a>]) -> Option<Vec<&'a str>> {
    let (mut names, mut name, mut depth) = (Vec::new(), None, 0);
    for token in tokens.iter().rev() {
        match token.text {
            "," | "(" if depth == 0 => names.insert(0, name.take().unwrap_or_default()),
            _ => name = name.or(token.identifier()),
        }
        match token.text {
            "(" if depth == 0 => return Some(names),
            "(" => depth -= 1,
            ")" => depth += 1,
            _ => {}
        }
    }
    None
}
