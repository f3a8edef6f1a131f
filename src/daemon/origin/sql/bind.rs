//! Ids as the values of question marks, for MySQL and SQLite.

use std::borrow::Cow;

use sqlx::{AssertSqlSafe, Database, Encode, Type};
use uuid::Uuid;

use super::{
    holes::Hole,
    query::Query,
    sink::{Column, Kind},
};
use crate::daemon::{config::Backend, origin::cell::parse_uuid};

/// A value in the type of its column, so that the index is used and no digit is rounded away.
#[derive(Clone)]
enum Bound<'a> {
    Null,
    Int(i64),
    /// Too large for `Int`.
    UInt(u64),
    Text(Cow<'a, str>),
    Bytes(&'a str),
    Uuid(Uuid),
}

type Statement<'q, D> = sqlx::query::Query<'q, D, <D as Database>::Arguments>;

/// `query` for `ids`, unless it is known to have no rows. `columns` are those that it returns.
pub fn statement<'q, D: Database>(
    query: &Query,
    columns: &[Column],
    ids: &[&str],
    bind_large: fn(Statement<'q, D>, u64) -> Statement<'q, D>,
) -> Option<Statement<'q, D>>
where
    for<'v> i64: Encode<'v, D> + Type<D>,
    for<'v> Option<&'v str>: Encode<'v, D>,
    for<'v> &'v str: Encode<'v, D> + Type<D>,
    for<'v> &'v [u8]: Encode<'v, D> + Type<D>,
    for<'v> Uuid: Encode<'v, D> + Type<D>,
{
    let bind = |statement: Statement<'q, D>, value: &Bound<'_>| match value {
        // MariaDB will not compare its UUID type with a number, even one that is NULL.
        Bound::Null => statement.bind(None::<&str>),
        Bound::Int(number) => statement.bind(*number),
        Bound::UInt(number) => bind_large(statement, *number),
        Bound::Text(text) => statement.bind(&**text),
        Bound::Bytes(text) => statement.bind(text.as_bytes()),
        Bound::Uuid(uuid) => statement.bind(*uuid),
    };
    let (parts, width) = (&query.parts, query.parts.count());
    let tuples = if query.is_batched() { tuples(query, &query.id_kinds(columns), ids) } else { Vec::new() };
    let mut statement = sqlx::query(AssertSqlSafe(query.with_marks(tuples.len() / width)));
    for hole in query.holes() {
        let value = match hole {
            Hole::Batch(order) => {
                let values = tuples.chunks(width).flat_map(|tuple| order.iter().map(|&part| &tuple[part]));
                statement = values.fold(statement, bind);
                continue;
            }
            // MySQL converts text to a number where it needs one. A number would make it convert a whole column of text.
            Hole::Value(placeholder) => match parts.value(*placeholder, ids.first()?) {
                text if query.backend == Backend::MySql => Bound::Text(text),
                text => text.parse().ok().filter(|_| Kind::Integer.admits(&text)).map_or(Bound::Text(text), Bound::Int),
            },
            // An integer is spelt in one way only, and a UUID may be in either letter case.
            Hole::Spelling(placeholder) => match parts.value(*placeholder, ids.first()?) {
                text if Kind::Integer.admits(&text) || Kind::Uuid.admits(&text) => Bound::Text("".into()),
                text => Bound::Text(text),
            },
            Hole::Count(expression) => Bound::Int(expression.count(parts, ids.first()?)?),
        };
        statement = bind(statement, &value);
    }
    Some(statement)
}

/// A tuple for each way in which the columns may hold each id, end to end. Their number is a power of two, so
/// that a few prepared statements serve batches of every size.
fn tuples<'a>(query: &Query, kinds: &[&Kind], ids: &[&'a str]) -> Vec<Bound<'a>> {
    let width = kinds.len();
    let (mut tuples, mut choices) = (Vec::with_capacity(ids.len().next_power_of_two() * width), Vec::new());
    for id in ids.iter().filter(|id| query.admits(kinds, id)) {
        choices.clear();
        choices.extend(kinds.iter().zip(query.parts.split(id)).map(|(kind, value)| forms(kind, value)));
        for choice in 0..1_usize << width {
            let tuple = choices.iter().enumerate().map(|(part, forms)| forms[(choice >> part) & 1].as_ref());
            if tuple.clone().all(|form| form.is_some()) {
                tuples.extend(tuple.flatten().cloned());
            }
        }
    }
    if tuples.is_empty() {
        tuples.resize(width, Bound::Null);
    }
    while !(tuples.len() / width).is_power_of_two() {
        tuples.extend_from_within(tuples.len() - width..);
    }
    tuples
}

fn forms<'a>(kind: &Kind, value: &'a str) -> [Option<Bound<'a>>; 2] {
    let number = || value.parse().map(Bound::Int).or_else(|_| value.parse().map(Bound::UInt)).ok();
    let text = Some(Bound::Text(value.into()));
    match kind {
        Kind::Integer => [number(), None],
        Kind::Decimal => [number().or(text), None],
        Kind::Bytes => [parse_uuid(value.as_bytes()).map(Bound::Uuid), Some(Bound::Bytes(value))],
        Kind::Untyped => [number().filter(|_| Kind::Integer.admits(value)), text],
        _ => [text, None],
    }
}
