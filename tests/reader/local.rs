//! The local cache, and hearing of changes on each topology.

use super::*;
use crate::support::{Certificates, Client, Cluster, MASTER_NAME, Proxy, Redis, Sentinel};

/// Just over the stated bound on a local value's age without the link.
const PAST_THE_BOUND: Duration = Duration::from_millis(1010);

async fn caching(redis: impl Into<keepwarm::Redis>) -> Reader<String> {
    builder(redis).local_cache(1000).build().await.unwrap()
}

/// Writes some keys, sees them outlast the bound in the local cache, which only a working link
/// allows, and then sees a change to each.
async fn assert_follows_changes(reader: &Reader<String>, app: &mut Client, round: &str) {
    let (origin, ids) = (Origin::with(&[]), || 0..12);
    let mut write = |text: &str| ids().for_each(|id| app.call(&["SET", &format!("p:{id}"), &envelope(text, 600_000)]));
    let all_local = async |text: &str| origin.get_many(reader, ids()).await == vec![some(text, Source::Local); 12];
    write(round);
    eventually("values that outlast the bound", async || {
        all_local(round).await && {
            tokio::time::sleep(PAST_THE_BOUND).await;
            all_local(round).await
        }
    })
    .await;
    write("changed");
    eventually("the change", async || all_local("changed").await).await;
}

#[tokio::test]
async fn a_local_value_lasts_until_its_key_is_changed_deleted_or_flushed() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "loaded"), ("2", "loaded")]));
    let reader = caching(redis.url()).await;
    assert_follows_changes(&reader, &mut redis.client(), "first").await;
    for (id, command) in [("1", &["DEL", "p:1"][..]), ("2", &["FLUSHALL"])] {
        redis.call::<()>(command);
        eventually("the deletion", async || origin.get(&reader, id).await == some("loaded", Source::Loaded)).await;
    }
}

#[tokio::test]
async fn changes_are_heard_from_the_new_primary_after_a_sentinel_switches() {
    let group = Sentinel::start();
    let reader = caching(keepwarm::Redis::sentinel(MASTER_NAME, [group.sentinel.url()])).await;
    assert_follows_changes(&reader, &mut group.client(), "before").await;
    group.switch_over();
    // The old primary goes on answering, and hears nothing of this.
    group.primary().call::<()>(&["SET", "p:1", &envelope("moved", 600_000)]);
    tokio::time::sleep(PAST_THE_BOUND).await;
    assert_ne!(Origin::with(&[]).get(&reader, "1").await.1, Source::Local);
    assert_follows_changes(&reader, &mut group.client(), "after").await;
    assert!(group.primary().stat("tracking_clients") >= 1.0);
}

#[tokio::test]
async fn changes_are_heard_from_every_shard_of_a_cluster_and_after_a_failover() {
    let mut cluster = Cluster::with_replicas();
    let reader = caching(keepwarm::Redis::cluster(cluster.nodes.iter().map(Redis::url))).await;
    assert_follows_changes(&reader, &mut cluster.client(), "before").await;
    cluster.fail_over(cluster.slot("p:1"));
    assert_follows_changes(&reader, &mut cluster.client(), "after").await;

    let origin = Origin::with(&[("100", "a"), ("101", "b")]);
    let loaded = [some("a", Source::Loaded), some("b", Source::Loaded), (None, Source::Loaded)];
    assert_eq!(origin.get_many(&reader, 100..103).await, loaded);
}

#[tokio::test]
async fn changes_are_heard_over_tls_with_a_client_certificate() {
    let certificates = Certificates::issue();
    let (redis, url) = certificates.redis(true);
    let pem = |name| std::fs::read_to_string(certificates.path(name)).unwrap();
    let reader =
        caching(keepwarm::Redis::url(url).ca(pem("ca.crt")).identity(pem("client.crt"), pem("client.key"))).await;
    assert_follows_changes(&reader, &mut redis.client(), "first").await;
}

#[tokio::test]
async fn where_client_is_refused_a_local_value_is_at_most_a_second_behind() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    redis.call::<()>(&["ACL", "SETUSER", "app", "on", ">p@ss", "~*", "+@all", "-client"]);
    let reader = caching(keepwarm::Redis::url(redis.url()).username("app").password("p@ss")).await;
    redis.call::<()>(&["SET", "p:1", &envelope("old", 600_000)]);
    eventually("a local hit", async || origin.get(&reader, "1").await == some("old", Source::Local)).await;
    redis.call::<()>(&["SET", "p:1", &envelope("new", 600_000)]);
    tokio::time::sleep(PAST_THE_BOUND).await;
    assert_eq!(origin.get(&reader, "1").await, some("new", Source::Redis));
}

#[tokio::test]
async fn a_change_missed_over_a_silent_link_is_not_served_as_local_then_or_later() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    let proxy = Proxy::start(redis.port);
    redis.call::<()>(&["MSET", "p:a", &envelope("old", 600_000), "p:b", &envelope("old", 600_000)]);
    let reader = caching(format!("redis://127.0.0.1:{}", proxy.port)).await;
    assert_eq!(reader.warm(["a", "b"]).await, 2);
    proxy.go_silent();
    redis.call::<()>(&["MSET", "p:a", &envelope("new", 600_000), "p:b", &envelope("new", 600_000)]);
    tokio::time::sleep(PAST_THE_BOUND).await;
    assert_eq!(origin.get(&reader, "a").await, some("old", Source::LastKnown));

    proxy.heal();
    assert_follows_changes(&reader, &mut redis.client(), "healed").await;
    assert_eq!(origin.get(&reader, "b").await, some("new", Source::Redis));
}

#[tokio::test]
async fn a_caller_never_reads_what_it_has_invalidated() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    // With no reports from Redis, only `invalidate` itself can drop the local value.
    redis.call::<()>(&["ACL", "SETUSER", "default", "-client"]);
    let reader = caching(redis.url()).await;
    for round in (0..20).map(|round| round.to_string()) {
        origin.set("1", &round);
        reader.invalidate(1).await.unwrap();
        assert_eq!(origin.get(&reader, "1").await.0, Some(round));
    }
}

#[tokio::test]
async fn warming_loads_nothing_and_a_local_value_ends_at_its_logical_expiry() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("2", "new")]));
    redis.call::<()>(&["MSET", "p:1", &envelope("a", 600_000), "p:2", &envelope("old", 300)]);
    let reader = caching(redis.url()).await;
    assert_eq!((reader.warm(1..=3).await, origin.loads()), (2, 0));
    assert_eq!(origin.get(&reader, "1").await, some("a", Source::Local));
    tokio::time::sleep(Duration::from_millis(350)).await;
    assert_eq!(origin.get(&reader, "2").await, some("old", Source::Stale));
}
