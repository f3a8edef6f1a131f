//! A group with no `ttl` follows the app's, whatever it is.

use super::site::*;
use crate::support::*;

#[test]
fn a_ttl_of_two_seconds_never_lapses_and_costs_one_request_a_period() {
    let site = Site::new("ids: [1, 2, 3]", page("GET KEY; SET KEY v EX 2", 200));
    let service = site.project.run();
    service.wait_for_keys("fresh", 3);
    let (before, start) = (site.app.count(), now_ms());
    assert_no_lapse(&site.redis, &keys_of("k", 3), seconds(6.0), 666);
    assert!(site.app.count() - before <= 3 * (1 + (now_ms() - start) as usize / 1300), "{}", site.app.count());
}

#[test]
fn a_ttl_of_a_day_is_left_alone_and_is_what_the_metrics_and_the_page_show() {
    let site = Site::new("", page("GET KEY; SET KEY v EX 86400", 200));
    let service = site.project.run();
    service.wait_for_refreshes("written", 2);
    throughout(seconds(13.0), || assert_eq!(site.app.count(), 2));
    let hours = |name| (service.metric(name, &[]) / 3600.0).round();
    assert_eq!((hours("keepwarm_ttl_seconds"), hours("keepwarm_refresh_ahead_seconds")), (24.0, 8.0));
    let status: serde_json::Value = serde_json::from_str(&service.get("/api/status").1).unwrap();
    assert_eq!(status["groups"][0]["time_left"][19], 1);
    assert!(status["groups"][0]["ttl"].as_i64().unwrap() > 86_000_000);
}

#[test]
fn the_groups_ttl_brings_a_reload_forward_and_leaves_the_key_the_apps_ttl() {
    let site = Site::new("ttl: 2s", page("GET KEY; SET KEY v EX 86400", 200));
    let service = site.project.run();
    service.wait_for_refreshes("written", 4);
    assert!(site.redis.call::<i64>(&["TTL", "k:7"]) > 86_000);
}

#[test]
fn refresh_ahead_needs_no_ttl() {
    let site = Site::new("refresh_ahead: 5m", page("GET KEY; SET KEY v EX 86400", 200));
    site.warm().expect(0);
    assert_says(&site.project.keepwarm(&["explain", "k:7"]).text(), "due       in 23h 5");
}

#[test]
fn while_the_app_fails_its_last_value_stays_for_one_more_of_its_lifetimes() {
    let site = Site::new("", page("GET KEY; SET KEY v EX 8", 200));
    let service = site.project.run();
    service.wait_for_refreshes("written", 2);
    site.serve(page("GET KEY", 500));
    service.wait_for_keys("stale", 1);
    assert!((1..=8000).contains(&site.redis.call::<i64>(&["PTTL", "k:7"])));
    service.wait_for_keys("missing", 1);
}

#[test]
fn a_cutover_rebuilds_the_key_within_the_budget() {
    let site = Site::new("", page("GET KEY; SET KEY before EX 600", 200));
    let cutover = chrono::Utc::now() + seconds(4.0);
    let at = cutover.format("%Y-%m-%dT%H:%M:%SZ");
    site.configure("max_requests_per_second: 5", &format!("cutovers: ['{at}'], ids: [1, 2, 3, 4, 5, 6, 7, 8]"));
    let times = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let requests = times.clone();
    site.serve(move |cache, id| {
        requests.lock().unwrap().push(now_ms());
        let is_after = now_ms() / 1000 >= cutover.timestamp();
        page(if is_after { "GET KEY; SET KEY after EX 600" } else { "GET KEY; SET KEY before EX 600" }, 200)(cache, id)
    });
    let _service = site.project.run();
    wait_until("the new values", || keys_of("k", 8).iter().all(|key| site.redis.get(key).as_deref() == Some("after")));
    assert!(burst(&times.lock().unwrap(), 5.0) <= 5.0 + 4.0);
}
