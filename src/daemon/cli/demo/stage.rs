//! The demo's private Redis, shop and files. All of it goes when this is dropped.

use std::{net::TcpListener, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context as _, bail};
use sqlx::{ConnectOptions as _, SqliteConnection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;
use tokio::process::{Child, Command};

const MIGRATIONS: [&str; 2] = [
    include_str!("../../../../migrations/0001_products.sql"),
    include_str!("../../../../migrations/0002_hot_keys.sql"),
];

pub struct Stage {
    redis: Child,
    pub redis_port: u16,
    shop: SqliteConnection,
    pub config: String,
    folder: TempDir,
}

impl Stage {
    pub async fn set(ttl_seconds: u64) -> anyhow::Result<Self> {
        let folder = TempDir::with_prefix("keepwarm-demo-")?;
        let redis_port = free_port()?;
        let redis = start_redis(redis_port, &folder).await?;
        let mut shop = SqliteConnectOptions::new()
            .filename(folder.path().join("shop.db"))
            .create_if_missing(true)
            .connect()
            .await?;
        for migration in MIGRATIONS.into_iter().chain(["ALTER TABLE products ADD COLUMN updated_at TEXT"]) {
            sqlx::raw_sql(migration).execute(&mut shop).await?;
        }
        let config = format!(
            "\
redis:
  url: redis://127.0.0.1:{redis_port}
listen: 127.0.0.1:{}
origins:
  shop:
    url: sqlite:shop.db
groups:
  product:
    key: \"product:detail:{{id}}\"
    format: envelope
    origin: shop
    query: SELECT id, name, price FROM products WHERE id IN ({{ids}})
    ttl: {ttl_seconds}s
    changes:
      - query: SELECT id FROM products WHERE updated_at >= {{since}}
        every: 100ms
    lists:
      - file: hot.txt
      - sql: {{origin: shop, query: SELECT item_id FROM hot_keys}}
        every: 1s
",
            free_port()?
        );
        let stage = Self { redis, redis_port, shop, config, folder };
        std::fs::write(stage.path("hot.txt"), "100001\n100002\n100003\n")?;
        std::fs::write(stage.path("hotkeys.yaml"), &stage.config)?;
        Ok(stage)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn execute(&mut self, sql: &'static str) -> anyhow::Result<()> {
        sqlx::raw_sql(sql).execute(&mut self.shop).await.map(drop).context("the sample shop refused a change")
    }

    pub async fn strike(mut self) {
        let _ = self.redis.kill().await;
    }
}

fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

async fn start_redis(port: u16, folder: &TempDir) -> anyhow::Result<Child> {
    let spawn = |program| {
        let mut command = Command::new(program);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).current_dir(folder);
        // In a group of its own, Ctrl-C does not stop it before the service has drained.
        command.stdin(Stdio::null()).stdout(Stdio::null()).process_group(0).kill_on_drop(true).spawn()
    };
    let mut redis = spawn("redis-server").or_else(|_| spawn("valkey-server")).context(
        "the demo needs redis-server or valkey-server on PATH; install it with `apt install redis-server` or `brew install redis`",
    )?;
    for _ in 0..500 {
        if tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok() {
            return Ok(redis);
        }
        if let Some(status) = redis.try_wait()? {
            bail!("the demo's Redis ended at once, with {status}");
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    bail!("the demo's Redis did not start listening on port {port}")
}
