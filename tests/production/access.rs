//! TLS and ACL users.

use super::assert_refreshing;
use crate::support::*;

fn warm(shop: &Shop, redis: &str) -> Ran {
    let config = shop.config(&format!("redis: {{{redis}}}")).group("item", [1], "confirm_after: 50ms");
    config.project().keepwarm(&["warm"])
}

#[test]
fn tls_trusts_the_private_ca_it_is_given_and_no_other() {
    let (ours, theirs, shop) = (Certificates::issue(), Certificates::issue(), Shop::with_items(1));
    let (redis, url) = ours.redis(false);

    for tls in [String::new(), format!("tls: {{ca: {}}}", theirs.path("ca.crt"))] {
        let said = warm(&shop, &format!("url: '{url}', {tls}")).expect(1).text();
        assert!(said.contains("certificate"), "{said}");
    }
    assert_eq!(redis.get("item:1"), None);
    warm(&shop, &format!("url: '{url}', tls: {{ca: {}}}", ours.path("ca.crt"))).expect(0);
    assert_eq!(version(redis.get("item:1")), Some(1));
}

#[test]
fn tls_presents_a_client_certificate() {
    let (files, shop) = (Certificates::issue(), Shop::with_items(1));
    let (redis, url) = files.redis(true);

    warm(&shop, &format!("url: '{url}', tls: {{ca: {}}}", files.path("ca.crt"))).expect(1);
    warm(&shop, &format!("url: '{url}', {}", files.client_config())).expect(0);
    assert_eq!(version(redis.get("item:1")), Some(1));
}

#[test]
fn tls_reaches_the_primary_that_a_sentinel_names() {
    let (files, shop) = (Certificates::issue(), Shop::with_items(1));
    let (redis, url) = files.redis(true);
    let (primary, port) = (url.rsplit(':').next().unwrap(), free_port());
    let options: String =
        files.server_options(port, true).chunks(2).map(|pair| pair.join(" ")[2..].to_owned() + "\n").collect();
    let _sentinel =
        Redis::sentinel(&format!("{options}tls-replication yes\nsentinel monitor m 127.0.0.1 {primary} 1\n"));

    let sentinel = format!("sentinel: {{master: m, nodes: ['rediss://127.0.0.1:{port}']}}");
    warm(&shop, &format!("{sentinel}, {}", files.client_config())).expect(0);
    assert_eq!(version(redis.get("item:1")), Some(1));
}

#[test]
fn tls_reaches_the_nodes_that_a_cluster_names() {
    let (files, shop, port) = (Certificates::issue(), Shop::with_items(1), cluster_port());
    let options = files.server_options(port, true);
    let own = ["--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1"];
    let node = Redis::start_with(&options.iter().map(String::as_str).chain(own).collect::<Vec<_>>());
    redis::cmd("CLUSTER").arg("ADDSLOTS").arg((0..16384).collect::<Vec<u16>>()).exec(&mut node.connect()).unwrap();
    assert_eq!(node.client().get("item:1"), None);

    warm(&shop, &format!("cluster: ['rediss://127.0.0.1:{port}'], {}", files.client_config())).expect(0);
    assert_eq!(version(node.get("item:1")), Some(1));
}

#[test]
fn server_name_is_checked_on_nodes_that_announce_an_ip_address() {
    let (files, shop, port) = (Certificates::issue_for("DNS:cache.test"), Shop::with_items(1), cluster_port());
    let options = files.server_options(port, false);
    let own = ["--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-announce-ip", "127.0.0.1"];
    let node = Redis::start_with(&options.iter().map(String::as_str).chain(own).collect::<Vec<_>>());
    redis::cmd("CLUSTER").arg("ADDSLOTS").arg((0..16384).collect::<Vec<u16>>()).exec(&mut node.connect()).unwrap();
    assert_eq!(node.client().get("item:1"), None);
    let named = |name| {
        format!("cluster: ['rediss://127.0.0.1:{port}'], tls: {{ca: {}, server_name: {name}}}", files.path("ca.crt"))
    };

    assert_says(&warm(&shop, &named("other.test")).expect(1).text(), "certificate");
    let project = shop.config(&format!("redis: {{{}}}", named("cache.test"))).group("item", [1], "ttl: 1h").project();
    let service = project.run();
    service.wait_for_keys("fresh", 1);
    wait_until("tracking", || service.metric("keepwarm_redis_tracking", &[]) == 1.0);
}

#[test]
fn a_wrong_password_is_named_and_an_awkward_one_needs_no_escaping() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    redis.call::<()>(&["ACL", "SETUSER", "warmer", "on", ">p@ss/#?%41", "~*", "+@all", "-@admin", "-@dangerous"]);
    let login = |password| format!("url: '{}', username: warmer, password: '{password}'", redis.url());

    let said = warm(&shop, &login("wrong")).expect(1).text();
    assert!(said.to_lowercase().contains("password"), "{said}");
    warm(&shop, &login("p@ss/#?%41")).expect(0);
}

/// Runs the `ACL SETUSER` commands that the manual gives under these headings.
fn grant_as_documented(redis: &Redis, headings: &[&str]) {
    let page = concat!(
        include_str!("../../docs/production.md"),
        include_str!("../../docs/capture.md"),
        include_str!("../../docs/changes.md")
    );
    let is_7 = redis.try_call::<i64>(&["PEXPIRETIME", "{any}"]).err().is_none_or(|error| error.code() != Some("ERR"));
    for heading in headings.iter().chain(is_7.then_some(&"From Redis 7 on")) {
        let command = page.split_once(&format!("# {heading}\nACL ")).unwrap().1.split(['#', '`']).next().unwrap();
        redis::cmd("ACL").arg(command.split_whitespace().collect::<Vec<_>>()).exec(&mut redis.connect()).unwrap();
    }
}

/// Takes keepwarm down each path that has Redis commands of its own.
fn exercise(address: &str, client: &mut Client) {
    let shop = Shop::with_items(3);
    let lock = |kind| format!(r#"lock: {{key: "lock:{kind}:{{id}}", kind: {kind}}}, lease: 500ms"#);
    let extend =
        r#"key: "product:kept:{id}", mode: extend, max_stale: forever, origin: null, query: null, format: null"#;
    let project = shop
        .config(&format!("redis: {{{address}, username: keepwarm, password: PASSWORD}}"))
        .group("item", 1..=4, &format!(r#"key: "product:{{id}}", ttl: 2s, max_stale: forever, {}"#, lock("string")))
        .group(
            "bare",
            1..=4,
            &format!(
                r#"key: "product:b:{{id}}", ttl: 4s, refresh_ahead: 3s, max_stale: 1h, format: plain, {}"#,
                lock("redisson")
            ),
        )
        .group("kept", [1], extend)
        .project();
    client.call::<()>(&["SET", "product:kept:1", "text", "EX", "60"]);
    let keys = [keys_of("product", 2), keys_of("product:b", 2)].concat();

    project.keepwarm(&["check", "--connect"]).expect(0);
    client.call::<()>(&["HSET", "product:3", "another", "type"]);
    let service = project.run();
    service.wait_for_keys("foreign", 1);
    assert_refreshing(&shop, client, &keys);
    shop.hold();
    wait_until("leases to be renewed and keys topped up", || service.keys("stale") >= 4);
    shop.release();
    assert_refreshing(&shop, client, &keys);
    for args in [&["pause"][..], &["resume"], &["warm", "--takeover"]] {
        project.keepwarm(args).expect(0);
    }
    wait_until("status to pass", || project.keepwarm(&["status"]).code == 0);
}

#[track_caller]
fn assert_nothing_was_denied(redis: &Redis) {
    let log: Vec<std::collections::HashMap<String, redis::Value>> = redis.call(&["ACL", "LOG"]);
    assert!(log.is_empty(), "denied: {:?}", log.iter().map(|entry| &entry["object"]).collect::<Vec<_>>());
}

#[test]
fn the_documented_acl_is_enough() {
    let redis = Redis::start();
    grant_as_documented(&redis, &["Always", "With the app's lock"]);
    exercise(&format!("url: '{}'", redis.url()), &mut redis.client());
    assert_nothing_was_denied(&redis);
}

#[test]
fn the_documented_acl_is_enough_for_collections() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    grant_as_documented(&redis, &["Always", "With hashes, lists, sets or sorted sets"]);
    let mut config = shop.config(&format!("redis: {{url: '{}', username: keepwarm, password: PASSWORD}}", redis.url()));
    let column = "{column: version}";
    for (kind, value) in [("hash", "row"), ("list", column), ("set", column), ("zset", "{column: id, score: version}")]
    {
        let fields = format!("key: 'product:{kind}:{{id}}', format: plain, type: {kind}, value: {value}");
        config = config.group(kind, 1..=2, &format!("{fields}, confirm_after: 50ms"));
    }
    let project = config.project();
    for change in ["SELECT 1", "UPDATE items SET version = 2", "DELETE FROM items WHERE id = 2"] {
        shop.execute(change);
        project.keepwarm(&["warm", "--force"]).expect(0);
    }
    project.keepwarm(&["status"]).expect(0);
    assert_eq!(redis.call::<Vec<String>>(&["LRANGE", "product:list:1", "0", "-1"]), ["2"]);
    assert_nothing_was_denied(&redis);
}

#[test]
fn the_documented_acl_is_enough_for_changes() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1).published());
    grant_as_documented(&redis, &["Always", "With changes"]);
    let config = shop.config(&format!("redis: {{url: '{}', username: keepwarm, password: PASSWORD}}", redis.url()));
    let project = config.group("product", [1], "confirm_after: 50ms, changes: [{table: items}]").project();
    let replicas = [project.run(), project.run()];
    let on_both = |name, wanted: fn(f64) -> bool| replicas.iter().all(|replica| wanted(replica.metric(name, &[])));
    wait_until("both to follow", || on_both("keepwarm_changes_up", |up| up == 1.0));
    shop.set_version(2);
    wait_until("both to hear of it", || on_both("keepwarm_changes_total", |ids| ids > 0.0));
    wait_until("the change", || version(redis.get("product:1")) == Some(2));
    assert_nothing_was_denied(&redis);
}

#[test]
fn the_documented_acl_is_enough_for_the_capture_port() {
    let (redis, capture) = (Redis::start(), free_port());
    redis.call::<()>(&["ACL", "SETUSER", "app", "on", ">theirs", "~product:*", "+get", "+setex"]);
    grant_as_documented(&redis, &["Always", "The app, on the capture port"]);
    let app = Api::start(move |_| {
        let client = redis::Client::open(format!("redis://app:theirs@127.0.0.1:{capture}")).unwrap();
        let info = client.get_connection_info().clone();
        let quiet = info.clone().set_redis_settings(info.redis_settings().clone().set_skip_set_lib_name());
        let mut cache = redis::Client::open(quiet).unwrap().get_connection().unwrap();
        redis::pipe().get("product:1").set_ex("product:1", "built", 600).exec(&mut cache).unwrap();
        Answer::json("")
    });
    let project = Project::new(&format!(
        "redis: {{url: '{}', username: keepwarm, password: PASSWORD}}\n\
         origins: {{app: {{url: '{}', capture: '127.0.0.1:{capture}'}}}}\n\
         groups: {{product: {{key: 'product:{{id}}', format: app, origin: app, path: '/{{id}}', ids: [1]}}}}",
        redis.url(),
        app.url()
    ));
    let service = project.run();
    service.wait_for_keys("fresh", 1);
    project.keepwarm(&["warm", "--force"]).expect(0);
    assert_eq!(redis.get("product:1").unwrap(), "built");
    assert_nothing_was_denied(&redis);
}

#[test]
fn the_documented_acl_is_enough_on_a_cluster() {
    let cluster = Cluster::start();
    cluster.nodes.iter().for_each(|node| grant_as_documented(node, &["Always", "With the app's lock", "On Cluster"]));
    // Redis 6.2 has no such command.
    cluster.nodes.iter().for_each(|node| drop(node.try_call::<()>(&["ACL", "SETUSER", "keepwarm", "+spublish"])));
    exercise(&format!("cluster: ['{}']", cluster.nodes[0].url()), &mut cluster.client());
    cluster.nodes.iter().for_each(assert_nothing_was_denied);
}

#[test]
fn a_sentinel_setup_works_without_admin_and_dangerous_commands() {
    let redis = Sentinel::start();
    let user = ["ACL", "SETUSER", "keepwarm", "on", ">PASSWORD", "~*", "&*", "+@all", "-@admin", "-@dangerous"];
    redis.primary().call::<()>(&user);
    exercise(&format!("sentinel: {{master: {MASTER_NAME}, nodes: ['{}']}}", redis.sentinel.url()), &mut redis.client());
}
