//! The read-only endpoints. None of them makes a call to Redis.

mod gauges;
mod no_row;
mod overview;
mod runbook;
mod server;
mod shared_state;
mod status;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Query, State},
    http::{
        HeaderValue, StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::map_response,
    response::{Html, IntoResponse, Response},
    routing::get,
};

pub use self::shared_state::{GroupView, SharedState, View};
use self::status::Snapshot;
use crate::store::Health;

/// The page may load its own files and nothing else, and no string can become markup in it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// The path, the type and the text of each of the status page's files.
const PAGE: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/group.js", SCRIPT, include_str!("page/group.js")),
    ("/problem.js", SCRIPT, include_str!("page/problem.js")),
    ("/view.js", SCRIPT, include_str!("page/view.js")),
];

/// Never returns.
pub async fn serve(socket: tokio::net::TcpListener, shared_state: Arc<SharedState>) {
    server::serve(socket, routes(shared_state)).await;
}

fn routes(shared_state: Arc<SharedState>) -> Router {
    PAGE.into_iter()
        .fold(Router::new(), |router, (path, kind, text)| router.route(path, get(([(CONTENT_TYPE, kind)], text))))
        .route("/docs/runbook.md", get(async || Html(&**runbook::PAGE)))
        .route("/api/status", get(status))
        .route("/api/overview", get(overview))
        .route("/api/no-row", get(no_row))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .layer(map_response(confine))
        .with_state(shared_state)
}

async fn confine(mut response: Response) -> Response {
    let headers = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn status(State(shared_state): State<Arc<SharedState>>) -> Response {
    let snapshot = Snapshot::take(&shared_state);
    Json(snapshot.status((0..snapshot.facts.groups.len()).map(|place| snapshot.group(place)).collect())).into_response()
}

async fn overview(State(shared_state): State<Arc<SharedState>>, Query(screen): Query<overview::Screen>) -> Response {
    Json(overview::of(&Snapshot::take(&shared_state), &screen)).into_response()
}

async fn no_row(State(shared_state): State<Arc<SharedState>>, Query(wanted): Query<no_row::Wanted>) -> Response {
    let unknown = (StatusCode::NOT_FOUND, "there is no such group, or no such list has been checked\n");
    no_row::ids(&shared_state, &wanted).ok_or(unknown).into_response()
}

async fn metrics(State(shared_state): State<Arc<SharedState>>) -> Response {
    match gauges::page(&shared_state) {
        Ok(page) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], page).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn ready(State(shared_state): State<Arc<SharedState>>) -> (StatusCode, String) {
    match shared_state.store.health() {
        Health::Up(_) => (StatusCode::OK, "ready\n".into()),
        Health::Connecting => (StatusCode::SERVICE_UNAVAILABLE, "connecting to Redis\n".into()),
        Health::Down(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}
