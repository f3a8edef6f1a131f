//! Each fault has its own cause, and the page, `status`, the log and the metrics agree on it.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::{
    support::*,
    web::{FROM_API, products},
};

#[test]
fn stale_keys_are_told_from_missing_ones_with_their_cause_and_deadline_and_recovery_is_logged() {
    let (redis, shop) = (Redis::start(), Shop::with_items(101));
    let project =
        shop.config(&redis.config()).group("item", 1..=101, "ttl: 4s, max_stale: 1h, batch_size: 2").project();
    let service = project.run();
    service.wait_for_log("All warm");
    shop.set_broken(true);
    redis.call::<()>(&["DEL", "item:7"]);

    let stale = wait_for_all_to_say(&project, &service, "100 keys are stale");
    assert_says(text(&stale, "detail"), "Loads from origin shop are failing");
    assert_eq!(stale["deadlines"][0]["what"], "The first stale key will be gone");
    let soonest = keys_of("item", 101).iter().map(|key| redis.call::<i64>(&["PTTL", key])).filter(|ttl| *ttl > 0).min();
    assert!((stale["deadlines"][0]["at"].as_i64().unwrap() - now_ms() - soonest.unwrap()).abs() < 5000, "{stale}");
    assert_eq!(wait_for_all_to_say(&project, &service, "1 key is missing")["keys"], json!(["item:7"]));
    assert_says(&service.log(), "ERROR 100 keys are stale");
    assert_eq!(service.metric("keepwarm_verdict_level", &[]), 3.0);
    let printed = project.keepwarm(&["status"]).expect(1).text();
    for words in
        ["io_error", "will be gone in 59m", "Run: keepwarm check --connect", "docs/runbook.md#keepwarmoriginfailing"]
    {
        assert_says(&printed, words);
    }

    shop.set_broken(false);
    wait_until("the recovery to be logged", || service.log().rsplit("ERROR").next().unwrap().contains("All warm"));
    assert_says(&service.log(), r#"resolved kind="origin_failing""#);
    wait_until("status to be green", || status(&project)["level"] == "warm");
}

#[test]
fn two_failing_origins_are_two_problems_and_a_refused_connection_names_its_address() {
    let (redis, busy, port) = (Redis::start(), Api::start(|_| Answer::new(503, &[], "")), free_port());
    let group = |name, origin| {
        format!("{name}: {{key: '{name}:{{id}}', {}, ttl: 1h, ids: [1, 2]}}", FROM_API.replace("shop", origin))
    };
    let project = Project::new(&format!(
        "{}\norigins: {{api1: {{url: '{}'}}, api2: {{url: 'http://127.0.0.1:{port}/secret-path'}}}}\ngroups: {{{}, {}}}",
        redis.config(),
        busy.url(),
        group("a", "api1"),
        group("b", "api2"),
    ));
    let service = project.run();
    let first = wait_for_all_to_say(&project, &service, "Loads from origin api1 are failing");
    let second = wait_for_all_to_say(&project, &service, "Loads from origin api2 are failing");
    assert_eq!((&first["groups"], &second["groups"]), (&json!(["a"]), &json!(["b"])));
    assert_says(text(&first, "detail"), "HTTP 503");
    assert_says(text(&second, "detail"), &format!("cannot connect to 127.0.0.1:{port}: Connection refused"));
}

#[test]
fn one_bad_id_is_not_a_failing_origin_even_when_nothing_else_is_being_loaded() {
    let shop = crate::web::Shop::new("1h, confirm_after: 50ms", "");
    let service = shop.project.run();
    service.wait_for_refreshes("written", 6);
    shop.api.answer_with(
        |request| if request.ids().contains(&"2") { Answer::new(500, &[], "") } else { products(request) },
    );
    shop.redis.call::<()>(&["DEL", "product:2"]);

    let problem = wait_for_all_to_say(&shop.project, &service, "1 id cannot be loaded");
    assert_eq!((&problem["keys"], text(&problem, "command")), (&json!(["product:2"]), "keepwarm explain product:2"));
    assert_says(text(&problem, "detail"), "HTTP 500");
    service.wait_for_refreshes("failed", 5);
    assert!(!service.log().contains("origin_failing"));
}

#[test]
fn an_origin_that_fails_the_only_key_that_is_due_is_found_out_by_a_probe() {
    let shop = crate::web::Shop::new("1h, confirm_after: 50ms", "");
    let service = shop.project.run();
    service.wait_for_refreshes("written", 6);
    shop.api.always(Answer::new(500, &[], ""));
    shop.redis.call::<()>(&["DEL", "product:2"]);
    wait_for_all_to_say(&shop.project, &service, "Loads from origin shop are failing");
}

#[test]
fn an_idle_origin_behind_a_gateway_is_probed_and_one_with_no_home_page_is_not_blamed() {
    let [dead, odd] = [(); 2].map(|()| crate::web::Shop::new("1h, confirm_after: 50ms", ""));
    let services = [&dead, &odd].map(|shop| shop.project.run());
    services.iter().for_each(|service| service.wait_for_refreshes("written", 6));
    dead.api.always(Answer::new(502, &[], ""));
    odd.api.answer_with(|request| if request.target == "/" { Answer::new(503, &[], "") } else { products(request) });
    let before = odd.api.count();

    wait_for_all_to_say(&dead.project, &services[0], "Loads from origin shop are failing");
    wait_until("a ping and a probe", || odd.api.count() == before + 2);
    throughout(Duration::from_secs(1), || assert_eq!(page(&services[1])["level"], "warm"));
    dead.api.answer_with(products);
    wait_until("the origin to be well", || page(&services[0])["level"] == "warm");
}

#[test]
fn a_key_that_the_apps_lock_holds_up_names_the_lock() {
    let (redis, shop) = (Redis::start(), Shop::with_items(3));
    redis.call::<()>(&["SET", "lock:item:2", "crashed"]);
    let project =
        shop.config(&redis.config()).group("item", 1..=3, "lock: {kind: string, key: 'lock:item:{id}'}").project();
    let service = project.run();
    let problem = wait_for_all_to_say(&project, &service, "1 key waits for the app's lock");
    assert_says(text(&problem, "detail"), "lock:item:2");
    assert_eq!((&problem["keys"], &problem["level"]), (&json!(["item:2"]), &json!("failing")));
    redis.call::<()>(&["DEL", "lock:item:2"]);
    wait_until("all warm", || page(&service)["level"] == "warm");
}

#[test]
fn a_full_redis_is_called_full_with_no_hash_of_a_script() {
    let (redis, shop) = (Redis::start(), Shop::with_items(3));
    let project = shop.config(&redis.config()).group("item", 1..=3, "ttl: 2s").project();
    let service = project.run();
    service.wait_for_keys("fresh", 3);
    redis.call::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    wait_until("the page", || page(&service)["level"] == "failing");
    let shown = page(&service);
    assert_eq!(shown["summary"], "Redis is short of memory");
    assert_eq!(status(&project)["summary"], "Redis is short of memory");
    service.wait_for_log("ERROR Redis is short of memory");
    let hash = regex::Regex::new("[0-9a-f]{40}").unwrap();
    assert!(!hash.is_match(&format!("{shown}{}", service.log())), "{shown}");
}

#[test]
fn a_postgres_error_keeps_the_whole_name_of_a_type_and_none_of_the_data() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    shop.execute("CREATE TYPE order_state2 AS ENUM ('new')");
    for (cast, words) in [
        ("('private' || id)::order_state2", "invalid input value for enum order_state2 (code"),
        ("('private' || id)::timestamptz", "for type timestamp with time zone (code"),
        ("('7777777777' || id)::int", "value is out of range for type integer (code"),
    ] {
        let query = format!("query: \"SELECT id, {cast} AS x FROM items WHERE id IN ({{ids}})\"");
        let printed =
            shop.config(&redis.config()).group("item", [1], &query).project().keepwarm(&["warm"]).expect(1).text();
        assert_says(&printed, words);
        assert!(!printed.contains("private") && !printed.contains("777"), "{printed}");
    }
}

#[test]
fn each_kind_of_foreign_key_has_its_own_cause() {
    let (redis, shop) = (Redis::start(), Shop::with_items(20));
    redis.call::<()>(&["HSET", "item:1", "a", "b"]);
    redis.call::<()>(&["SET", "item:2", "17"]);
    redis.call::<()>(&["SET", "item:3", "words"]);
    redis.call::<()>(&["SET", "item:4", r#"{"expire_at":4102444800000,"data":{}}"#]);
    redis::cmd("SET")
        .arg("item:5")
        .arg(b"\x80\x04\x95\x05\0\0\0\0\0\0\0\x8c\x01a\x94.")
        .exec(&mut redis.connect())
        .unwrap();
    let config = shop.config(&redis.config()).group("item", 1..=20, "format: plain");
    let project = config.group("count", [1], "format: plain, value: {column: version}").project();
    let service = project.run();
    service.wait_for_keys("foreign", 6);
    for verdict in [page(&service), status(&project)["verdict"].take()] {
        let mut found: Vec<_> =
            of_kind(&verdict, "foreign").iter().map(|it| format!("{} {}", it["keys"][0], it["subject"])).collect();
        found.sort();
        let expected =
            "count:1 loaded_integer,item:1 other_type,item:2 integer,item:3 not_json,item:4 envelope,item:5 serialised";
        assert_eq!(found.join(",").replace('"', ""), expected);
    }
}

#[test]
fn overlapping_groups_changes_that_are_not_followed_and_a_refused_config_reach_status_too() {
    let (redis, shop) = (Redis::start(), Shop::with_items(11));
    let polled = "changes: [{query: 'SELECT id FROM audit WHERE at >= {since}'}]";
    let config = shop.config(&redis.config()).group("p", [2, 11], polled).group("q", [1], "key: 'p:1{id}'");
    let project = config.project();
    let service = project.run();
    assert_eq!(wait_for_all_to_say(&project, &service, "1 key is listed by two groups")["keys"], json!(["p:11"]));
    let changes = wait_for_all_to_say(&project, &service, "The database's changes are not followed");
    assert_says(text(&changes, "detail"), "audit");

    project.configure(&config.text().replace(&redis.url(), &format!("{}/1", redis.url())));
    project.write("old.yaml", config.text());
    wait_until("status to know", || project.keepwarm(&["status", "-c", "old.yaml"]).stderr.contains("needs a restart"));
}

#[test]
fn cold_keys_that_nothing_keeps_say_so_even_if_another_shard_runs() {
    let (mut redis, shop) = (Redis::start(), Shop::with_items(20));
    let project = shop.config(&redis.config()).group("item", 1..=20, "").project();
    let half = project.run_with(&["--shard", "0/2"]);
    half.wait_for_log("All warm");
    wait_until("its report", || !redis.call::<Vec<String>>(&["KEYS", "keepwarm:report:*"]).is_empty());
    assert_says(&project.keepwarm(&["status"]).expect(1).stderr, "No `keepwarm run` is keeping these keys");

    redis.stop();
    let printed = project.keepwarm(&["status"]).expect(1).text();
    assert_says(&printed, "Redis is unreachable");
    assert_says(&printed, &format!("127.0.0.1:{}", redis.port));
    half.wait_for_log("ERROR Redis is unreachable");
}

#[test]
fn ids_that_fail_for_different_reasons_each_get_their_own() {
    let (redis, shop) = (Redis::start(), Shop::with_items(10));
    let query =
        "query: 'SELECT id, 1 / (id - 3) AS x FROM (TABLE items UNION ALL SELECT 5, 1) AS t WHERE id IN ({ids})'";
    let project = shop.config(&redis.config()).group("item", 1..=10, query).project();
    let service = project.run();
    let problem = wait_for_all_to_say(&project, &service, "2 ids cannot be loaded");
    assert_says(text(&problem, "detail"), "item:3: origin shop: division by zero");
    assert_says(text(&problem, "detail"), "item:5: more than one row");
}

#[test]
fn a_mass_deletion_is_not_blamed_on_the_few_ids_that_are_due() {
    let (redis, shop) = (Redis::start(), Shop::with_items(40));
    let project = shop.config(&redis.config()).group("item", 1..=40, "confirm_after: 50ms").project();
    let service = project.run();
    service.wait_for_refreshes("written", 80);
    shop.execute("TRUNCATE items");
    redis.call::<()>(&["DEL", "item:1"]);
    wait_until("the verdict", || page(&service)["summary"] == "Loads from origin shop are failing");
    assert_says(text(&page(&service)["problems"][0], "detail"), "max_not_found");
}

#[test]
fn a_key_whose_load_hangs_is_reported_before_it_goes_stale() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let fields = "ttl: 24s, refresh_ahead: 22s, jitter: 0%, confirm_after: 50ms";
    let project = shop.config(&redis.config()).group("item", [1], fields).project();
    let service = project.run();
    service.wait_for_log("All warm");
    shop.hold();
    service.wait_for_log("WARN 1 key is late, and will soon go stale");
    assert_says(&service.log(), "The next key goes stale in ");
}

#[test]
fn a_server_that_answers_but_cannot_work_is_not_called_unreachable() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    redis.call::<()>(&["ACL", "SETUSER", "default", "-hset"]);
    let project = shop.config(&redis.config()).group("item", [1], "").project();
    let service = project.run();
    service.wait_for_log("ERROR Redis is not usable");
    assert_says(text(&page(&service)["problems"][0], "detail"), "+hset");
    project.keepwarm(&["status"]).expect(1);
}
