//! What a session hands a query's columns and rows to.

use std::ops::ControlFlow;

use crate::daemon::origin::{
    OriginError,
    cell::{Cell, Flaw, parse_uuid},
};

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
}

impl Column {
    /// What to say if its type cannot be read.
    pub fn unsupported(&self) -> Option<String> {
        let Self { name, kind: Kind::Unsupported(kind) } = self else { return None };
        Some(format!(
            "column `{name}` is of type {kind}, which has no JSON form here; convert it to text or JSON in the query"
        ))
    }
}

/// As much of a column's type as matters before a row is seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Decimal,
    Uuid,
    Bytes,
    Date,
    /// A date and time with no zone.
    Local,
    /// A SQLite column that may hold numbers or text.
    Untyped,
    Other,
    /// With the name of the type.
    Unsupported(String),
}

impl Kind {
    /// Whether a column of this kind could give `id` back exactly. No other id is sent.
    pub fn admits(&self, id: &str) -> bool {
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let whole = |text: &str| {
            let size = text.strip_prefix('-').unwrap_or(text);
            digits(size) && (size == "0" || !size.starts_with('0'))
        };
        match self {
            Self::Integer => whole(id) && id != "-0",
            Self::Decimal => id.split_once('.').map_or_else(|| whole(id), |(int, rest)| whole(int) && digits(rest)),
            Self::Uuid => parse_uuid(id.as_bytes()).is_some(),
            _ => !id.contains('\0'),
        }
    }
}

pub trait Sink: Send {
    /// Called once, before any row.
    fn start(&mut self, columns: &[Column]) -> Result<(), OriginError>;

    /// Takes a row, whose columns `cell` reads by position.
    fn row<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<ControlFlow<()>, OriginError>;
}

pub fn position(columns: &[Column], name: &str) -> Option<usize> {
    let exact = columns.iter().position(|column| column.name == name);
    exact.or_else(|| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)))
}

/// The position of a column that the config names. `fix` says how to name another.
pub fn find(columns: &[Column], name: &str, fix: &str) -> Result<usize, String> {
    position(columns, name).ok_or_else(|| {
        let names = columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
        format!("the query has no column `{name}` (it has: {names}); select it, or {fix}")
    })
}

/// Makes `id` the cells at `positions`, joined by `:`. False if one is NULL.
pub fn read_id<'r>(
    positions: &[usize],
    cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>,
    id: &mut Vec<u8>,
) -> Result<bool, Flaw> {
    id.clear();
    for (index, &at) in positions.iter().enumerate() {
        id.extend((index > 0).then_some(b':'));
        if !cell(at)?.id(id)? {
            return Ok(false);
        }
        // A CHAR(n) column pads its values.
        if positions.len() > 1 {
            id.truncate(id.trim_ascii_end().len());
        }
    }
    Ok(true)
}
