//! `warm --dry-run --diff` and `explain`, as a Redis user who may only read.

use super::*;
use crate::support::{Database, Project, Ran};

struct Shop {
    redis: Redis,
    db: Database,
}

impl Shop {
    fn new() -> Self {
        let (redis, db) = (Redis::start(), Database::sqlite());
        let rights = ["on", ">pw", "~*", "+@read", "+@connection", "+time", "+info", "+role"];
        redis.call::<()>(&[&["ACL", "SETUSER", "reader"][..], &rights].concat());
        db.execute(
            "CREATE TABLE items (id INT, price DECIMAL(10,2), note TEXT);
             INSERT INTO items VALUES (1, 19.90, 'a'), (2, 5, NULL), (3, 1, 'c'), (4, 1, 'd'), (5, 1, 'e')",
        );
        Self { redis, db }
    }

    fn config(&self, fields: &str) -> String {
        let fields =
            format!("query: 'SELECT * FROM items WHERE id IN ({{ids}})', ttl: 1h, confirm_after: 50ms, {fields}");
        config(&self.redis, &format!("url: '{}'", self.db.url()), &fields)
    }

    fn set(&self, id: u32, value: &[u8]) {
        redis::cmd("SET").arg(format!("item:{id}")).arg(value).exec(&mut self.redis.connect()).unwrap();
    }

    fn read_only(&self, fields: &str, args: &[&str]) -> Ran {
        let project = Project::new(&self.config(fields).replace("redis://", "redis://reader:pw@"));
        project.write("sale.txt", "1\n");
        let ran = project.keepwarm(args);
        // Only `EVAL` can ask whether a service is sharded. Every script that writes is first sent with `EVALSHA`.
        let refused: Vec<std::collections::HashMap<String, redis::Value>> = self.redis.call(&["ACL", "LOG"]);
        let eval = redis::Value::BulkString("eval".into());
        assert!(refused.iter().all(|entry| entry["object"] == eval), "{refused:?}: {}", ran.text());
        ran
    }

    fn diff(&self, fields: &str) -> Ran {
        self.read_only(&format!("{fields}, ids: [1, 2, 3, 4, 5, 6]"), &["warm", "--dry-run", "--diff"])
    }
}

#[track_caller]
fn assert_says(ran: &Ran, parts: &[&str]) {
    for part in parts {
        crate::support::assert_says(&ran.text(), part);
    }
}

#[test]
fn matching_formats_pass_whatever_the_spelling_or_the_content() {
    let shop = Shop::new();
    assert_says(&shop.diff("format: plain").expect(1), &["nothing to compare"]);
    shop.set(1, br#"{"note": "a", "price": 19.9, "id": 1}"#);
    shop.set(2, br#"{"id":2,"price":6}"#);
    shop.set(6, br#"{"id":6,"price":6}"#);
    let ran = shop.diff("format: plain").expect(0);
    assert_says(
        &ran,
        &["compared 3 of 6", "/price  differs, in 1 key", "item:2: 6 -> 5.00", "no such id", "formats match"],
    );
    assert!(!ran.text().contains("/note"), "{}", ran.text());
}

#[test]
fn each_member_that_the_app_might_not_read_is_named() {
    let shop = Shop::new();
    shop.set(1, br#"{"@class":"Item","id":1,"price":"19.90"}"#);
    shop.set(2, br#"{"@class":"Item","id":2,"price":"5.00"}"#);
    let lines = [
        "format  /@class  only in Redis, in 2 keys",
        "format  /note  only from the origin",
        "format  /price  a string in Redis but a number from the origin, in 2 keys",
        r#"item:1: "19.90" -> 19.90"#,
    ];
    assert_says(&shop.diff("format: plain").expect(1), &lines);
}

#[test]
fn an_envelope_is_compared_by_the_form_of_its_expiry() {
    let shop = Shop::new();
    let envelope = |time| {
        shop.diff(&format!(
            "format: envelope, max_stale: forever, envelope: {{data_field: data, expiry_field: expireTime, time: {time}}}"
        ))
    };
    let store = |expiry| shop.set(1, format!(r#"{{"data":{{"id":1,"price":19.90,"note":"a"}},{expiry}}}"#).as_bytes());
    store(r#""expireTime":1798859045678"#);
    envelope("epoch_ms").expect(0);
    assert_says(&envelope("epoch_s").expect(1), &["/expireTime  epoch_ms in Redis but epoch_s"]);
    assert_says(&shop.diff("format: envelope").expect(1), &["not this group's envelope", "/expireTime  only in Redis"]);
    assert_says(&shop.diff("format: plain").expect(1), &["an envelope, where this group writes plain"]);
    store(r#""expireTime":[2027,1,2,3,4,5]"#);
    envelope("iso_local").expect(0);
    envelope("epoch_ms").expect(1);
}

#[test]
fn serialised_objects_are_named_and_left_alone() {
    let shop = Shop::new();
    let (java, pickle) = (b"\xac\xed\x00\x05t\x00\x01a", b"\x80\x04}\x94.");
    shop.set(1, java);
    shop.set(2, pickle);
    shop.set(3, b"42");
    shop.redis.call::<()>(&["HSET", "item:4", "id", "4"]);
    assert_says(&shop.diff("format: plain").expect(1), &["JDK-serialised", "pickle", "counter", "a Redis hash"]);
    let explained = shop.read_only("format: plain, ids: [1]", &["explain", "item:1"]).expect(0);
    assert_says(&explained, &["foreign, and left alone: a JDK-serialised object", r"stored    \xac\xed\0\u{5}t"]);
    Project::new(&shop.config("format: plain, ids: [1, 2]")).keepwarm(&["warm", "--force"]);
    assert_eq!(shop.redis.call::<[Vec<u8>; 2]>(&["MGET", "item:1", "item:2"]), [&java[..], &pickle[..]]);
}

#[test]
fn the_few_cached_keys_of_a_long_list_are_found() {
    let shop = Shop::new();
    shop.set(2, br#"{"id":2,"price":5,"note":null}"#);
    let project = Project::new(&shop.config("format: plain, lists: [{file: ids.txt}]"));
    project.write("ids.txt", (1..=25_000).map(|id| format!("{id}\n")).collect::<String>());
    assert_says(&project.keepwarm(&["warm", "--dry-run", "--diff"]).expect(0), &["compared 1 of 25000"]);
    project.keepwarm(&["warm", "--diff"]).expect(2);
}

#[test]
fn explain_shows_where_a_key_stands() {
    let shop = Shop::new();
    let fields = "format: plain, ids: [1], lock: {key: 'lock:{id}', kind: redisson}";
    Project::new(&shop.config(fields)).keepwarm(&["warm"]).expect(0);
    shop.db.execute("UPDATE items SET price = 25");
    shop.redis.call::<()>(&["SET", "lock:1", "1"]);
    let fields = format!("{fields}, lists: [{{file: sale.txt, from: '2100-01-01 00:00'}}]");
    let explain = |key| shop.read_only(&fields, &["explain", key]);
    let lines = [
        "group     item",
        "listed    in ids; not yet: ",
        "state     fresh",
        "age       loaded by keepwarm ",
        "ttl       5",
        "due       in 3",
        "lock      free",
        "lock:1 is held as a string, which does not match lock.kind",
        r#"stored    {"id":1,"price":19.90,"note":"a"}"#,
        r#"origin    {"id":1,"price":25.00,"note":"a"}"#,
        "/price  differs",
    ];
    let ran = explain("item:1").expect(0);
    println!("{}", ran.text());
    assert_says(&ran, &lines);
    assert_says(&explain("item:9").expect(0), &["listed    no:", "state     missing", "no such id"]);
    assert_says(&explain("other:1").expect(2), &["item:{id}"]);
    assert_says(&explain("item:a:b").expect(2), &["the id \"a:b\""]);

    shop.set(2, b"\x1b[2J");
    shop.db.execute("DROP TABLE items");
    assert_says(&explain("item:2").expect(1), &[r"stored    \u{1b}[2J", "no such table"]);
}

#[test]
fn explain_shows_a_load_under_way() {
    let (redis, api) = (Redis::start(), Api::start(|_| Answer::Hanging(Vec::new())));
    let origin = format!("url: '{}', timeout: 60s", api.url());
    let project = Project::new(&config(&redis, &origin, "format: plain, path: '/{id}', ttl: 1h, ids: [1]"));
    let _service = project.run();
    crate::support::wait_until("the load", || api.count() == 1);
    api.answer_with(answer_item);
    assert_says(&project.keepwarm(&["explain", "item:1"]).expect(0), &["lock      held"]);
}
