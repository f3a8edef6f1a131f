//! Each recipe of the guide, with an app reading what it writes.

use super::*;
use crate::support::{Database, Project, throughout, wait_until};

fn ten_lifetimes() -> String {
    (10 * LIFETIME.as_secs()).to_string()
}

#[test]
fn strict_jackson_parses_every_value_and_never_misses() {
    let (redis, db) = (Redis::start(), Database::mysql());
    db.execute(
        "CREATE TABLE products (id BIGINT PRIMARY KEY, name TEXT, price DECIMAL(10,2), on_sale BOOLEAN, updated_at DATETIME);
         INSERT INTO products VALUES (1, '水壶', 19.90, TRUE, '2027-01-02 11:04:05')",
    );
    let project = Project::new(&recipe("A Spring app", &redis, &db.url()));
    let service = project.run();
    service.wait_for_keys("fresh", 1);
    let app = run_app(Command::new("./run.sh").args([
        "Catalog.java",
        &redis.port.to_string(),
        &ten_lifetimes(),
        "product:1",
    ]));
    assert_eq!(app["misses"], 0);
    assert_eq!(app["product"], r#"{"id":1,"name":"水壶","price":19.90,"onSale":true,"updatedAt":1798859045000}"#);
}

#[test]
fn a_redis_data_reader_never_finds_a_key_expired_or_missing() {
    let (redis, db, api) = (Redis::start(), Database::postgres(), Api::start(answer_item));
    db.execute(
        "CREATE TABLE tb_shop (id bigint PRIMARY KEY, name text, avg_price int);
         INSERT INTO tb_shop VALUES (1, 'a', 80), (2, 'b', 85), (3, 'c', 90)",
    );
    let project = Project::new(&recipe("The RedisData", &redis, &db.url()));
    let service = project.run();
    service.wait_for_keys("fresh", 3);
    let app = python("shop.py", "redis-data", &redis, &[&api.url(), &ten_lifetimes(), "1", "2", "3"]);
    assert_eq!([&app["queries"], &app["expired"], &app["not_found"]], [0, 0, 0], "{app}");
    assert_eq!(redis.call::<i64>(&["PTTL", "cache:shop:1"]), -1);

    db.execute("UPDATE tb_shop SET avg_price = 99 WHERE id = 1; DELETE FROM tb_shop WHERE id = 2");
    redis.call::<()>(&["DEL", "cache:shop:1"]);
    let updated = r#"{"data":{"id":1,"name":"a","avgPrice":99},"expireTime":"#;
    wait_until("the update", || redis.get("cache:shop:1").is_some_and(|value| value.starts_with(updated)));
    wait_until("the deletion", || redis.get("cache:shop:2").is_none());

    // The same app does go to its origin once keepwarm is gone.
    drop(service);
    let app = python("shop.py", "redis-data", &redis, &[&api.url(), &(LIFETIME.as_secs() + 1).to_string(), "1"]);
    assert_eq!(app["queries"], 1);
}

#[test]
fn a_cache_aside_app_queries_its_origin_only_for_an_unlisted_key() {
    let (redis, api) = (Redis::start(), Api::start(answer_item));
    let project = Project::new(&recipe("An internal API", &redis, &api.url()));
    let service = project.run();
    service.wait_for_keys("fresh", 3);
    python("shop.py", "cache-aside", &redis, &[&api.url(), &ten_lifetimes(), "1", "2", "3", "4"]);
    let by_app = api.requests().into_iter().filter(|request| request.header("x-caller").is_some());
    assert_eq!(by_app.map(|request| request.target).collect::<Vec<_>>(), ["/items/4"]);
    assert_eq!(redis.get("item:1"), Some(item("1")));
}

#[test]
fn a_single_key_follows_its_query() {
    let (redis, db) = (Redis::start(), Database::sqlite());
    db.execute(
        "CREATE TABLE products (id INT, name TEXT, price DECIMAL(10,2), sold INT);
         INSERT INTO products VALUES (1, 'a', 19.90, 5), (2, 'b', 5, 9)",
    );
    let project = Project::new(&recipe("A home-page list", &redis, &db.url()));
    let service = project.run();
    service.wait_for_keys("fresh", 1);
    let [a, b] = [r#"{"id":1,"name":"a","price":19.90}"#, r#"{"id":2,"name":"b","price":5.00}"#];
    assert_eq!(redis.get("home:bestsellers"), Some(format!("[{b},{a}]")));
    db.execute("UPDATE products SET sold = 10 WHERE id = 1");
    wait_until("the new order", || redis.get("home:bestsellers") == Some(format!("[{a},{b}]")));
    throughout(LIFETIME, || assert!(redis.get("home:bestsellers").is_some()));
}
