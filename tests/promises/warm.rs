//! `keepwarm warm`: what it loads, and how it exits.

use crate::support::*;

const QUICK: &str = "confirm_after: 50ms";

#[test]
fn warm_loads_and_confirms_what_is_missing_and_force_reloads_the_rest() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1200));
    let project = shop.config(&redis.config()).group("item", 1..=1200, QUICK).project();
    project.keepwarm(&["warm"]).expect(0);
    assert_eq!(shop.loads(), (1..=1200).map(|id| (id, 2)).collect());

    shop.set_version(2);
    redis.call::<()>(&["DEL", "item:7"]);
    project.keepwarm(&["warm"]).expect(0);
    assert_eq!(shop.loaded()[2400..], [7, 7]);

    project.keepwarm(&["warm", "--force"]).expect(0);
    // The deleted key is still being confirmed, so it may be loaded once more.
    let mut loads = shop.loads();
    assert!(loads.remove(&7).is_some_and(|loads| loads >= 5));
    assert_eq!(loads, (1..=1200).filter(|&id| id != 7).map(|id| (id, 3)).collect());
    assert_eq!(version(redis.get("item:1200")), Some(2));
}

#[test]
fn warm_can_be_limited_to_a_group_or_to_some_ids() {
    let (redis, shop) = (Redis::start(), Shop::with_items(3));
    let project = shop.config(&redis.config()).group("a", 1..=3, QUICK).group("b", 1..=3, QUICK).project();
    let present = || ["a:1", "a:2", "a:3", "b:1"].map(|key| redis.get(key).is_some());

    project.keepwarm(&["warm", "a", "1", "3"]).expect(0);
    assert_eq!(present(), [true, false, true, false]);
    project.keepwarm(&["warm", "a"]).expect(0);
    assert_eq!(present(), [true, true, true, false]);
}

#[test]
fn warm_exits_2_for_an_unknown_group_or_an_id_that_the_pattern_refuses() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], QUICK).project();

    assert!(project.keepwarm(&["warm", "itme"]).expect(2).stderr.contains("item"));
    project.keepwarm(&["warm", "item", "1:other"]).expect(2);
    assert_eq!(shop.requests().len(), 0);
}

#[test]
fn warm_exits_1_and_names_the_server_that_is_down() {
    let (mut redis, mut shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], QUICK).project();

    shop.database.stop();
    let said = project.keepwarm(&["warm"]).expect(1).text();
    assert!(said.contains("shop"), "{said}");
    redis.stop();
    let said = project.keepwarm(&["warm"]).expect(1).text();
    assert!(said.contains("Redis"), "{said}");
}

#[test]
fn warm_waits_for_a_key_that_a_replica_is_loading() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], QUICK).project();
    shop.hold();
    let _service = project.run();
    shop.wait_for_a_held_load();
    shop.set_version(2);

    let mut warm = Process::spawn(&mut project.command(&["warm"]), &project.path("warm.log"));
    throughout(seconds(1.0), || assert_eq!((warm.exited(), shop.held()), (None, 1)));
    shop.release();
    assert_eq!(warm.wait().code(), Some(0));
    assert_eq!(version(redis.get("item:1")), Some(2));
}

#[test]
fn a_forced_warm_still_lets_the_apps_write_win() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], &format!("format: plain, {QUICK}")).project();
    shop.hold();
    let mut warm = Process::spawn(&mut project.command(&["warm", "--force"]), &project.path("warm.log"));
    shop.wait_for_a_held_load();

    shop.set_version(2);
    redis.call::<()>(&["SET", "item:1", r#"{"version":2}"#, "EX", "600"]);
    shop.hold();
    wait_until("warm to end or to load again", || warm.exited().is_some() || shop.held() > 0);
    assert_eq!(version(redis.get("item:1")), Some(2));
    shop.release();
    assert_eq!(warm.wait().code(), Some(0));
}
