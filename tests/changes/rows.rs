//! Which keys a row's change reloads.

use super::*;

on!([Postgres, MySql]:
    a_commit_reloads_its_own_keys_and_no_others,
    a_row_that_moves_reloads_both_ids,
    an_unlisted_key_is_reloaded_only_if_it_is_in_redis,
    one_stream_serves_every_group_of_an_origin,
    a_new_row_joins_the_bloom_filter,
    a_new_and_a_dropped_column_reload_the_group_and_stop_nothing,
    the_stream_obeys_the_origins_tls,
);

fn a_commit_reloads_its_own_keys_and_no_others(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&["ids: [1, 2, 3, 9]"]);
    project.keepwarm(&["check", "--connect"]).expect(0);
    let service = follow(&project);
    let before = service.refreshes("written");
    site.execute("BEGIN; UPDATE products SET name = 'never' WHERE id = 3; ROLLBACK; UPDATE reviews SET body = ''");
    site.rename(1, "new");
    wait_until("the new value", || site.redis.get("product:1").expect("the old value stays") == "new");
    wait_until_idle(&service);
    // Without GTIDs, MySQL cannot show that a commit is visible, so the key is loaded twice.
    assert!(service.refreshes("written") - before <= 1 + usize::from(!site.database.shows_visibility()));

    site.execute("DELETE FROM products WHERE id = 2; INSERT INTO products VALUES (9, 'nine')");
    site.wait_for_no_key("product:2");
    site.wait_for_value("product:9", "nine");
}

fn a_row_that_moves_reloads_both_ids(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&["ids: [1, 2, 3, 9]", REVIEWS]);
    let _service = follow(&project);
    site.execute("UPDATE reviews SET product_id = 3 WHERE id = 10; UPDATE products SET id = 9 WHERE id = 1");
    site.wait_for_value("reviews:1", r#"[{"body":"fine"}]"#);
    site.wait_for_value("reviews:3", r#"[{"body":"good"}]"#);
    site.wait_for_value("product:9", "one");
    site.wait_for_no_key("product:1");
    site.execute("DELETE FROM reviews WHERE id = 12");
    site.wait_for_value("reviews:2", "[]");
}

fn an_unlisted_key_is_reloaded_only_if_it_is_in_redis(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&[
        "",
        "key: 'product:6{id}', ids: [6], changes: [], query: \"SELECT 6 AS id, 'six' AS name WHERE 6 IN ({ids})\"",
    ]);
    let service = follow(&project);
    site.redis.call::<()>(&["SET", "product:4", "four", "EX", "600"]);
    site.execute(
        "INSERT INTO products VALUES (66, 'not its group'); UPDATE products SET name = 'new' WHERE id IN (4, 5)",
    );
    site.wait_for_value("product:4", "new");
    wait_until_idle(&service);
    assert_eq!((site.redis.get("product:5"), site.redis.get("product:66").unwrap()), (None, "six".into()));
}

fn one_stream_serves_every_group_of_an_origin(engine: Engine) {
    let site = Site::on(engine);
    let api = Api::start(|_| Answer::json(r#"{"name":"old"}"#));
    let others = "  page: {key: 'page:{id}', format: plain, origin: api, path: '/{id}', value: {column: name}, ttl: 1h, \
        confirm_after: 50ms, ids: [1, 2, 3], \
        changes: [{table: products, origin: shop}, {table: reviews, id_column: product_id, origin: shop}]}\n  \
        total: {key: total, format: plain, origin: shop, ttl: 1h, confirm_after: 50ms, changes: [{table: products}], \
        query: SELECT COUNT(*) AS n FROM products}";
    let origins = format!("url: '{}'}}, api: {{url: '{}'", site.database.url(), api.url());
    let project = Project::new(&(site.config(&origins, &[""]) + others));
    let _service = follow(&project);
    assert_eq!(site.database.change_readers().len(), 1);

    api.always(Answer::json(r#"{"name":"new"}"#));
    site.execute("INSERT INTO reviews VALUES (13, 2, 'late'); DELETE FROM products WHERE id = 3");
    site.wait_for_value("page:2", "new");
    site.wait_for_value("page:3", "new");
    site.wait_for_value("total", r#"{"n":4}"#);
    assert_eq!(site.redis.get("page:1").unwrap(), "old");
}

#[test]
fn a_commit_has_the_app_build_its_value_again() {
    let (site, (api, set_price), capture) = (Site::on(Engine::Postgres), prices(), free_port());
    let [main, extra] = [site.redis.port, capture].map(|port| Instance::start("hash_shop.py", port, &api.url(), 3600));
    let origins =
        format!("url: '{}'}}, app: {{url: '{}', capture: '127.0.0.1:{capture}'", site.database.url(), extra.url());
    let group = "  page: {key: 'Shop:product:{id}', format: app, origin: app, path: '/products/{id}', \
        confirm_after: 50ms, ids: [1, 2], changes: [{table: products, origin: shop}]}";
    let project = Project::new(&(site.config(&origins, &[]) + group));
    let _service = follow(&project);
    set_price(200);
    site.rename(1, "new");
    wait_until("the new price", || main.get("/products/1")["price"] == 200);
    assert_eq!(main.get("/products/2"), serde_json::json!({"price": 100, "missed": false}));
}

fn a_new_row_joins_the_bloom_filter(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&["bloom: {query: SELECT id FROM products, false_positive_rate: 0.001%}"]);
    let script = include_str!("../../src/store/lua/bloom.lua");
    let passes =
        |id| site.redis.call::<Vec<bool>>(&["EVAL", script, "1", "keepwarm:bloom:product:{id}", "check", id])[0];
    let service = follow(&project);
    wait_until("the filter", || !passes("77"));
    site.execute("INSERT INTO products VALUES (77, 'new')");
    wait_until("the id to pass", || passes("77"));
    assert!(!passes("78"));

    drop(service);
    site.execute("INSERT INTO products VALUES (78, 'while it was down')");
    let _service = follow(&project);
    wait_until("the filter to be rebuilt", || passes("78") && !passes("79"));
}

fn a_new_and_a_dropped_column_reload_the_group_and_stop_nothing(engine: Engine) {
    let site = Site::on(engine);
    site.execute(
        "CREATE TABLE notes (old INT, id INT PRIMARY KEY, text VARCHAR(9)); INSERT INTO notes VALUES (2, 1, 'a')",
    );
    let project =
        site.project(&["query: 'SELECT * FROM notes WHERE id IN ({ids})', value: row, changes: [{table: notes}]"]);
    let service = follow(&project);
    site.execute("ALTER TABLE notes ADD COLUMN more INT DEFAULT 7");
    site.wait_for_value("product:1", r#"{"old":2,"id":1,"text":"a","more":7}"#);
    site.execute("ALTER TABLE notes DROP COLUMN old; UPDATE notes SET text = 'b'");
    site.wait_for_value("product:1", r#"{"id":1,"text":"b","more":7}"#);
    wait_until_idle(&service);
    site.execute("UPDATE notes SET text = 'c'");
    site.wait_for_value("product:1", r#"{"id":1,"text":"c","more":7}"#);

    site.execute("ALTER TABLE notes RENAME COLUMN id TO code");
    wait_for_problem(&service, "it has no column `id`");
}

fn the_stream_obeys_the_origins_tls(engine: Engine) {
    let (mut site, ours, other) = (Site::on(engine), Certificates::issue(), Certificates::issue());
    site.execute(match engine {
        Engine::Postgres => "CREATE ROLE reader LOGIN REPLICATION PASSWORD 'p@ss'; GRANT SELECT ON products TO reader",
        _ => {
            "CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'p@ss' REQUIRE SSL; \
              GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader@'127.0.0.1'"
        }
    });
    let rules = "hostssl all reader all scram-sha-256\nhost all postgres all trust\n";
    std::fs::write(site.database.dir.path().join("data/pg_hba.conf"), rules).unwrap();
    site.database.restart_with_tls(&ours);
    let login = format!("url: '{}', username: reader, password: 'p@ss'", site.database.url());
    let project = |more: &str| Project::new(&site.config(&format!("{login}{more}"), &[""]));

    for (name, more) in [("preferred", String::new()), ("verified", format!(", ca: {:?}", ours.path("ca.crt")))] {
        let project = project(&more);
        let service = follow(&project);
        site.rename(1, name);
        site.wait_for_value("product:1", name);
        assert!(!service.log().contains("p@ss"));
    }
    let project = project(&format!(", ca: {:?}", other.path("ca.crt")));
    let service = project.run();
    service.wait_for_log("cannot follow changes");
    wait_for_problem(&service, "table products of origin shop: invalid peer certificate");
}
