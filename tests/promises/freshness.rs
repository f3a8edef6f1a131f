//! P1: a listed key is reloaded before it expires, and a key with ample time left is left alone.

use crate::support::*;

#[test]
fn two_thousand_keys_outlive_ten_lifetimes_and_a_change_arrives_within_one() {
    start_heartbeat();
    let (redis, shop) = (Redis::start(), Shop::with_items(2000));
    let config = shop.config(&redis.config()).group("item", 1..=2000, "ttl: 3s");
    let project = config.group("bare", 1..=200, "ttl: 3s, format: plain").project();
    let service = project.run();
    let keys = [keys_of("item", 2000), keys_of("bare", 200)].concat();
    wait_for_version(&mut redis.client(), &keys, 1);

    for next in 2..=11 {
        shop.set_version(next);
        let changed = now_ms();
        assert_no_lapse(&redis, &keys, seconds(3.0), 1000);
        let values: Vec<Option<String>> = redis::cmd("MGET").arg(&keys).query(&mut redis.connect()).unwrap();
        let behind = values.into_iter().map(version).filter(|&seen| seen != Some(next)).count();
        let stalled = stalled_between(changed, now_ms());
        let discarded = || ["changed", "lock_lost"].map(|outcome| service.refreshes(outcome));
        assert!(
            behind == 0 || stalled > 500,
            "{behind} keys lack version {next}; {stalled} ms stalled, {:?} discarded",
            discarded()
        );
    }
}

#[test]
fn keys_with_ample_time_left_are_not_loaded_by_a_new_process() {
    let (redis, shop) = (Redis::start(), Shop::with_items(50));
    let config = shop.config(&redis.config()).group("item", 1..=50, "confirm_after: 50ms");
    let project = config.group("bare", 1..=50, "confirm_after: 50ms, format: plain").project();
    project.keepwarm(&["warm"]).expect(0);
    let before = shop.requests().len();

    let service = project.run();
    service.wait_for_keys("fresh", 100);
    throughout(seconds(1.5), || assert_eq!(shop.requests().len(), before));
}

#[test]
fn the_apps_own_value_is_left_alone_until_its_ttl_runs_low() {
    let (redis, shop) = (Redis::start(), Shop::with_items(2));
    redis.call::<()>(&["SET", "item:1", r#"{"version":7}"#, "EX", "600"]);
    redis.call::<()>(&["SET", "item:2", r#"{"version":7}"#, "EX", "60"]);
    let project = shop.config(&redis.config()).group("item", 1..=2, "format: plain").project();
    let _service = project.run();

    wait_for_version(&mut redis.client(), &["item:2"], 1);
    throughout(seconds(1.0), || assert_eq!(version(redis.get("item:1")), Some(7)));
    assert_eq!(shop.loads_of(1), 0);
}

#[test]
fn the_apps_own_value_with_no_ttl_is_reloaded_after_one_period() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    redis.call::<()>(&["SET", "item:1", r#"{"version":7}"#]);
    let project = shop.config(&redis.config()).group("item", [1], "format: plain, ttl: 3s").project();
    let started = now_ms();
    let _service = project.run();

    wait_for_version(&mut redis.client(), &["item:1"], 1);
    assert!(shop.requests()[0] - started >= 1500, "it was not left for a period");
}

#[test]
fn a_key_whose_ttl_someone_cuts_short_is_reloaded_before_it_goes() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "format: plain, confirm_after: 50ms").project();
    let service = project.run();
    service.wait_for_refreshes("written", 2);

    redis.call::<()>(&["EXPIRE", "item:1", "100"]);
    wait_until("the TTL to be restored", || redis.call::<i64>(&["TTL", "item:1"]) > 400);
}

#[test]
fn jitter_spreads_expiries_and_never_lengthens_a_life() {
    let (redis, shop) = (Redis::start(), Shop::with_items(300));
    let project = shop.config(&redis.config()).group("item", 1..=300, "ttl: 1000s, confirm_after: 50ms").project();
    project.keepwarm(&["warm"]).expect(0);

    let life = |value: String| stamp(&value, "expire_at").unwrap() - stamp(&value, "loaded_at").unwrap();
    let lives: Vec<i64> = keys_of("item", 300).iter().map(|key| life(redis.get(key).unwrap())).collect();
    let (shortest, longest) = (*lives.iter().min().unwrap(), *lives.iter().max().unwrap());
    assert!(shortest >= 900_000 && longest <= 1_000_000 && longest - shortest > 50_000, "{shortest} to {longest}");
}

#[test]
fn each_format_gets_its_own_redis_ttl() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let fields = |more| format!("ttl: 1000s, jitter: 0%, confirm_after: 50ms, {more}");
    let config = shop.config(&redis.config()).group("wrapped", [1], &fields("max_stale: 500s"));
    let config = config.group("bare", [1], &fields("format: plain")).group("kept", [1], &fields("max_stale: forever"));
    config.project().keepwarm(&["warm"]).expect(0);

    let ttl = |key| redis.call::<i64>(&["TTL", key]);
    assert!((1450..=1500).contains(&ttl("wrapped:1")), "{}", ttl("wrapped:1"));
    assert!((950..=1000).contains(&ttl("bare:1")), "{}", ttl("bare:1"));
    assert_eq!(ttl("kept:1"), -1);
}

#[test]
fn extend_mode_resets_ttls_and_neither_creates_a_key_nor_gives_one_a_ttl() {
    let redis = Redis::start();
    let group = r#"{key: "s:{id}", mode: extend, ttl: 10m, max_stale: forever, ids: [1, 2, 3, 4]}"#;
    let project = Project::new(&format!("{}\ngroups: {{session: {group}}}", redis.config()));
    redis.call::<()>(&["SET", "s:1", "text", "EX", "60"]);
    redis.call::<()>(&["HSET", "s:2", "field", "text"]);
    redis.call::<()>(&["EXPIRE", "s:2", "60"]);
    redis.call::<()>(&["SET", "s:3", "text"]);
    let _service = project.run();

    let ttl = |key| redis.call::<i64>(&["TTL", key]);
    wait_until("both TTLs to be reset", || ttl("s:1") > 400 && ttl("s:2") > 400);
    assert_eq!((redis.get("s:1").as_deref(), ttl("s:3"), ttl("s:4")), (Some("text"), -1, -2));
}
