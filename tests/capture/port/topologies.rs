//! Sentinel and Cluster, behind what looks like a single Redis.

use keepwarm::store::Topology;

use super::*;

fn in_front_of(cluster: &Cluster) -> Rig {
    Rig::with(&RedisSettings::new(Topology::Cluster(cluster.nodes.iter().map(|node| node.url().into()).collect())))
}

#[test]
fn after_a_sentinel_failover_the_app_is_cut_off_from_the_old_primary_and_reaches_the_new() {
    let group = Sentinel::start();
    let (master, nodes) = (MASTER_NAME.into(), vec![group.sentinel.url().into()]);
    let rig = Rig::with(&RedisSettings::new(Topology::Sentinel { master, nodes, username: None, password: None }));
    let mut app = rig.app();
    assert_eq!(app.call("SET a 1"), "+OK");
    let old = group.primary();
    group.switch_over();
    assert_eq!(app.read(1), "closed");
    assert!(old.is_primary(), "it was Redis that closed the connection");
    assert_eq!(rig.app().call("SET a 2"), "+OK");
    assert_eq!(group.primary().get("a").unwrap(), "2");
}

#[test]
fn a_cluster_passes_for_a_single_redis() {
    let cluster = Cluster::start();
    cluster.nodes.iter().for_each(|node| node.call(&["ACL", "SETUSER", "app", "on", ">theirs", "~*", "+@all"]));
    let rig = in_front_of(&cluster);
    let mut app = rig.app();
    assert_says(&app.call("HELLO 3 AUTH app theirs"), "standalone");
    assert_says(&app.call("INFO"), "cluster_enabled:0");
    assert_says(&app.call("CLUSTER NODES"), "cluster support disabled");
    assert_says(&app.call("KEYS *"), "cannot run KEYS on a Cluster");

    // These three keys are on three nodes.
    assert_eq!(app.call("MSET a 1 b 2 c 3; INCR a; INCR b; INCR c"), "+OK :2 :3 :4");
    assert!(cluster.nodes.iter().all(|node| node.call::<String>(&["CLIENT", "LIST"]).contains("user=app")));
    assert_eq!(app.call("MGET c none a b; EXISTS a b none"), "*4 $1 4 _ $1 2 $1 3 :2");
    let sha = app.call("SCRIPT LOAD 'return redis.call(\"GET\", KEYS[1])'").replace("$40 ", "");
    assert_eq!(app.call(&format!("EVALSHA {sha} 1 a; EVALSHA {sha} 1 b; EVALSHA {sha} 1 c")), "$1 2 $1 3 $1 4");
    assert_eq!(app.call("MULTI; INCR a; SET {a}x 1; EXEC"), "+OK +QUEUED +QUEUED *2 :3 +OK");
    assert_says(&app.call("MULTI; INCR a; INCR b; EXEC"), "-CROSSSLOT");
    assert_eq!(app.call("WATCH a; INCR a; MULTI; INCR a; EXEC"), "+OK :4 +OK +QUEUED _");

    let capture = rig.begin("a");
    assert_eq!(cluster.slot(&capture.scratch), cluster.slot("a"));
    assert_eq!(app.call("MGET b a; MULTI; HSET a f v; EXPIRE a 600; EXEC"), "*2 $1 3 _ +OK +QUEUED +QUEUED *2 :1 :1");
    assert_eq!(rig.minutes(capture), Some(10));
    let _capture = rig.begin("a");
    app.call("DEL b a");
    wait_until("both to be deleted", || cluster.client().get("a").or(cluster.client().get("b")).is_none());
}

#[test]
fn a_slot_is_followed_while_it_moves_and_after_a_failover() {
    let mut cluster = Cluster::with_replicas();
    let rig = in_front_of(&cluster);
    let (mut app, slot) = (rig.app(), cluster.slot("a"));
    app.call("MSET a old {a}1 1 {a}2 2");
    cluster.reshard_with(slot, || {
        let capture = rig.begin("a");
        assert_eq!(app.call("GET {a}1; GET a; SET a new EX 600; GET {a}2; GET a"), "$1 1 $-1 +OK $1 2 $3 new");
        assert_eq!(rig.minutes(capture), Some(10));
    });
    assert_eq!(app.call("GET a; GET b"), "$3 old $-1");
    cluster.fail_over(slot);
    wait_until("the new primary to be used", || rig.app().call("SET a newer") == "+OK");
}
