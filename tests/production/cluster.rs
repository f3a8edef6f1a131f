//! Redis Cluster.

use super::assert_refreshing;
use crate::support::*;

#[test]
fn keys_of_every_shape_are_kept_and_refilled_across_slots() {
    let (cluster, shop) = (Cluster::start(), Shop::with_items(40));
    let shapes = ["p:{id}", "p:{{id}}", "{all}:{id}", "a{}b:{id}", "a}b:{id}", "a{b:{id}", "a{}{{id}}", "{{{id}}}"];
    let mut config = shop.config(&cluster.config());
    for (index, shape) in shapes.iter().enumerate() {
        config = config.group(&format!("g{index}"), 1..=40, &format!("key: {shape:?}, confirm_after: 50ms"));
    }
    let project = config.project();
    let keys_from = |shape: &str| (1..=40).map(|id| shape.replace("{id}", &id.to_string())).collect::<Vec<_>>();
    let (keys, mut client) = (shapes.map(keys_from).concat(), cluster.client());

    project.keepwarm(&["check", "--connect"]).expect(0);
    project.keepwarm(&["warm"]).expect(0);
    project.keepwarm(&["status"]).expect(0);
    keys.iter().for_each(|key| assert_eq!(version(client.get(key)), Some(1), "{key}"));

    let service = project.run();
    service.wait_for_keys("fresh", keys.len());
    shop.set_version(2);
    keys.iter().for_each(|key| client.call(&["DEL", key]));
    wait_for_version(&mut client, &keys, 2);
}

#[test]
fn the_apps_write_wins_and_its_lock_in_another_slot_is_shared() {
    let (cluster, shop) = (Cluster::start(), Shop::with_items(3));
    assert_ne!(cluster.owner(cluster.slot("item:2")), cluster.owner(cluster.slot("rebuild:2")));
    for (name, kind) in [("item", "string"), ("other", "redisson")] {
        let fields = format!(r#"format: plain, lease: 3s, lock: {{key: "rebuild:{{id}}", kind: {kind}}}"#);
        let project = shop.config(&cluster.config()).group(name, 1..=3, &fields).project();
        let keys = keys_of(name, 3);
        cluster.call::<()>(&["HSET", "rebuild:1", "app:1", "1"]);
        shop.hold();
        let service = project.run();
        shop.wait_for_a_held_load();
        assert!(cluster.call::<i64>(&["PTTL", "rebuild:2"]) > 0);

        cluster.call::<()>(&["SET", &keys[2], r#"{"version":7}"#, "EX", "600"]);
        shop.release();
        service.wait_for_refreshes("changed", 1);
        wait_for_version(&mut cluster.client(), &keys[1..2], 1);
        assert_eq!([0, 2].map(|n| version(cluster.client().get(&keys[n]))), [None, Some(7)]);

        cluster.call::<()>(&["DEL", "rebuild:1"]);
        wait_for_version(&mut cluster.client(), &keys[..1], 1);
    }
}

#[test]
fn refreshing_follows_a_failover_a_switch_back_and_a_lost_script_cache() {
    let (mut cluster, shop) = (Cluster::with_replicas(), Shop::with_items(100));
    let project = shop.config(&cluster.config()).group("item", 1..=100, "ttl: 3s").project();
    let (service, keys) = (project.run(), keys_of("item", 100));
    assert_refreshing(&shop, &mut cluster.client(), &keys);

    let old = cluster.fail_over(0);
    assert_refreshing(&shop, &mut cluster.client(), &keys);
    cluster.revive(old);
    cluster.switch_over(0);
    assert_refreshing(&shop, &mut cluster.client(), &keys);
    cluster.nodes.iter().for_each(|node| node.call(&["SCRIPT", "FLUSH"]));
    assert_refreshing(&shop, &mut cluster.client(), &keys);
    service.wait_for_keys("fresh", 100);
}

#[test]
fn a_dead_node_does_not_stop_the_keys_of_the_others() {
    let mut cluster = Cluster::start_with(false, &["--cluster-require-full-coverage", "no"]);
    let shop = Shop::with_items(100);
    let project = shop.config(&cluster.config()).group("item", 1..=100, "ttl: 3s").project();
    let (service, mut keys) = (project.run(), keys_of("item", 100));
    service.wait_for_keys("fresh", 100);

    // Nothing may be loaded unless the budget and the pause can be read, so those nodes are spared.
    project.keepwarm(&["pause"]).expect(0);
    let holds = |node: &Redis, pattern| !node.call::<Vec<String>>(&["KEYS", pattern]).is_empty();
    let pause = cluster.nodes.iter().position(|node| holds(node, "keepwarm:pause:*"));
    project.keepwarm(&["resume"]).expect(0);
    let budget = wait_for("the budget", || cluster.nodes.iter().position(|node| holds(node, "keepwarm:budget:*")));
    let dead = (0..3).find(|&node| Some(node) != pause && node != budget).unwrap();

    keys.retain(|key| cluster.owner(cluster.slot(key)) != dead);
    cluster.nodes[dead].stop();
    assert_refreshing(&shop, &mut cluster.client(), &keys);
    service.wait_for_keys("fresh", keys.len());
    cluster.nodes[dead].restart();
    assert_refreshing(&shop, &mut cluster.client(), &keys_of("item", 100));
}

#[test]
fn a_slot_that_moves_during_a_load_keeps_its_guard() {
    let (cluster, shop) = (Cluster::start(), Shop::with_items(30));
    let fields = r#"key: "{hot}:{id}", format: plain, lease: 5s"#;
    let project = shop.config(&cluster.config()).group("item", 1..=30, fields).project();
    let keys = keys_of("{hot}", 30);
    shop.hold();
    let service = project.run();
    shop.wait_for_a_held_load();

    cluster.call::<()>(&["SET", &keys[0], r#"{"version":7}"#, "EX", "600"]);
    cluster.reshard(cluster.slot("hot"));
    shop.release();
    wait_for_version(&mut cluster.client(), &keys[1..], 1);
    service.wait_for_keys("fresh", 30);
    assert_eq!(version(cluster.client().get(&keys[0])), Some(7));
}

#[test]
fn a_slot_that_is_half_moved_does_not_stop_the_others() {
    let (cluster, shop) = (Cluster::start(), Shop::with_items(60));
    let project = shop.config(&cluster.config()).group("item", 1..=60, "ttl: 2s").project();
    let (_service, keys) = (project.run(), keys_of("item", 60));
    assert_refreshing(&shop, &mut cluster.client(), &keys);

    cluster.reshard_with(cluster.slot(&keys[0]), || {
        assert_refreshing(&shop, &mut cluster.client(), &keys[1..]);
        assert_refreshing(&shop, &mut cluster.client(), &keys[1..]);
    });
    assert_refreshing(&shop, &mut cluster.client(), &keys);
}

#[test]
fn a_batch_over_many_slots_is_written_after_one_of_them_has_moved_during_its_load() {
    let (cluster, shop) = (Cluster::start(), Shop::with_items(200));
    let project = shop.config(&cluster.config()).group("item", 1..=200, "lease: 5s, confirm_after: 5m").project();
    let keys = keys_of("item", 200);
    // Once every node has the scripts, a request can succeed in part.
    shop.config(&cluster.config())
        .group("first", 1..=20, "confirm_after: 50ms")
        .project()
        .keepwarm(&["warm"])
        .expect(0);
    let loaded_before = shop.loaded().len();
    shop.hold();
    let service = project.run();
    shop.wait_for_a_held_load();

    cluster.call::<()>(&["SET", &keys[1], "the app's"]);
    cluster.reshard(cluster.slot(&keys[0]));
    shop.release();
    service.wait_for_keys("fresh", 199);
    assert_eq!(cluster.client().get(&keys[1]).unwrap(), "the app's");
    assert_eq!(service.refreshes("written"), 199, "a commit that was sent twice was taken for lost");
    assert_eq!(shop.loaded().len() - loaded_before, 200, "a key that was written was loaded again");
    assert_eq!(service.metric("keepwarm_redis_errors_total", &[]), 0.0);
}
