//! A small shop API that reads its products through `keepwarm::Reader`. See examples/README.md.

mod api;

use std::{env, time::Duration};

use anyhow::Context;
use keepwarm::Reader;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt::init();
    let database = env::var("DATABASE_URL").context("set DATABASE_URL to a PostgreSQL that has schema.sql")?;
    let redis = env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into());

    let db = sqlx::PgPool::connect(&database).await?;
    let products = Reader::builder(redis, "product:detail:{id}", Duration::from_secs(30 * 60))
        .local_cache(10_000)
        .bloom_filter()
        .report_hot_keys("hot:products")
        .build()
        .await?;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    println!("Try: curl -i http://{}/products/1", listener.local_addr()?);
    Ok(axum::serve(listener, api::routes(db, products)).await?)
}
