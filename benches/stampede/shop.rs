//! One shop process: the example's routes, or the same product by plain cache-aside.

#[path = "../../examples/shop/api.rs"]
mod api;

use std::time::Duration;

use axum::{Router, extract::Path, routing::get};
use keepwarm::Reader;
use redis::{AsyncCommands, AsyncConnectionConfig};
use serde::{Deserialize, Serialize};
use sqlx::{PgPool, postgres::PgPoolOptions};

/// Three pools of this size fit in PostgreSQL's default of 100 connections.
const POOL: u32 = 25;

#[derive(Serialize, Deserialize)]
pub struct Shop {
    pub port: u16,
    pub redis: String,
    pub database: String,
    pub ttl: Duration,
    pub cache_aside: bool,
}

impl Shop {
    #[tokio::main(flavor = "current_thread")]
    pub async fn serve(self) {
        let db = PgPoolOptions::new().max_connections(POOL).connect(&self.database).await.unwrap();
        let routes = if self.cache_aside {
            self.by_cache_aside(db).await
        } else {
            // No local cache, so that every request reads Redis, as it does by cache-aside.
            api::routes(db, Reader::builder(&*self.redis, "product:detail:{id}", self.ttl).build().await.unwrap())
        };
        axum::serve(tokio::net::TcpListener::bind(("127.0.0.1", self.port)).await.unwrap(), routes).await.unwrap();
    }

    async fn by_cache_aside(&self, db: PgPool) -> Router {
        let (client, patient) =
            (redis::Client::open(&*self.redis).unwrap(), AsyncConnectionConfig::new().set_response_timeout(None));
        let mut redis = client.get_multiplexed_async_connection_with_config(&patient).await.unwrap();
        let ttl = self.ttl.as_millis() as u64;
        let show = move |Path(id): Path<i64>| async move {
            let key = format!("product:detail:{id}");
            if let Some(cached) = redis.get::<_, Option<Vec<u8>>>(&key).await.unwrap() {
                return axum::Json(serde_json::from_slice::<api::Product>(&cached).unwrap());
            }
            let product = api::load(&db, &[id]).await.unwrap().remove(0);
            let () = redis.pset_ex(&key, serde_json::to_vec(&product).unwrap(), ttl).await.unwrap();
            axum::Json(product)
        };
        Router::new().route("/products/{id}", get(show))
    }
}
