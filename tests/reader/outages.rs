//! Redis down or full.

use super::*;
use crate::support::Redis;

#[tokio::test]
async fn without_redis_local_values_are_served_and_others_are_loaded_once() {
    let (mut redis, origin) = (Redis::start(), Origin::with(&[("2", "b")]));
    redis.call::<()>(&["SET", "p:1", &envelope("a", 600_000)]);
    let reader = builder(redis.url()).local_cache(10).build().await.unwrap();
    reader.warm([1]).await;
    redis.stop();
    assert_eq!(origin.get(&reader, "2").await, some("b", Source::Uncached));
    for (id, text) in [("1", "a"), ("2", "b")] {
        eventually("the last value", async || origin.get(&reader, id).await == some(text, Source::LastKnown)).await;
    }
    assert_eq!(origin.loads(), 1);

    assert!(matches!(reader.invalidate(2).await, Err(Error::Redis(_))));
    origin.set("2", "changed");
    assert_eq!(origin.get(&reader, "2").await, some("changed", Source::Uncached));

    redis.restart();
    eventually("Redis to be used again", async || origin.get(&reader, "2").await == some("changed", Source::Loaded))
        .await;
}

#[tokio::test]
async fn a_value_loaded_as_redis_dies_still_reaches_its_caller() {
    let (mut redis, origin) = (Redis::start(), Origin::with(&[("1", "a")]));
    origin.hold(true);
    let call = origin.spawn_get(&reader(redis.url()).await, "1");
    origin.wait_for_loads(1).await;
    redis.stop();
    origin.hold(false);
    assert_eq!((call.await.unwrap().unwrap(), origin.loads()), (some("a", Source::Uncached), 1));
}

#[tokio::test]
async fn a_full_redis_still_serves_what_it_has() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("2", "b")]));
    redis.call::<()>(&["SET", "p:1", &envelope("a", 600_000)]);
    redis.call::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let reader = builder(redis.url()).bloom_filter().build().await.unwrap();
    assert_eq!(origin.get_many(&reader, [1, 2]).await, [some("a", Source::Redis), some("b", Source::Uncached)]);
}
