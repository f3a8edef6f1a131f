//! Running queries on one connection.

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use sqlx::{AssertSqlSafe, Connection as _, Executor as _, PgConnection};

use super::{binary::Binary, plan::Plan};
use crate::daemon::origin::{
    OriginError,
    sql::{decoder::drain, failure::keeps_session, query::Query, sink::Sink},
};

pub struct PostgresSession {
    connection: PgConnection,
    /// Behind a pooler: what opens each request's transaction, and makes its settings.
    begin: Option<Arc<str>>,
    plans: HashMap<Arc<str>, Plan>,
}

impl PostgresSession {
    pub(super) fn new(connection: PgConnection, begin: Option<Arc<str>>) -> Self {
        Self { connection, begin, plans: HashMap::new() }
    }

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
            Some(plan) if plan.admits_all(query, ids) => plan,
            // An id is only called malformed by the type that its column has now.
            Some(_) => {
                self.connection.clear_cached_statements().await?;
                Plan::new(&mut self.connection, query).await?
            }
            None => Plan::new(&mut self.connection, query).await?,
        };
        let ended = match plan.arguments(query, ids)? {
            Some(arguments) => {
                let statement = sqlx::query_with(AssertSqlSafe(plan.sql.clone()), arguments);
                let rows = statement.persistent(self.begin.is_none()).fetch(&mut self.connection);
                drain(&Binary, rows, &plan.columns, sink).await
            }
            None => sink.start(&plan.columns).map(ControlFlow::Continue),
        };
        self.plans.insert(query.key.clone(), plan);
        ended
    }
}
