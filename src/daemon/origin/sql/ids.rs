//! Takes listed ids from the rows of a query.

use std::ops::ControlFlow;

use super::sink::{Column, Sink, find, position, read_id};
use crate::{
    daemon::origin::{
        OriginError,
        cell::{Cell, Flaw, utf8},
    },
    model::Parts,
};

/// A query that gives listed ids.
#[derive(Clone, Copy)]
pub struct IdQuery<'a> {
    pub text: &'a str,
    /// With none, the columns are those that have the names of the listed parts, or else the first ones.
    pub columns: &'a [String],
    pub parts: &'a Parts,
}

impl IdQuery<'_> {
    fn positions(self, columns: &[Column]) -> Result<Vec<usize>, String> {
        if !self.columns.is_empty() {
            return self.columns.iter().map(|name| find(columns, name, "correct `column`")).collect();
        }
        let names = self.parts.listed_names();
        let named: Option<Vec<usize>> = names.clone().map(|name| position(columns, name)).collect();
        match (named.filter(|_| *self.parts != Parts::default()), names.count()) {
            _ if columns.is_empty() => Err("the query has no columns".into()),
            (Some(named), _) => Ok(named),
            (None, count) => Ok((0..count.min(columns.len())).collect()),
        }
    }
}

pub struct Ids<'a, F> {
    query: IdQuery<'a>,
    each: F,
    positions: Vec<usize>,
    id: Vec<u8>,
}

impl<'a, F> Ids<'a, F> {
    pub fn new(query: IdQuery<'a>, each: F) -> Self {
        Self { query, each, positions: Vec::new(), id: Vec::new() }
    }
}

impl<F: FnMut(&str) -> ControlFlow<()> + Send> Sink for Ids<'_, F> {
    fn start(&mut self, columns: &[Column]) -> Result<(), OriginError> {
        self.positions = self.query.positions(columns).map_err(OriginError::rejected)?;
        let problem = self.positions.iter().find_map(|&at| columns[at].unsupported());
        problem.map_or(Ok(()), |problem| Err(OriginError::rejected(problem)))
    }

    fn row<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<ControlFlow<()>, OriginError> {
        let blame = |flaw| OriginError::rejected(format!("the id column {flaw}"));
        if !read_id(&self.positions, cell, &mut self.id).map_err(blame)? {
            return Ok(ControlFlow::Continue(()));
        }
        // A CHAR(n) column pads its values.
        let id = utf8(&self.id).map_err(blame)?.trim_end_matches(' ');
        let names = self.query.parts.listed_names();
        if id.split(':').count() < names.clone().count() {
            let names = names.collect::<Vec<_>>().join(", ");
            return Err(OriginError::rejected(format!("the query must give a column for each of {names}")));
        }
        Ok((self.each)(id))
    }
}
