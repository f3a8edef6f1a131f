//! The app's connection to the shop.

use std::time::Duration;

use crate::support::*;

pub struct Rows {
    pool: sqlx::PgPool,
    runtime: tokio::runtime::Runtime,
}

impl Rows {
    pub fn open(shop: &Shop) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let options = sqlx::postgres::PgPoolOptions::new().acquire_timeout(Duration::from_secs(1));
        Self { pool: runtime.block_on(options.connect(&shop.database.url())).unwrap(), runtime }
    }

    pub fn set_version(&self, id: usize, version: i64) {
        let update = || sqlx::query("UPDATE items SET version = $2 WHERE id = $1").bind(id as i64).bind(version);
        wait_for("the shop to take an update", || self.runtime.block_on(update().execute(&self.pool)).ok());
    }

    pub fn version(&self, id: i64) -> sqlx::Result<i32> {
        self.runtime
            .block_on(sqlx::query_scalar("SELECT version FROM items WHERE id = $1").bind(id).fetch_one(&self.pool))
    }

    pub fn versions(&self) -> Vec<i64> {
        let query = sqlx::query_scalar("SELECT version::bigint FROM items ORDER BY id");
        self.runtime.block_on(query.fetch_all(&self.pool)).unwrap()
    }
}
