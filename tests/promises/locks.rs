//! P2 and P3: one holder loads a key, and only a holder writes it.

use crate::support::*;

#[test]
fn a_load_longer_than_the_lease_keeps_its_lock() {
    let (redis, shop) = (Redis::start(), Shop::with_items(10));
    let project = shop.config(&redis.config()).group("item", 1..=10, "lease: 1500ms, confirm_after: 5m").project();
    shop.hold();
    let holder = project.run();
    shop.wait_for_a_held_load();
    let rival = project.run();

    throughout(seconds(5.0), || assert_eq!(shop.held(), 1, "the rival took the lock"));
    shop.release();
    holder.wait_for_refreshes("written", 10);
    rival.wait_for_keys("fresh", 10);
    assert_eq!(shop.requests().len(), 1);
}

#[test]
fn a_holder_frozen_past_its_lease_neither_writes_nor_frees_its_successors_lock() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "lease: 2s, confirm_after: 5m").project();
    shop.hold();
    let frozen = project.run();
    shop.wait_for_a_held_load();
    frozen.process.signal("STOP");

    // Version 1 now waits in the frozen holder's socket, and the key is as that holder saw it.
    shop.set_version(2);
    shop.hold();
    let successor = project.run();
    shop.wait_for_a_held_load();
    frozen.process.signal("CONT");
    frozen.wait_for_refreshes("lock_lost", 1);
    throughout(seconds(1.0), || assert_eq!((redis.get("item:1"), shop.held()), (None, 1)));

    shop.release();
    successor.wait_for_refreshes("written", 1);
    assert_eq!(version(redis.get("item:1")), Some(2));
}

#[test]
fn a_lease_that_ran_out_is_lost_even_if_nobody_took_the_lock() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "lease: 1s, confirm_after: 5m").project();
    // Locks share a Redis key, and a neighbour's longer lease keeps that alive.
    let neighbour = shop.config(&redis.config()).group("item", [2], "lease: 3m, confirm_after: 1m").project();
    shop.hold();
    let (_neighbour, frozen) = (neighbour.run(), project.run());
    wait_until("both loads to begin", || shop.held() == 2);
    frozen.process.signal("STOP");

    shop.set_version(2);
    shop.release();
    throughout(seconds(1.5), || assert_eq!(redis.get("item:1"), None));
    frozen.process.signal("CONT");
    assert_eq!(wait_for("the key", || version(redis.get("item:1"))), 2);
}

#[test]
fn a_flush_during_the_load_discards_the_loaded_value() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "confirm_after: 5m").project();
    shop.hold();
    let _service = project.run();
    shop.wait_for_a_held_load();

    shop.set_version(2);
    redis.call::<()>(&["FLUSHALL"]);
    shop.release();
    assert_eq!(wait_for("the key", || version(redis.get("item:1"))), 2);
}

#[test]
fn the_keys_of_a_killed_holder_are_taken_over_when_its_lease_ends() {
    let (redis, shop) = (Redis::start(), Shop::with_items(10));
    let project = shop.config(&redis.config()).group("item", 1..=10, "lease: 1s").project();
    shop.hold();
    let mut holder = project.run();
    shop.wait_for_a_held_load();
    let _rival = project.run();

    holder.process.kill();
    shop.release();
    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);
}

#[test]
fn the_apps_rebuild_lock_is_respected_held_and_freed() {
    for (kind, redis_type) in [("string", "string"), ("redisson", "hash")] {
        let (redis, shop) = (Redis::start(), Shop::with_items(2));
        let fields = format!(r#"lock: {{key: "lock:{{id}}", kind: {kind}}}, lease: 2s, confirm_after: 5m"#);
        let project = shop.config(&redis.config()).group("item", 1..=2, &fields).project();
        match kind {
            "string" => redis.call::<()>(&["SET", "lock:1", "1"]),
            _ => redis.call(&["HSET", "lock:1", "app:1", "1"]),
        }
        shop.hold();
        let _service = project.run();
        shop.wait_for_a_held_load();
        assert_eq!(redis.call::<String>(&["TYPE", "lock:2"]), redis_type);

        shop.release();
        wait_for_version(&mut redis.client(), &["item:2"], 1);
        wait_until("our lock to go", || redis.call::<i64>(&["PTTL", "lock:2"]) == -2);
        assert_eq!((shop.loads_of(1), redis.call::<i64>(&["PTTL", "lock:1"])), (0, -1));

        redis.call::<()>(&["DEL", "lock:1"]);
        wait_for_version(&mut redis.client(), &["item:1"], 1);
    }
}
