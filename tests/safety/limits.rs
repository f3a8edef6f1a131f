//! What anyone can ask for, and what an origin can send, is bounded.

use super::*;

fn records(redis: &Redis) -> usize {
    redis
        .call::<Vec<String>>(&["KEYS", "keepwarm:keys:*"])
        .iter()
        .map(|hash| redis.call::<usize>(&["HLEN", hash]))
        .sum()
}

#[test]
fn the_marker_and_the_record_of_a_made_up_id_live_at_most_twice_null_ttl() {
    let shop = Shop::with_items(1);
    for fields in ["format: envelope", "format: plain", "value: rows"] {
        let redis = Redis::start();
        let project = shop.config(&redis.config()).group("item", [1], &format!("null_ttl: 2s, {fields}")).project();
        let _service = project.run();
        request(&redis, (1000..1300).map(|id| format!("item:{id}")));
        wait_until("the markers", || records(&redis) == 301);
        assert!(redis.call::<i64>(&["PTTL", "item:1000"]) <= 4000);
        wait_until("the markers and their records to go", || (present(&redis, "item:*"), records(&redis)) == (1, 1));
    }
}

#[test]
fn made_up_ids_leave_a_bounded_number_of_markers_and_a_real_id_is_still_loaded() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [2], "confirm_after: 5m, null_ttl: 9m").project();
    let service = project.run();
    request(&redis, (1000..41_000).map(|id| format!("item:{id}")));
    service.wait_for_refreshes("not_found", 40_001);
    assert!(present(&redis, "item:*") < 25_000 && records(&redis) < 25_000, "{} records", records(&redis));
    request(&redis, ["item:1".into()]);
    wait_for_version(&mut redis.client(), &["item:1"], 1);
}

#[test]
fn large_values_are_loaded_a_few_at_a_time_from_the_first_batch_on() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1000));
    let query = "SELECT id, version, repeat('x', 200000) AS text FROM items WHERE id IN ({ids})";
    let project = shop.config(&redis.config()).group("item", 1..=1000, &format!("query: {query:?}")).project();
    let service = project.run();
    service.wait_for_keys("fresh", 1000);
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string(format!("/proc/{}/status", service.process.id())).unwrap();
        let peak: usize = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
        assert!(peak < 220 << 10, "{} MiB", peak >> 10);
    }
}

#[test]
fn a_batch_whose_reply_is_over_max_body_is_split() {
    let api = Api::start(|request| {
        Answer::json(
            request.ids().iter().map(|id| json!({"id": id, "text": "x".repeat(10_000)})).collect::<Value>().to_string(),
        )
    });
    let redis = Redis::start();
    api_project(&redis, &api, 1..=600, "max_body: 200KB", BATCHED).keepwarm(&["warm"]).expect(0);
    assert_eq!(present(&redis, "p:*"), 600);
}
