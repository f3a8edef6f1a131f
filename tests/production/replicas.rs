//! Identical replicas, and shards.

use crate::support::*;

#[test]
fn three_replicas_load_each_key_once_a_period_and_one_can_do_it_alone() {
    let (redis, shop) = (Redis::start(), Shop::with_items(600));
    let fields = "ttl: 4s, refresh_ahead: 2s, jitter: 0%, lease: 1s, confirm_after: 100ms, batch_size: 50";
    let config = shop.config(&redis.config()).group("item", 1..=300, fields);
    let project = config.group("bare", 301..=600, &format!("format: plain, {fields}")).project();
    let keys = [&keys_of("item", 300), &keys_of("bare", 600)[300..]].concat();
    let mut replicas = [project.run(), project.run(), project.run()];

    // Each key's clock starts at a load of its own, so that no period is counted in part.
    const PERIODS: usize = 6;
    let all_loaded = |times| {
        wait_until("every key to be loaded again", || {
            std::thread::sleep(seconds(0.05));
            shop.loads().values().filter(|&&loads| loads >= times).count() == keys.len()
        });
    };
    all_loaded(2 + PERIODS);
    let spans: Vec<i64> = shop.load_times().values().map(|times| times[1 + PERIODS] - times[1]).collect();
    let per_period = (2000 * PERIODS * spans.len()) as f64 / spans.iter().sum::<i64>() as f64;
    println!("{per_period:.3} loads per key and period");
    assert!(per_period <= 1.05, "{per_period:.3} loads per key and period");

    // They die in the middle of loads, with locks in hand.
    shop.hold();
    shop.wait_for_a_held_load();
    replicas.sort_by_cached_key(|replica| replica.refreshes("written"));
    replicas[1..].iter_mut().for_each(|replica| replica.process.kill());
    shop.release();
    assert_no_lapse(&redis, &keys, seconds(6.0), 1000);
}

#[test]
fn shards_split_a_list_evenly_with_no_gap() {
    let (redis, shop) = (Redis::start(), Shop::with_items(900));
    let config = shop.config(&redis.config()).group("item", 1..=900, "confirm_after: 5m");
    let project = config.project();

    let mut total = 0;
    for shard in ["0/3", "1/3", "2/3"] {
        let service = project.run_with(&["--shard", shard]);
        let fresh = wait_for("the shard's keys", || {
            let fresh = service.keys("fresh");
            (fresh > 0 && fresh == service.metric("keepwarm_keys", &[]) as usize).then_some(fresh)
        });
        assert!((240..=360).contains(&fresh), "shard {shard} has {fresh} keys");
        total += fresh;
        assert_eq!(shop.loaded().len(), total, "shard {shard} loaded keys that are not its own");
    }
    assert_eq!((total, shop.loads().len()), (900, 900));
    project.keepwarm(&["run", "--shard", "4/3"]).expect(2);
}

#[test]
fn old_and_new_shards_can_overlap_while_their_number_changes() {
    let (redis, shop) = (Redis::start(), Shop::with_items(300));
    let project = shop.config(&redis.config()).group("item", 1..=300, "ttl: 4s, refresh_ahead: 2s").project();
    let start = |shard| project.run_with(&["--shard", shard]);
    let keys = keys_of("item", 300);
    let old = ["0/2", "1/2"].map(start);
    wait_for_version(&mut redis.client(), &keys, 1);

    let _new = ["0/3", "1/3", "2/3"].map(start);
    assert_no_lapse(&redis, &keys, seconds(3.0), 2000);
    old.iter().for_each(|service| service.process.signal("TERM"));
    assert_no_lapse(&redis, &keys, seconds(4.5), 2000);

    let gaps = |times: Vec<i64>| (2..times.len()).map(move |n| times[n] - times[n - 1]);
    let shortest = shop.load_times().into_values().flat_map(gaps).min().unwrap();
    assert!(shortest > 500, "a key was loaded twice within {shortest} ms");
}
