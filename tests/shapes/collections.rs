//! Hashes, lists, sets and sorted sets from SQL, and what the commands say about them.

use super::{Music, PAGE, PRICE, config};
use crate::support::*;

const PROFILE: &str = "key: 'user:{id}', type: hash, query: 'SELECT * FROM users WHERE id IN ({ids})', omit: [id, secret], ids: [1, 2, 3]";
const BOARD: &str =
    "key: board, type: zset, query: 'SELECT name, plays FROM tracks', value: {column: name, score: plays}";

on_each_database!(a_price_a_page_a_profile_and_a_leaderboard_are_kept_warm, each_form_of_value_gives_its_elements);

fn a_price_a_page_a_profile_and_a_leaderboard_are_kept_warm(shop: Music) {
    let groups = [&format!("{PRICE}, ids: [3]"), &format!("{PAGE}, ids: ['1:2']"), PROFILE, BOARD];
    let [price, page, profile, board] =
        groups.map(|fields| format!("{fields}, ttl: 600s, refresh_ahead: 599s, jitter: 0%, null_ttl: 600s"));
    let project = shop.project(&[("price", &price), ("page", &page), ("profile", &profile), ("board", &board)]);
    project.keepwarm(&["check", "--connect"]).expect(0);
    let service = project.run();
    let all = || ["price:*", "genre:*", "user:*", "board"].map(|pattern| shop.cached(pattern)).concat();
    service.wait_for_keys("fresh", 5);
    assert_eq!(
        all(),
        [
            "price:3:DE = 3.10",
            r#"genre:1:page:2 = [{"id":3}]"#,
            "user:1 = hash(city: Köln, credit: 19.90, name: Ann)",
            "user:2 = hash(credit: 0.50, name: Bo)",
            "board = zset(Five: 5, Two: 10, Four: 20, One: 30)",
        ]
    );

    shop.database.execute(
        "UPDATE prices SET amount = 4 WHERE track = 3; DELETE FROM tracks WHERE id = 1; UPDATE tracks SET plays = 50 WHERE id = 2;
         UPDATE users SET city = NULL; DELETE FROM users WHERE id = 2",
    );
    let changed = [
        "price:3:DE = 4.00",
        "genre:1:page:2 = []",
        "user:1 = hash(credit: 19.90, name: Ann)",
        "board = zset(Five: 5, Four: 20, Two: 50)",
    ];
    wait_until("the changes", || all() == changed);
    service.wait_for_keys("not_found", 3);
    assert!(["user:1", "board"].iter().all(|key| shop.redis.call::<i64>(&["PTTL", key]) > 0));
    project.keepwarm(&["status"]).expect(0);
}

fn each_form_of_value_gives_its_elements(shop: Music) {
    let query = "query: 'SELECT genre, name, plays FROM tracks WHERE genre IN ({ids}) ORDER BY id', id_column: genre, ids: [1, 2]";
    let groups = [
        ("a", "type: hash, value: {field: name, column: plays}"),
        ("b", "type: list, value: {column: plays}"),
        ("c", "type: list, omit: [genre, plays]"),
        ("d", "type: set, value: {column: genre}"),
        ("e", "type: zset, value: {column: name, score: plays}"),
    ]
    .map(|(name, fields)| (name, format!("key: '{name}:{{id}}', {query}, {fields}")));
    shop.project(&groups.each_ref().map(|(name, fields)| (*name, &**fields))).keepwarm(&["warm"]).expect(0);
    assert_eq!(
        shop.cached("?:*"),
        [
            "a:1 = hash(One: 30, Two: 10)",
            "b:1 = list(30, 10)",
            r#"c:1 = list({"name":"One"}, {"name":"Two"}, {"name":"Three"})"#,
            "d:1 = set(1)",
            "e:1 = zset(Two: 10, One: 30)",
        ]
    );
}

#[test]
fn rows_that_make_no_collection_fail_their_own_id_and_leave_the_old_one() {
    let shop = Music::on(Database::postgres());
    let group = |fields: &str, query: &str| format!("key: 'k:{{id}}', {fields}, query: \"{query}\"");
    let list = group(
        "type: list, value: {column: n}, ids: [1, 2]",
        "SELECT generate_series(1, plays) n FROM tracks WHERE id = {id}",
    );
    shop.database.execute("UPDATE tracks SET plays = 1000");
    shop.warm(&list);
    shop.database.execute("UPDATE tracks SET plays = CASE id WHEN 1 THEN 1001 ELSE 1 END");
    let ran = shop.project(&[("g", &list)]).keepwarm(&["warm", "--force"]).expect(1);
    assert_says(&ran.stderr, "the list has more than 1000 elements or 256 KiB");
    assert_eq!(["k:1", "k:2"].map(|key| shop.redis.call::<usize>(&["LLEN", key])), [1000, 1]);

    for (fields, query, problem) in [
        ("type: hash", "SELECT repeat('x', 300000) AS a WHERE {id} = 3", "256 KiB"),
        ("type: hash", "SELECT name FROM tracks WHERE id <= {id}", "more than one row"),
        (
            "type: zset, value: {column: id, score: name}",
            "SELECT * FROM tracks WHERE id = {id}",
            "`name` has a score that is not",
        ),
    ] {
        let project = shop.project(&[("g", &group(&format!("{fields}, ids: [3]"), query))]);
        assert_says(&project.keepwarm(&["check", "--connect"]).expect(1).stderr, problem);
    }
}

#[test]
fn diff_and_explain_compare_a_collection_element_by_element() {
    let shop = Music::on(Database::sqlite());
    let project = shop
        .project(&[("profile", &format!("{PROFILE}, integers: true")), ("board", &format!("{BOARD}, integers: true"))]);
    let diff = |group| project.keepwarm(&["warm", group, "--dry-run", "--diff"]);
    shop.redis.call::<()>(&["HSET", "user:1", "name", "Anna", "city", "Köln", "credit", "19.9"]);
    let same_format = diff("profile").expect(0).stdout;
    assert_says(&same_format, "value   /name  differs");
    assert!(!same_format.contains("/credit"), "{same_format}");
    shop.redis.call::<()>(&["HSET", "user:1", "email", "a@example.com"]);
    assert_says(&diff("profile").expect(1).stdout, "format  /email  only in Redis");
    let explained = project.keepwarm(&["explain", "user:1"]).expect(0).stdout;
    assert_says(&explained, r#"origin    a hash of 3: "city": "Köln", "credit": "19.90", "name": "Ann""#);
    assert_says(&explained, "stored    a hash of 4: ");

    // Members come and go with the data, so they are no matter of format.
    shop.redis.call::<()>(&["ZADD", "board", "1", "One", "2", "Gone"]);
    let board = diff("board").expect(0).stdout;
    ["Gone", "value"].iter().for_each(|words| assert_says(&board, words));
    shop.redis.call::<()>(&["SET", "board", "[]"]);
    assert_says(&diff("board").expect(1).stdout, "which this group does not write");
}

#[test]
fn the_recipes_in_the_manual_store_what_they_say() {
    let shop = Music::on(Database::postgres());
    shop.database.execute(
        "CREATE TABLE genres AS SELECT 7 AS id, 'Latin' AS name;
         CREATE TABLE labels (locale, name, label) AS VALUES ('en', 'buy', 'Buy'), ('de', 'buy', 'Kaufen')",
    );
    for block in include_str!("../../docs/shapes.md").split("```yaml\n").skip(1) {
        let (_, groups) = block.split_once("```").unwrap().0.split_once("groups:\n").unwrap();
        Project::new(&(config(&shop.redis.config(), &shop.database.url(), &[]) + groups)).keepwarm(&["warm"]).expect(0);
    }
    assert_eq!(
        ["price:2:*", "genre:7*", "top:1", "labels:*", "user:2", "leaderboard"].map(|keys| shop.cached(keys)).concat(),
        [
            r#"price:2:DE = {"track":2,"country":"DE ","amount":2.10}"#,
            r#"price:2:FR = {"track":2,"country":"FR ","amount":2.20}"#,
            r#"genre:7 = {"id":7,"name":"Latin","tracks":[{"id": 4, "name": "Four"}]}"#,
            r#"genre:7:page:1 = [{"id":4,"name":"Four"}]"#,
            "top:1 = list(One, Two, Three)",
            "labels:de = hash(buy: Kaufen)",
            "labels:en = hash(buy: Buy)",
            "user:2 = hash(credit: 0.50, name: Bo)",
            "leaderboard = zset(5: 5, 2: 10, 4: 20, 1: 30)",
        ]
    );
}

#[test]
fn collections_with_several_parts_are_replaced_on_a_cluster() {
    let (shop, cluster) = (Music::on(Database::sqlite()), Cluster::start());
    let group = "key: 'price:{track}:{country}', parts: {track: listed, country: [DE, FR]}, type: hash, ids: [1, 2], \
        query: 'SELECT * FROM prices WHERE (track, country) IN ({ids})', omit: [track, country]";
    let project = Project::new(&config(&cluster.config(), &shop.database.url(), &[("price", group), ("board", BOARD)]));
    project.keepwarm(&["warm"]).expect(0);
    shop.database
        .execute("UPDATE prices SET amount = 5; DELETE FROM prices WHERE track = 2; DELETE FROM tracks WHERE id > 1");
    project.keepwarm(&["warm", "--force"]).expect(0);
    let mut held: Vec<String> = cluster.nodes.iter().flat_map(|node| super::cached(node, "[pb]*")).collect();
    held.sort();
    assert_eq!(held, ["board = zset(One: 30)", "price:1:DE = hash(amount: 5.00)", "price:1:FR = hash(amount: 5.00)"]);
}

#[test]
fn extend_mode_resets_the_ttl_of_a_collection() {
    let redis = Redis::start();
    redis.call::<()>(&["HSET", "cart:1", "a", "1"]);
    redis.call::<()>(&["EXPIRE", "cart:1", "60"]);
    let group = "{key: 'cart:{id}', type: hash, mode: extend, ttl: 10m, max_stale: forever, ids: [1]}";
    Project::new(&format!("{}\ngroups: {{cart: {group}}}", redis.config())).keepwarm(&["warm"]).expect(0);
    assert!(redis.call::<i64>(&["TTL", "cart:1"]) > 400);
}
