//! Gives the rows of a polled query as they are.

use std::ops::ControlFlow;

use super::{
    pool::Pool,
    query::Query,
    sink::{Column, Sink},
};
use crate::{
    daemon::origin::{
        cell::{Cell, Flaw},
        error::OriginError,
    },
    model::{Part, Parts},
};

struct Cells<F> {
    each: F,
    columns: Vec<Column>,
}

impl<F: FnMut(&[Cell<'_>]) -> ControlFlow<()> + Send> Sink for Cells<F> {
    fn start(&mut self, columns: &[Column]) -> Result<(), OriginError> {
        self.columns = columns.to_vec();
        Ok(())
    }

    fn row<'r>(&mut self, cell: impl Fn(usize) -> Result<Cell<'r>, Flaw>) -> Result<ControlFlow<()>, OriginError> {
        let cells: Vec<_> = (0..self.columns.len()).map(|at| cell(at).unwrap_or(Cell::Null)).collect();
        Ok((self.each)(&cells))
    }
}

impl Pool {
    /// Runs `text` with `since` bound at each `{since}`, and returns its columns. Without `since`, such a query is
    /// only prepared. A cell that cannot be read counts as NULL.
    pub async fn cells(
        &self,
        text: &str,
        since: Option<&str>,
        each: impl FnMut(&[Cell<'_>]) -> ControlFlow<()> + Send,
    ) -> Result<Vec<Column>, OriginError> {
        let parts = Parts::new(vec![Part { name: "since".into(), fixed: None }]);
        let query = Query::parse(text, &self.config.backend, &parts, &[]).map_err(OriginError::rejected)?;
        let mut cells = Cells { each, columns: Vec::new() };
        self.run(&query, since.as_slice(), &mut cells).await?;
        Ok(cells.columns)
    }
}
