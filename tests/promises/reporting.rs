//! P10: metrics and `status` report what is in Redis, and the log stays short.

use crate::support::*;

#[test]
fn each_key_is_counted_in_the_state_that_redis_holds() {
    let (redis, shop) = (Redis::start(), Shop::with_items(5));
    let project = shop.config(&redis.config()).group("item", 1..=6, "confirm_after: 50ms").project();
    project.keepwarm(&["status"]).expect(1);
    project.keepwarm(&["warm"]).expect(0);
    project.keepwarm(&["status"]).expect(0);
    let service = project.run();
    service.wait_for_keys("fresh", 5);
    let shortest = service.metric("keepwarm_min_remaining_ttl_seconds", &[]);
    assert!((1.0..=600.0).contains(&shortest), "{shortest}");

    // keepwarm's own last attempt at each of these went well.
    shop.set_broken(true);
    redis.call::<()>(&["DEL", "item:1"]);
    redis.call::<()>(&["SET", "item:2", r#"{"expire_at":2,"loaded_at":1,"data":{}}"#, "KEEPTTL"]);
    redis.call::<()>(&["SET", "item:3", "something else", "KEEPTTL"]);
    project.keepwarm(&["status"]).expect(1);
    let states = ["missing", "stale", "foreign", "fresh", "not_found"];
    wait_until("the metrics to agree", || states.map(|state| service.keys(state)) == [1, 1, 1, 2, 1]);
    assert!(service.metric("keepwarm_min_remaining_ttl_seconds", &[]) <= 0.0);
}

#[test]
fn keys_stop_counting_as_fresh_when_redis_is_out_of_reach() {
    let (mut redis, shop) = (Redis::start(), Shop::with_items(5));
    let project = shop.config(&redis.config()).group("item", 1..=5, "").project();
    let service = project.run();
    service.wait_for_keys("fresh", 5);

    redis.stop();
    service.wait_for_keys("fresh", 0);
    project.keepwarm(&["status"]).expect(1);
}

#[test]
fn keys_turn_stale_while_their_load_hangs() {
    let (redis, shop) = (Redis::start(), Shop::with_items(5));
    let project = shop.config(&redis.config()).group("item", 1..=5, "ttl: 2s").project();
    let service = project.run();
    service.wait_for_keys("fresh", 5);

    shop.hold();
    service.wait_for_keys("stale", 5);
    project.keepwarm(&["status"]).expect(1);
}

#[test]
fn the_fixed_metrics_exist_and_no_series_names_a_key() {
    let (redis, shop) = (Redis::start(), Shop::with_items(0));
    shop.execute("INSERT INTO items VALUES (31337)");
    let project = shop.config(&redis.config()).group("item", [31337], "").project();
    let service = project.run();
    service.wait_for_keys("fresh", 1);

    let page = service.get("/metrics").1;
    for series in [
        r#"keepwarm_keys{group="item",state="foreign"} 0"#,
        r#"keepwarm_refreshes_total{group="item",outcome="failed"} 0"#,
        r#"keepwarm_lock_attempts_total{group="item",outcome="acquired"}"#,
        r#"keepwarm_origin_requests_total{origin="shop",outcome="ok"}"#,
        r#"keepwarm_origin_request_duration_seconds_count{origin="shop"}"#,
        r#"keepwarm_min_remaining_ttl_seconds{group="item"}"#,
        "keepwarm_config_last_reload_successful 1",
        "keepwarm_build_info{",
    ] {
        assert!(page.contains(series), "no {series} in {page}");
    }
    assert_eq!(page.lines().find(|line| line.split(' ').next().unwrap().contains("31337")), None);
}

#[test]
fn the_log_has_no_line_per_key_even_in_an_outage_and_can_be_json() {
    let (redis, shop) = (Redis::start(), Shop::with_items(500));
    let project = shop.config(&redis.config()).group("item", 1..=500, "ttl: 2s, batch_size: 20").project();
    let service = project.run_with(&["--log-format", "json"]);
    service.wait_for_refreshes("written", 1500);
    assert!(service.log().lines().count() < 10);

    shop.set_broken(true);
    service.wait_for_keys("stale", 500);
    service.wait_for_log("cannot refresh");
    shop.set_broken(false);
    service.wait_for_keys("fresh", 500);
    assert!(service.log().lines().count() < 25);
    for line in service.log().lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].is_string());
    }
}

#[test]
fn everything_else_that_keepwarm_stores_is_named_for_it_and_expires() {
    let (redis, shop) = (Redis::start(), Shop::with_items(20));
    let config = shop.config(&redis.config()).group("item", 1..=30, "format: plain, confirm_after: 50ms");
    let project = config.project();
    let service = project.run();
    service.wait_for_refreshes("written", 40);
    drop(service);

    let mut private: Vec<String> = redis.call(&["KEYS", "*"]);
    private.retain(|key| !key.starts_with("item:"));
    assert!(!private.is_empty());
    for key in private {
        assert!(key.starts_with("keepwarm:") && redis.call::<i64>(&["PTTL", &key]) != -1, "{key}");
    }
}
