//! Starting, stopping, and servers that are down at the start.

use crate::support::*;

#[test]
fn sigterm_lets_a_load_in_flight_finish_and_exits_cleanly() {
    let (redis, shop) = (Redis::start(), Shop::with_items(10));
    let project = shop.config(&redis.config()).group("item", 1..=10, "").project();
    shop.hold();
    let mut service = project.run();
    shop.wait_for_a_held_load();

    service.process.signal("TERM");
    throughout(seconds(0.3), || assert_eq!(service.process.exited(), None));
    shop.release();
    assert_eq!(service.process.wait().code(), Some(0));
    assert_eq!(version(redis.get("item:10")), Some(1));
}

#[test]
fn sigterm_frees_the_locks_of_a_load_that_does_not_finish() {
    let (redis, shop) = (Redis::start(), Shop::with_items(10));
    let fields = r#"lease: 3m, lock: {key: "lock:{id}", kind: string}"#;
    let project = shop.config(&redis.config()).group("item", 1..=10, fields).project();
    shop.hold();
    let mut service = project.run();
    shop.wait_for_a_held_load();

    service.process.signal("TERM");
    assert_eq!(service.process.wait().code(), Some(0));
    assert_eq!(redis.get("lock:1"), None);
    shop.release();
    let _successor = project.run();
    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);
}

#[test]
fn redis_being_down_at_the_start_is_reported_and_waited_out() {
    let (mut redis, shop) = (Redis::start(), Shop::with_items(10));
    let project = shop.config(&redis.config()).group("item", 1..=10, "").project();
    redis.stop();
    let service = project.run();

    assert_eq!((service.get("/healthz").0, service.get("/readyz").0), (200, 503));
    service.wait_for_log("Redis");
    assert_eq!((service.keys("fresh"), shop.requests().len()), (0, 0));

    redis.restart();
    service.wait_for_readyz(200);
    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);
}

#[test]
fn the_origin_being_down_at_the_start_is_reported_and_waited_out() {
    let (redis, mut shop) = (Redis::start(), Shop::with_items(10));
    let project = shop.config(&redis.config()).group("item", 1..=10, "").project();
    shop.database.stop();
    let service = project.run();

    service.wait_for_refreshes("failed", 1);
    service.wait_for_readyz(200);
    service.wait_for_keys("missing", 10);
    wait_until("a warning", || service.log().lines().any(|line| line.contains("WARN") && line.contains("shop")));

    shop.database.restart();
    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);
}

#[test]
fn sigterm_is_obeyed_while_redis_is_silent() {
    let (redis, shop) = (Redis::start(), Shop::with_items(10));
    let project = shop.config(&redis.config()).group("item", 1..=10, "").project();
    shop.hold();
    let mut service = project.run();
    shop.wait_for_a_held_load();

    redis.process.signal("STOP");
    service.process.signal("TERM");
    shop.release();
    assert_eq!(service.process.wait().code(), Some(0));
}
