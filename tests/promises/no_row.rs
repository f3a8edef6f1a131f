//! An id with no row is remembered, and asked for once in each `null_ttl` period.

use crate::support::*;

#[test]
fn an_id_with_no_row_is_loaded_once_a_period_whatever_marks_it() {
    let (redis, shop) = (Redis::start(), Shop::with_items(0));
    let fields = |more| format!("null_ttl: 3s, jitter: 0%, confirm_after: 100ms, {more}");
    let project = shop
        .config(&redis.config())
        .group("wrapped", [1], &fields("format: envelope"))
        .group("marked", [1], &fields("format: plain, null_value: ''"))
        .group("unmarked", [1], &fields("format: plain"))
        .project();
    let replicas = [project.run(), project.run()];

    for group in ["wrapped", "marked", "unmarked"] {
        wait_until("a fill, its confirmation and three reloads", || shop.requests_of(group).len() >= 5);
        let times = shop.requests_of(group);
        let period = (times[4] - times[1]) / 3;
        assert!((1600..3000).contains(&period), "{group} was loaded every {period} ms: {times:?}");
    }
    assert!(redis.get("wrapped:1").unwrap().ends_with(r#""data":null}"#));
    assert_eq!((redis.get("marked:1").as_deref(), redis.get("unmarked:1")), (Some(""), None));
    replicas.iter().for_each(|replica| replica.wait_for_keys("not_found", 3));
    project.keepwarm(&["status"]).expect(0);
}

#[test]
fn a_key_follows_its_row_as_it_is_deleted_and_inserted_again() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let config = shop.config(&redis.config()).group("item", [1], "ttl: 2s");
    let project = config.group("bare", [1], "ttl: 2s, format: plain, max_stale: 10m").project();
    let service = project.run();
    service.wait_for_keys("fresh", 2);

    shop.execute("DELETE FROM items");
    service.wait_for_keys("not_found", 2);
    assert_eq!((version(redis.get("item:1")), redis.get("bare:1")), (None, None));

    shop.execute("INSERT INTO items VALUES (1, 2)");
    wait_for_version(&mut redis.client(), &["item:1", "bare:1"], 2);
}
