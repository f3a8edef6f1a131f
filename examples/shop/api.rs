//! The shop's routes: reads go through the reader, and writes tell it what changed.

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use keepwarm::Reader;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

/// The same members as the columns of the query in hotkeys.yaml.
#[derive(Clone, Serialize, Deserialize)]
pub struct Product {
    id: i64,
    name: String,
    price_cents: i64,
}

#[derive(Deserialize)]
struct Details {
    name: String,
    price_cents: i64,
}

#[derive(Deserialize)]
struct Page {
    from: i64,
}

#[derive(Clone)]
struct Shop {
    db: PgPool,
    products: Reader<Product>,
}

pub fn routes(db: PgPool, products: Reader<Product>) -> Router {
    Router::new()
        .route("/products", get(list).post(create))
        .route("/products/{id}", get(show).put(update))
        .with_state(Shop { db, products })
}

pub async fn load(db: &PgPool, ids: &[i64]) -> sqlx::Result<Vec<Product>> {
    let query = sqlx::query_as("SELECT id, name, price_cents FROM products WHERE id = ANY($1)");
    let rows = query.bind(ids).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(id, name, price_cents)| Product { id, name, price_cents }).collect())
}

async fn show(State(Shop { db, products }): State<Shop>, Path(id): Path<i64>) -> Result<Response, Failure> {
    let served = products.get(id, move || async move { load(&db, &[id]).await.map(|mut rows| rows.pop()) }).await?;
    let source = [("x-cache", served.source.label())];
    Ok(match served.value {
        Some(product) => (source, Json(&*product)).into_response(),
        None => (StatusCode::NOT_FOUND, source).into_response(),
    })
}

/// Twenty ids, with one query for those that are not cached.
async fn list(
    State(Shop { db, products }): State<Shop>,
    Query(page): Query<Page>,
) -> Result<Json<Vec<Product>>, Failure> {
    let with_id = |product: Product| (product.id, product);
    let load = move |ids: Vec<i64>| async move { load(&db, &ids).await.map(|rows| rows.into_iter().map(with_id)) };
    let mut found = Vec::new();
    for served in products.get_many(page.from..page.from.saturating_add(20), load).await {
        found.extend(served?.value.as_deref().cloned());
    }
    Ok(Json(found))
}

async fn create(State(shop): State<Shop>, Json(new): Json<Details>) -> Result<(StatusCode, Json<Product>), Failure> {
    let mut transaction = shop.db.begin().await?;
    let insert = sqlx::query_scalar("INSERT INTO products (name, price_cents) VALUES ($1, $2) RETURNING id");
    let id: i64 = insert.bind(&new.name).bind(new.price_cents).fetch_one(&mut *transaction).await?;
    // Before the commit, so that the Bloom filter never refuses a product that exists.
    shop.products.add_id(id).await?;
    transaction.commit().await?;
    // After it, because "no such product" may be cached.
    shop.products.invalidate(id).await?;
    Ok((StatusCode::CREATED, Json(Product { id, name: new.name, price_cents: new.price_cents })))
}

async fn update(
    State(shop): State<Shop>,
    Path(id): Path<i64>,
    Json(new): Json<Details>,
) -> Result<StatusCode, Failure> {
    let update = sqlx::query("UPDATE products SET name = $2, price_cents = $3 WHERE id = $1");
    let changed = update.bind(id).bind(new.name).bind(new.price_cents).execute(&shop.db).await?.rows_affected();
    shop.products.invalidate(id).await?;
    Ok(if changed == 0 { StatusCode::NOT_FOUND } else { StatusCode::NO_CONTENT })
}

struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        if let Some(keepwarm::Error::Busy) = self.0.downcast_ref() {
            return (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]).into_response();
        }
        tracing::error!(error = %self.0, "a request failed");
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
