//! The read-only endpoints. None of them makes a call to Redis.

mod board;
mod gauges;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};

pub use self::board::{Board, GroupView, View};
use crate::store::Health;

pub fn routes(board: Arc<Board>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(board)
}

async fn metrics(State(board): State<Arc<Board>>) -> Response {
    match gauges::page(&board) {
        Ok(page) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], page).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn ready(State(board): State<Arc<Board>>) -> (StatusCode, String) {
    match board.store.health() {
        Health::Up(_) => (StatusCode::OK, "ready\n".into()),
        Health::Connecting => (StatusCode::SERVICE_UNAVAILABLE, "connecting to Redis\n".into()),
        Health::Down(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}
