//! No old value outstays its time.

use super::*;

#[test]
fn a_commit_six_seconds_after_the_apps_delete_reaches_the_cache() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "format: plain").project();
    let service = project.run();
    service.wait_for_refreshes("written", 2);

    redis.call::<()>(&["DEL", "item:1"]);
    let deleted = now_ms();
    wait_until("the transaction to commit", || now_ms() > deleted + 6000);
    shop.set_version(2);
    wait_for_version(&mut redis.client(), &["item:1"], 2);
}

#[test]
fn an_app_that_resets_the_ttl_on_every_read_never_misses_and_gets_new_data() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    shop.set_delay(0.1);
    let fields = "format: plain, ttl: 3s, refresh_ahead: 1500ms, confirm_after: 200ms";
    let project = shop.config(&redis.config()).group("item", [1], fields).project();
    let (service, mut app) = (project.run(), redis.client());
    wait_for_version(&mut app, &["item:1"], 1);

    let start = now_ms();
    for next in 2..=5 {
        shop.set_version(next);
        wait_until("the new row", || version(app.call(&["GETEX", "item:1", "EX", "3"])).expect("a miss") == next);
    }
    // A load and its confirmation in each period.
    assert!(shop.loads_of(1) as i64 <= 4 + (now_ms() - start) / 600, "{} loads", shop.loads_of(1));
    assert_eq!(service.refreshes("changed"), 0);
}

#[test]
fn a_plain_key_that_is_unlisted_does_not_outlive_a_cutover_for_long() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let cutover = chrono::DateTime::from_timestamp_millis(now_ms() + 60_000).unwrap().to_rfc3339();
    let fields = format!("format: plain, ttl: 1h, refresh_ahead: 10s, confirm_after: 50ms, cutovers: ['{cutover}']");
    shop.config(&redis.config()).group("item", [2], &fields).project().keepwarm(&["warm", "item", "1"]).expect(0);
    assert!((20_000..=70_000).contains(&redis.call::<i64>(&["PTTL", "item:1"])));
}

#[test]
fn what_the_old_replica_of_a_rollout_wrote_last_is_reloaded_once_it_has_stopped() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = |fields: &str| {
        shop.config(&redis.config()).group("item", [1], &format!("confirm_after: 5m, {fields}")).project()
    };
    let (old_project, new_project) = (project("format: envelope"), project("format: plain"));
    let is_envelope = || redis.get("item:1").map(|value| value.contains("expire_at"));
    let old = old_project.run();
    wait_until("the old format", || is_envelope() == Some(true));
    let new = new_project.run();
    wait_until("the new format", || is_envelope() == Some(false));

    new.process.signal("STOP");
    redis.call::<()>(&["DEL", "item:1"]);
    wait_until("the old replica's refill", || is_envelope() == Some(true));
    new.process.signal("CONT");
    let loads = shop.loads_of(1);
    throughout(seconds(7.0), || assert_eq!(shop.loads_of(1), loads, "the replicas fight"));
    drop(old);
    wait_until("the new format again", || is_envelope() == Some(false));
}

#[test]
fn a_key_that_two_groups_list_has_one_owner_and_is_reported() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let by_name = r#"key: "p:{id}", ttl: 1s, query: "SELECT id, 7 AS version FROM unnest({ids}::text[]) id""#;
    let config = shop.config(&redis.config()).group("any", ["top-1", "top-2"], by_name);
    let project = config.group("top", [1], r#"key: "p:top-{id}", ttl: 1s"#).project();
    assert_says(&project.keepwarm(&["check"]).expect(1).text(), "p:top-1 is also listed by group top");
    project.keepwarm(&["warm", "any"]).expect(0);
    assert_eq!(redis.get("p:top-1"), None);

    let service = project.run();
    wait_for_version(&mut redis.client(), &["p:top-1"], 1);
    request(&redis, ["p:top-1".into(), "p:top-2".into()]);
    throughout(seconds(2.0), || {
        assert_eq!(["p:top-1", "p:top-2"].map(|key| version(redis.get(key))), [Some(1), Some(7)])
    });
    assert_says(&service.get("/api/status").1, "1 key is listed by two groups");
    project.keepwarm(&["status"]).expect(1);
}

#[test]
fn a_pause_outlasts_a_flush_until_resume() {
    let (redis, shop) = (Redis::start(), Shop::with_items(5));
    let project = shop.config(&redis.config()).group("item", 1..=5, "confirm_after: 50ms").project();
    let replicas = [project.run(), project.run()];
    replicas.iter().for_each(|replica| replica.wait_for_keys("fresh", 5));
    wait_until("both replicas to be known", || redis.call::<usize>(&["HLEN", "keepwarm:replicas"]) == 2);

    project.keepwarm(&["pause"]).expect(0);
    redis.call::<()>(&["FLUSHDB"]);
    throughout(seconds(3.0), || assert_eq!(present(&redis, "item:*"), 0));
    assert_says(&project.keepwarm(&["warm"]).expect(1).text(), "paused");

    project.keepwarm(&["resume"]).expect(0);
    redis.call::<()>(&["FLUSHDB"]);
    wait_for_version(&mut redis.client(), &keys_of("item", 5), 1);
}
