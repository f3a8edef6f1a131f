//! Hearing of changes from Redis, and doing without.

use crate::support::*;

const FIELDS: &str = "confirm_after: 50ms";

fn wait_for_tracking(service: &Service, listening: bool) {
    let wanted = f64::from(u8::from(listening));
    wait_until(&format!("tracking to be {wanted}"), || service.metric("keepwarm_redis_tracking", &[]) == wanted);
}

/// Sweeping this many keys takes minutes, so only a report can explain what the tests see in time.
const LONG_LIST: u32 = 150_000;

fn long_list_ids() -> String {
    (1..=LONG_LIST).map(|id| format!("{id}\n")).collect()
}

/// A group that needs no origin, with a few of its keys in Redis.
fn long_list(redis: &str, client: &mut Client, present: &[u32]) -> (Project, Service) {
    for id in present {
        client.call::<()>(&["SET", &format!("item:{id}"), "text", "EX", "600"]);
    }
    let project = Project::new(&format!(
        "{redis}\ngroups:\n  item: {{key: 'item:{{id}}', mode: extend, ttl: 10m, max_stale: forever, lists: [{{file: ids.txt}}]}}"
    ));
    project.write("ids.txt", long_list_ids());
    let service = project.run();
    service.wait_for_keys("fresh", present.len());
    wait_until("every key to be looked at", || service.metric("keepwarm_unknown_keys", &[]) == 0.0);
    wait_for_tracking(&service, true);
    (project, service)
}

fn cut_ttls_are_mended_in_a_long_list(redis: &str, mut client: Client) {
    let ids = [70_001, 70_002, 100_000, LONG_LIST];
    let (_project, _service) = long_list(redis, &mut client, &ids);
    for key in ids.iter().map(|id| format!("item:{id}")) {
        client.call::<()>(&["EXPIRE", &key, "150"]);
        wait_until("the TTL to be reset", || client.call::<i64>(&["TTL", &key]) > 150);
    }
}

#[test]
fn a_ttl_that_is_cut_is_noticed_at_once_in_a_long_list() {
    let redis = Redis::start();
    cut_ttls_are_mended_in_a_long_list(&redis.config(), redis.client());
}

#[test]
fn a_ttl_that_is_cut_is_noticed_at_once_on_any_shard() {
    let cluster = Cluster::start();
    cut_ttls_are_mended_in_a_long_list(&cluster.config(), cluster.client());
}

#[test]
fn a_group_that_a_reload_adds_is_listened_to() {
    let redis = Redis::start();
    let (project, service) = long_list(&redis.config(), &mut redis.client(), &[1]);
    let config = std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap();
    project.write("hotkeys.yaml", config.replace("item:{id}", "other:{id}"));
    service.wait_for_log("config reloaded");
    service.wait_for_keys("missing", LONG_LIST as usize);
    wait_until("every key to be looked at", || service.metric("keepwarm_unknown_keys", &[]) == 0.0);

    redis.call::<()>(&["SET", "other:100000", "text", "EX", "600"]);
    service.wait_for_keys("fresh", 1);
}

#[test]
fn a_deleted_key_comes_back_where_tracking_is_refused_and_it_is_asked_for_once() {
    let (redis, shop) = (Redis::start(), Shop::with_items(100));
    redis.call::<()>(&["ACL", "SETUSER", "keepwarm", "on", ">secret", "~*", "+@all", "-client"]);
    let login = format!("redis: {{url: '{}', username: keepwarm, password: secret}}", redis.url());
    let project = shop.config(&login).group("item", 1..=100, FIELDS).project();
    let service = project.run();
    service.wait_for_log("CLIENT TRACKING is refused");
    service.wait_for_refreshes("written", 200);

    for next in 2..=10 {
        shop.set_version(next);
        redis.call::<()>(&["DEL", "item:50"]);
        wait_for_version(&mut redis.client(), &["item:50"], next);
    }
    assert_eq!(service.metric("keepwarm_redis_tracking", &[]), 0.0);
    let log: Vec<std::collections::HashMap<String, redis::Value>> = redis.call(&["ACL", "LOG"]);
    assert_eq!(log.iter().map(|entry| &entry["count"]).collect::<Vec<_>>(), [&redis::Value::Int(1)]);
}

#[test]
fn a_server_without_resp3_is_logged_and_asked_once() {
    let (redis, shop) =
        (Redis::start_with(&["--rename-command", "HELLO", "", "--requirepass", "hunter2"]), Shop::with_items(1));
    let line = format!("redis: {{url: '{}', password: hunter2}}", redis.url());
    let project = shop.config(&line).group("item", [1], FIELDS).project();
    let service = project.run();
    service.wait_for_log("refuses HELLO 3");
    service.wait_for_refreshes("written", 2);
    let mut admin = redis.connect();
    redis::cmd("AUTH").arg("hunter2").exec(&mut admin).unwrap();
    let mut connections =
        || redis::cmd("INFO").query::<redis::InfoDict>(&mut admin).unwrap().get::<u32>("total_connections_received");
    let before = connections();
    throughout(std::time::Duration::from_secs(2), || assert_eq!(connections(), before));
    assert!(!service.log().contains("hunter2"));
}

#[test]
fn changes_are_heard_on_a_cluster_whose_nodes_name_no_host() {
    let (cluster, shop) = (Cluster::start(), Shop::with_items(10));
    // Redis 6.2 has no such setting, and always names one.
    for node in &cluster.nodes {
        let _ = node.try_call::<()>(&["CONFIG", "SET", "cluster-preferred-endpoint-type", "unknown-endpoint"]);
    }
    let project = shop.config(&cluster.config()).group("item", 1..=10, FIELDS).project();
    let service = project.run();
    service.wait_for_keys("fresh", 10);
    wait_for_tracking(&service, true);
    assert!(cluster.nodes.iter().all(|node| node.stat("tracking_clients") == 1.0));
}

#[test]
fn a_flood_of_writes_ends_the_listening_until_it_is_over() {
    let (redis, shop) = (Redis::start(), Shop::with_items(100));
    let project = shop.config(&redis.config()).group("item", 1..=100, FIELDS).project();
    let service = project.run();
    service.wait_for_refreshes("written", 200);
    wait_for_tracking(&service, true);

    let flood = "for i = 1, 50000 do redis.call('SET', 'item:unlisted-' .. i, 'x') end";
    wait_until("keepwarm to stop listening", || {
        redis.call::<()>(&["EVAL", flood, "0"]);
        redis.stat("tracking_clients") == 0.0
    });
    shop.set_version(2);
    redis.call::<()>(&["DEL", "item:50"]);
    wait_for_version(&mut redis.client(), &["item:50"], 2);
    wait_until("keepwarm to listen again", || redis.stat("tracking_clients") == 1.0);
}

#[test]
fn keepwarms_own_writes_are_not_read_back() {
    let (redis, shop) = (Redis::start(), Shop::with_items(5000));
    let project = shop.config(&redis.config()).group("item", [1], "confirm_after: 5m").project();
    let service = project.run();
    wait_for_tracking(&service, true);

    project.configure(&shop.config(&redis.config()).group("item", 1..=5000, "confirm_after: 5m").text());
    service.wait_for_keys("fresh", 5000);
    // Its report comes after those of the fill.
    redis.call::<()>(&["SET", "item:5000", "foreign", "KEEPTTL"]);
    service.wait_for_keys("foreign", 1);
    let reads = redis.calls("pexpiretime").max(redis.calls("pttl"));
    assert!(reads < 4000, "{reads} keys were read");
}

#[test]
fn a_key_that_is_deleted_without_end_is_loaded_at_most_ten_times_a_second() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "confirm_after: 5m").project();
    let service = project.run();
    wait_for_tracking(&service, true);

    let (start, mut client) = (now_ms(), redis.client());
    while now_ms() < start + 4000 {
        client.call::<()>(&["DEL", "item:1"]);
        std::thread::sleep(seconds(0.002));
    }
    // For its first second the quick sweep finds the key too.
    let (loads, most) = (shop.loads_of(1) as i64, (now_ms() - start) / 100 + 20);
    assert!((2..=most).contains(&loads), "{loads} loads");
}

#[test]
fn the_apps_write_is_noticed_though_the_report_of_keepwarms_own_was_lost() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    // All groups share the sweeps' pace, so the long one keeps them from finding the change.
    let long = "mode: extend, max_stale: forever, origin: null, query: null, format: null, lists: [{file: ids.txt}]";
    let project =
        shop.config(&redis.config()).group("item", [1], "confirm_after: 5m").group("long", [1], long).project();
    project.write("ids.txt", long_list_ids());
    shop.hold();
    let service = project.run();
    shop.wait_for_a_held_load();
    wait_for_tracking(&service, true);

    let clients: String = redis.call(&["CLIENT", "LIST"]);
    let listener = clients.lines().find(|client| client.contains(" flags=t")).unwrap().split(' ').next().unwrap();
    redis.call::<()>(&["CLIENT", "KILL", "ID", &listener["id=".len()..]]);
    shop.release();
    service.wait_for_refreshes("written", 1);
    wait_until("keepwarm to listen again", || redis.stat("tracking_clients") == 1.0);
    wait_for_tracking(&service, true);

    redis.call::<()>(&["SET", "item:1", "foreign", "KEEPTTL"]);
    service.wait_for_keys("foreign", 1);
}
