//! Many callers at once.

use futures_util::future::join_all;

use super::*;
use crate::support::{Process, Redis, wait_until};

/// Set in a copy of this program that is to play one process of an application.
const CHILD_REDIS: &str = "KEEPWARM_TEST_CHILD_REDIS";

/// Has 1,002 callers in three processes read `p:1` at once, each for `span` or at least once, and
/// returns how many loads they made.
pub fn in_three_processes(redis: &Redis, span: Duration) -> usize {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        "reader::stampede::a_thousand_readers_in_three_processes_cause_one_load_and_one_confirmation",
    ]);
    command.env(CHILD_REDIS, format!("{} {}", redis.url(), span.as_millis()));
    let log = redis.dir.path().join("children.log");
    let mut children: Vec<Process> = (0..3).map(|_| Process::spawn(&mut command, &log)).collect();
    wait_until("the processes to be ready", || redis.get("ready").as_deref() == Some("3"));
    redis.call::<()>(&["RPUSH", "go", "1", "1", "1"]);
    for child in &mut children {
        assert!(child.wait().success(), "{}", std::fs::read_to_string(&log).unwrap());
    }
    redis.call::<Option<usize>>(&["GET", "loads"]).unwrap_or(0)
}

#[tokio::main(flavor = "current_thread")]
async fn child(url: &str, span: Duration) {
    let reader = Reader::<serde_json::Value>::builder(url, "p:{id}", HOUR).max_wait(PATIENCE).build().await.unwrap();
    let client = redis::Client::open(url).unwrap();
    redis::pipe().incr("ready", 1).blpop("go", 0.0).exec(&mut client.get_connection().unwrap()).unwrap();
    let mut counter = client.get_connection().unwrap();
    let load = move || async move {
        redis::cmd("INCR").arg("loads").exec(&mut client.get_connection()?)?;
        tokio::time::sleep(Duration::from_millis(200)).await;
        Ok::<_, redis::RedisError>(Some("kettle".into()))
    };
    let start = Instant::now();
    let caller = async || {
        loop {
            assert!(reader.get(1, load.clone()).await.unwrap().value.is_some());
            if start.elapsed() >= span {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    join_all((0..334).map(|_| caller())).await;
    // Any of the processes may be the one that confirms the fill.
    eventually("the confirmation", async || {
        redis::cmd("GET").arg("loads").query(&mut counter).is_ok_and(|loads: Option<usize>| loads != Some(1))
    })
    .await;
}

#[test]
fn a_thousand_readers_in_three_processes_cause_one_load_and_one_confirmation() {
    if let Ok(settings) = std::env::var(CHILD_REDIS) {
        let (url, span) = settings.split_once(' ').unwrap();
        return child(url, Duration::from_millis(span.parse().unwrap()));
    }
    let loads = in_three_processes(&Redis::start(), Duration::from_secs(3));
    assert_eq!(loads, 2);
}

#[tokio::test]
async fn a_stale_value_is_served_at_once_while_one_caller_reloads_it() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "new")]));
    let readers = [reader(redis.url()).await, reader(redis.url()).await];
    redis.call::<()>(&["SET", "p:1", &envelope("old", -5000)]);
    origin.hold(true);
    for seen in join_all((0..200).map(|n| origin.get(&readers[n % 2], "1"))).await {
        assert_eq!(seen, some("old", Source::Stale));
    }
    origin.wait_for_loads(1).await;
    origin.hold(false);
    eventually("the new value", async || origin.get(&readers[0], "1").await == some("new", Source::Redis)).await;
    assert_eq!(origin.loads(), 1);
}

#[tokio::test]
async fn a_failing_origin_is_asked_about_a_stale_key_once_a_second_and_the_value_stays() {
    let (redis, origin) = (Redis::start(), Origin::with(&[]));
    let reader = reader(redis.url()).await;
    redis.call::<()>(&["SET", "p:1", &envelope("old", -5000)]);
    origin.failing.store(true, SeqCst);
    let start = Instant::now();
    eventually("three tries", async || {
        assert_eq!(origin.get(&reader, "1").await, some("old", Source::Stale));
        origin.loads() >= 3
    })
    .await;
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn callers_that_lose_the_lock_get_busy_or_the_last_local_value_and_never_load() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "new")]));
    let impatient = || builder(redis.url()).max_wait(Duration::from_millis(100));
    let (holder, other) = (impatient().build().await.unwrap(), impatient().build().await.unwrap());
    let remembering = impatient().local_cache(10).build().await.unwrap();
    redis.call::<()>(&["SET", "p:1", &envelope("old", 600_000)]);
    origin.get(&remembering, "1").await;
    redis.call::<()>(&["DEL", "p:1"]);

    origin.hold(true);
    let first = origin.spawn_get(&holder, "1");
    origin.wait_for_loads(1).await;
    for answer in join_all((0..50).map(|n| origin.try_get([&holder, &other][n % 2], "1"))).await {
        assert!(matches!(answer, Err(Error::Busy)), "{answer:?}");
    }
    eventually("the last value", async || origin.get(&remembering, "1").await == some("old", Source::LastKnown)).await;
    origin.hold(false);
    assert_eq!(first.await.unwrap().unwrap(), some("new", Source::Loaded));
    assert_eq!(origin.loads(), 1);
}

#[tokio::test]
async fn a_cancelled_call_strands_nobody_and_leaks_no_lock() {
    let (redis, origin) = (Redis::start(), Origin::with(&[("1", "a")]));
    let reader = reader(redis.url()).await;
    origin.hold(true);
    let cancelled = origin.spawn_get(&reader, "1");
    origin.wait_for_loads(1).await;
    let follower = origin.spawn_get(&reader, "1");
    cancelled.abort();
    assert!(cancelled.await.unwrap_err().is_cancelled());
    origin.hold(false);
    assert_eq!(follower.await.unwrap().unwrap().0.as_deref(), Some("a"));
    assert_eq!((origin.loads(), redis.call::<Vec<String>>(&["KEYS", "keepwarm:locks:*"])), (1, vec![]));
}

#[tokio::test]
async fn loads_of_different_ids_are_capped_with_redis_and_without() {
    for with_redis in [true, false] {
        let (mut redis, origin) = (Redis::start(), Origin::with(&[]));
        if !with_redis {
            redis.stop();
        }
        let reader = builder(redis.url()).max_loads(3).build().await.unwrap();
        origin.hold(true);
        let calls: Vec<_> = (0..200).map(|n| origin.spawn_get(&reader, &(n % 20).to_string())).collect();
        origin.wait_for_loads(3).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        origin.hold(false);
        assert!(join_all(calls).await.into_iter().all(|call| call.unwrap().is_ok()));
        assert_eq!((origin.most_running.load(SeqCst), origin.loads()), (3, 20));
    }
}
