//! A database whose changes can be followed, and who follows them.

use sqlx::{AssertSqlSafe, Connection as _, Executor as _, PgConnection};

use crate::support::{Database, Engine};

impl Database {
    /// With logical WAL, or a binlog of rows.
    pub fn logging_changes(engine: Engine, more: &[&str]) -> Self {
        let options: &[&str] = match engine {
            Engine::Postgres => &["--wal_level=logical"],
            _ => &["--log-bin=binlog", "--binlog-format=ROW", "--sync-binlog=0"],
        };
        Self::start_with(engine, &[options, more].concat())
    }

    pub fn is_mariadb(&self) -> bool {
        self.value("SELECT version()").contains("MariaDB")
    }

    /// Whether it can tell when a commit is visible. MySQL without GTIDs cannot.
    pub fn shows_visibility(&self) -> bool {
        self.engine == Engine::Postgres || self.is_mariadb()
    }

    /// The process of each replication slot, or each connection that reads the binlog.
    pub fn change_readers(&self) -> Vec<String> {
        let query = match self.engine {
            Engine::Postgres => "SELECT active_pid FROM pg_replication_slots",
            _ => "SELECT id FROM information_schema.processlist WHERE command = 'Binlog Dump'",
        };
        self.rows(query).concat()
    }

    pub fn end_change_readers(&self) {
        for reader in self.change_readers() {
            self.execute(&match self.engine {
                Engine::Postgres => format!("SELECT pg_terminate_backend({reader})"),
                _ => format!("KILL {reader}"),
            });
        }
    }

    /// Runs `sql` on PostgreSQL in a transaction that commits after `meanwhile`.
    pub fn holding_open(&self, sql: &str, meanwhile: impl FnOnce()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut connection = runtime.block_on(PgConnection::connect(&self.url())).unwrap();
        runtime.block_on(connection.execute(AssertSqlSafe(format!("BEGIN; {sql}")))).unwrap();
        meanwhile();
        runtime.block_on(connection.execute("COMMIT")).unwrap();
    }
}
