//! P3: what the app does to a key during a load wins.

use crate::support::*;

const FORMATS: [&str; 2] = ["plain", "envelope"];

fn apps_value(format: &str) -> String {
    let item = r#"{"id":1,"version":2}"#;
    match format {
        "plain" => item.to_owned(),
        _ => format!(r#"{{"expire_at":{},"loaded_at":{},"data":{item}}}"#, now_ms() + 600_000, now_ms()),
    }
}

/// Holds a reload of two keys open, runs `act` on the first, and lets that one load finish.
/// The first key must then be as `act` left it, and the second must have been written.
fn the_app_wins(format: &str, act: impl Fn(&Redis)) {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    let fields = format!("format: {format}, ttl: 600s, refresh_ahead: 599s, jitter: 0%, confirm_after: 50ms");
    let project = shop.config(&redis.config()).group("item", 1..=2, &fields).project();
    project.keepwarm(&["warm"]).expect(0);
    let neighbour = || (redis.get("item:2"), redis.call::<i64>(&["PTTL", "item:2"]) + now_ms());
    let before = neighbour();
    shop.hold();
    let service = project.run();
    shop.wait_for_a_held_load();

    act(&redis);
    let left = (redis.call::<Option<Vec<u8>>>(&["DUMP", "item:1"]), redis.call::<i64>(&["PTTL", "item:1"]));
    shop.hold();
    service.wait_for_refreshes("changed", 1);
    service.wait_for_refreshes("written", 1);

    assert_eq!(redis.call::<Option<Vec<u8>>>(&["DUMP", "item:1"]), left.0);
    let ttl: i64 = redis.call(&["PTTL", "item:1"]);
    assert!((left.1 - 60_000..=left.1).contains(&ttl) && (ttl < 0) == (left.1 < 0), "{} became {ttl}", left.1);
    assert_eq!(service.refreshes("written"), 1);
    assert!(neighbour().1 > before.1 + 500, "the other key of the batch was not renewed");
}

#[test]
fn a_delete_during_the_load_discards_the_loaded_value() {
    for format in FORMATS {
        the_app_wins(format, |redis| redis.call(&["DEL", "item:1"]));
    }
}

#[test]
fn a_set_during_the_load_is_not_overwritten() {
    for format in FORMATS {
        the_app_wins(format, |redis| redis.call(&["SET", "item:1", &apps_value(format), "EX", "900"]));
    }
}

#[test]
fn a_set_that_keeps_the_ttl_is_not_overwritten() {
    for format in FORMATS {
        the_app_wins(format, |redis| redis.call(&["SET", "item:1", &apps_value(format), "KEEPTTL"]));
    }
}

#[test]
fn a_key_whose_expiry_alone_moved_during_the_load_is_written_as_a_fill() {
    let moves: [&dyn Fn(&Redis); 2] =
        [&|redis| redis.call(&["SET", "item:1", &redis.get("item:1").unwrap(), "EX", "900"]), &|redis| {
            redis.call(&["PERSIST", "item:1"])
        }];
    for (format, act) in FORMATS.into_iter().zip(moves) {
        let (redis, shop) = (Redis::start(), Shop::with_items(1));
        let project = shop
            .config(&redis.config())
            .group("item", [1], &format!("format: {format}, confirm_after: 300ms"))
            .project();
        project.keepwarm(&["warm"]).expect(0);
        shop.hold();
        let mut warm = Process::spawn(&mut project.command(&["warm", "--force"]), &project.path("warm.log"));
        shop.wait_for_a_held_load();

        // It may have been a delete, and another reader's refill with the old row.
        act(&redis);
        shop.set_version(2);
        shop.release();
        assert_eq!((warm.wait().code(), version(redis.get("item:1")), shop.loads_of(1)), (Some(0), Some(2), 4));
    }
}

#[test]
fn a_key_that_became_a_hash_during_the_load_stays_one() {
    the_app_wins("plain", |redis| {
        redis::pipe().atomic().del("item:1").hset("item:1", "version", 2).exec(&mut redis.connect()).unwrap();
    });
}

#[test]
fn a_key_that_the_app_creates_during_the_load_is_neither_overwritten_nor_deleted() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", 1..=2, "format: plain").project();
    shop.hold();
    let service = project.run();
    shop.wait_for_a_held_load();

    // The load has a row for the first, and none for the second.
    for key in ["item:1", "item:2"] {
        redis.call::<()>(&["SET", key, &apps_value("plain"), "EX", "600"]);
    }
    shop.release();
    service.wait_for_refreshes("changed", 2);
    assert_eq!((version(redis.get("item:1")), version(redis.get("item:2"))), (Some(2), Some(2)));
}

#[test]
fn a_key_whose_load_was_discarded_is_loaded_again_at_once() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    redis.call::<()>(&["SET", "item:1", r#"{"version":0}"#, "EX", "100"]);
    let project = shop.config(&redis.config()).group("item", [1], "format: plain").project();
    shop.hold();
    let _service = project.run();
    shop.wait_for_a_held_load();

    shop.set_version(2);
    redis.call::<()>(&["DEL", "item:1"]);
    shop.release();
    assert_eq!(wait_for("the key to come back", || version(redis.get("item:1"))), 2);
}
