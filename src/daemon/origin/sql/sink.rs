//! What becomes of a query's rows: cached values, or a list of ids.

use std::{collections::HashSet, ops::ControlFlow};

use crate::{
    daemon::{
        config::{LoadConfig, Shape},
        origin::{
            Fault, OriginError,
            batch::{Batch, Owner},
            cell::{Cell, Clock, Flaw, NEEDS_ZONE, parse_uuid, quote, utf8},
        },
    },
    model::Loaded,
};

pub struct Column {
    pub name: String,
    pub kind: Kind,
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

    pub fn admits_all(&self, ids: &[&str]) -> bool {
        ids.iter().all(|id| self.admits(id))
    }
}

pub trait Sink: Send {
    /// Called once, before any row.
    fn start(&mut self, columns: &[Column]) -> Result<(), OriginError>;

    /// Takes a row, whose columns `cell` reads by position.
    fn row<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<ControlFlow<()>, OriginError>;
}

/// The position of the column that `setting` names.
pub fn find(columns: &[Column], name: &str, setting: &str) -> Result<usize, OriginError> {
    let exact = columns.iter().position(|column| column.name == name);
    exact.or_else(|| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
        let names = columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
        OriginError::rejected(format!(
            "the query has no column `{name}` (it has: {names}); select it, or set {setting}"
        ))
    })
}

fn check_type(column: &Column) -> Result<(), OriginError> {
    let Column { name, kind: Kind::Unsupported(kind) } = column else { return Ok(()) };
    Err(OriginError::rejected(format!(
        "column `{name}` is of type {kind}, which has no JSON form here; convert it to text or JSON in the query"
    )))
}

/// Makes each id's value from its rows.
pub struct Values<'a> {
    source: &'a LoadConfig,
    /// Rows are matched by `id_column`. Otherwise they all belong to a single key.
    matched: bool,
    clock: Clock,
    batch: Batch<'a>,
    id_at: usize,
    id: Vec<u8>,
    members: Vec<Member>,
}

/// A column that goes into the value.
struct Member {
    at: usize,
    name: String,
    /// What comes before it in an object, such as `,"price":`.
    lead: Vec<u8>,
}

impl<'a> Values<'a> {
    pub fn new(source: &'a LoadConfig, matched: bool, clock: Clock, ids: &'a [&'a str]) -> Self {
        let batch = Batch::new(ids, &source.value);
        Self { source, matched, clock, batch, id_at: 0, id: Vec::new(), members: Vec::new() }
    }

    pub fn finish(self) -> Vec<Loaded> {
        self.batch.finish(None)
    }

    fn slot(&mut self, id: Result<Cell<'_>, Flaw>) -> Result<Option<usize>, OriginError> {
        let name = &self.source.id_column;
        self.id.clear();
        let problem = match id.and_then(|id| id.id(&mut self.id)).map(|some| some.then(|| self.batch.owner(&self.id))) {
            Ok(Some(Owner::Id(slot))) => return Ok(Some(slot)),
            Ok(None | Some(Owner::Lookalike)) => return Ok(None),
            // Rows that are matched by the wrong column would end up under the wrong keys.
            Ok(Some(Owner::Stray)) => {
                "has an id that was not asked for; id_column must name what {ids} is compared with"
            }
            Err(flaw) => flaw,
        };
        Err(OriginError::new(Fault::Data, format!("column `{name}` {problem}")))
    }
}

impl Sink for Values<'_> {
    fn start(&mut self, columns: &[Column]) -> Result<(), OriginError> {
        if self.matched {
            self.id_at = find(columns, &self.source.id_column, "id_column")?;
            check_type(&columns[self.id_at])?;
        }
        let wanted = match &self.source.value {
            Shape::Column(name) => find(columns, name, "value.column").map(|at| at..at + 1)?,
            _ if columns.is_empty() => return Err(OriginError::rejected("the query has no columns")),
            _ => 0..columns.len(),
        };
        let mut names = HashSet::new();
        for at in wanted {
            let Column { name, kind } = &columns[at];
            check_type(&columns[at])?;
            let converted = match kind {
                Kind::Local => !self.clock.format.is_local(),
                Kind::Date => self.clock.counts_from_epoch(),
                _ => false,
            };
            if converted && self.clock.zone.is_none() {
                return Err(OriginError::rejected(format!("column `{name}` {NEEDS_ZONE}")));
            }
            if !names.insert(name) {
                return Err(OriginError::rejected(format!("the query has two columns `{name}`; rename one with AS")));
            }
            let mut lead = vec![if self.members.is_empty() { b'{' } else { b',' }];
            quote(name, &mut lead);
            lead.push(b':');
            self.members.push(Member { at, name: name.clone(), lead });
        }
        Ok(())
    }

    fn row<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<ControlFlow<()>, OriginError> {
        let slot = if self.matched { self.slot(cell(self.id_at))? } else { Some(0) };
        let Some(slot) = slot else { return Ok(ControlFlow::Continue(())) };
        let (clock, source, members) = (self.clock, self.source, &self.members);
        let blame = |member: &Member, flaw| format!("column `{}` {flaw}", member.name);
        self.batch.add(slot, |out| {
            if let (Shape::Column(_), [member]) = (&source.value, &members[..]) {
                let written = cell(member.at).and_then(|cell| cell.whole(clock, source.enveloped, out));
                return written.map_err(|flaw| blame(member, flaw));
            }
            for member in members {
                out.extend_from_slice(&member.lead);
                cell(member.at).and_then(|cell| cell.json(clock, out)).map_err(|flaw| blame(member, flaw))?;
            }
            out.push(b'}');
            Ok(true)
        });
        Ok(ControlFlow::Continue(()))
    }
}

/// Passes on the first column of each row.
pub struct Ids<F> {
    each: F,
    id: Vec<u8>,
}

impl<F> Ids<F> {
    pub fn new(each: F) -> Self {
        Self { each, id: Vec::new() }
    }
}

impl<F: FnMut(&str) -> ControlFlow<()> + Send> Sink for Ids<F> {
    fn start(&mut self, columns: &[Column]) -> Result<(), OriginError> {
        check_type(columns.first().ok_or_else(|| OriginError::rejected("the query has no columns"))?)
    }

    fn row<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<ControlFlow<()>, OriginError> {
        let blame = |flaw| OriginError::rejected(format!("the first column {flaw}"));
        self.id.clear();
        if !cell(0).and_then(|cell| cell.id(&mut self.id)).map_err(blame)? {
            return Ok(ControlFlow::Continue(()));
        }
        // A CHAR(n) column pads its values.
        Ok((self.each)(utf8(&self.id).map_err(blame)?.trim_end_matches(' ')))
    }
}
