//! Parts in commands, requests, locks, Bloom filters and shards.

use super::{Music, PAGE, PRICE};
use crate::support::*;

fn shop() -> Music {
    Music::on(Database::sqlite())
}

#[test]
fn warm_takes_a_listed_id_for_all_its_keys_or_a_whole_id_for_one() {
    let shop = shop();
    let project = shop.project(&[("price", PRICE), ("page", PAGE)]);
    project.keepwarm(&["warm", "price", "1", "2:FR"]).expect(0);
    assert_eq!(shop.cached("price:*"), ["price:1:DE = 1.10", "price:1:FR = 1.20", "price:2:FR = 2.20"]);
    project.keepwarm(&["warm", "page", "7:1"]).expect(0);
    assert_eq!(shop.cached("genre:*").len(), 1);
    for (group, id, problem) in [
        ("price", "2:JP", "must be the track alone"),
        ("page", "7", "must be genre:page"),
        ("price", "price:1:DE", "prefix"),
    ] {
        assert_says(&project.keepwarm(&["warm", group, id]).expect(2).stderr, problem);
    }
}

#[test]
fn a_group_whose_parts_are_all_fixed_needs_no_list() {
    let shop = shop();
    shop.warm(
        "key: 'cheapest:{country}', parts: {country: [DE, FR]}, value: {column: amount}, \
         query: 'SELECT amount FROM prices WHERE country = {country} ORDER BY amount LIMIT 1'",
    );
    assert_eq!(shop.cached("cheapest:*"), ["cheapest:DE = 1.10", "cheapest:FR = 1.20"]);
}

#[test]
fn status_and_explain_count_and_name_each_key() {
    let shop = shop();
    let project = shop.project(&[("price", &format!("{PRICE}, ids: [1], lists: [{{file: hot.txt}}]"))]);
    project.write("hot.txt", "2\n3\n");
    project.keepwarm(&["warm"]).expect(0);
    shop.redis.call::<()>(&["DEL", "price:2:FR"]);
    let status = project.keepwarm(&["status"]).expect(1).stdout;
    ["missing: 2:FR", "no row: 3:FR", "1 of 6 keys"].iter().for_each(|words| assert_says(&status, words));
    let explained = project.keepwarm(&["explain", "price:2:FR"]).expect(0).stdout;
    ["track = 2, country = FR", "in hot.txt", "2.20"].iter().for_each(|words| assert_says(&explained, words));
    assert_says(&project.keepwarm(&["explain", "price:2:JP"]).expect(2).stderr, "no group has the key");
}

#[test]
fn shards_share_the_keys_and_the_requests_for_them() {
    let shop = shop();
    let project = shop.project(&[("price", &format!("{PRICE}, ids: [1, 3]")), ("page", PAGE)]);
    let shards = ["0/2", "1/2"].map(|shard| project.run_with(&["--shard", shard]));
    let sum = |count: &dyn Fn(&Service) -> usize| shards.iter().map(count).sum::<usize>();
    wait_until("the listed keys", || sum(&|it| it.keys("fresh")) == 3 && sum(&|it| it.keys("not_found")) == 1);
    for key in ["price:2:FR", "price:2:JP", "price:2", "genre:7:page:1"] {
        shop.redis.call::<()>(&["XADD", "keepwarm:requests", "*", "key", key]);
    }
    wait_until("the requested keys", || shop.cached("price:2:*").len() + shop.cached("genre:*").len() == 2);
    let requests = |outcome| sum(&|it| it.metric("keepwarm_reload_requests_total", &[outcome]) as usize);
    wait_until("each shard to count them", || (requests("accepted"), requests("unknown")) == (2, 4));
    assert_eq!(shop.cached("price:2:*"), ["price:2:FR = 2.20"]);
    shop.redis.call::<()>(&["DEL", "price:1:FR"]);
    wait_until("a deleted key to come back", || shop.redis.get("price:1:FR").is_some());
}

#[test]
fn the_apps_lock_is_named_by_some_or_all_of_the_parts() {
    for (lock, held, waiting) in [("lock:{country}:{track}", "lock:FR:1", 1), ("lock:{id}", "lock:1", 2)] {
        let shop = shop();
        shop.redis.call::<()>(&["SET", held, "app", "PX", "600000"]);
        let fields = format!("{PRICE}, ids: [1, 2], lock: {{key: '{lock}', kind: string}}");
        let project = shop.project(&[("price", &fields)]);
        let service = project.run();
        service.wait_for_keys("fresh", 4 - waiting);
        assert_eq!((shop.redis.get("price:1:FR"), shop.cached("price:*").len()), (None, 4 - waiting));
        shop.redis.call::<()>(&["DEL", held]);
        service.wait_for_keys("fresh", 4);
    }
}

#[test]
fn a_bloom_filter_holds_listed_ids() {
    let shop = shop();
    let price = format!("{PRICE}, bloom: {{query: 'SELECT country, track FROM prices'}}");
    let page = |query| format!("{PAGE}, bloom: {{query: '{query}'}}");
    let project = shop.project(&[("price", &price), ("page", &page("SELECT genre, 1 FROM tracks"))]);
    let service = project.run();
    wait_until("both filters", || service.metric("keepwarm_bloom_rebuilds_total", &["built"]) == 2.0);
    let check = |template: &str, ids: [&str; 2]| -> Vec<u8> {
        let (script, key) = (include_str!("../../src/store/lua/bloom.lua"), format!("keepwarm:bloom:{template}"));
        shop.redis.call(&["EVAL", script, "1", &key, "check", ids[0], ids[1]])
    };
    assert_eq!(check("price:{track}:{country}", ["3", "4"]), [1, 0]);
    assert_eq!(check("genre:{genre}:page:{page}", ["7:1", "7:2"]), [1, 0]);

    let ran = shop.project(&[("page", &page("SELECT genre FROM tracks"))]).keepwarm(&["check", "--connect"]).expect(1);
    assert_says(&ran.stderr, "must give a column for each of genre, page");
}

#[test]
fn of_two_ids_that_give_one_key_neither_is_loaded_until_id_pattern_tells_them_apart() {
    let shop = shop();
    let group =
        "key: 'k:{a}_{b}', parts: {a: listed, b: listed}, query: 'SELECT {a} AS a, {b} AS b', lists: [{file: hot}]";
    let project = shop.project(&[("pair", group)]);
    project.write("hot", "x:1\ny:2\nx_y:3\n");
    assert_says(&project.keepwarm(&["check"]).expect(1).stderr, "gives the key k:x_y_3, and so does x:y_3");
    let service = project.run();
    shop.redis.call::<()>(&["XADD", "keepwarm:requests", "*", "key", "k:p_q_4"]);
    service.wait_for_keys("fresh", 2);
    wait_until("the request to be refused", || service.metric("keepwarm_reload_requests_total", &["unknown"]) == 1.0);

    let told_apart = format!("{group}, id_pattern: '[a-z_]+:[0-9]+'");
    project.configure(&super::config(&shop.redis.config(), &shop.database.url(), &[("pair", &told_apart)]));
    wait_until("both keys", || shop.cached("k:?_?_?").len() == 2);
    assert_eq!(shop.cached("k:?_?_?"), [r#"k:p_q_4 = {"a":"p_q","b":4}"#, r#"k:x_y_3 = {"a":"x_y","b":3}"#]);
}
