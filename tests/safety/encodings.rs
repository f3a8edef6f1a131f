//! Nothing is written that the app could not read.

use super::*;

const PICKLE: &[u8] = b"\x80\x05\x95\x0b\0\0\0\0\0\0\0}\x94\x8c\x02id\x94K\x01s.";
const KEYV: &[u8] = br#"{"value":{"id":1,"version":1},"expires":1998859045678}"#;
const SPRING_NULL: &[u8] =
    b"\xAC\xED\x00\x05sr\x00\x2Borg.springframework.cache.support.NullValue\0\0\0\0\0\0\0\x01\x02\0\0xp";
const PLAIN: &str = "format: plain, confirm_after: 50ms";
const COLUMN: &str = "format: plain, confirm_after: 50ms, value: {column: name}, \
                      query: \"SELECT id, 'item ' || id AS name FROM items WHERE id IN ({ids})\"";

#[test]
fn a_key_of_another_serialisation_is_neither_overwritten_nor_filled_once_it_has_expired() {
    let shop = Shop::with_items(3);
    let typed = br#"{"@class":"com.example.Item","id":1,"version":1}"#;
    let flask = [b"!", PICKLE].concat();
    for (fields, theirs) in
        [(PLAIN, PICKLE), (PLAIN, KEYV), (PLAIN, typed), (COLUMN, &flask), (COLUMN, b"s:6:\"item 1\";")]
    {
        let redis = Redis::start();
        set_bytes(&redis, "item:1", theirs, 600_000);
        redis.call::<()>(&["EXPIRE", "item:1", "100"]);
        let project = shop.config(&redis.config()).group("item", 1..=3, fields).project();
        assert_says(&project.keepwarm(&["check", "--connect"]).expect(1).text(), "could not read");
        let service = project.run();
        // One stray value does not stop the group.
        service.wait_for_refreshes("written", 4);
        service.wait_for_keys("foreign", 1);
        assert_eq!(get_bytes(&redis, "item:1").unwrap(), theirs);

        redis.call::<()>(&["PEXPIRE", "item:1", "1"]);
        project.keepwarm(&["warm", "--force"]).expect(1);
        assert_eq!((get_bytes(&redis, "item:1"), service.keys("foreign")), (None, 1));
        assert_says(&project.keepwarm(&["explain", "item:1"]).text(), "foreign, and left alone");
        project.keepwarm(&["warm", "--takeover"]).expect(0);
        service.wait_for_keys("fresh", 3);
    }
}

#[test]
fn absent_keys_are_not_filled_while_most_present_ones_are_pickles_even_after_a_flush() {
    let shop = Shop::with_items(10_000);
    for (listed, pickles) in [(100, 1..=99), (10_000, 9001..=9050)] {
        let redis = Redis::start();
        pickles.clone().for_each(|id| set_bytes(&redis, &format!("item:{id}"), PICKLE, 600_000));
        let project = shop.config(&redis.config()).group("item", 1..=listed, PLAIN).project();
        let service = project.run();
        service.wait_for_keys("foreign", listed);
        assert_eq!(present(&redis, "item:*"), pickles.count());

        redis.call::<()>(&["FLUSHALL"]);
        throughout(seconds(2.0), || assert_eq!(present(&redis, "item:*"), 0));
        project
            .configure(&shop.config(&redis.config()).group("item", 1..=listed, &format!("{PLAIN}, ttl: 11m")).text());
        service.wait_for_keys("fresh", listed);
    }
}

#[test]
fn a_short_marker_is_no_evidence_and_its_key_is_loaded_when_it_expires_however_long_the_list() {
    let (redis, shop) = (Redis::start(), Shop::with_items(100_000));
    let config = shop.config(&redis.config()).origin("shop", "max_requests_per_second: 10000");
    let fields = format!("{PLAIN}, query: 'SELECT * FROM items WHERE id IN ({{ids}})', lists: [{{file: ids}}]");
    let project = config.group("item", [1], &fields).project();
    project.write("ids", (1..=100_000).map(|id| format!("{id}\n")).collect::<String>());
    let service = project.run();
    service.wait_for_refreshes("written", 200_000);

    let keys: Vec<String> = (1..=20).map(|n| format!("item:{}", n * 4999)).collect();
    keys.iter().for_each(|key| set_bytes(&redis, key, b"", 2000));
    project.keepwarm(&["check", "--connect"]).expect(0);
    wait_for_version(&mut redis.client(), &keys, 1);
}

#[test]
fn springs_null_marker_hides_no_row_that_is_created_later() {
    let (redis, shop) = (Redis::start(), Shop::with_items(0));
    redis::cmd("SET").arg(("item:1", SPRING_NULL)).exec(&mut redis.connect()).unwrap();
    let project = shop.config(&redis.config()).group("item", [1], &format!("{PLAIN}, null_ttl: 1s")).project();
    let service = project.run();
    service.wait_for_refreshes("not_found", 2);
    assert_eq!(get_bytes(&redis, "item:1").unwrap(), SPRING_NULL);

    shop.execute("INSERT INTO items VALUES (1)");
    wait_until("the row", || get_bytes(&redis, "item:1").is_some_and(|value| value.starts_with(b"{")));
}

#[test]
fn an_extended_value_whose_own_expiry_has_passed_is_not_fresh_and_the_reason_is_given() {
    let redis = Redis::start();
    set_bytes(&redis, "p:1", format!(r#"{{"value":{{"id":1}},"expires":{}}}"#, now_ms() + 3000).as_bytes(), 600_000);
    let group = "{key: 'p:{id}', mode: extend, ttl: 10m, max_stale: forever, ids: [1]}";
    let project = Project::new(&format!("{}\ngroups: {{p: {group}}}", redis.config()));
    let service = project.run();
    service.wait_for_keys("stale", 1);
    assert_says(&service.get("/api/status").1, "the expiry inside the value");
    assert_says(&project.keepwarm(&["status"]).expect(1).text(), "the expiry inside the value");
    assert_says(&project.keepwarm(&["explain", "p:1"]).text(), "the expiry inside the value");
}
