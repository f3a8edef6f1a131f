//! `mode: extend`.

use super::*;
use crate::support::{Project, now_ms, throughout, wait_until};

#[test]
fn any_value_with_a_ttl_is_kept_and_nothing_else_is_touched() {
    let redis = Redis::start();
    let project = Project::new(&recipe("Only extending", &redis, "").replace("[1, 2, 3]", "[1, 2, 3, 4, 5]"));
    let service = project.run();
    service.wait_for_keys("missing", 5);
    redis.call::<()>(&["SET", "product:1", "42", "PX", "3000"]);
    redis.call::<()>(&["HSET", "product:2", "name", "kettle"]);
    redis.call::<()>(&["PEXPIRE", "product:2", "3000"]);
    redis.call::<()>(&["SET", "product:3", "for good"]);
    redis.call::<()>(&["SET", "product:4", "ample", "EX", "3600"]);
    let ttl = |key| redis.call::<i64>(&["PTTL", key]);
    throughout(3 * LIFETIME, || {
        assert!((1..=3000).contains(&ttl("product:1")) && (1..=3000).contains(&ttl("product:2")));
        assert!(ttl("product:3") == -1 && ttl("product:4") > 3_000_000 && ttl("product:5") == -2);
    });
    assert_eq!(redis.get("product:1").unwrap(), "42");
    redis.call::<()>(&["DEL", "product:1"]);
    service.wait_for_keys("missing", 2);
}

#[test]
fn a_value_is_let_go_at_ttl_plus_max_stale_and_a_new_one_starts_over() {
    let redis = Redis::start();
    let project = Project::new(&recipe("Only extending", &redis, "").replace("forever", "3s"));
    let service = project.run();
    service.wait_for_keys("missing", 3);
    for _ in 0..2 {
        let written = now_ms();
        redis.call::<()>(&["SET", "product:1", "same", "PX", "3000"]);
        service.wait_for_keys("stale", 1);
        wait_until("the key to lapse", || redis.get("product:1").is_none());
        assert!(now_ms() - written >= 5900, "{} ms", now_ms() - written);
        service.wait_for_keys("missing", 3);
    }
}
