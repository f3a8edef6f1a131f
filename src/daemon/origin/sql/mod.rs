//! SQL origins. Each database has a session that runs a [`Query`] and hands its rows to a [`Sink`].

mod arithmetic;
mod bind;
mod cells;
mod decoder;
mod failure;
mod holes;
mod ids;
mod mysql;
mod pool;
mod postgres;
mod query;
mod sink;
mod sqlite;
mod tls;
mod tunnel;
mod values;

use std::{ops::ControlFlow, sync::Arc};

pub use self::{
    ids::IdQuery,
    mysql::Dialer as MySqlDialer,
    pool::{Pool, Server},
    postgres::Server as PostgresServer,
    sink::Kind,
    tunnel::Stream,
};
use self::{ids::Ids, query::Query, values::Values};
use super::{OriginError, cell::Clock};
use crate::{
    daemon::config::{LoadConfig, SqlRequest},
    model::Loaded,
};

pub struct Fetcher {
    pool: Arc<Pool>,
    query: Query,
    source: LoadConfig,
    clock: Clock,
}

impl Fetcher {
    pub fn new(pool: &Arc<Pool>, source: &LoadConfig, request: &SqlRequest) -> Result<Self, String> {
        Ok(Self {
            pool: pool.clone(),
            query: Query::parse(&request.query, &source.origin.backend, &source.parts, &source.id_columns)?,
            source: source.clone(),
            clock: Clock { format: request.time_format, zone: source.origin.timezone },
        })
    }

    pub fn max_ids(&self) -> usize {
        self.query.max_ids().min(self.source.batch_size)
    }

    pub async fn fetch(&self, ids: &[&str]) -> Result<Vec<Loaded>, OriginError> {
        let mut values = Values::new(&self.source, self.query.is_batched(), self.clock, ids);
        self.pool.run(&self.query, ids, &mut values).await?;
        Ok(values.finish())
    }

    /// Runs the query for no ids, which also tries the user's rights. One that needs an id is only prepared.
    pub async fn probe(&self) -> Result<(), OriginError> {
        match self.fetch(if self.query.takes_ids() { &[] } else { &[""] }).await?.pop() {
            Some(Loaded::Failed(reason)) => Err(OriginError::rejected(reason)),
            _ => Ok(()),
        }
    }
}

pub async fn ids(
    pool: &Pool,
    query: IdQuery<'_>,
    each: impl FnMut(&str) -> ControlFlow<()> + Send,
) -> Result<(), OriginError> {
    pool.run(&Query::fixed(query.text), &[], &mut Ids::new(query, each)).await
}
