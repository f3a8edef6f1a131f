//! SQL, HTTP and the app, behind one way to ask.

use std::{ops::ControlFlow, sync::Arc};

use super::{
    error::OriginError,
    http,
    sql::{self, IdQuery},
};
use crate::{
    daemon::config::{Backend, LoadConfig, OriginConfig, Request},
    model::Loaded,
};

/// A database or an HTTP API. Clones share their connections, which are made when first needed.
#[derive(Clone)]
pub enum Origin {
    Sql(Arc<sql::Pool>),
    Http(Arc<http::Api>),
}

impl Origin {
    pub fn new(config: &Arc<OriginConfig>) -> Result<Self, String> {
        Ok(match config.backend {
            Backend::Http => Self::Http(Arc::new(http::Api::new(config)?)),
            _ => Self::Sql(Arc::new(sql::Pool::new(config)?)),
        })
    }

    pub fn fetcher(&self, source: &LoadConfig) -> Result<Fetcher, String> {
        match (self, &source.request) {
            (Self::Sql(pool), Request::Sql(request)) => {
                Ok(Fetcher::Sql(Arc::new(sql::Fetcher::new(pool, source, request)?)))
            }
            (Self::Http(api), Request::Http(request)) => {
                Ok(Fetcher::Http(Arc::new(http::Fetcher::new(api, source, request)?)))
            }
            _ => Err("a SQL origin takes a query, and an HTTP origin takes a path".into()),
        }
    }

    /// Gives `each` the id in every row of `query`, as exact text. A row with a NULL there is skipped.
    pub async fn ids(
        &self,
        query: IdQuery<'_>,
        each: impl FnMut(&str) -> ControlFlow<()> + Send,
    ) -> Result<(), OriginError> {
        match self {
            Self::Sql(pool) => sql::ids(pool, query, each).await,
            Self::Http(_) => Err(OriginError::rejected("a query needs a SQL origin")),
        }
    }

    /// The cheapest request that shows whether the origin is there. `false` leaves that in doubt.
    pub(super) async fn ping(&self) -> Result<bool, OriginError> {
        match self {
            Self::Sql(pool) => {
                let query = IdQuery { text: "SELECT 1", columns: &[], parts: &Default::default() };
                sql::ids(pool, query, |_| ControlFlow::Continue(())).await.map(|()| true)
            }
            Self::Http(api) => api.ping().await,
        }
    }
}

/// Loads the values of one group.
#[derive(Clone)]
pub enum Fetcher {
    Sql(Arc<sql::Fetcher>),
    Http(Arc<http::Fetcher>),
    App(Arc<http::AppFetcher>),
}

impl Fetcher {
    /// How many ids one request takes. For a URL it is an estimate, from the ids that were sent last.
    pub fn max_ids(&self) -> usize {
        match self {
            Self::Sql(fetcher) => fetcher.max_ids(),
            Self::Http(fetcher) => fetcher.max_ids(),
            Self::App(fetcher) => fetcher.max_ids(),
        }
    }

    /// Cuts `ids` into the ids of each request.
    pub fn requests<'a, 'i>(&self, mut ids: &'a [&'i str]) -> Vec<&'a [&'i str]> {
        let mut requests = Vec::new();
        while !ids.is_empty() {
            let count = match self {
                Self::Sql(fetcher) => fetcher.max_ids(),
                Self::Http(fetcher) => fetcher.fitting(ids),
                Self::App(fetcher) => fetcher.fitting(ids),
            };
            requests.extend(ids.split_off(..count.clamp(1, ids.len())));
        }
        requests
    }

    /// One answer for each id, in order, from one request that ends within the origin's timeout.
    /// A single-key group passes `[""]`.
    pub async fn fetch(&self, ids: &[&str]) -> Result<Vec<Loaded>, OriginError> {
        match self {
            Self::Sql(fetcher) => fetcher.fetch(ids).await,
            Self::Http(fetcher) => fetcher.fetch(ids).await,
            Self::App(fetcher) => fetcher.fetch(ids).await,
        }
    }

    /// Checks as much of the request as can be checked without an id.
    pub async fn probe(&self) -> Result<(), OriginError> {
        match self {
            Self::Sql(fetcher) => fetcher.probe().await,
            Self::Http(fetcher) => fetcher.probe().await,
            Self::App(_) => Ok(()),
        }
    }
}
