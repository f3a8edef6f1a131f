//! Opening a PostgreSQL session that is read-only, timed out by the server, and in the right zone.
//!
//! On a connection of its own, a session makes those settings once and prepares its statements, so a
//! batch takes one round trip. Behind a pooler the server connection is shared with the application,
//! and nothing may outlast a transaction.

use std::sync::atomic::{AtomicBool, Ordering};

use sqlx::{
    AssertSqlSafe, ConnectOptions as _, Connection as _, Executor as _, PgConnection, Row as _,
    postgres::{PgConnectOptions, PgSslMode},
};

use super::PostgresSession;
use crate::daemon::config::OriginConfig;

pub struct Server {
    options: PgConnectOptions,
    pooled: AtomicBool,
}

impl Server {
    pub fn new(config: &OriginConfig) -> sqlx::Result<Self> {
        let mut options: PgConnectOptions = config.url.expose().parse()?;
        if let Some(username) = &config.username {
            options = options.username(username);
        }
        if let Some(password) = &config.password {
            options = options.password(password.expose());
        }
        if let Some(ca) = &config.ca {
            options = options.ssl_root_cert_from_pem(ca.clone());
            if !matches!(options.get_ssl_mode(), PgSslMode::VerifyCa | PgSslMode::Disable) {
                options = options.ssl_mode(PgSslMode::VerifyFull);
            }
        }
        let name = format!("{}-{:06x}", options.get_application_name().unwrap_or("keepwarm"), fastrand::u32(..1 << 24));
        // Poolers refuse this parameter, and it only bears on floats that are sent as text.
        let options = options.application_name(&name).extra_float_digits(None).disable_statement_logging();
        Ok(Self { options, pooled: AtomicBool::new(false) })
    }

    pub async fn connect(&self, config: &OriginConfig) -> sqlx::Result<PostgresSession> {
        if !self.pooled.load(Ordering::Relaxed) {
            let mut connection = self.options.connect().await?;
            if self.is_direct(&mut connection).await? {
                let settings = settings(&mut connection, config, "SESSION").await?;
                connection
                    .execute(AssertSqlSafe(format!("SET default_transaction_read_only = on; {settings}")))
                    .await?;
                return Ok(PostgresSession { connection, begin: None, plans: Default::default() });
            }
            self.pooled.store(true, Ordering::Relaxed);
            connection.close().await?;
        }
        let mut connection = self.options.clone().statement_cache_capacity(0).connect().await?;
        let settings = settings(&mut connection, config, "LOCAL").await?;
        Ok(PostgresSession {
            connection,
            begin: Some(format!("BEGIN READ ONLY; {settings}").into()),
            plans: Default::default(),
        })
    }

    /// Whether the server process was started by our own greeting, which has a name that nobody else
    /// uses. A pooler starts its processes itself, and passes a client's name on with `SET`.
    async fn is_direct(&self, connection: &mut PgConnection) -> sqlx::Result<bool> {
        let started_as = "SELECT reset_val FROM pg_settings WHERE name = 'application_name' AND source = 'client'";
        let row = connection.fetch_optional(started_as).await?;
        Ok(row.is_some_and(|row| row.try_get(0).ok() == self.options.get_application_name()))
    }
}

async fn settings(connection: &mut PgConnection, config: &OriginConfig, scope: &str) -> sqlx::Result<String> {
    let zone = match config.timezone {
        Some(zone) => format!("'{}'", zone.name()),
        None => server_zone(connection).await?,
    };
    let timeout = config.timeout.as_millis().clamp(1, i32::MAX as u128);
    // Notices are turned off since the driver logs them, and they may quote data.
    Ok(format!(
        "SET {scope} statement_timeout = {timeout}; SET {scope} idle_in_transaction_session_timeout = {timeout}; \
         SET {scope} client_min_messages = error; SET {scope} TimeZone = {zone}"
    ))
}

/// The zone that a session would have had, as a quoted literal. sqlx always asks for UTC, which hides it,
/// so it is looked up: the role's or the database's setting, then the configuration file's where that may be
/// read, then the zone of the server's log, which `initdb` makes the same.
async fn server_zone(connection: &mut PgConnection) -> sqlx::Result<String> {
    const KNOWN: &str = "
        SELECT (SELECT quote_literal(substr(setting, 10))
                FROM pg_db_role_setting, unnest(setconfig) setting
                WHERE setting ILIKE 'timezone=%'
                  AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
                  AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
                ORDER BY setrole = 0, setdatabase = 0 LIMIT 1),
               has_table_privilege('pg_file_settings', 'SELECT')
                 AND has_function_privilege('pg_show_all_file_settings()', 'EXECUTE'),
               quote_literal(current_setting('log_timezone'))";
    const IN_FILE: &str = "
        SELECT quote_literal(setting) FROM pg_file_settings WHERE lower(name) = 'timezone' AND error IS NULL
        ORDER BY seqno DESC LIMIT 1";
    let known = connection.fetch_one(KNOWN).await?;
    if let Some(zone) = known.try_get(0)? {
        return Ok(zone);
    }
    let in_file = if known.try_get(1)? { connection.fetch_optional(IN_FILE).await? } else { None };
    in_file.map_or_else(|| known.try_get(2), |row| row.try_get(0))
}
