//! PostgreSQL. The ids are bound as one array, of the type that the server expects there.

mod binary;
mod connect;

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use sqlx::{
    Arguments as _, AssertSqlSafe, Connection as _, Either, Executor as _, PgConnection, Row as _, SqlSafeStr as _,
    Statement as _, postgres::PgArguments,
};

use self::binary::{Binary, Codec};
pub use self::connect::Server;
use super::{
    decoder::{Decoder as _, drain},
    pool::keeps_session,
    query::Query,
    sink::{Column, Kind, Sink},
};
use crate::daemon::origin::{OriginError, cell::parse_uuid};

pub struct PostgresSession {
    connection: PgConnection,
    /// Behind a pooler: what opens each request's transaction, and makes its settings.
    begin: Option<Arc<str>>,
    plans: HashMap<Arc<str>, Plan>,
}

/// How to run a query.
struct Plan {
    sql: Arc<str>,
    /// The kind of the ids at each placeholder.
    parameters: Vec<Kind>,
    columns: Vec<Column>,
}

impl PostgresSession {
    pub async fn ping(&mut self) -> bool {
        self.connection.ping().await.is_ok()
    }

    pub async fn run(
        &mut self,
        query: &Query,
        ids: &[&str],
        sink: &mut impl Sink,
    ) -> Result<ControlFlow<()>, OriginError> {
        let Some(begin) = self.begin.clone() else { return self.select(query, ids, sink).await };
        self.connection.execute(AssertSqlSafe(begin)).await?;
        let ended = self.select(query, ids, sink).await;
        if keeps_session(&ended) {
            self.connection.execute("ROLLBACK").await?;
        }
        ended
    }

    async fn select(
        &mut self,
        query: &Query,
        ids: &[&str],
        sink: &mut impl Sink,
    ) -> Result<ControlFlow<()>, OriginError> {
        let plan = match self.plans.remove(&query.key) {
            Some(plan) if plan.parameters.iter().all(|kind| kind.admits_all(ids)) => plan,
            // An id is only called malformed by the type that its column has now.
            Some(_) => {
                self.connection.clear_cached_statements().await?;
                self.plan(query).await?
            }
            None => self.plan(query).await?,
        };
        let mut arguments = PgArguments::default();
        for kind in &plan.parameters {
            let ids = ids.iter().copied().filter(|id| kind.admits(id));
            let added = match kind {
                Kind::Integer => arguments.add(ids.filter_map(|id| id.parse().ok()).collect::<Vec<i64>>()),
                Kind::Uuid => arguments.add(ids.filter_map(|id| parse_uuid(id.as_bytes())).collect::<Vec<_>>()),
                _ => arguments.add(ids.collect::<Vec<_>>()),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        let statement = sqlx::query_with(AssertSqlSafe(plan.sql.clone()), arguments).persistent(self.begin.is_none());
        let ended = drain(&Binary, statement.fetch(&mut self.connection), &plan.columns, sink).await;
        self.plans.insert(query.key.clone(), plan);
        ended
    }

    /// Asks the server what types it expects and returns.
    async fn plan(&mut self, query: &Query) -> Result<Plan, OriginError> {
        let untyped = AssertSqlSafe(query.render(|n| format!("${}", n + 1)));
        let statement = self.connection.prepare(untyped.into_sql_str()).await?;
        let expected = statement.parameters().and_then(Either::left).unwrap_or_default();
        query.check_parameters(expected.len())?;
        let (mut parameters, mut casts) = (Vec::new(), Vec::new());
        for array in expected {
            let Some(element) = binary::element(array) else {
                return Err(OriginError::rejected("{ids} must be a whole list, as in `id IN ({ids})`"));
            };
            let kind = Codec::of(element).kind();
            casts.push(match (&kind, array.oid()) {
                // Every integer type's index takes this one, and no id overflows it that fits the column.
                (Kind::Integer, _) => "int8[]".into(),
                (Kind::Uuid, _) => "uuid[]".into(),
                (_, oid) => {
                    let name = format!("SELECT format_type({}, -1)", oid.map_or(0, |oid| oid.0));
                    let name: String = self.connection.fetch_one(AssertSqlSafe(name)).await?.try_get(0)?;
                    format!("text[]::{name}")
                }
            });
            parameters.push(kind);
        }
        let sql = query.render(|n| format!("(${}::{})", n + 1, casts[n])).into();
        Ok(Plan { sql, parameters, columns: Binary.describe(statement.columns()).0 })
    }
}
