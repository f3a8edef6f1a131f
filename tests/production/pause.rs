//! `pause` and `resume`.

use super::assert_refreshing;
use crate::support::*;

#[test]
fn a_pause_stops_every_replica_and_outlasts_their_restart() {
    let (redis, shop) = (Redis::start(), Shop::with_items(5));
    let config = shop.config(&redis.config()).group("item", 1..=5, "ttl: 2s");
    let project = config.group("bare", 1..=5, "ttl: 2s, format: plain, max_stale: 1h").project();
    let keys = [keys_of("item", 5), keys_of("bare", 5)].concat();
    let replicas = [project.run(), project.run()];
    assert_refreshing(&shop, &mut redis.client(), &keys);

    project.keepwarm(&["pause"]).expect(0);
    shop.set_version(7);
    redis.call::<()>(&["DEL", "item:1"]);
    replicas.iter().for_each(|replica| replica.wait_for_keys("fresh", 0));
    drop(replicas);
    let (requests, service) = (shop.requests().len(), project.run());
    service.wait_for_keys("stale", 4);
    assert!(project.keepwarm(&["warm", "--force"]).expect(1).text().contains("paused"));
    assert!(project.keepwarm(&["status"]).expect(1).text().contains("paused"));
    throughout(seconds(1.0), || {
        assert_eq!((redis.get("item:1"), version(redis.get("item:2"))), (None, Some(2)));
        assert_eq!(shop.requests().len(), requests);
    });

    project.keepwarm(&["resume"]).expect(0);
    assert_refreshing(&shop, &mut redis.client(), &keys);
}

#[test]
fn a_load_in_flight_is_not_written_once_pause_has_returned() {
    let (single, cluster, shop) = (Redis::start(), Cluster::start(), Shop::with_items(20));
    for (redis, mut client) in [(single.config(), single.client()), (cluster.config(), cluster.client())] {
        let project = shop.config(&redis).group("item", 1..=20, "").project();
        let keys = keys_of("item", 20);
        shop.hold();
        let _service = project.run();
        shop.wait_for_a_held_load();

        project.keepwarm(&["pause"]).expect(0);
        shop.release();
        throughout(seconds(1.0), || keys.iter().for_each(|key| assert_eq!(client.get(key), None)));
        project.keepwarm(&["resume"]).expect(0);
        wait_for_version(&mut client, &keys, 1);
    }
}

#[test]
fn a_pause_covers_its_own_key_template_and_no_other() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let ours = shop.config(&redis.config()).group("a", [1], "ttl: 2s").group("b", [1], "ttl: 2s").project();
    let theirs = shop.config(&redis.config()).group("a", [1], r#"key: "theirs:{id}", ttl: 2s"#).project();
    ours.keepwarm(&["pause", "nothing"]).expect(2);
    ours.keepwarm(&["pause", "a"]).expect(0);
    let _services = [ours.run(), theirs.run()];

    assert_refreshing(&shop, &mut redis.client(), &["b:1".into(), "theirs:1".into()]);
    ours.keepwarm(&["pause"]).expect(0);
    assert_refreshing(&shop, &mut redis.client(), &["theirs:1".into()]);
    assert_eq!(redis.get("a:1"), None);

    ours.keepwarm(&["resume", "a"]).expect(0);
    assert_refreshing(&shop, &mut redis.client(), &["a:1".into()]);
}
