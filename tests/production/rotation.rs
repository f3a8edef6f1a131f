//! New passwords and certificates for Redis, without a restart.

use super::assert_refreshing;
use crate::support::*;

fn edit(project: &Project, from: &str, to: &str) {
    project.write("hotkeys.yaml", std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap().replace(from, to));
}

fn rotate_password(nodes: &[&Redis], address: &str, mut client: Client) {
    let on_all = |words: &[&str]| {
        nodes.iter().for_each(|node| node.call::<redis::Value>(words).extract_error().map(drop).unwrap())
    };
    on_all(&["ACL", "SETUSER", "warmer", "on", ">first", "~*", "&*", "+@all"]);
    let shop = Shop::with_items(10);
    let line = format!("redis: {{{address}, username: warmer, password: first}}");
    let project = shop.config(&line).group("item", 1..=10, "ttl: 2s").project();
    let (service, keys) = (project.run(), keys_of("item", 10));
    assert_refreshing(&shop, &mut client, &keys);

    // The config is ahead of the server.
    edit(&project, "password: first", "password: second");
    service.wait_for_log("using the old until it works");
    assert_refreshing(&shop, &mut client, &keys);

    on_all(&["ACL", "SETUSER", "warmer", "resetpass", ">second"]);
    on_all(&["CLIENT", "KILL", "USER", "warmer"]);
    assert_refreshing(&shop, &mut client, &keys);
    assert_eq!(service.metric("keepwarm_config_last_reload_successful", &[]), 1.0);
}

#[test]
fn a_new_password_is_taken_up_in_each_topology() {
    let single = Redis::start();
    rotate_password(&[&single], &format!("url: '{}'", single.url()), single.client());
    let cluster = Cluster::start();
    rotate_password(
        &Vec::from_iter(&cluster.nodes),
        &format!("cluster: '{}'", cluster.nodes[0].url()),
        cluster.client(),
    );
    let group = Sentinel::start();
    let address = format!("sentinel: {{master: {MASTER_NAME}, nodes: '{}'}}", group.sentinel.url());
    rotate_password(&[group.primary()], &address, group.client());
}

#[test]
fn new_certificate_files_are_taken_up_and_block_no_edit() {
    let (old, new, shop) = (Certificates::issue(), Certificates::issue(), Shop::with_items(2));
    let (mut redis, url) = old.redis(true);
    let line = format!("redis: {{url: '{url}', {}}}", old.client_config());
    let project = shop.config(&line).group("item", [1], "ttl: 2s").project();
    let (service, keys) = (project.run(), keys_of("item", 1));
    assert_refreshing(&shop, &mut redis.client(), &keys);

    for name in ["ca.crt", "server.crt", "server.key", "client.crt", "client.key"] {
        std::fs::rename(new.path(name), old.path(name)).unwrap();
    }
    redis.restart();
    assert_refreshing(&shop, &mut redis.client(), &keys);
    edit(&project, "item:", "moved:");
    wait_until("the edit", || redis.get("moved:1").is_some());
    service.wait_for_readyz(200);
}
