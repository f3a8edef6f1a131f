//! From a driver's rows to a sink.

use std::ops::ControlFlow;

use futures_util::{TryStreamExt as _, stream::BoxStream};

use super::sink::{Column, Kind, Sink};
use crate::daemon::origin::{
    OriginError,
    cell::{Cell, Flaw},
};

/// How one database's rows are read.
pub trait Decoder: Sync {
    type Row: sqlx::Row;
    type Codec: Send;

    fn codec(&self, column: &ColumnOf<Self>) -> (Kind, Self::Codec);

    fn cell<'r>(&self, codec: &Self::Codec, row: &'r Self::Row, at: usize) -> Result<Cell<'r>, Flaw>;

    fn describe(&self, columns: &[ColumnOf<Self>]) -> (Vec<Column>, Vec<Self::Codec>) {
        let describe = |column: &ColumnOf<Self>| {
            let (kind, codec) = self.codec(column);
            (Column { name: sqlx::Column::name(column).into(), kind }, codec)
        };
        columns.iter().map(describe).unzip()
    }
}

type ColumnOf<D> = <<<D as Decoder>::Row as sqlx::Row>::Database as sqlx::Database>::Column;

/// Feeds `rows` to `sink`. The rows describe their own columns, since the schema may have changed;
/// `expected` serves when there are none.
pub async fn drain<D: Decoder>(
    decoder: &D,
    mut rows: BoxStream<'_, sqlx::Result<D::Row>>,
    expected: &[Column],
    sink: &mut impl Sink,
) -> Result<ControlFlow<()>, OriginError> {
    let mut next = rows.try_next().await?;
    let Some(first) = &next else { return sink.start(expected).map(ControlFlow::Continue) };
    let (columns, codecs) = decoder.describe(sqlx::Row::columns(first));
    sink.start(&columns)?;
    while let Some(row) = next {
        if sink.row(|at| decoder.cell(&codecs[at], &row, at))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        // Letting go of the row first lets the driver use its buffer again.
        drop(row);
        next = rows.try_next().await?;
    }
    Ok(ControlFlow::Continue(()))
}
