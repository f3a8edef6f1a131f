//! Redis Sentinel.

use super::assert_refreshing;
use crate::support::*;

#[test]
fn refreshing_follows_a_failover_and_a_switch_back() {
    let (mut redis, shop) = (Sentinel::start(), Shop::with_items(100));
    let project = shop.config(&redis.config()).group("item", 1..=100, "ttl: 2s").project();
    let (service, keys) = (project.run(), keys_of("item", 100));
    assert_refreshing(&shop, &mut redis.client(), &keys);

    let old = redis.fail_over();
    assert_refreshing(&shop, &mut redis.client(), &keys);
    service.wait_for_readyz(200);

    redis.revive(old);
    redis.switch_over();
    let switched = now_ms();
    assert_refreshing(&shop, &mut redis.client(), &keys);
    // The Sentinel lets the old primary take writes for eight seconds more, and those are lost.
    let deposed = redis.nodes.iter().find(|node| node.port != redis.primary().port).unwrap();
    assert!(deposed.is_primary() || stalled_between(switched, now_ms()) > 0, "only its demotion was noticed");
}

#[test]
fn a_write_that_a_failover_lost_is_made_again() {
    let (mut redis, shop) = (Sentinel::start(), Shop::with_items(100));
    let project = shop.config(&redis.config()).group("item", 1..=100, "confirm_after: 50ms").project();
    // With a wrong password for the link, the replica misses all that follows.
    redis.nodes[1].call::<()>(&["CONFIG", "SET", "masterauth", "wrong"]);
    redis.nodes[1].call::<()>(&["CONFIG", "SET", "masteruser", "nobody"]);
    redis.nodes[1].call::<()>(&["CLIENT", "KILL", "TYPE", "master"]);
    let service = project.run();
    service.wait_for_refreshes("written", 200);
    assert_eq!(redis.nodes[1].get("item:1"), None);

    redis.fail_over();
    wait_for_version(&mut redis.client(), &keys_of("item", 100), 1);
}

#[test]
fn a_dead_sentinel_is_passed_over_and_each_tier_has_its_own_password() {
    let (redis, shop) = (Sentinel::start(), Shop::with_items(1));
    redis.primary().call::<()>(&["ACL", "SETUSER", "warmer", "on", ">data", "~*", "+@all"]);
    redis.sentinel.call::<()>(&["ACL", "SETUSER", "asker", "on", ">watch", "+@all"]);
    let nodes = [format!("redis://127.0.0.1:{}", free_port()), redis.sentinel.url()];
    let sentinel = format!("{{master: {MASTER_NAME}, nodes: {nodes:?}, username: asker, password: watch}}");
    let line = format!("redis: {{username: warmer, password: data, sentinel: {sentinel}}}");
    let mut client = redis.client();
    assert_eq!(client.get("item:1"), None);
    for server in [redis.primary(), &redis.sentinel] {
        server.call::<()>(&["ACL", "SETUSER", "default", "off"]);
    }

    shop.config(&line).group("item", [1], "confirm_after: 50ms").project().keepwarm(&["warm"]).expect(0);
    assert_eq!(version(client.get("item:1")), Some(1));
}

/// A sentinel that names `node`, and knows of no other sentinel.
fn naming(node: &Redis) -> Redis {
    let lines = format!("sentinel monitor {MASTER_NAME} 127.0.0.1 {} 9\n", node.port);
    Redis::sentinel(&lines)
}

fn asking(shop: &Shop, sentinels: &[Redis]) -> Project {
    let nodes: Vec<_> = sentinels.iter().map(Redis::url).collect();
    let line = format!("redis: {{sentinel: {{master: {MASTER_NAME}, nodes: {nodes:?}}}}}");
    shop.config(&line).group("item", 1..=10, "ttl: 2s").project()
}

#[test]
fn the_majority_of_sentinels_is_followed_and_a_lone_one_moves_nothing() {
    let (old, new, shop) = (Redis::start(), Redis::start(), Shop::with_items(10));
    let mut sentinels = [naming(&old), naming(&new), naming(&new)];
    let project = asking(&shop, &sentinels);
    let (_service, keys) = (project.run(), keys_of("item", 10));
    assert_refreshing(&shop, &mut new.client(), &keys);
    sentinels[1..].iter_mut().for_each(Redis::stop);
    for _ in 0..2 {
        assert_refreshing(&shop, &mut new.client(), &keys);
    }
    assert_eq!(old.call::<u32>(&["DBSIZE"]), 0);
}

#[test]
fn a_replica_or_one_of_two_primaries_is_not_taken_for_the_primary() {
    let (old, new, shop) =
        (Redis::start(), Redis::start_with(&["--repl-diskless-sync-delay", "0"]), Shop::with_items(10));
    let sentinels = [naming(&old), naming(&new)];
    assert_says(&asking(&shop, &sentinels).keepwarm(&["check", "--connect"]).expect(1).text(), "sentinels disagree");

    old.call::<()>(&["CONFIG", "SET", "replica-read-only", "no"]);
    follow(&old, &new);
    assert_says(&asking(&shop, &sentinels[..1]).keepwarm(&["check", "--connect"]).expect(1).text(), "it is a replica");
    asking(&shop, &sentinels).keepwarm(&["warm"]).expect(0);
    assert_eq!(version(new.get("item:1")), Some(1));
}
