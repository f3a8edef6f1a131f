//! P6: what keepwarm does not recognise, it reports and leaves alone.

use crate::support::*;

const STOCK: &str = "format: plain, value: {column: version}, confirm_after: 50ms";

#[test]
fn values_of_another_kind_are_reported_and_never_touched() {
    let (redis, shop) = (Redis::start(), Shop::with_items(5));
    let config = shop.config(&redis.config()).group("item", 1..=5, "ttl: 1s");
    let project = config.group("bare", 1..=5, "ttl: 1s, format: plain").project();
    let foreign: [&[&str]; 8] = [
        &["HSET", "item:1", "version", "7"],
        &["SET", "item:2", r#"{"version":7}"#],
        &["SET", "item:3", "not JSON"],
        &["SET", "item:4", "7"],
        &["RPUSH", "bare:1", "7"],
        &["SET", "bare:2", r#"{"expire_at":1,"loaded_at":0,"data":{"version":7}}"#],
        &["SET", "bare:3", "\u{ac}\u{ed}serialized"],
        &["SET", "bare:4", "-7"],
    ];
    foreign.iter().for_each(|command| redis.call(command));
    let look = || foreign.map(|words| (redis.call::<Vec<u8>>(&["DUMP", words[1]]), redis.call(&["PTTL", words[1]])));
    let before: [(_, i64); 8] = look();
    let service = project.run();

    service.wait_for_keys("foreign", 8);
    service.wait_for_refreshes("written", 8);
    project.keepwarm(&["warm", "--force"]).expect(1);
    assert_eq!(look(), before);
    assert_eq!(shop.loads().into_keys().collect::<Vec<_>>(), [5]);
    project.keepwarm(&["status"]).expect(1);

    // A hash shows what the app expects at its key, and a short marker does not.
    redis.call::<()>(&["DEL", "item:1", "item:3"]);
    wait_for_version(&mut redis.client(), &["item:3"], 1);
    assert_eq!((redis.get("item:1"), shop.loads_of(1)), (None, 0));
}

#[test]
fn a_stock_counter_is_neither_reset_nor_restocked_once_it_is_gone() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    shop.set_version(100);
    redis.call::<()>(&["SET", "stock:1", "100"]);
    let project = shop.config(&redis.config()).group("stock", [1], &format!("ttl: 1s, {STOCK}")).project();
    let service = project.run();
    service.wait_for_keys("foreign", 1);

    let mut left = 100;
    throughout(seconds(2.0), || {
        left -= 1;
        assert_eq!(redis.call::<i64>(&["DECR", "stock:1"]), left);
    });

    redis.call::<()>(&["DEL", "stock:1"]);
    service.wait_for_refreshes("withheld", 1);
    throughout(seconds(2.0), || assert_eq!(redis.get("stock:1"), None));
    assert_eq!(service.keys("foreign"), 1);
    assert!(shop.requests().len() <= 8, "the withheld value was loaded {} times", shop.requests().len());
}

#[test]
fn integers_are_cached_where_the_group_says_they_are_values() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    redis.call::<()>(&["SET", "count:1", "7", "EX", "60"]);
    let project = shop.config(&redis.config()).group("count", 1..=2, &format!("integers: true, {STOCK}")).project();

    project.keepwarm(&["warm"]).expect(0);
    assert_eq!(redis.call::<[String; 2]>(&["MGET", "count:1", "count:2"]), ["1", "1"]);
}

#[test]
fn a_takeover_replaces_foreign_values_once() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    let project = shop.config(&redis.config()).group("item", 1..=2, "confirm_after: 50ms").project();
    redis.call::<()>(&["HSET", "item:1", "version", "7"]);
    redis.call::<()>(&["SET", "item:2", "old format"]);

    let refused = project.keepwarm(&["warm"]).expect(1).text();
    assert!(refused.contains("--takeover"), "{refused}");
    project.keepwarm(&["warm", "--takeover"]).expect(0);
    assert_eq!(["item:1", "item:2"].map(|key| version(redis.get(key))), [Some(1); 2]);

    redis.call::<()>(&["SET", "item:2", "old format"]);
    project.keepwarm(&["warm", "--force"]).expect(1);
    assert_eq!(redis.get("item:2").unwrap(), "old format");
}
