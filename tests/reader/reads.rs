//! One caller at a time.

use super::*;
use crate::support::Redis;

fn stored(redis: &Redis, key: &str) -> serde_json::Value {
    serde_json::from_str(&redis.get(key).unwrap()).unwrap()
}

#[tokio::test]
async fn a_miss_is_loaded_once_and_stored_as_an_envelope() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("007", "kettle")]));
    let reader = reader(redis.url()).await;
    assert_eq!(origin.get(&reader, "007").await, some("kettle", Source::Loaded));
    assert_eq!(origin.get(&reader, "007").await, some("kettle", Source::Redis));
    assert_eq!((origin.loads(), &stored(&redis, "p:007")["data"]), (1, &"kettle".into()));
    assert!(redis.call::<i64>(&["TTL", "p:007"]) > 24 * 3600);
}

#[tokio::test]
async fn no_such_id_is_cached_but_not_for_as_long_as_a_value() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    let reader = reader(redis.url()).await;
    assert_eq!(origin.get(&reader, "1").await, (None, Source::Loaded));
    assert_eq!(origin.get(&reader, "1").await, (None, Source::Redis));
    assert_eq!(origin.loads(), 1);
    assert!((120..=240).contains(&redis.call::<i64>(&["TTL", "p:1"])));
}

#[tokio::test]
async fn a_failed_load_is_not_cached_and_keeps_its_type() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "a")]));
    let reader = reader(redis.url()).await;
    origin.failing.store(true, SeqCst);
    let Err(Error::Load(cause)) = origin.try_get(&reader, "1").await else { panic!("it did not fail") };
    assert_eq!(cause.downcast_ref::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::ConnectionRefused);
    assert_eq!(redis.get("p:1"), None);
    origin.failing.store(false, SeqCst);
    assert_eq!(origin.get(&reader, "1").await, some("a", Source::Loaded));
}

#[tokio::test]
async fn a_loader_that_panics_or_hangs_fails_its_call_and_frees_its_turn() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "a")]));
    let reader = builder(redis.url()).max_loads(1).load_timeout(Duration::from_millis(50)).build().await.unwrap();
    let panics = || async { Ok::<_, String>(Some(Vec::<String>::new().remove(0))) };
    assert!(reader.get(1, panics).await.unwrap_err().to_string().contains("panicked"));
    let hangs = std::future::pending::<Result<Option<String>, String>>;
    assert!(reader.get(1, hangs).await.unwrap_err().to_string().contains("load_timeout"));
    assert_eq!(origin.get(&reader, "1").await, some("a", Source::Loaded));
}

#[tokio::test]
async fn a_fill_is_confirmed_once_which_mends_a_delete_made_before_the_commit() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "old")]));
    let reader = builder(redis.url()).confirm_after(Duration::from_millis(50)).build().await.unwrap();
    origin.hold(true);
    let first = origin.spawn_get(&reader, "1");
    origin.wait_for_loads(1).await;
    redis.call::<()>(&["DEL", "p:1"]);
    origin.set("1", "new");
    origin.hold(false);
    assert_eq!(first.await.unwrap().unwrap(), some("old", Source::Loaded));
    eventually("the confirmation", async || stored(&redis, "p:1")["data"] == "new").await;
    tokio::time::sleep(Duration::from_millis(600)).await;
    assert_eq!(origin.loads(), 2);
}

#[tokio::test]
async fn a_confirmation_that_fails_is_tried_again() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "old")]));
    let reader = builder(redis.url()).confirm_after(Duration::from_millis(200)).build().await.unwrap();
    origin.get(&reader, "1").await;
    origin.failing.store(true, SeqCst);
    origin.set("1", "new");
    origin.wait_for_loads(2).await;
    origin.failing.store(false, SeqCst);
    eventually("the confirmation", async || stored(&redis, "p:1")["data"] == "new").await;
}

#[tokio::test]
async fn the_apps_write_during_a_load_wins_and_is_what_the_caller_gets() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "old")]));
    let reader = reader(redis.url()).await;
    origin.hold(true);
    let call = origin.spawn_get(&reader, "1");
    origin.wait_for_loads(1).await;
    let theirs = envelope("new", 600_000);
    redis.call::<()>(&["SET", "p:1", &theirs]);
    origin.hold(false);
    assert_eq!(call.await.unwrap().unwrap(), some("new", Source::Waited));
    assert_eq!(redis.get("p:1"), Some(theirs));
}

#[tokio::test]
async fn invalidate_also_drops_a_fill_that_is_under_way_in_another_process() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "old")]));
    let (filler, writer) = (reader(redis.url()).await, reader(redis.url()).await);
    origin.hold(true);
    let fill = origin.spawn_get(&filler, "1");
    origin.wait_for_loads(1).await;
    origin.set("1", "new");
    let release = async {
        eventually("the first DEL", async || redis.info("commandstats").contains("cmdstat_del")).await;
        origin.hold(false);
    };
    tokio::join!(writer.invalidate(1), release).0.unwrap();
    fill.await.unwrap().unwrap();
    assert_eq!(origin.get(&writer, "1").await, some("new", Source::Loaded));
}

#[tokio::test]
async fn what_is_not_an_envelope_is_never_overwritten() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "a"), ("2", "b"), ("3", "c"), ("4", "d")]));
    let reader = reader(redis.url()).await;
    redis.call::<()>(&["MSET", "p:1", "17", "p:2", r#"{"name":"bare"}"#, "p:4", r#"{"expire_at":99999999999999}"#]);
    redis.call::<()>(&["HSET", "p:3", "field", "x"]);
    for (id, text) in [("1", "a"), ("2", "b"), ("3", "c"), ("4", "d")] {
        let before: Vec<u8> = redis.call(&["DUMP", &format!("p:{id}")]);
        assert_eq!(origin.get(&reader, id).await, some(text, Source::Uncached));
        assert_eq!(origin.get_many(&reader, [id]).await, [some(text, Source::Uncached)]);
        assert_eq!(redis.call::<Vec<u8>>(&["DUMP", &format!("p:{id}")]), before);
    }
}

#[tokio::test]
async fn a_value_of_the_last_releases_type_is_replaced() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "text")]));
    let older: Reader<u32> =
        Reader::builder(redis.url(), "p:{id}", HOUR).confirm_after(HOUR / 2).build().await.unwrap();
    older.get(1, || async { Ok::<_, String>(Some(5)) }).await.unwrap();
    let reader = reader(redis.url()).await;
    assert_eq!(origin.get(&reader, "1").await, some("text", Source::Loaded));
    assert_eq!(origin.get(&reader, "1").await, some("text", Source::Redis));
}

#[tokio::test]
async fn a_paused_group_is_read_but_not_written() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "a")]));
    redis.call::<()>(&["SET", "keepwarm:pause:p:{id}", "1"]);
    assert_eq!(origin.get(&reader(redis.url()).await, "1").await, some("a", Source::Uncached));
    assert_eq!(redis.get("p:1"), None);
}

#[tokio::test]
async fn get_many_keeps_the_order_and_loads_only_what_is_missing_in_one_batch() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("2", "b"), ("4", "d")]));
    let reader = reader(redis.url()).await;
    redis.call::<()>(&["SET", "p:1", &envelope("a", 600_000)]);
    let (a, b, d) = (some("a", Source::Redis), some("b", Source::Loaded), some("d", Source::Loaded));
    assert_eq!(origin.get_many(&reader, [4, 1, 3, 2, 4]).await, [d.clone(), a, (None, Source::Loaded), b, d]);
    assert_eq!(origin.batches(), [["4", "3", "2"]]);
    assert_eq!(origin.get_many(&reader, [0; 0]).await, []);
}

#[tokio::test]
async fn a_long_list_is_loaded_in_batches_whose_keys_do_not_expire_together() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    (0..1200).for_each(|id| origin.set(&id.to_string(), "x"));
    assert_eq!(origin.get_many(&reader(redis.url()).await, 0..1200).await, vec![some("x", Source::Loaded); 1200]);
    let mut sizes: Vec<usize> = origin.batches().iter().map(Vec::len).collect();
    sizes.sort();
    assert_eq!(sizes, [200, 500, 500]);
    let life = |id| {
        let envelope = stored(&redis, &format!("p:{id}"));
        envelope["expire_at"].as_i64().unwrap() - envelope["loaded_at"].as_i64().unwrap()
    };
    let lives: Vec<i64> = (0..100).map(life).collect();
    assert!(lives.iter().all(|life| (3_240_000..=3_600_000).contains(life)));
    assert!(lives.iter().max().unwrap() - lives.iter().min().unwrap() > 180_000);
}

#[tokio::test]
async fn an_id_cannot_reach_another_groups_key() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    let reader = reader(redis.url()).await;
    redis.call::<()>(&["SET", "p:7:cart", &envelope("private", 600_000)]);
    for id in ["7:cart", "{7}", "", &"9".repeat(257)] {
        assert!(matches!(origin.try_get(&reader, id).await, Err(Error::InvalidId)));
        assert!(matches!(reader.invalidate(id).await, Err(Error::InvalidId)));
        let many = reader.get_many([id.to_owned()], |_| async { Ok::<_, String>([]) }).await;
        assert!(matches!(many[..], [Err(Error::InvalidId)]));
    }
    let open = builder(redis.url()).allow_separators().build().await.unwrap();
    assert_eq!(origin.get(&open, "7:cart").await, some("private", Source::Redis));
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_by_name_and_without_the_password() {
    let redis = Redis::start();
    let with = |key, ttl| Reader::<String>::builder(redis.url(), key, ttl);
    for (builder, names) in [
        (with("product", HOUR), "{id}"),
        (with("p:{id}", Duration::ZERO), "ttl"),
        (with("p:{id}", HOUR).jitter(10.0), "jitter"),
        (with("p:{id}", HOUR).max_loads(0), "max_loads"),
        (with("p:{id}", HOUR).confirm_after(HOUR), "confirm_after"),
        (builder("user:hunter2@localhost"), "redis://"),
    ] {
        assert!(!format!("{builder:?}").contains("hunter2"));
        let Err(Error::Settings(message)) = builder.build().await else { panic!("{names} was accepted") };
        assert!(message.contains(names) && !message.contains("hunter2"), "{message}");
    }
    let endless = with("p:{id}", HOUR).max_stale(Duration::MAX).max_wait(Duration::MAX).load_timeout(Duration::MAX);
    Origin::with(&[("1", "a")]).get(&endless.max_loads(usize::MAX).build().await.unwrap(), "1").await;
    assert_eq!(redis.call::<i64>(&["TTL", "p:1"]), -1);
}

#[tokio::test]
async fn reads_are_counted_by_id_and_the_counts_decay() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("hot", "a"), ("mild", "b")]));
    redis.call::<()>(&["ZADD", "hot:p", "1000000", "yesterday", "1", "faded"]);
    redis.call::<()>(&["EXPIRE", "hot:p", "60"]);
    let reader = builder(redis.url()).local_cache(10).report_hot_keys("hot:p").build().await.unwrap();
    for (id, reads) in [("hot", 4000), ("mild", 400), ("made-up", 4000)] {
        origin.get_many(&reader, vec![id; reads]).await;
    }
    let ranking = || redis.call::<Vec<String>>(&["ZREVRANGE", "hot:p", "0", "-1"]);
    eventually("the report", async || ranking() == ["yesterday", "hot", "mild"]).await;
    assert!(redis.call::<f64>(&["ZSCORE", "hot:p", "yesterday"]) <= 500_000.0);
    eventually("a TTL", async || redis.call::<i64>(&["TTL", "hot:p"]) > 60).await;
}
