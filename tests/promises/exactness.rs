//! P9: ids and values are exact, an id is only data, and secrets and values stay out of sight.

use crate::support::*;

const PRICES: &str = r#"format: plain, confirm_after: 50ms, query: "SELECT id, price FROM prices WHERE id IN ({ids})""#;

#[test]
fn neighbouring_nineteen_digit_ids_keep_their_own_rows() {
    let (redis, shop) = (Redis::start(), Shop::with_items(0));
    shop.execute(
        "CREATE TABLE prices (id bigint PRIMARY KEY, price numeric(10, 2));
         INSERT INTO prices VALUES (1234567890123456788, 19.90), (1234567890123456789, 20)",
    );
    // As people write them: bare YAML numbers.
    let config = shop.config(&redis.config()).group("p", ["IDS"], PRICES).text();
    let project = Project::new(&config.replace(r#""IDS""#, "1234567890123456788, 1234567890123456789"));

    project.keepwarm(&["warm"]).expect(0);
    assert_eq!(redis.get("p:1234567890123456788").unwrap(), r#"{"id":1234567890123456788,"price":19.90}"#);
    assert_eq!(redis.get("p:1234567890123456789").unwrap(), r#"{"id":1234567890123456789,"price":20.00}"#);
}

#[test]
fn leading_zeros_quotes_and_other_scripts_in_ids_are_plain_data() {
    let (redis, shop) = (Redis::start(), Shop::with_items(0));
    shop.execute(
        "CREATE TABLE prices (id text PRIMARY KEY, price int);
         INSERT INTO prices VALUES ('007', 1), ('7', 2), ('O''Brien; --', 3), ('水壶', 4)",
    );
    let fields = format!("id_pattern: '.+', {PRICES}");
    let config = shop.config(&redis.config()).group("p", ["BARE", "7", "O'Brien; --", "水壶"], &fields).text();
    Project::new(&config.replace(r#""BARE""#, "007")).keepwarm(&["warm"]).expect(0);

    for (id, price) in [("007", 1), ("7", 2), ("O'Brien; --", 3), ("水壶", 4)] {
        assert_eq!(redis.get(&format!("p:{id}")).unwrap(), format!(r#"{{"id":"{id}","price":{price}}}"#));
    }
}

#[test]
fn no_secret_and_no_cached_value_shows_in_a_log_a_page_or_a_message() {
    let (mut redis, mut shop) = (Redis::start(), Shop::with_items(0));
    shop.execute("CREATE TABLE prices (id int, price text); INSERT INTO prices VALUES (1, 'hush-value'), (2, '')");
    redis.call::<()>(&["ACL", "SETUSER", "warmer", "on", ">hush-redis", "~*", "+@all"]);
    redis.call::<()>(&["SET", "p:2", "hush-foreign"]);
    let line = format!("redis: {{url: 'redis://warmer:hush-redis@127.0.0.1:{}'}}", redis.port);
    let url = format!("url: '{}'", shop.database.url().replace('@', ":hush-origin@"));
    let project = shop.config(&line).origin("shop", &url).group("p", 1..=2, &format!("ttl: 2s, {PRICES}")).project();
    let service = project.run();
    wait_until("the value", || redis.get("p:1").is_some());

    let mut shown = String::new();
    let mut look = || {
        shown.extend(["/", "/metrics", "/api/status", "/readyz"].map(|path| service.get(path).1));
        for args in [&["check", "--connect"][..], &["status"], &["status", "--json"], &["warm", "--force"]] {
            shown += &project.keepwarm(args).text();
        }
    };
    look();
    shop.database.stop();
    service.wait_for_refreshes("failed", 1);
    look();
    // The user is gone after this, so logging in fails.
    redis.restart();
    service.wait_for_readyz(503);
    look();

    shown += &service.log();
    assert_eq!(shown.lines().find(|line| line.contains("hush")), None);
}
