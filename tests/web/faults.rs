//! The page in a browser while each kind of server fails and comes back.

use super::{FROM_API, browser::Browser, products};
use crate::support::*;

fn project(redis: &str, api: &Api, fields: &str) -> Project {
    let group = format!("{{key: 'product:{{id}}', {FROM_API}, ttl: 1h, {fields}}}");
    Project::new(&format!("{redis}\norigins: {{shop: {{url: '{}'}}}}\ngroups: {{product: {group}}}", api.url()))
}

#[test]
fn sentinel_with_no_primary_is_red_until_there_is_one() {
    let (mut sentinel, api) = (Sentinel::start(), Api::start(products));
    let project = project(&sentinel.config(), &api, "ids: [1, 2, 3]");
    let service = project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict.warm", "3 of 3 keys warm");

    sentinel.fail_over();
    sentinel.primary().call::<()>(&["FLUSHALL"]);
    wait_until("the new primary to be filled", || sentinel.primary().get("product:1").is_some());
    browser.wait_for("#verdict.warm", "3 of 3 keys warm");

    let port = sentinel.primary().port;
    let primary = sentinel.nodes.iter_mut().find(|node| node.port == port).unwrap();
    primary.stop();
    browser.wait_for("#verdict.failing h1", "Redis is unreachable");
    browser.wait_for("#problems .error", "127.0.0.1:");
    browser.wait_for("#parts .failing", "Redis");
    browser.wait_for("#problems .command", "keepwarm check --connect");
    primary.restart();
    browser.wait_for("#verdict.warm", "3 of 3 keys warm");
}

#[test]
fn a_cluster_that_has_lost_a_node_is_red_and_redis_is_blamed() {
    let (mut cluster, api) = (Cluster::start(), Api::start(products));
    let project = project(&cluster.config(), &api, &format!("ids: {:?}", (1..=30).collect::<Vec<_>>()));
    let service = project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict.warm", "30 of 30 keys warm");

    let owner = cluster.owner(cluster.slot("product:1"));
    cluster.nodes[owner].stop();
    browser.wait_for("#verdict.failing h1", "Redis");
    browser.wait_for("#parts .failing", "Redis");
    assert_says(&browser.text("#parts"), "none failing");
    cluster.nodes[owner].restart();
    browser.wait_for("#verdict.warm", "30 of 30 keys warm");
}

#[test]
fn an_idle_mysql_that_dies_ends_the_green_long_before_keys_are_due() {
    let (redis, mut database) = (Redis::start(), Database::mysql());
    database.execute("CREATE TABLE products (id int PRIMARY KEY)");
    database.execute("INSERT INTO products VALUES (1), (2)");
    let project = Project::new(&format!(
        "{}\norigins: {{shop: {{url: '{}'}}}}\ngroups: {{product: {{key: 'product:{{id}}', format: envelope, origin: shop,
          query: 'SELECT id FROM products WHERE id IN ({{ids}})', ttl: 30m, confirm_after: 50ms, ids: [1, 2]}}}}",
        redis.config(),
        database.url()
    ));
    let service = project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict.warm", "2 of 2 keys warm");
    service.wait_for_refreshes("written", 4);

    database.stop();
    browser.wait_for("#verdict.attention h1", "Loads from origin shop are failing");
    browser.wait_for("#problems .error", &format!("127.0.0.1:{}", database.port));
    browser.wait_for("#problems .deadline", "The next key goes stale in 2");
    assert!(service.metric("keepwarm_origin_requests_total", &[]) <= 5.0, "the probes are not cheap");
    database.restart();
    browser.wait_for("#verdict.warm", "All warm");
    assert_eq!(service.refreshes("written"), 4);
}

#[test]
fn a_nacos_that_is_down_is_named_and_its_ids_stay_warm() {
    let (redis, api, mut nacos) = (Redis::start(), Api::start(products), MockNacos::start("[1, 2]"));
    let list = format!("lists: [{{nacos: {{url: '{}', data_id: hot}}}}]", nacos.url());
    let project = project(&redis.config(), &api, &list);
    let service = project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict.warm", "2 of 2 keys warm");

    nacos.stop();
    browser.wait_for("#verdict.attention", "1 list is failing");
    browser.wait_for("#problems .error", &format!("127.0.0.1:{}", nacos.port));
    browser.wait_for("#parts .attention", "Lists");
    browser.wait_for("#totals", "2 of 2 keys warm");
    nacos.restart();
    browser.wait_for("#verdict.warm", "All warm");
}
