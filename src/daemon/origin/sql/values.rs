//! Makes each id's value from its rows.

use std::{collections::HashSet, ops::ControlFlow};

use super::sink::{Column, Kind, Sink, find, read_id};
use crate::{
    daemon::{
        config::{LoadConfig, Shape},
        origin::{
            Fault, OriginError,
            batch::{Batch, Owner},
            cell::{Cell, Clock, Flaw, NEEDS_ZONE, quote},
            row::Row,
        },
    },
    model::{Loaded, RedisType},
};

pub struct Values<'a> {
    source: &'a LoadConfig,
    /// Rows are matched by `id_column`. Otherwise they all belong to one key.
    matched: bool,
    clock: Clock,
    batch: Batch<'a>,
    id_at: Vec<usize>,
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
        let batch = Batch::new(ids, source);
        Self { source, matched, clock, batch, id_at: Vec::new(), id: Vec::new(), members: Vec::new() }
    }

    pub fn finish(self) -> Vec<Loaded> {
        self.batch.finish(None)
    }

    fn slot<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<Option<usize>, OriginError> {
        let problem =
            match read_id(&self.id_at, cell, &mut self.id).map(|some| some.then(|| self.batch.owner(&self.id))) {
                Ok(Some(Owner::Id(slot))) => return Ok(Some(slot)),
                Ok(None | Some(Owner::Lookalike)) => return Ok(None),
                // Rows that are matched by the wrong column would end up under the wrong keys.
                Ok(Some(Owner::Stray)) => {
                    "has an id that was not asked for; id_column must name what {ids} is compared with"
                }
                Err(flaw) => flaw,
            };
        Err(OriginError::new(Fault::Data, format!("column `{}` {problem}", self.source.id_columns.join("` or `"))))
    }

    /// The positions of the columns that go into the value.
    fn choose(&self, columns: &[Column], problems: &mut Vec<String>) -> Vec<usize> {
        let LoadConfig { value, omit, .. } = self.source;
        let mut find = |name, fix: &str| find(columns, name, fix).map_err(|problem| problems.push(problem)).ok();
        let named = value.named_columns();
        if !named.is_empty() {
            return named.into_iter().filter_map(|(key, name)| find(name, &format!("set value.{key}"))).collect();
        }
        // A misspelt name would let into the cache what was meant to stay out.
        omit.iter().for_each(|name| _ = find(name, "correct omit"));
        let is_kept = |&at: &usize| !omit.iter().any(|name| name.eq_ignore_ascii_case(&columns[at].name));
        let kept: Vec<usize> = (0..columns.len()).filter(is_kept).collect();
        let mut names = HashSet::new();
        for name in kept.iter().map(|&at| &columns[at].name).filter(|&name| !names.insert(name)) {
            problems.push(format!("the query has two columns `{name}`; rename one with AS"));
        }
        problems.extend(kept.is_empty().then(|| "the query has no columns to store".into()));
        kept
    }

    fn problem_with(&self, column: &Column) -> Option<String> {
        let converted = match column.kind {
            Kind::Local => !self.clock.format.is_local(),
            Kind::Date => self.clock.counts_from_epoch(),
            _ => false,
        };
        let can_omit = if self.source.value.named_columns().is_empty() { ", or leave it out with omit" } else { "" };
        let needs_zone =
            (converted && self.clock.zone.is_none()).then(|| format!("column `{}` {NEEDS_ZONE}", column.name));
        needs_zone.or_else(|| Some(column.unsupported()? + can_omit))
    }
}

impl Sink for Values<'_> {
    fn start(&mut self, columns: &[Column]) -> Result<(), OriginError> {
        let mut problems = Vec::new();
        for name in self.source.id_columns.iter().filter(|_| self.matched) {
            match find(columns, name, "set id_column") {
                Ok(at) => self.id_at.push(at),
                Err(problem) => problems.push(problem),
            }
        }
        let chosen = self.choose(columns, &mut problems);
        problems
            .extend(self.id_at.iter().filter(|at| !chosen.contains(at)).filter_map(|&at| columns[at].unsupported()));
        for at in chosen {
            problems.extend(self.problem_with(&columns[at]));
            let name = columns[at].name.clone();
            let mut lead = vec![if self.members.is_empty() { b'{' } else { b',' }];
            quote(&name, &mut lead);
            lead.push(b':');
            self.members.push(Member { at, name, lead });
        }
        if problems.is_empty() { Ok(()) } else { Err(OriginError::rejected(problems.join(". Also, "))) }
    }

    fn row<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<ControlFlow<()>, OriginError> {
        let slot = if self.matched { self.slot(&cell)? } else { Some(0) };
        if let Some(slot) = slot {
            self.batch.add(slot, |row| write(self.source, self.clock, &self.members, cell, row));
        }
        self.batch.check_size().map(ControlFlow::Continue)
    }
}

/// False if the row adds nothing to the value.
fn write<'r>(
    source: &LoadConfig,
    clock: Clock,
    members: &[Member],
    cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>,
    row: &mut Row,
) -> Result<bool, String> {
    for member in members {
        let cell = cell(member.at);
        let written = match (&source.value, source.kind) {
            (Shape::Row, RedisType::Hash) => cell.and_then(|cell| row.field(&member.name, &cell, clock)).map(|()| true),
            (Shape::Row | Shape::Rows, _) => {
                row.open_item().extend_from_slice(&member.lead);
                cell.and_then(|cell| cell.json(clock, row.open_item())).map(|()| true)
            }
            _ => cell.and_then(|cell| row.cell(&cell, clock, source)),
        };
        if !written.map_err(|flaw| format!("column `{}` {flaw}", member.name))? {
            return Ok(false);
        }
    }
    if source.value.named_columns().is_empty() && source.kind != RedisType::Hash {
        row.open_item().push(b'}');
        row.close_item();
    }
    Ok(true)
}
