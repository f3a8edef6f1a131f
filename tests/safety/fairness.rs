//! Listed keys do not lapse for the sake of requested ids, or of another group's slow queries.

use super::*;

#[test]
fn requested_ids_get_only_what_the_list_leaves_of_the_budget() {
    let (redis, shop) = (Redis::start(), Shop::with_items(4000));
    // The list needs about 42 requests a second.
    let config = shop.config(&redis.config()).origin("shop", "max_requests_per_second: 50");
    let project = config.group("item", 1..=150, "ttl: 8s, refresh_ahead: 4s, batch_size: 1").project();
    let service = project.run();
    service.wait_for_refreshes("written", 450);

    request(&redis, (1001..=4000).map(|id| format!("item:{id}")));
    assert_no_lapse(&redis, &keys_of("item", 150), seconds(10.0), 4000);
    assert!(present(&redis, "item:????") > 10);
}

#[test]
fn slow_groups_together_leave_a_place_for_a_quick_one() {
    let (redis, shop) = (Redis::start(), Shop::with_items(100));
    let slow = "ttl: 4s, batch_size: 10, query: 'SELECT * FROM items WHERE id IN ({ids}) AND (SELECT pg_sleep(4)) IS NOT NULL'";
    let config = ["a", "b", "c", "d"]
        .into_iter()
        .fold(shop.config(&redis.config()), |config, name| config.group(name, 1..=100, slow));
    let project = config.group("quick", 1..=10, "ttl: 3s").project();
    let _service = project.run();
    wait_for_version(&mut redis.client(), &keys_of("quick", 10), 1);
    assert_no_lapse(&redis, &keys_of("quick", 10), seconds(10.0), 1000);
}
