//! P3 and P6 for collections, and their replacement in one step.

use super::cached;
use crate::support::*;

/// Each item has the elements `a` and `b`, and the number in each is its version.
fn group(kind: &str, more: &str) -> String {
    let value = match kind {
        "hash" => "{field: name, column: version}",
        "zset" => "{column: name, score: version}",
        _ => "{column: both}",
    };
    format!(
        "format: plain, type: {kind}, value: {value}, ttl: 600s, refresh_ahead: 599s, jitter: 0%, confirm_after: 50ms, {more} \
         query: \"SELECT id, name, version, name || version AS both FROM items, unnest(ARRAY['a', 'b']) name \
         WHERE id IN ({{ids}}) AND (SELECT request('item')) ORDER BY name\""
    )
}

/// Holds a reload of two keys open, sends `command` for the first, and lets that one load finish.
fn the_app_wins(kind: &str, commands: &[&str]) {
    let shop = Shop::with_items(2);
    for command in commands {
        let redis = Redis::start();
        let project = shop.config(&redis.config()).group("item", 1..=2, &group(kind, "integers: true,")).project();
        shop.release();
        shop.set_version(1);
        project.keepwarm(&["warm"]).expect(0);
        let neighbour = cached(&redis, "item:2");
        shop.set_version(2);
        shop.hold();
        let service = project.run();
        shop.wait_for_a_held_load();

        redis.call::<()>(&command.split(' ').collect::<Vec<_>>());
        let left = cached(&redis, "item:1");
        shop.hold();
        service.wait_for_refreshes("changed", 1);
        service.wait_for_refreshes("written", 1);
        assert_eq!(cached(&redis, "item:1"), left, "{command}");
        assert_ne!(cached(&redis, "item:2"), neighbour, "{command}");
    }
}

#[test]
fn a_change_to_a_hash_during_the_load_wins() {
    the_app_wins("hash", &["HSET item:1 a 7", "HSET item:1 c x", "HDEL item:1 b", "DEL item:1"]);
}

#[test]
fn a_change_to_a_list_during_the_load_wins() {
    the_app_wins("list", &["RPUSH item:1 c", "LSET item:1 0 c1", "RPOPLPUSH item:1 item:1", "DEL item:1"]);
}

#[test]
fn a_change_to_a_set_during_the_load_wins() {
    the_app_wins("set", &["SADD item:1 c", "SREM item:1 a1"]);
}

#[test]
fn a_change_to_a_sorted_set_during_the_load_wins() {
    the_app_wins("zset", &["ZADD item:1 7 c", "ZADD item:1 1.0000000001 b", "DEL item:1"]);
}

#[test]
fn numbers_that_the_app_changes_in_place_are_not_reset_unless_the_group_says_so() {
    let shop = Shop::with_items(2);
    for (kind, command) in [("hash", ["HINCRBY", "item:1", "a", "-1"]), ("zset", ["ZINCRBY", "item:1", "-1", "a"])] {
        let redis = Redis::start();
        let project = |more| shop.config(&redis.config()).group("item", 1..=2, &group(kind, more)).project();
        let holds = |key, a, b| cached(&redis, key) == [format!("{key} = {kind}(a: {a}, b: {b})")];
        shop.set_version(5);
        let careful = project("");
        careful.keepwarm(&["warm"]).expect(0);
        redis.call::<()>(&command);
        let service = careful.run();
        service.wait_for_keys("foreign", 1);
        shop.set_version(7);
        careful.keepwarm(&["warm", "item", "2", "--force"]).expect(0);
        assert!(holds("item:2", 7, 7));
        assert_says(&careful.keepwarm(&["warm", "--force"]).expect(1).stdout, "foreign");
        assert_says(&careful.keepwarm(&["explain", "item:1"]).stdout, "integers");
        assert!(holds("item:1", 4, 5));

        drop(service);
        project("integers: true,").keepwarm(&["warm", "--force"]).expect(0);
        assert!(holds("item:1", 7, 7));
    }
}

#[test]
fn a_key_of_another_type_is_foreign_until_it_is_taken_over() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    redis.call::<()>(&["SET", "item:1", "{}"]);
    redis.call::<()>(&["SADD", "item:2", "x"]);
    let project = shop.config(&redis.config()).group("item", 1..=2, &group("list", "")).project();
    assert_says(&project.keepwarm(&["warm", "--force"]).expect(1).stdout, "2 foreign");
    assert_eq!(cached(&redis, "item:*"), ["item:1 = {}", "item:2 = set(x)"]);
    project.keepwarm(&["warm", "--takeover"]).expect(0);
    assert_eq!(cached(&redis, "item:*"), ["item:1 = list(a1, b1)", "item:2 = list(a1, b1)"]);
}

#[test]
fn a_reader_sees_a_whole_collection_while_it_is_replaced() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let fields = "format: plain, type: set, value: {column: member}, ttl: 4s, refresh_ahead: 3800ms, max_stale: 10m, jitter: 0%, \
        query: \"SELECT version || ':' || n AS member FROM items, generate_series(1, 1000) n WHERE id = {id}\"";
    let project = shop.config(&redis.config()).group("item", [1], fields).project();
    let (service, mut client) = (project.run(), redis.client());
    service.wait_for_keys("fresh", 1);
    for version in 2..8 {
        shop.set_version(version);
        wait_until("the next version", || {
            let members: Vec<String> = client.call(&["SMEMBERS", "item:1"]);
            assert!(members.len() == 1000 && members.iter().all(|member| member[..2] == members[0][..2]));
            members[0].starts_with(&version.to_string())
        });
    }
}
