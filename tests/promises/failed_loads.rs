//! P5: a failed load never becomes a value, and the last good one stays until it is `ttl + max_stale` old.

use crate::support::*;

const BOTH: [&str; 2] = ["item:1", "bare:1"];

fn in_both_formats(redis: &Redis, shop: &Shop, fields: &str) -> Project {
    let config = shop.config(&redis.config()).group("item", [1], fields);
    config.group("bare", [1], &format!("format: plain, {fields}")).project()
}

#[test]
fn values_outlast_an_outage_longer_than_their_ttl_and_are_renewed_after_it() {
    let (redis, mut shop) = (Redis::start(), Shop::with_items(1));
    let project = in_both_formats(&redis, &shop, "ttl: 3s, refresh_ahead: 2s, max_stale: 10m");
    let service = project.run();
    wait_for_version(&mut redis.client(), &BOTH, 1);

    shop.database.stop();
    throughout(seconds(5.0), || assert_eq!(BOTH.map(|key| version(redis.get(key))), [Some(1); 2]));
    service.wait_for_keys("stale", 2);
    assert!(service.metric("keepwarm_origin_requests_total", &[r#"outcome="error""#]) > 0.0);

    shop.database.restart();
    shop.set_version(2);
    wait_for_version(&mut redis.client(), &BOTH, 2);
    service.wait_for_keys("fresh", 2);
    assert!(redis.call::<i64>(&["PTTL", "bare:1"]) <= 3000, "the top-up outlived the outage");
}

#[test]
fn a_plain_key_outlasts_a_load_that_hangs() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let fields = "format: plain, ttl: 3s, refresh_ahead: 2s, max_stale: 10m, lease: 5s";
    let project = shop.config(&redis.config()).group("bare", [1], fields).project();
    let _service = project.run();
    wait_for_version(&mut redis.client(), &["bare:1"], 1);

    shop.set_version(2);
    shop.hold();
    shop.wait_for_a_held_load();
    throughout(seconds(3.5), || assert!(redis.get("bare:1").is_some()));
    shop.hold();
    wait_for_version(&mut redis.client(), &["bare:1"], 2);
}

#[test]
fn a_value_goes_when_it_is_ttl_plus_max_stale_old() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = in_both_formats(&redis, &shop, "ttl: 3s, refresh_ahead: 2s, max_stale: 2s");
    let service = project.run();
    wait_for_version(&mut redis.client(), &BOTH, 1);

    shop.set_broken(true);
    let limit = now_ms() + 5000;
    wait_until("both values to go", || {
        let asked = now_ms();
        let left: usize = redis.call(&["EXISTS", BOTH[0], BOTH[1]]);
        assert!(left == 0 || asked <= limit, "a value is {} ms too old", asked - limit);
        left == 0
    });
    service.wait_for_keys("missing", 2);
}

#[test]
fn a_ttl_that_the_app_keeps_extending_does_not_put_off_the_reload() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = in_both_formats(&redis, &shop, "ttl: 3s, confirm_after: 50ms");
    project.keepwarm(&["warm"]).expect(0);
    BOTH.iter().for_each(|key| redis.call(&["EXPIRE", key, "3600"]));
    shop.set_broken(true);
    let service = project.run();

    service.wait_for_keys("stale", 2);
    shop.set_version(2);
    shop.set_broken(false);
    wait_for_version(&mut redis.client(), &BOTH, 2);
}

#[test]
fn the_apps_own_value_is_never_topped_up() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    shop.set_broken(true);
    let project = shop.config(&redis.config()).group("bare", [1], "format: plain, max_stale: 1h").project();
    redis.call::<()>(&["SET", "bare:1", r#"{"version":7}"#, "EX", "60"]);
    let service = project.run();

    service.wait_for_refreshes("failed", 2);
    assert!(redis.call::<i64>(&["TTL", "bare:1"]) <= 60);
}

#[test]
fn a_failing_query_writes_no_marker_and_is_retried_ever_more_slowly() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    shop.set_broken(true);
    let project = shop.config(&redis.config()).group("item", [1], "").project();
    let service = project.run();

    service.wait_for_refreshes("failed", 1);
    throughout(seconds(4.0), || assert_eq!(redis.get("item:1"), None));
    assert!(shop.requests().len() <= 12, "{} requests in four seconds", shop.requests().len());
    assert_eq!((service.keys("missing"), service.keys("not_found")), (1, 0));
}

#[test]
fn a_table_emptied_by_mistake_empties_no_cache_until_warm_is_forced() {
    let (redis, shop) = (Redis::start(), Shop::with_items(60));
    let fields = "ttl: 3s, refresh_ahead: 2s, max_stale: 10m";
    let config = shop.config(&redis.config()).group("item", 1..=60, fields);
    let project = config.group("bare", 1..=60, &format!("format: plain, {fields}")).project();
    let service = project.run();
    let (keys, mut client) = ([keys_of("item", 60), keys_of("bare", 60)].concat(), redis.client());
    wait_for_version(&mut client, &keys, 1);

    shop.execute("DELETE FROM items");
    throughout(seconds(6.0), || keys.iter().for_each(|key| assert_eq!(version(client.get(key)), Some(1), "{key}")));
    service.wait_for_keys("stale", 120);
    service.wait_for_log("max_not_found");
    project.keepwarm(&["warm"]).expect(1);

    project.keepwarm(&["warm", "--force"]).expect(0);
    assert!(redis.get("item:1").unwrap().ends_with(r#""data":null}"#));
    assert_eq!(redis.get("bare:1"), None);
    service.wait_for_keys("not_found", 120);
}

#[test]
fn a_few_deleted_rows_are_believed() {
    let (redis, shop) = (Redis::start(), Shop::with_items(60));
    let project = shop.config(&redis.config()).group("item", 1..=60, "ttl: 3s").project();
    let service = project.run();
    service.wait_for_keys("fresh", 60);

    shop.execute("DELETE FROM items WHERE id <= 5");
    service.wait_for_keys("not_found", 5);
}
