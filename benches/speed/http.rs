//! HTTP origins, against the same requests with pipelined SETs and no guard.

use std::collections::HashMap;

use axum::{
    Router,
    extract::{Path, Query},
    routing::get,
    serve::ListenerExt as _,
};
use futures_util::{StreamExt as _, stream};
use serde_json::value::RawValue;

use crate::{
    baselines::TTL_MS,
    rig::{FIRST_ID, KEYS, NO_BUDGET, Rate, at, id_lines, key, race, rest},
    support::{Project, Redis},
};

fn product(id: &str) -> String {
    format!(r#"{{"id":{id},"name":"Product {id}","price":19.95,"description":"{}"}}"#, "x".repeat(430))
}

async fn serve() -> String {
    let many = async |Query(query): Query<HashMap<String, String>>| {
        format!("[{}]", query["ids"].split(',').map(product).collect::<Vec<_>>().join(","))
    };
    let json = [(axum::http::header::CONTENT_TYPE, "application/json")];
    let routes = Router::new()
        .route("/one/{id}", get(async |Path(id): Path<String>| product(&id)))
        .route("/many", get(many))
        .layer(axum::middleware::map_response(move |response: axum::response::Response| {
            std::future::ready((json.clone(), response))
        }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener.tap_io(|socket| socket.set_nodelay(true).unwrap()), routes).into_future());
    url
}

/// Takes 500 keys, in one request or one by one, and then sets them.
async fn unguarded(
    client: reqwest::Client,
    url: String,
    mut cache: redis::aio::MultiplexedConnection,
    first: usize,
    batched: bool,
) {
    let ids: Vec<String> = (first..first + 500).map(|index| (FIRST_ID + index).to_string()).collect();
    let fetch = async |path: String| client.get(format!("{url}{path}")).send().await.unwrap().text().await.unwrap();
    let mut values = Vec::new();
    if batched {
        let body = fetch(format!("/many?ids={}", ids.join(","))).await;
        values.extend(serde_json::from_str::<Vec<&RawValue>>(&body).unwrap().iter().map(|item| item.get().to_owned()));
    } else {
        for id in ids {
            values.push(fetch(format!("/one/{id}")).await);
        }
    }
    let mut sets = redis::pipe();
    values
        .into_iter()
        .zip(first..)
        .for_each(|(value, index)| _ = sets.cmd("SET").arg(key(index)).arg(value).arg("PX").arg(TTL_MS));
    sets.exec_async(&mut cache).await.unwrap();
}

pub fn origins() {
    keepwarm::store::choose_tls_provider();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (url, client) = (runtime.block_on(serve()), reqwest::Client::builder().no_proxy().build().unwrap());
    for (name, path, keys) in [("a request for each id", "/one/{id}", KEYS / 5), ("batched", "/many?ids={ids}", KEYS)] {
        let (bare, redis) = (Redis::start(), Redis::start());
        let project = Project::new(&format!(
            "{}\norigins:\n  api: {{url: '{url}', {NO_BUDGET}}}\ngroups:\n  product: {{key: 'product:detail:{{id}}', origin: api, \
             path: '{path}', format: envelope, ttl: 30m, lists: [{{file: ids.txt}}]}}",
            at(&redis)
        ));
        project.write("ids.txt", id_lines(0..keys));
        project.keepwarm(&["warm"]).expect(0);
        let cache =
            runtime.block_on(redis::Client::open(bare.url()).unwrap().get_multiplexed_async_connection()).unwrap();
        let floor = || {
            let step = |first| {
                runtime.spawn(unguarded(client.clone(), url.clone(), cache.clone(), first, path.contains("{ids}")))
            };
            let steps = stream::iter((0..keys).step_by(500)).map(step).buffer_unordered(4);
            Rate::of(keys, &[&bare], || runtime.block_on(steps.for_each(async |done| done.unwrap())))
        };
        let forced = || {
            rest();
            Rate::of(keys, &[&redis], || drop(project.keepwarm(&["warm", "--force"]).expect(0)))
        };
        race(&[(&format!("the floor, {name}"), &floor), (&format!("warm --force, {name}"), &forced)]);
    }
}
