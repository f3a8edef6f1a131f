//! The locks and the guarded commit, through the refresh path, against a real Redis.

use std::sync::Arc;

use keepwarm::{
    model::{Format, GroupSpec, Loaded, NEVER, TimingOptions},
    refresh::{Demand, Job, Loader, Outcome, Refresher},
    store::{Key, RedisSettings, Store},
};

use crate::support::{Redis, wait_until};

const FORMATS: [Format; 2] = [Format::Envelope, Format::Plain { json: true }];
const USUAL: Demand = Demand { takeover: false, accept_vanishing: false };

fn refresher(redis: &Redis, format: Format, lease: i64) -> Refresher {
    let options = TimingOptions { ttl: 600_000, lease: Some(lease), ..Default::default() };
    let spec = GroupSpec::new("p:{id}", format.clone(), options.resolve(format.is_envelope()).unwrap());
    Refresher::new(Store::new(&RedisSettings::url(&redis.url())).unwrap(), Arc::new(spec), None)
}

/// Gives every id a row of this version, after doing something meanwhile.
struct Origin<F>(u8, F);

fn row(version: u8) -> String {
    format!(r#"{{"pad":"{}","version":{version},"more":"{}"}}"#, "x".repeat(100), "y".repeat(100))
}

impl<F: Fn() + Sync> Loader for Origin<F> {
    async fn load(&self, ids: &[&str]) -> Vec<Loaded> {
        self.1();
        vec![Loaded::Found(row(self.0).into()); ids.len()]
    }
}

async fn refresh(refresher: &Refresher, ids: &[&str], untouched: bool, origin: impl Loader) -> Vec<Outcome> {
    let jobs: Vec<Job<'_>> =
        ids.iter().map(|id| Job { id, untouched, loaded_since: NEVER, ..Job::default() }).collect();
    refresher.refresh(&jobs, &origin, USUAL).await.into_iter().map(|report| report.outcome).collect()
}

#[tokio::test]
async fn every_kind_of_change_during_a_load_wins_and_spares_the_rest_of_the_batch() {
    let redis = Redis::start();
    let changes: [&(dyn Fn(&str) + Sync); 5] = [
        &|_| redis.call(&["DEL", "p:1"]),
        &|value| redis.call(&["SET", "p:1", &format!("{value} "), "EX", "50"]),
        &|value| redis.call(&["SET", "p:1", &value.replace("\"version\":1", "\"version\":9"), "KEEPTTL"]),
        &|_| redis.call(&["APPEND", "p:1", " "]),
        &|_| redis.call(&["EVAL", "redis.call('DEL', KEYS[1]) redis.call('HSET', KEYS[1], 'a', 'b')", "1", "p:1"]),
    ];
    for format in FORMATS {
        for (untouched, version) in [(false, 1), (false, 2), (true, 1), (true, 2)] {
            for (index, change) in changes.iter().enumerate() {
                let refresher = refresher(&redis, format.clone(), 60_000);
                redis.call::<()>(&["FLUSHALL"]);
                refresh(&refresher, &["1", "2"], false, Origin(1, || {})).await;
                let (before, theirs) = (redis.get("p:1").unwrap(), std::sync::OnceLock::new());
                let dump =
                    || (redis.call::<Option<Vec<u8>>>(&["DUMP", "p:1"]), redis.call::<i64>(&["TTL", "p:1"]) > 50);
                let meanwhile = || {
                    change(&before);
                    theirs.set(dump()).unwrap();
                };
                let outcomes = refresh(&refresher, &["1", "2"], untouched, Origin(version, meanwhile)).await;
                assert_eq!(outcomes, [Outcome::Changed, Outcome::Written], "change {index}, {untouched}, {version}");
                assert_eq!(Some(&dump()), theirs.get());
                assert!(redis.get("p:2").unwrap().contains(&row(version)));
            }
        }
    }
}

#[tokio::test]
async fn a_key_that_appears_during_a_fill_is_kept_whatever_its_type() {
    let redis = Redis::start();
    let refresher = refresher(&redis, Format::Envelope, 60_000);
    let meanwhile = || {
        redis.call::<()>(&["SET", "p:1", "theirs"]);
        redis.call::<()>(&["HSET", "p:2", "a", "b"]);
    };
    let outcomes = refresh(&refresher, &["1", "2", "3"], false, Origin(1, meanwhile)).await;
    assert_eq!(outcomes, [Outcome::Changed, Outcome::Changed, Outcome::Written]);
    assert_eq!((redis.get("p:1").unwrap(), redis.call::<String>(&["TYPE", "p:2"])), ("theirs".into(), "hash".into()));
}

#[tokio::test]
async fn a_key_wrongly_taken_for_untouched_is_not_written() {
    let redis = Redis::start();
    for (format, version) in FORMATS.into_iter().zip([1, 2]) {
        let refresher = refresher(&redis, format, 60_000);
        redis.call::<()>(&["FLUSHALL"]);
        refresh(&refresher, &["1"], false, Origin(1, || {})).await;
        redis.call::<()>(&["SET", "p:1", "17", "KEEPTTL"]);
        assert_eq!(refresh(&refresher, &["1"], true, Origin(version, || {})).await, [Outcome::Changed]);
        assert_eq!(redis.get("p:1").unwrap(), "17");
    }
}

#[tokio::test]
async fn unchanged_data_gets_new_times_without_being_set_again() {
    let redis = Redis::start();
    let refresher = refresher(&redis, Format::Envelope, 60_000);
    let stored = || serde_json::from_str::<serde_json::Value>(&redis.get("p:1").unwrap()).unwrap();
    refresh(&refresher, &["1"], false, Origin(1, || {})).await;
    let before = stored();
    wait_until("the clock to move", || refresher.store().now() > before["loaded_at"].as_i64().unwrap());
    redis.call::<()>(&["CONFIG", "RESETSTAT"]);
    assert_eq!(refresh(&refresher, &["1"], true, Origin(1, || {})).await, [Outcome::Written]);
    assert!(stored()["loaded_at"].as_i64() > before["loaded_at"].as_i64());
    assert_eq!(stored()["data"], before["data"]);
    assert_eq!(redis.calls("set"), 0);
}

#[tokio::test]
async fn overlapping_batches_lock_each_key_once() {
    let redis = Redis::start();
    let refresher = refresher(&redis, Format::Envelope, 60_000);
    let (store, spec) = (refresher.store(), refresher.spec());
    let mut random = fastrand::Rng::with_seed(3);
    let ids: Vec<String> = (0..300).map(|n| format!("{}{n}", ["", "00", "sku-", "é"][n % 4])).collect();
    let all: keepwarm::model::IdSet = ids.iter().collect();
    let (mut holders, mut leases) = (vec![0; all.len()], Vec::new());
    for _ in 0..60 {
        let first = random.usize(..all.len());
        let places: Vec<usize> = (first..all.len()).step_by(random.usize(1..4)).take(random.usize(1..20)).collect();
        let keys: Vec<Key<'_>> = places.iter().map(|&place| refresher.key(all.get(place))).collect();
        let lease = store.lease(spec);
        for (place, locked) in places.into_iter().zip(lease.lock(&keys.iter().collect::<Vec<_>>()).await) {
            assert_eq!(locked.unwrap().is_some(), holders[place] == 0, "{}", all.get(place));
            holders[place] = 1;
        }
        leases.push(lease);
    }
    for (id, holders) in all.iter().zip(holders) {
        assert_eq!(store.is_locked(spec, &refresher.key(id)).await.unwrap(), holders == 1);
    }
    drop(leases);
    store.settle().await;
    assert_eq!(redis.call::<usize>(&["DBSIZE"]), 0);
}

#[tokio::test]
async fn a_holder_that_stalls_past_its_lease_writes_nothing() {
    let redis = Redis::start();
    let refresher = refresher(&redis, Format::Envelope, 50);
    // Blocking the runtime's only thread stops the watchdog too.
    let stall = || wait_until("the lease to run out", || redis.call::<usize>(&["DBSIZE"]) == 0);
    assert_eq!(refresh(&refresher, &["1"], false, Origin(1, stall)).await, [Outcome::LockLost]);
    assert_eq!(redis.get("p:1"), None);
}

#[tokio::test]
async fn dead_records_are_collected_and_all_private_keys_expire() {
    let redis = Redis::start();
    let refresher = refresher(&redis, Format::Envelope, 60_000);
    let ids: Vec<String> = (100..200).map(|id| id.to_string()).collect();
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    refresh(&refresher, &ids, false, Origin(1, || {})).await;
    let [hash]: [String; 1] = redis.call(&["KEYS", "keepwarm:*"]);
    assert!(redis.call::<i64>(&["PTTL", &hash]) > 0);
    let plant = "for i = 1, 5000 do redis.call('HSET', KEYS[1], 'p:gone' .. i, string.rep('\\0', 44)) end";
    redis.call::<()>(&["EVAL", plant, "1", &hash]);
    for _ in 0..100 {
        refresh(&refresher, &ids, true, Origin(1, || {})).await;
    }
    assert!((100..150).contains(&redis.call::<usize>(&["HLEN", &hash])));
}

#[tokio::test]
async fn large_values_are_spread_over_many_short_scripts_and_survive_a_lost_script_cache() {
    struct Large<'a>(&'a Redis);
    impl Loader for Large<'_> {
        async fn load(&self, ids: &[&str]) -> Vec<Loaded> {
            self.0.call::<()>(&["SCRIPT", "FLUSH"]);
            vec![Loaded::Found(format!("\"{}\"", "x".repeat(100_000)).into()); ids.len()]
        }
    }
    let redis = Redis::start();
    let refresher = refresher(&redis, Format::Envelope, 60_000);
    let ids: Vec<String> = (0..40).map(|id| id.to_string()).collect();
    let outcomes = refresh(&refresher, &ids.iter().map(String::as_str).collect::<Vec<_>>(), false, Large(&redis)).await;
    assert_eq!(outcomes, vec![Outcome::Written; 40]);
    assert!(redis.calls("evalsha") >= 10);
}

#[tokio::test]
async fn lists_that_all_turn_empty_are_a_failed_load_unless_they_were_empty() {
    struct Lists(&'static str);
    impl Loader for Lists {
        async fn load(&self, ids: &[&str]) -> Vec<Loaded> {
            vec![Loaded::Found(self.0.into()); ids.len()]
        }
    }
    let redis = Redis::start();
    let refresher = refresher(&redis, Format::Plain { json: true }, 60_000);
    let ids: Vec<String> = (0..30).map(|id| id.to_string()).collect();
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    for rows in ["[]", "[]", "[1]"] {
        assert_eq!(refresh(&refresher, &ids, true, Lists(rows)).await, vec![Outcome::Written; 30]);
    }
    for untouched in [true, false] {
        let outcomes = refresh(&refresher, &ids, untouched, Lists("[]")).await;
        assert!(matches!(&outcomes[0], Outcome::MassDeletion(reason) if reason.contains("30 of 30")), "{outcomes:?}");
        assert_eq!(redis.get("p:0").unwrap(), "[1]");
    }
}
