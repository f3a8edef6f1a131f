//! P7: the origin's budget, its breaker, and who goes first when either is short.

use crate::support::*;

/// Requests are timed at the database. Those that four processes, each allowed one at a time, had
/// paid for but not yet sent can arrive bunched with later ones.
const IN_FLIGHT: f64 = 4.0;

#[test]
fn after_a_flush_three_replicas_and_warm_stay_within_one_budget() {
    let (redis, shop) = (Redis::start(), Shop::with_items(400));
    let fields = "batch_size: 10, confirm_after: 100ms";
    let config = shop.config(&redis.config()).origin("shop", "max_requests_per_second: 20, concurrency: 1");
    let project = config.group("item", 1..=200, fields).group("more", 201..=400, fields).project();
    let replicas = [project.run(), project.run(), project.run()];
    wait_until("the budget to be spent", || shop.requests().len() >= 30);

    // Each flush takes the budget's own key with it, and that must not grant a new burst.
    for more in 1..=4 {
        redis.call::<()>(&["FLUSHALL"]);
        wait_until("more requests", || shop.requests().len() >= 30 + 12 * more);
    }
    project.keepwarm(&["warm"]).expect(0);
    replicas.iter().for_each(|replica| replica.wait_for_keys("fresh", 400));

    let (requests, burst) = (shop.requests().len(), burst(&shop.requests(), 20.0));
    println!("{requests} requests, with a burst of {burst:.1}");
    assert!(requests >= 110 && burst <= 20.0 + IN_FLIGHT, "{requests} requests, with a burst of {burst:.1}");
}

#[test]
fn two_configs_that_name_one_database_differently_share_its_budget() {
    let (redis, shop) = (Redis::start(), Shop::with_items(50));
    let teams = ["red", "blue"].map(|team| {
        let origin = format!("url: '{}?application_name={team}'", shop.database.url());
        let config = shop.config(&redis.config());
        let config = config.origin(team, &format!("{origin}, max_requests_per_second: 20, concurrency: 1"));
        config.group(team, 1..=50, &format!("origin: {team}, batch_size: 1, confirm_after: 5m")).project()
    });

    teams.each_ref().map(Project::run).iter().for_each(|service| service.wait_for_keys("fresh", 50));
    assert!(burst(&shop.requests(), 20.0) <= 20.0 + IN_FLIGHT);
}

#[test]
fn a_query_that_times_out_does_not_keep_running_even_if_its_replica_died() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).origin("shop", "timeout: 1s").group("item", [1], "").project();
    shop.set_delay(600.0);
    let mut service = project.run();
    let asleep = || shop.database.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");

    wait_until("a timeout", || service.metric("keepwarm_origin_requests_total", &[r#"outcome="timeout""#]) > 0.0);
    wait_until("the next try", || shop.requests().len() >= 2);
    service.process.kill();
    wait_until("the server to end them all", || asleep() == "0");
}

#[test]
fn a_failing_origin_gets_one_probe_at_a_time_until_it_answers() {
    let (redis, shop) = (Redis::start(), Shop::with_items(300));
    let project = shop.config(&redis.config()).group("item", 1..=300, "batch_size: 5").project();
    shop.set_broken(true);
    let service = project.run();
    service.wait_for_refreshes("failed", 1);
    throughout(seconds(3.0), || assert!(shop.requests().len() < 30, "60 batches are due, and most were tried"));

    shop.hold();
    shop.set_broken(false);
    shop.hold();
    shop.wait_for_a_held_load();
    throughout(seconds(2.0), || assert_eq!(shop.held(), 1));
    shop.release();
    service.wait_for_keys("fresh", 300);
}

#[test]
fn a_query_that_fails_on_every_row_opens_the_breaker_too() {
    let (redis, shop) = (Redis::start(), Shop::with_items(300));
    let query = "SELECT id, 2 / (version - 1) AS version FROM items WHERE id IN ({ids}) AND (SELECT request('item'))";
    let project =
        shop.config(&redis.config()).group("item", 1..=300, &format!("batch_size: 5, query: {query:?}")).project();
    let service = project.run();
    service.wait_for_refreshes("failed", 1);
    throughout(seconds(3.0), || assert!(shop.requests().len() < 80, "each batch was searched for its bad row"));

    shop.set_version(2);
    wait_for_version(&mut redis.client(), &keys_of("item", 300), 2);
}

#[test]
fn a_stuck_group_delays_neither_its_origins_other_groups_nor_another_origin() {
    let (redis, shop, other) = (Redis::start(), Shop::with_items(100), Shop::with_items(10));
    let quick = "ttl: 3s, refresh_ahead: 2s";
    let project = shop
        .config(&redis.config())
        .origin("other", &format!("url: '{}'", other.database.url()))
        .group("stuck", 1..=100, "batch_size: 5")
        .group("near", 1..=10, &format!(r#"{quick}, query: "SELECT * FROM items WHERE id IN ({{ids}})""#))
        .group("far", 1..=10, &format!("{quick}, origin: other"))
        .project();
    shop.hold();
    let _service = project.run();
    let keys = [keys_of("near", 10), keys_of("far", 10)].concat();

    shop.wait_for_a_held_load();
    wait_for_version(&mut redis.client(), &keys, 1);
    assert_no_lapse(&redis, &keys, seconds(4.0), 2000);
    assert!(shop.held() <= 4, "{} loads at once, with a concurrency of 4", shop.held());
}

#[test]
fn a_group_with_a_broken_query_does_not_stop_its_origins_other_groups() {
    let (redis, shop) = (Redis::start(), Shop::with_items(100));
    let project = shop
        .config(&redis.config())
        .group("typo", 1..=100, r#"batch_size: 5, query: "SELECT * FROM itmes WHERE id IN ({ids})""#)
        .group("item", 1..=10, "ttl: 2s, refresh_ahead: 1s")
        .project();
    let _service = project.run();

    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);
    assert_no_lapse(&redis, &keys_of("item", 10), seconds(6.0), 1000);
}

#[test]
fn on_a_short_budget_missing_keys_go_first_then_the_soonest_to_expire() {
    let (redis, shop) = (Redis::start(), Shop::with_items(40));
    // All are due. Ids 31 to 40 are missing, and the higher an id, the sooner it expires.
    for id in 1..=30 {
        redis.call::<()>(&["SET", &format!("item:{id}"), "{}", "EX", &(10_000 - 60 * id).to_string()]);
    }
    let config = shop.config(&redis.config()).origin("shop", "max_requests_per_second: 2, concurrency: 1");
    let project = config.group("item", 1..=40, "format: plain, ttl: 10h, batch_size: 5, confirm_after: 5m").project();
    shop.hold();
    let service = project.run();

    // The first batch starts before anything is known about the keys. The others have to queue.
    wait_until("the shortfall to show", || {
        service.keys("fresh") >= 25 && service.metric("keepwarm_backlog_keys", &[]) == 35.0
    });
    shop.release();
    wait_until("every key to be loaded", || shop.loaded().len() == 40);
    let batches: Vec<i64> = shop.loaded()[5..].iter().map(|id| ((id - 1) / 5).min(6)).collect();
    assert!(batches.is_sorted_by(|a, b| a >= b), "loaded in this order: {:?}", shop.loaded());
}

#[test]
fn on_a_short_budget_one_groups_missing_key_goes_before_anothers_backlog() {
    let (redis, shop) = (Redis::start(), Shop::with_items(200));
    keys_of("bulk", 200).iter().for_each(|key| redis.call(&["SET", key, "{}", "EX", "190"]));
    let config = shop.config(&redis.config()).origin("shop", "max_requests_per_second: 2");
    let config = config.group("bulk", 1..=200, "format: plain, batch_size: 1, confirm_after: 5m");
    let project = config.group("item", [1], "confirm_after: 5m").project();
    let _service = project.run();
    wait_for_version(&mut redis.client(), &["item:1"], 1);

    redis.call::<()>(&["DEL", "item:1"]);
    let before = shop.requests_of("bulk").len();
    wait_for_version(&mut redis.client(), &["item:1"], 1);
    assert!(shop.requests_of("bulk").len() - before <= 6);
}
