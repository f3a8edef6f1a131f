//! Tuples, a query for each id, and `omit`.

use super::{Music, PAGE, PRICE, config};
use crate::support::*;

on_each_database!(
    tuples_are_matched_exactly,
    the_columns_of_a_tuple_may_have_any_order_and_other_names,
    a_query_for_each_id_gives_pages,
    one_id_is_exact_and_is_never_run,
    omitted_columns_stay_out,
);

fn tuples_are_matched_exactly(shop: Music) {
    shop.warm(&format!("{PRICE}, ids: [1, 3, 002, 2x, 1234567890123456789, 99999999999999999999999]"));
    assert_eq!(
        shop.cached("price:*"),
        ["price:1234567890123456789:DE = 9.90", "price:1:DE = 1.10", "price:1:FR = 1.20", "price:3:DE = 3.10"]
    );
    shop.warm(&format!("{}, ids: [2]", PRICE.replace("DE, FR", "de, FR")));
    assert_eq!(shop.cached("price:2:*"), ["price:2:FR = 2.20"]);
}

fn the_columns_of_a_tuple_may_have_any_order_and_other_names(shop: Music) {
    shop.warm(
        "key: 'a:{id}:{genre}', parts: {id: listed, genre: listed}, value: {column: name}, ids: ['4:7', '7:4', '2:1'], \
         query: 'SELECT * FROM tracks t WHERE (t.genre, t.id) IN ({ids}) AND (id, genre) IN ({ids})'",
    );
    shop.warm(
        "key: 'b:{g}/{t}', parts: {t: listed, g: [7]}, value: {column: name}, ids: [4, 1], id_column: [id, genre], \
         query: 'SELECT * FROM tracks WHERE (id, genre) IN ({ids})'",
    );
    assert_eq!(shop.cached("?:*"), ["a:2:1 = Two", "a:4:7 = Four", "b:7/4 = Four"]);
}

fn a_query_for_each_id_gives_pages(shop: Music) {
    let project = shop.project(&[("page", &format!("{PAGE}, ids: ['1:1', '1:2', '1:3', '7:1', '1:0', '1:x']"))]);
    project.keepwarm(&["check", "--connect"]).expect(0);
    project.keepwarm(&["warm"]).expect(0);
    assert_eq!(
        shop.cached("genre:*"),
        [
            "genre:1:page:0 = []",
            r#"genre:1:page:1 = [{"id":1},{"id":2}]"#,
            r#"genre:1:page:2 = [{"id":3}]"#,
            "genre:1:page:3 = []",
            "genre:1:page:x = []",
            r#"genre:7:page:1 = [{"id":4}]"#,
        ]
    );
    shop.warm(
        "key: 'top:{n}', parts: {n: [1]}, value: rows, query: 'SELECT name FROM tracks ORDER BY id LIMIT {n} OFFSET {n}'",
    );
    assert_eq!(shop.cached("top:*"), [r#"top:1 = [{"name":"Two"}]"#]);
}

fn one_id_is_exact_and_is_never_run(shop: Music) {
    let group = |name, query, ids| {
        format!("key: '{name}:{{id}}', value: {{column: v}}, id_pattern: '.+', query: '{query}', ids: [{ids}]")
    };
    shop.warm(&group("a", "SELECT name v FROM tracks WHERE genre = {id}", "7, 007, 7x, abc, 7.0, 5000000000, 7 OR 1"));
    shop.warm(&group("b", "SELECT amount v FROM prices p WHERE p.track = {id}", "1234567890123456789"));
    shop.warm(&group("c", "SELECT name v FROM tracks WHERE id = {id} OR name = {id}", r#"Two, two, 3, "' OR ''='""#));
    assert_eq!(shop.cached("?:*"), ["a:7 = Four", "b:1234567890123456789 = 9.90", "c:3 = Three", "c:Two = Two"]);
}

fn omitted_columns_stay_out(shop: Music) {
    let group = |omit| {
        format!("key: 'user:{{id}}', query: 'SELECT * FROM users WHERE id IN ({{ids}})', ids: [2], omit: {omit}")
    };
    let misspelt = shop.project(&[("user", &group("secert"))]).keepwarm(&["check", "--connect"]).expect(1);
    assert_says(&misspelt.stderr, "no column `secert`");
    shop.warm(&group("[id, SECRET]"));
    assert_eq!(shop.cached("user:*"), [r#"user:2 = {"name":"Bo","city":null,"credit":0.50}"#]);
}

#[test]
fn check_names_every_column_that_is_in_the_way_and_omit_clears_them() {
    let shop = Music::on(Database::postgres());
    shop.database.execute("ALTER TABLE users ADD words tsvector DEFAULT 'a b', ADD seen timestamp, ADD span int4range");
    let group = "key: 'user:{id}', query: 'SELECT * FROM users WHERE id IN ({ids})', ids: [2]";
    let ran =
        shop.project(&[("user", &format!("{group}, id_column: uid"))]).keepwarm(&["check", "--connect"]).expect(1);
    for problem in ["no column `uid`", "`words` is of type tsvector", "`seen` has times with no zone", "`span`", "omit"]
    {
        assert_says(&ran.stderr, problem);
    }
    shop.warm(&format!("{group}, omit: [words, seen, span, secret, city, credit]"));
    assert_eq!(shop.cached("user:*"), [r#"user:2 = {"id":2,"name":"Bo"}"#]);
}

#[test]
fn parts_of_other_types_are_bound_behind_a_pooler_too() {
    let shop = Music::on(Database::postgres());
    let user = "0B7E6A52-6F0B-4D0C-9B57-3C1D2E4F5A6B";
    shop.database.execute(&format!(
        "CREATE TYPE tier AS ENUM ('free', 'paid');
         CREATE TABLE plays AS SELECT '{user}'::uuid AS who, date '2027-01-02' AS day, 'paid'::tier AS tier, 'x' AS v"
    ));
    let group = |name, test| {
        format!(
            "key: '{name}:{{who}}:{{day}}:{{tier}}', parts: {{who: listed, day: listed, tier: [free, paid]}}, \
             value: {{column: v}}, ids: ['{user}:2027-01-02', 'nobody:2027-01-02'], query: 'SELECT * FROM plays WHERE {test}'"
        )
    };
    let (batch, each) =
        (group("a", "(who, day, tier) IN ({ids})"), group("b", "who = {who} AND day = {day} AND tier = {tier}"));
    let pooler = PgBouncer::start(&shop.database);
    Project::new(&config(&shop.redis.config(), &pooler.url, &[("a", &batch), ("b", &each)]))
        .keepwarm(&["warm"])
        .expect(0);
    assert_eq!(shop.cached("?:*"), ["a", "b"].map(|name| format!("{name}:{user}:2027-01-02:paid = x")));
}

#[test]
fn queries_for_each_id_stay_within_the_budget() {
    let (redis, shop) = (Redis::start(), Shop::with_items(60));
    let query =
        "query: \"SELECT version FROM items WHERE id = {id} AND (SELECT request('item'))\", confirm_after: 50ms";
    let config = shop.config(&redis.config()).origin("shop", "max_requests_per_second: 40");
    config.group("item", 1..=60, query).project().keepwarm(&["warm"]).expect(0);
    let requests = shop.requests();
    assert!(requests.len() >= 120 && burst(&requests, 40.0) <= 44.0, "{requests:?}");
    assert_eq!(version(redis.get("item:60")), Some(1));
}

#[test]
fn check_names_each_reason_for_which_ids_fail_beside_the_lists_problems() {
    let shop = Music::on(Database::sqlite());
    shop.database.execute("UPDATE tracks SET name = CAST(x'ff' AS TEXT) WHERE genre = 7");
    let group =
        "key: 'g:{id}', query: 'SELECT genre AS id, name FROM tracks WHERE genre IN ({ids})', lists: [{file: hot}]";
    let project = shop.project(&[("genre", group)]);
    project.write("hot", "0\n1\n7\nno id\n");
    let ran = project.keepwarm(&["check", "--connect"]).expect(1);
    ["more than one row", "not valid UTF-8", "line 4"].iter().for_each(|problem| assert_says(&ran.stderr, problem));
}
