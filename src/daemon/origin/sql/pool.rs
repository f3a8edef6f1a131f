//! The connections to one database.
//!
//! sqlx's own pool pings after every use, and waits without limit for a connection whose query was
//! abandoned. Here a session comes back only when its request has ended cleanly; otherwise it is closed.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

use super::{failure::keeps_session, mysql, postgres, query::Query, sink::Sink, sqlite, tls::Tls};
use crate::daemon::{
    config::{Backend, OriginConfig},
    origin::{Fault, OriginError},
};

/// A session this old is replaced, which follows a change of address, of zone or of schema.
const LIFETIME: Duration = Duration::from_secs(300);
/// A session that has been idle for this long is tried before it is trusted.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

pub struct Pool {
    pub config: Arc<OriginConfig>,
    server: Server,
    permits: Semaphore,
    idle: Mutex<Vec<Pooled>>,
}

pub enum Server {
    Postgres(Box<postgres::Server>),
    MySql(Box<mysql::Dialer>),
    Sqlite(PathBuf),
}

enum SqlSession {
    Postgres(postgres::PostgresSession),
    MySql(mysql::MySqlSession),
    Sqlite(sqlite::SqliteSession),
}

struct Pooled {
    session: SqlSession,
    expires: Instant,
    trusted_until: Instant,
}

impl Pool {
    pub fn new(config: &Arc<OriginConfig>) -> Result<Self, String> {
        let server = if let Backend::Sqlite(path) = &config.backend {
            Ok(Server::Sqlite(path.clone()))
        } else {
            let (tls, url) = Tls::split(config)?;
            // While it reads a URL, sqlx logs parameters that it does not know, values included.
            tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || match config.backend {
                Backend::MySql => mysql::Dialer::new(config, tls, &url).map(|dialer| Server::MySql(dialer.into())),
                _ => postgres::Server::new(config, tls, &url).map(|server| Server::Postgres(server.into())),
            })
        };
        Ok(Self {
            config: config.clone(),
            server: server.map_err(|_| "url has a part that the driver cannot read; check what follows its `?`")?,
            // One more, so that reading a list does not wait for the loads.
            permits: Semaphore::new(config.concurrency.saturating_add(1).min(Semaphore::MAX_PERMITS)),
            idle: Mutex::default(),
        })
    }

    /// For connections that are not the pool's.
    pub fn server(&self) -> &Server {
        &self.server
    }

    pub(super) async fn run(&self, query: &Query, ids: &[&str], sink: &mut impl Sink) -> Result<(), OriginError> {
        let deadline = Instant::now() + self.config.timeout;
        let late = |fault, what: &str| {
            OriginError::new(fault, format!("no {what} within {}", humantime::format_duration(self.config.timeout)))
        };
        let permit = timeout_at(deadline, self.permits.acquire()).await;
        let _permit = permit.map_err(|_| late(Fault::Timeout, "free connection"))?;
        let pooled = timeout_at(deadline, Box::pin(self.take())).await;
        let mut pooled =
            pooled.map_err(|_| late(Fault::Unreachable, &format!("connection to {}", self.config.address)))??;
        let request = async {
            match &mut pooled.session {
                SqlSession::Postgres(session) => session.run(query, ids, sink).await,
                SqlSession::MySql(session) => session.run(query, ids, sink).await,
                SqlSession::Sqlite(session) => session.run(query, ids, sink, deadline.into_std()).await,
            }
        };
        let ended = timeout_at(deadline, Box::pin(request)).await;
        let ended = ended.unwrap_or_else(|_| Err(late(Fault::Timeout, "answer")));
        match &ended {
            _ if keeps_session(&ended) => {
                pooled.trusted_until = Instant::now() + TRUSTED_FOR;
                self.idle.lock().push(pooled);
            }
            Ok(_) => {}
            // They remember the same columns, which may be the cause.
            Err(OriginError { fault: Fault::Rejected, .. }) => self.idle.lock().clear(),
            Err(_) => self.idle.lock().iter_mut().for_each(|other| other.trusted_until = Instant::now()),
        }
        ended.map(drop)
    }

    async fn take(&self) -> Result<Pooled, OriginError> {
        let now = Instant::now();
        let last = {
            let mut idle = self.idle.lock();
            idle.retain(|pooled| now < pooled.expires);
            idle.pop()
        };
        if let Some(mut pooled) = last {
            let trusted = now < pooled.trusted_until;
            let usable = async {
                match &mut pooled.session {
                    SqlSession::Postgres(session) => trusted || session.ping().await,
                    SqlSession::MySql(session) => session.is_current() && (trusted || session.ping().await),
                    SqlSession::Sqlite(session) => session.is_current(),
                }
            };
            if timeout(self.config.timeout / 4, usable).await == Ok(true) {
                return Ok(pooled);
            }
            self.idle.lock().clear();
        }
        let session = match &self.server {
            Server::Postgres(server) => server.connect(&self.config).await.map(SqlSession::Postgres),
            Server::MySql(dialer) => mysql::MySqlSession::open(dialer, &self.config).await.map(SqlSession::MySql),
            Server::Sqlite(path) => sqlite::SqliteSession::open(path, &self.config).await.map(SqlSession::Sqlite),
        };
        let unreachable =
            |error| OriginError::new(Fault::Unreachable, format!("cannot connect to {}: {error}", self.config.address));
        let session = session.map_err(OriginError::from).map_err(unreachable)?;
        Ok(Pooled { session, expires: now + LIFETIME, trusted_until: now })
    }
}
