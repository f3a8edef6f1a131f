//! Serves the endpoints within limits, so that no client can use up the process's files.

use std::{collections::VecDeque, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// One more closes the oldest, so that idle connections cannot keep a health check out.
const MOST_CONNECTIONS: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// For the request and the reply together.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

/// Never returns. A connection serves one request.
pub async fn serve(mut socket: TcpListener, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIMEOUT).keep_alive(false);
    let mut open = VecDeque::<AbortOnDropHandle<_>>::new();
    loop {
        // This waits and tries again after an error.
        let (stream, _) = Listener::accept(&mut socket).await;
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            let _ = oldest.await;
        }
        let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        open.push_back(AbortOnDropHandle::new(tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection))));
    }
}
