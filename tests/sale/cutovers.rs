//! Windows and cutovers. A price that changes "at midnight" is a query that looks at the clock.

use std::time::Duration;

use super::{Sale, instant, lines, listed};
use crate::support::{MockNacos, keys_of, now_ms, stamp, throughout, version, wait_until};

/// Time for a service to start and warm a few keys.
const SOON: i64 = 4000;

fn wait_for_instant(millis: i64) {
    wait_until("the time to come", || now_ms() >= millis);
}

/// Group fields with a cutover at `midnight`, and version 2 from `change` on.
fn flipping(midnight: i64, change: i64) -> String {
    format!(
        "cutovers: ['{}'], query: \"SELECT id, loaded(id, CASE WHEN now() >= '{}' THEN 2 ELSE 1 END) AS version \
         FROM items WHERE id IN ({{ids}}) AND (SELECT request('p'))\"",
        instant(midnight),
        instant(change),
    )
}

#[test]
fn a_window_opens_and_closes_by_itself() {
    let sale = Sale::new(2);
    sale.project.write("sale", "2");
    // The first wait is long enough to go through the scheduler, and the second is not.
    let from = now_ms() + 2 * SOON;
    let service = sale.run(&format!(
        "ids: [1], lists: [{{file: sale, from: '{}', until: '{}'}}]",
        instant(from),
        instant(from + SOON)
    ));
    sale.wait_for_version(2, 1);
    assert!(sale.shop.load_times()[&2][0] >= from, "it was loaded before its window");
    wait_until("the window to close", || listed(&service) == 1 && now_ms() >= from + SOON);
    assert_eq!(sale.version(2), Some(1));
}

#[test]
fn every_key_takes_the_new_price_at_the_cutover_and_none_before() {
    for format in ["envelope", "plain"] {
        let sale = Sale::new(2000);
        sale.project.write("sale", lines(1..=2000));
        let midnight = now_ms() + SOON;
        let service = sale.run(&format!("format: {format}, lists: [{{file: sale}}], {}", flipping(midnight, midnight)));
        let keys = keys_of("p", 2000);
        wait_until("the new price", || {
            let values: Vec<Option<String>> = redis::cmd("MGET").arg(&keys).query(&mut sale.redis.connect()).unwrap();
            let is_early = now_ms() < midnight;
            values.into_iter().fold(true, |all_new, value| {
                let expiry = value.as_deref().and_then(|value| stamp(value, "expire_at"));
                let is_new = version(value) == Some(2);
                assert!(if is_new { !is_early } else { expiry.is_none_or(|expiry| expiry <= midnight) });
                all_new & is_new
            })
        });
        service.wait_for_keys("fresh", 2000);
        wait_until("the confirmation", || service.metric("keepwarm_unconfirmed_keys", &[]) == 0.0);
        let lag = service.metric("keepwarm_cutover_flip_lag_seconds", &[]);
        assert!(lag > 0.0 && lag * 1000.0 < (now_ms() - midnight) as f64, "{lag}");
        let loads = sale.shop.load_times();
        assert!(
            loads.values().all(|times| times.iter().filter(|&&time| time < midnight).count() <= 2),
            "loaded in a loop"
        );
        assert!(loads.values().all(|times| times.iter().filter(|&&time| time >= midnight).count() == 2));
    }
}

#[test]
fn a_price_job_that_commits_a_second_late_is_caught_by_the_confirmation() {
    let sale = Sale::new(1);
    let midnight = now_ms() + SOON;
    let _service = sale.run(&format!("ids: [1], {}", flipping(midnight, midnight + 1000)));
    sale.wait_for_version(1, 2);
}

#[test]
fn a_load_that_straddles_the_cutover_does_not_count_as_after_it() {
    for format in ["envelope", "plain"] {
        let sale = Sale::new(1);
        sale.shop.hold();
        let midnight = now_ms() + SOON;
        // No confirmation comes in time to hide a mistake.
        let _service =
            sale.run(&format!("ids: [1], format: {format}, confirm_after: 5m, {}", flipping(midnight, midnight)));
        sale.shop.wait_for_a_held_load();
        wait_for_instant(midnight + 200);
        sale.shop.release();
        sale.wait_for_version(1, 2);
    }
}

#[test]
fn a_replica_that_starts_after_a_cutover_catches_up_even_on_the_sale_that_has_just_ended() {
    let (sale, nacos) = (Sale::new(3), MockNacos::start("3"));
    sale.project.write("sale", "2");
    let (midnight, url) = (now_ms() + SOON, nacos.url());
    let until = format!("until: '{}'", instant(midnight));
    sale.configure(&format!(
        "ids: [1], format: plain, confirm_after: 100ms, {}, \
         lists: [{{file: sale, {until}}}, {{nacos: {{url: '{url}', data_id: hot}}, {until}}}]",
        flipping(midnight, midnight),
    ));
    sale.project.keepwarm(&["warm"]).expect(0);
    wait_for_instant(midnight);
    // Nacos takes longer to answer than the file's id takes to be confirmed.
    let slow = nacos.state();
    let service = sale.project.run();
    wait_until("the file's id to be confirmed", || {
        sale.shop.load_times()[&2].iter().filter(|&&time| time >= midnight).count() >= 2
    });
    wait_for_instant(now_ms() + 300);
    drop(slow);
    (1..=3).for_each(|id| sale.wait_for_version(id, 2));
    wait_until("the sale's ids to leave", || listed(&service) == 1);
}

#[test]
fn ids_whose_window_ends_at_a_cutover_stay_until_the_price_after_it_is_confirmed() {
    let sale = Sale::new(1);
    sale.project.write("sale", "1");
    let midnight = now_ms() + SOON;
    let service = sale.run(&format!(
        "lists: [{{file: sale, until: '{}'}}], {}",
        instant(midnight),
        flipping(midnight, midnight + 1000)
    ));
    sale.wait_for_version(1, 2);
    wait_until("the id to leave", || listed(&service) == 0);
}

#[test]
fn a_cron_cutover_comes_again_and_again_and_each_load_is_one_replicas() {
    let sale = Sale::new(1);
    let config = sale.config("ids: [1], confirm_after: 300ms, cutovers: ['0/3 * * * * ?']").text();
    sale.project.configure(&format!("timezone: Asia/Kathmandu\n{config}"));
    let _replicas = [sale.project.run(), sale.project.run()];
    for price in 2..=3 {
        sale.shop.set_version(price);
        sale.wait_for_version(1, price);
        assert_eq!(stamp(&sale.redis.get("p:1").unwrap(), "expire_at").unwrap() % 3000, 0);
    }
    throughout(Duration::from_secs(3), || {
        // A load and its confirmations after 0.3, 0.9 and 2.1 s, and one more if an earlier load straddled the cutover.
        let times = &sale.shop.load_times()[&1];
        assert!(times.chunk_by(|a, b| a / 3000 == b / 3000).all(|loads| loads.len() <= 5), "{times:?}");
    });
}
