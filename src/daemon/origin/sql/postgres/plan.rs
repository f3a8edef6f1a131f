//! How to run a query: a batch is one array for each part, of the type that the server expects there.

use std::{borrow::Cow, sync::Arc};

use sqlx::{
    Arguments as _, AssertSqlSafe, Either, Executor as _, PgConnection, Row as _, SqlSafeStr as _, Statement as _,
    postgres::{PgArguments, PgTypeInfo},
};

use super::binary::{self, Binary, Codec};
use crate::{
    daemon::origin::{
        OriginError,
        cell::parse_uuid,
        sql::{
            decoder::Decoder as _,
            holes::Hole,
            query::Query,
            sink::{Column, Kind},
        },
    },
    model::Placeholder,
};

pub struct Plan {
    pub sql: Arc<str>,
    pub columns: Vec<Column>,
    /// In the order of the query's holes.
    parameters: Vec<Parameter>,
}

struct Parameter {
    /// `None` for a number of rows.
    takes: Option<Placeholder>,
    kind: Kind,
    /// The name of the type, or of its elements.
    type_name: String,
}

impl Parameter {
    fn admits(&self, value: &str) -> bool {
        self.kind.admits(value)
            && match &*self.type_name {
                "smallint" => value.parse::<i16>().is_ok(),
                "integer" => value.parse::<i32>().is_ok(),
                "bigint" => value.parse::<i64>().is_ok(),
                _ => true,
            }
    }

    /// The value for `id`, if the type could give it back exactly.
    fn value<'i>(&self, query: &Query, id: &'i str) -> Option<Cow<'i, str>> {
        Some(query.parts.value(self.takes?, id)).filter(|value| self.admits(value))
    }

    fn array(&self, number: usize) -> String {
        match self.kind {
            // Every integer type's index takes this one.
            Kind::Integer => format!("(${number}::int8[])"),
            Kind::Uuid => format!("(${number}::uuid[])"),
            _ => format!("(${number}::text[]::{}[])", self.type_name),
        }
    }
}

/// What each parameter of `hole` takes.
fn inputs(hole: &Hole) -> Vec<Option<Placeholder>> {
    match hole {
        Hole::Batch(order) => order.iter().map(|&part| Some(Placeholder::Part(part))).collect(),
        Hole::Value(placeholder) | Hole::Spelling(placeholder) => vec![Some(*placeholder)],
        Hole::Count(_) => vec![None],
    }
}

/// The query, with what `fill` gives for each hole and the numbers of its parameters.
fn numbered(query: &Query, fill: impl Fn(&Hole, &[usize]) -> String) -> String {
    let mut numbers = 1..;
    query.render(|hole| fill(hole, &numbers.by_ref().take(inputs(hole).len()).collect::<Vec<_>>()))
}

async fn type_name(connection: &mut PgConnection, info: &PgTypeInfo) -> sqlx::Result<String> {
    let lookup = format!("SELECT format_type({}, -1)", info.oid().map_or(0, |oid| oid.0));
    connection.fetch_one(AssertSqlSafe(lookup)).await?.try_get(0)
}

impl Plan {
    /// Asks the server what types it expects and returns.
    pub async fn new(connection: &mut PgConnection, query: &Query) -> Result<Self, OriginError> {
        let untyped = numbered(query, |_, numbers| match numbers {
            [number] => format!("${number}"),
            _ => format!("({})", numbers.iter().map(|number| format!("${number}")).collect::<Vec<_>>().join(",")),
        });
        let statement = connection.prepare(AssertSqlSafe(untyped).into_sql_str()).await?;
        let expected = statement.parameters().and_then(Either::left).unwrap_or_default();
        query.check_parameters(expected.len())?;
        let mut parameters = Vec::new();
        for (takes, mut info) in query.holes().flat_map(inputs).collect::<Vec<_>>().into_iter().zip(expected) {
            if query.is_batched() && query.parts.count() == 1 {
                let no_list = || OriginError::rejected("{ids} must be a whole list, as in `id IN ({ids})`");
                info = binary::element(info).ok_or_else(no_list)?;
            }
            let kind = Codec::of(info).kind();
            let type_name = match kind {
                Kind::Integer if query.is_batched() => "bigint".into(),
                Kind::Uuid => "uuid".into(),
                _ => type_name(connection, info).await?,
            };
            parameters.push(Parameter { takes, kind, type_name });
        }
        let sql = numbered(query, |hole, numbers| match (hole, numbers) {
            (Hole::Count(_), [number]) => format!("${number}"),
            (Hole::Batch(_), &[number]) => parameters[number - 1].array(number),
            (_, &[number]) => format!("(${number}::text::{})", parameters[number - 1].type_name),
            // The inner SELECTs hide the batch's size. Knowing it, the planner would rather read a whole table
            // of some 100,000 rows for each batch than search its index.
            _ => {
                let arrays = numbers.iter().map(|&number| format!("(SELECT {})", parameters[number - 1].array(number)));
                format!("SELECT * FROM unnest({})", arrays.collect::<Vec<_>>().join(","))
            }
        });
        Ok(Self { sql: sql.into(), columns: Binary.describe(statement.columns()).0, parameters })
    }

    pub fn admits_all(&self, query: &Query, ids: &[&str]) -> bool {
        let mut typed = self.parameters.iter().filter(|parameter| parameter.takes.is_some());
        typed.all(|parameter| ids.iter().all(|id| parameter.value(query, id).is_some()))
    }

    /// `None` if the query is known to have no rows for `ids`.
    pub fn arguments(&self, query: &Query, ids: &[&str]) -> Result<Option<PgArguments>, sqlx::Error> {
        let (mut arguments, mut rest) = (PgArguments::default(), &self.parameters[..]);
        for hole in query.holes() {
            let own = rest.split_off(..inputs(hole).len()).unwrap_or_default();
            let added = match (hole, ids.first()) {
                (Hole::Batch(_), _) => add_arrays(&mut arguments, own, query, ids),
                (_, None) => return Ok(None),
                (Hole::Count(expression), Some(id)) => match expression.count(&query.parts, id) {
                    Some(count) => arguments.add(count),
                    None => return Ok(None),
                },
                // In `id = {id} OR slug = {id}` a value may fit only one place, and is NULL in the other.
                (Hole::Value(placeholder) | Hole::Spelling(placeholder), Some(id)) => {
                    let mut places = self.parameters.iter().filter(|other| other.takes == Some(*placeholder));
                    if places.all(|place| place.value(query, id).is_none()) {
                        return Ok(None);
                    }
                    arguments.add(own.first().and_then(|parameter| parameter.value(query, id)).as_deref())
                }
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        Ok(Some(arguments))
    }
}

fn add_arrays(
    arguments: &mut PgArguments,
    parameters: &[Parameter],
    query: &Query,
    ids: &[&str],
) -> Result<(), sqlx::error::BoxDynError> {
    let is_admitted = |id: &&&str| parameters.iter().all(|parameter| parameter.value(query, id).is_some());
    let admitted: Vec<&&str> = ids.iter().filter(is_admitted).collect();
    for parameter in parameters {
        let Some(Placeholder::Part(part)) = parameter.takes else { continue };
        let values = admitted.iter().map(|id| query.parts.part(part, id));
        match parameter.kind {
            Kind::Integer => arguments.add(values.map(|value| value.parse().ok()).collect::<Vec<Option<i64>>>()),
            Kind::Uuid => arguments.add(values.map(|value| parse_uuid(value.as_bytes())).collect::<Vec<_>>()),
            _ => arguments.add(values.collect::<Vec<_>>()),
        }?;
    }
    Ok(())
}
