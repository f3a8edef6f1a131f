//! Keys that are deleted, flushed or evicted.

use crate::support::*;

#[test]
fn deleted_and_flushed_keys_come_back_long_before_they_are_due() {
    let (redis, shop) = (Redis::start(), Shop::with_items(5000));
    let project = shop.config(&redis.config()).group("item", 1..=5000, "confirm_after: 50ms").project();
    let service = project.run();
    service.wait_for_refreshes("written", 10_000);

    shop.set_version(2);
    redis.call::<()>(&["DEL", "item:1", "item:2500", "item:5000"]);
    wait_for_version(&mut redis.client(), &["item:1", "item:2500", "item:5000"], 2);
    assert_eq!(version(redis.get("item:2")), Some(1));

    redis.call::<()>(&["FLUSHALL"]);
    wait_for_version(&mut redis.client(), &keys_of("item", 5000), 2);
}

#[test]
fn a_key_that_the_app_deletes_again_and_again_comes_back_at_once_though_redis_evicts_others() {
    let redis = Redis::start_with(&["--maxmemory", "8mb", "--maxmemory-policy", "volatile-ttl"]);
    let shop = Shop::with_items(1);
    let project = shop.config(&redis.config()).group("item", [1], "").project();
    let _service = project.run();

    let (start, ballast) = (now_ms(), "x".repeat(1 << 20));
    for next in 2..=35 {
        redis.call::<()>(&["SET", &format!("ballast:{next}"), &ballast, "EX", "100"]);
        shop.set_version(next);
        redis.call::<()>(&["DEL", "item:1"]);
        wait_for_version(&mut redis.client(), &["item:1"], next);
        assert!(now_ms() - start < PATIENCE.as_millis() as i64, "deletes were taken for evictions");
    }
    assert!(redis.stat("evicted_keys") > 10.0);
}

#[test]
fn a_list_that_does_not_fit_is_reported_and_not_reloaded_in_a_loop() {
    const COUNT: u32 = 1000;
    let redis = Redis::start_with(&["--maxmemory-policy", "allkeys-lru"]);
    let shop = Shop::with_items(COUNT);
    let query = "SELECT id, loaded(id, version) AS version, repeat('x', 4000) AS text FROM items WHERE id IN ({ids})";
    let fields = format!("query: {query:?}, batch_size: 50, confirm_after: 100ms");
    let project = shop.config(&redis.config()).group("item", 1..=COUNT, &fields).project();
    redis.call::<()>(&["CONFIG", "SET", "maxmemory", &(redis.stat("used_memory") as u64 + 3_000_000).to_string()]);
    let service = project.run();

    service.wait_for_log("memory pressure");
    assert_eq!(service.metric("keepwarm_memory_pressure", &[]), 1.0);
    // About half of the keys fit. Fighting for the rest would load each of them again every second.
    wait_until("the reloads to slow down", || {
        let before = shop.loaded().len();
        std::thread::sleep(seconds(3.0));
        shop.loaded().len() - before < 800
    });
    assert!(service.keys("missing") > 0);

    redis.call::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    service.wait_for_keys("fresh", COUNT as usize);
}
