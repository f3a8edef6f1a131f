//! The Bloom filter in Redis, with the steps of a rebuild taken by hand.

use keepwarm::{
    bloom::{Header, Shape, hash},
    model::KeyTemplate,
    store::{Draft, RedisSettings, Store},
};

use super::*;
use crate::support::Redis;

const FILTER: &str = "keepwarm:bloom:p:{id}";

/// Builds a filter of `ids`, and runs `meanwhile` just before it is swapped in.
async fn build(redis: &Redis, ids: &[String], meanwhile: impl AsyncFnOnce()) -> bool {
    let (store, template) = (Store::new(&RedisSettings::url(&redis.url())).unwrap(), KeyTemplate::new("p:{id}"));
    let replaces = store.bloom_open(&template).await.unwrap();
    let journal = store.bloom_journal(&template, &replaces).await.unwrap();
    meanwhile().await;
    let shape = Shape::for_ids(ids.len(), 0.01).unwrap();
    let bitmap = shape.bitmap(ids.iter().map(|id| hash(id)).chain(journal.iter().copied()));
    let header = Header { shape, built_at: now_ms(), ..Header::default() };
    let draft = Draft { replaces, replayed: journal.len(), header, bitmap: &bitmap, journal: &journal, life: 600_000 };
    store.bloom_replace(&template, &draft).await.unwrap()
}

async fn filtering(redis: &Redis) -> Reader<String> {
    builder(redis.url()).bloom_filter().build().await.unwrap()
}

#[tokio::test]
async fn an_id_that_cannot_exist_is_turned_away_with_no_lock_no_load_and_no_key() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("é7", "a")]));
    assert!(build(&redis, &["é7".into()], async || ()).await);
    let reader = filtering(&redis).await;
    assert_eq!(origin.get(&reader, "8").await, (None, Source::Filtered));
    assert_eq!((origin.loads(), redis.call::<Vec<String>>(&["KEYS", "*"])), (0, vec![FILTER.into()]));
    assert_eq!(origin.get_many(&reader, ["9", "é7"]).await, [(None, Source::Filtered), some("a", Source::Loaded)]);
}

#[tokio::test]
async fn an_absent_evicted_or_damaged_filter_passes_everything_even_after_an_add() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    let reader = filtering(&redis).await;
    for (id, damage) in
        [("1", &["DEL", FILTER][..]), ("2", &["SET", FILTER, "KWB1"]), ("3", &["SETBIT", FILTER, "0", "1"])]
    {
        assert!(build(&redis, &[], async || ()).await);
        assert_eq!(origin.get(&reader, id).await.1, Source::Filtered);
        redis.call::<()>(damage);
        assert_eq!(origin.get(&reader, id).await.1, Source::Loaded);
        reader.add_id("new").await.unwrap();
        assert_eq!(origin.get(&reader, &format!("other{id}")).await.1, Source::Loaded);
    }
}

#[tokio::test]
async fn ids_added_before_during_and_after_a_rebuild_to_another_size_all_pass() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    let reader = filtering(&redis).await;
    reader.add_id("first").await.unwrap();
    assert!(build(&redis, &[], async || reader.add_id("second").await.unwrap()).await);
    let many: Vec<String> = (0..20_000).map(|id| id.to_string()).collect();
    assert!(build(&redis, &many, async || reader.add_id("third").await.unwrap()).await);
    reader.add_id("fourth").await.unwrap();
    let seen = origin.get_many(&reader, ["first", "second", "third", "fourth", "19999", "never"]).await;
    assert_eq!(
        seen.iter().map(|seen| seen.1 == Source::Filtered).collect::<Vec<_>>(),
        [false, false, false, false, false, true]
    );
}

#[tokio::test]
async fn a_build_is_refused_if_the_filter_was_lost_or_replaced_meanwhile() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    let reader = filtering(&redis).await;
    let evicted = async || {
        reader.add_id("lost").await.unwrap();
        redis.call::<()>(&["DEL", FILTER]);
        reader.add_id("kept").await.unwrap();
    };
    assert!(!build(&redis, &[], evicted).await);
    assert_eq!(origin.get(&reader, "lost").await.1, Source::Loaded);
    assert!(!build(&redis, &[], async || assert!(Box::pin(build(&redis, &[], async || ())).await)).await);
    assert_eq!(redis.call::<Vec<String>>(&["KEYS", "keepwarm:bloom*"]), [FILTER]);
}
