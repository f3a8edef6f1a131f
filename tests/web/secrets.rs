//! Every secret and every cached value here has `canary` in it, and nothing that keepwarm shows may.

use base64::Engine as _;

use super::*;
use crate::support::{Database, MockNacos, Process, free_port, wait_until};

/// How the tokens of the Nacos mock begin.
const NACOS_TOKEN: &str = "secret-token";

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let basic = base64::engine::general_purpose::STANDARD.encode("app:canary-basic");
    let leak = text.lines().find(|line| ["canary", NACOS_TOKEN, &basic].iter().any(|secret| line.contains(secret)));
    assert_eq!(leak, None, "in {what}");
}

#[test]
fn no_password_token_or_cached_value_is_shown_or_logged_in_health_or_in_failure() {
    let mut redis = Redis::start_with(&["--user", "app", "on", ">canary-redis", "~*", "&*", "+@all"]);
    let mut database = Database::postgres();
    database.execute("CREATE TABLE items (id int, name text); INSERT INTO items VALUES (1, 'canary-row')");
    let api = Api::start(|_| Answer::json(r#"{"code":0,"data":{"name":"canary-value"}}"#));
    let lists = Api::start(|_| Answer::json("[1]"));
    let mut nacos = MockNacos::start("1");
    nacos.state().password = Some("canary-nacos".into());
    redis.call::<()>(&["SET", "foreign:1", "canary-foreign"]);

    let with_login = |url: String, login: &str| url.replace("postgres@", "").replace("://", &format!("://{login}@"));
    let sql = |columns| {
        format!(
            "format: envelope, ttl: 2s, origin: db, ids: [1], query: 'SELECT {columns} FROM items WHERE id IN ({{ids}})'"
        )
    };
    let config = format!(
        "redis: {{url: '{}'}}
origins:
  db: {{url: '{}'}}
  api: {{url: '{}/canary-path?key=canary-query', headers: {{X-Api-Key: canary-header}}, timeout: 1s, max_body: 1KB}}
groups:
  row: {{key: 'row:{{id}}', {}}}
  foreign: {{key: 'foreign:{{id}}', {}}}
  cast: {{key: 'cast:{{id}}', {}}}
  item:
    {{key: 'item:{{id}}', format: envelope, ttl: 2s, origin: api, path: '/items/{{id}}', select: /data, expect: {{/code: 0}},
    lists: [{{http: '{}/canary-path/hot?token=canary-list', every: 200ms}}, {{nacos: {{url: '{}', data_id: hot, username: nacos, password: canary-nacos}}}}]}}",
        with_login(redis.url(), "app:canary-redis"),
        with_login(database.url(), "postgres:canary-db"),
        with_login(api.url(), "app:canary-basic"),
        sql("id, name"),
        sql("id, name"),
        sql("id, name::int"),
        with_login(lists.url(), "app:canary-basic"),
        nacos.url(),
    );
    let project = Project::new(&config);
    let (port, log) = (free_port(), project.path("trace.log"));
    let mut command = project.command(&["run"]);
    command.env("RUST_LOG", "trace").env("TEST_LISTEN", format!("127.0.0.1:{port}"));
    let _process = Process::spawn(&mut command, &log);
    wait_until("keepwarm to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let show = |path: &str| crate::support::http_get(port, path).1;
    let wait_for_words = |words: &str| {
        wait_until(&format!("the status to say {words}"), || {
            let pages = ["/api/status", "/api/overview", "/metrics", "/readyz", "/healthz", "/"].map(show);
            pages.iter().for_each(|page| assert_clean("a page", page));
            assert_clean("the log", &std::fs::read_to_string(&log).unwrap());
            pages[0].contains(words)
        });
    };

    wait_until("values", || {
        ["row:1", "item:1"].iter().all(|key| redis.get(key).is_some_and(|it| it.contains("canary")))
    });
    wait_for_words("22P02");
    wait_for_words("foreign value");
    wait_until("a login", || nacos.state().token.as_ref().is_some_and(|token| token.starts_with(NACOS_TOKEN)));
    assert!(api.requests()[0].header("x-api-key").is_some());

    for (answer, words) in [
        (Answer::new(500, &[], "canary-body"), "HTTP 500"),
        (Answer::json(r#"{"code":"canary-code","data":"canary-value"}"#), "expect wants"),
        (Answer::json(r#"{"code":0,"data":canary}"#), "JSON"),
        (Answer::json(format!("\"{}\"", "canary".repeat(500))), "larger than"),
        (Answer::new(302, &["Location: /login?ticket=canary-ticket"], ""), "HTTP 302"),
    ] {
        api.always(answer);
        wait_for_words(words);
    }
    lists.always(Answer::new(403, &[], "canary-list is not a good token"));
    wait_for_words("403");
    drop((api, lists));
    nacos.stop();
    database.stop();
    wait_until("two lists to fail", || show("/api/status").matches(r#""kind":"list_failing""#).count() == 2);
    wait_for_words("list is failing");
    wait_for_words("onnection refused");

    for (from, to, words) in [
        ("redis: {url: '", "redis: 'canary-typo'\nx: {url: '", "invalid type"),
        ("postgres://", "postgress://", "origins.db.url"),
        ("canary-header", "\"canary\\nheader\"", "not a valid header"),
        ("redis://app:canary-redis", "rediss://app:canary-changed", "needs a restart"),
        ("password: canary-nacos", "password:canary-nacos", "unknown field `password...`"),
        ("X-Api-Key: canary", "X-Api-Key:canary", "write `Name: value`"),
    ] {
        project.configure(&config.replace(from, to));
        wait_for_words(words);
    }
    project.configure(&config);
    redis.call::<()>(&["ACL", "DELUSER", "app"]);
    wait_for_words("Redis is unreachable");
    assert_clean("check --connect", &project.keepwarm(&["check", "--connect"]).expect(1).text());
    redis.stop();
    assert_clean("status", &project.keepwarm(&["status"]).expect(1).text());
    wait_for_words("Redis is unreachable");
}
