//! The programs under examples/, beside the real service.

#[path = "../../examples/shop/api.rs"]
mod api;

use std::process::Command;

use serde_json::{Value, json};

use super::{
    service::{filtered, wait_for_rebuilds, with_items},
    *,
};
use crate::support::{Database, Project, Redis};

fn passes_its_own_tests(language: &str) {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 100));
    let project = filtered(&redis.config(), &database, "");
    let service = project.run();
    wait_for_rebuilds(&service, 1);
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/check.sh"));
    let output = command.args(["test", language]).env("REDIS_URL", redis.url()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    assert!(redis.get("p:999999").is_some(), "its tests did not run");
}

#[test]
fn the_python_reader_passes_its_own_tests() {
    passes_its_own_tests("python");
}

#[test]
fn the_node_reader_passes_its_own_tests() {
    passes_its_own_tests("node");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_shop_serves_its_own_writes_and_reads_what_the_service_loads() {
    let (redis, database) = (Redis::start(), Database::postgres());
    database.execute(include_str!("../../examples/shop/schema.sql"));
    let config = include_str!("../../examples/shop/hotkeys.yaml").replace("${DATABASE_URL}", &database.url());
    let project = Project::new(&config.replace("${REDIS_URL:-redis://127.0.0.1:6379}", &redis.url()));
    let service = project.run();
    wait_for_rebuilds(&service, 1);

    let products = Reader::builder(redis.url(), "product:detail:{id}", HOUR).bloom_filter().build().await.unwrap();
    let routes = api::routes(sqlx::PgPool::connect(&database.url()).await.unwrap(), products);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}/products", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let call = async |method: &str, path: &str, body: Value| {
        let request = client.request(method.parse().unwrap(), format!("{base}{path}"));
        let reply = request.header("content-type", "application/json").body(body.to_string()).send().await.unwrap();
        let source = reply.headers().get("x-cache").map_or("", |source| source.to_str().unwrap()).to_owned();
        (reply.status().as_u16(), source, serde_json::from_str(&reply.text().await.unwrap()).unwrap_or(Value::Null))
    };
    let get = async |path: &str| call("GET", path, Value::Null).await;

    project.keepwarm(&["warm", "product", "1"]).expect(0);
    assert_eq!(get("/1").await, (200, "redis".into(), json!({"id": 1, "name": "Kettle", "price_cents": 1990})));
    assert_eq!(call("PUT", "/1", json!({"name": "Kettle", "price_cents": 1790})).await.0, 204);
    assert_eq!(get("/1").await.2["price_cents"], 1790);

    assert_eq!(get("/3").await, (404, "filtered".into(), Value::Null));
    assert_eq!(call("POST", "", json!({"name": "Mug", "price_cents": 650})).await.0, 201);
    let page = get("?from=1").await.2;
    assert_eq!(
        page.as_array().unwrap().iter().map(|product| &product["name"]).collect::<Vec<_>>(),
        ["Kettle", "Teapot", "Mug"]
    );
}
