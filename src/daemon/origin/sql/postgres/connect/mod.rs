//! Opening a PostgreSQL session that is read-only, timed out by the server, and in the right zone.
//!
//! On a connection of its own, a session makes those settings once and prepares its statements, so a
//! batch takes one round trip. Behind a pooler the server connection is shared with the application,
//! and nothing may outlast a transaction.

mod dial;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use sqlx::{
    AssertSqlSafe, ConnectOptions as _, Connection as _, Executor as _, PgConnection, Row as _,
    postgres::PgConnectOptions,
};
use tokio::{sync::Mutex, time::Instant};
use url::Url;

use self::dial::{Dialer, Startup};
use super::session::PostgresSession;
use crate::daemon::{
    config::OriginConfig,
    origin::sql::{tls::Tls, tunnel::Stream},
};

/// Sessions that open within this time of each other ask for the server's zone once.
const ZONE_KEPT: Duration = Duration::from_secs(60);

pub struct Server {
    options: PgConnectOptions,
    dialer: Dialer,
    pooled: AtomicBool,
    /// The server's zone, and when it was asked for.
    zone: Mutex<Option<(String, Instant)>>,
}

impl Server {
    pub fn new(config: &OriginConfig, tls: Tls, url: &Url) -> sqlx::Result<Self> {
        let mut options = PgConnectOptions::from_url(url)?;
        if let Some(username) = &config.username {
            options = options.username(username);
        }
        if let Some(password) = &config.password {
            options = options.password(password.expose());
        }
        let name = format!("{}-{:06x}", options.get_application_name().unwrap_or("keepwarm"), fastrand::u32(..1 << 24));
        // Poolers refuse this parameter, and it only bears on floats that are sent as text.
        let options = options.application_name(&name).extra_float_digits(None).disable_statement_logging();
        Ok(Self { options, dialer: Dialer::new(tls, url), pooled: AtomicBool::new(false), zone: Mutex::default() })
    }

    pub async fn connect(&self, config: &OriginConfig) -> sqlx::Result<PostgresSession> {
        let zone = match config.timezone {
            Some(zone) => format!("'{}'", zone.name()),
            None => self.zone().await?,
        };
        if !self.pooled.load(Ordering::Relaxed) {
            let mut connection = self.connect_plainly().await?;
            if self.is_direct(&mut connection).await? {
                let settings = settings(config, &zone, "SESSION");
                connection
                    .execute(AssertSqlSafe(format!("SET default_transaction_read_only = on; {settings}")))
                    .await?;
                return Ok(PostgresSession::new(connection, None));
            }
            self.pooled.store(true, Ordering::Relaxed);
            connection.close().await?;
        }
        let connection = self.dialer.connect(&self.options.clone().statement_cache_capacity(0), Startup::Utc).await?;
        let settings = settings(config, &zone, "LOCAL");
        Ok(PostgresSession::new(connection, Some(format!("BEGIN READ ONLY; {settings}").into())))
    }

    /// A connection with none of a session's settings.
    pub async fn connect_plainly(&self) -> sqlx::Result<PgConnection> {
        self.dialer.connect(&self.options, Startup::Utc).await
    }

    /// A connection that has logged in, and takes replication commands.
    pub async fn connect_for_replication(&self) -> sqlx::Result<Stream> {
        self.dialer.connect_for_replication(&self.options).await
    }

    /// The zone that the application's sessions have, as a quoted literal. sqlx asks for UTC, which hides it, so this
    /// takes a connection that does not.
    async fn zone(&self) -> sqlx::Result<String> {
        let mut known = self.zone.lock().await;
        if let Some((zone, _)) = known.as_ref().filter(|(_, asked)| asked.elapsed() < ZONE_KEPT) {
            return Ok(zone.clone());
        }
        let mut connection = self.dialer.connect(&self.options, Startup::DefaultZone).await?;
        let zone = connection.fetch_one("SELECT quote_literal(current_setting('TimeZone'))").await?.try_get(0)?;
        connection.close().await?;
        Ok(known.insert((zone, Instant::now())).0.clone())
    }

    /// Whether the server process was started by our own greeting, which has a name that nobody else
    /// uses. A pooler starts its processes itself, and passes a client's name on with `SET`.
    async fn is_direct(&self, connection: &mut PgConnection) -> sqlx::Result<bool> {
        let started_as = "SELECT reset_val FROM pg_settings WHERE name = 'application_name' AND source = 'client'";
        let row = connection.fetch_optional(started_as).await?;
        Ok(row.is_some_and(|row| row.try_get(0).ok() == self.options.get_application_name()))
    }
}

fn settings(config: &OriginConfig, zone: &str, scope: &str) -> String {
    let timeout = config.timeout.as_millis().clamp(1, i32::MAX as u128);
    // Notices are turned off since the driver logs them, and they may quote data.
    format!(
        "SET {scope} statement_timeout = {timeout}; SET {scope} idle_in_transaction_session_timeout = {timeout}; \
         SET {scope} client_min_messages = error; SET {scope} TimeZone = {zone}"
    )
}
