//! P4: a write over anything but keepwarm's own confirmed value is loaded again.

use crate::support::*;

/// The app deletes the key inside a transaction. The refill reads the old row, and then the transaction commits.
fn refill_with_the_old_row(redis: &Redis, shop: &Shop) {
    shop.hold();
    redis.call::<()>(&["DEL", "item:1"]);
    shop.wait_for_a_held_load();
    shop.set_version(2);
    shop.hold();
    wait_for_version(&mut redis.client(), &["item:1"], 1);
}

#[test]
fn a_delete_before_the_apps_transaction_commits_is_mended_by_the_confirmation() {
    for format in ["plain", "envelope"] {
        let (redis, shop) = (Redis::start(), Shop::with_items(1));
        let fields = format!("format: {format}, confirm_after: 300ms");
        let project = shop.config(&redis.config()).group("item", [1], &fields).project();
        let service = project.run();
        service.wait_for_refreshes("written", 2);

        refill_with_the_old_row(&redis, &shop);
        shop.release();
        wait_for_version(&mut redis.client(), &["item:1"], 2);
    }
}

#[test]
fn another_replica_confirms_the_fill_of_one_that_died() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "confirm_after: 1s, lease: 1s").project();
    let mut filler = project.run();
    let other = project.run();
    wait_until("the first fill to be confirmed", || filler.refreshes("written") + other.refreshes("written") == 2);
    other.wait_for_keys("fresh", 1);

    // The other replica sleeps through the delete and the refill, so it never sees the key absent.
    other.process.signal("STOP");
    refill_with_the_old_row(&redis, &shop);
    filler.process.kill();
    other.process.signal("CONT");
    shop.release();
    wait_for_version(&mut redis.client(), &["item:1"], 2);
}

#[test]
fn a_fill_is_confirmed_once_and_counted_from_its_commit() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "confirm_after: 1s").project();
    shop.hold();
    let service = project.run();
    shop.wait_for_a_held_load();
    throughout(seconds(1.2), || assert_eq!(shop.held(), 1));

    let released = now_ms();
    shop.release();
    service.wait_for_refreshes("written", 2);
    assert!(shop.requests()[1] - released >= 1000, "confirmed after {} ms", shop.requests()[1] - released);
    throughout(seconds(2.0), || assert_eq!(shop.requests().len(), 2));
}

#[test]
fn a_write_over_the_apps_value_is_confirmed() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    redis.call::<()>(&["SET", "item:1", r#"{"version":0}"#, "EX", "100"]);
    let project = shop.config(&redis.config()).group("item", [1], "format: plain, confirm_after: 300ms").project();
    shop.hold();
    let _service = project.run();
    shop.wait_for_a_held_load();

    shop.set_version(2);
    shop.release();
    wait_for_version(&mut redis.client(), &["item:1"], 2);
}

#[test]
fn a_row_inserted_during_the_load_that_missed_it_is_found_by_the_confirmation() {
    for format in ["plain", "envelope"] {
        let (redis, shop) = (Redis::start(), Shop::with_items(0));
        let fields = format!("format: {format}, confirm_after: 300ms");
        let project = shop.config(&redis.config()).group("item", [1], &fields).project();
        shop.hold();
        let _service = project.run();
        shop.wait_for_a_held_load();

        shop.execute("INSERT INTO items VALUES (1)");
        shop.release();
        wait_for_version(&mut redis.client(), &["item:1"], 1);
    }
}
