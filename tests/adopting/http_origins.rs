//! The service on an HTTP origin.

use super::*;
use crate::support::{Project, throughout, wait_until};

const KEYS: usize = 60;

fn ids(count: usize, width: usize) -> String {
    (0..count).map(|n| format!("1{n:0width$}")).collect::<Vec<_>>().join(", ")
}

/// How many requests arrive in one lifetime.
fn requests_while(api: &Api, check: impl FnMut()) -> usize {
    let before = api.count();
    throughout(LIFETIME, check);
    api.count() - before
}

#[test]
fn each_kind_of_failure_leaves_the_old_value_and_lowers_the_request_rate() {
    let run = |name: &str, failure: Answer| {
        let (redis, api) = (Redis::start(), Api::start(answer_item));
        let origin = format!("url: '{}', timeout: 1s, max_body: 1000, headers: {{X-Api-Key: hunter2}}", api.url());
        let fields = format!(
            "format: plain, path: '/items/{{id}}', select: /data, expect: {{/code: 0}}, ttl: 3s, max_stale: 1h, ids: [{}]",
            ids(KEYS, 2)
        );
        let project = Project::new(&config(&redis, &origin, &fields));
        let service = project.run();
        service.wait_for_keys("fresh", KEYS);
        let healthy = requests_while(&api, || ());

        api.always(failure);
        service.wait_for_keys("stale", KEYS);
        let failing = requests_while(&api, || assert_eq!(redis.get("item:100"), Some(item("100")), "{name}"));
        for id in ids(KEYS, 2).split(", ") {
            assert_eq!(redis.get(&format!("item:{id}")), Some(item(id)), "{name}");
        }
        println!("{name}: {healthy} requests in a healthy lifetime, {failing} in a failing one");
        assert!(failing < healthy / 2, "{name}: {failing} requests, against {healthy}");
        assert!(!service.log().contains("hunter2") && !service.log().contains("19.90"));

        api.answer_with(answer_item);
        service.wait_for_keys("fresh", KEYS);
    };
    std::thread::scope(|scope| {
        for (name, failure) in Answer::failures(1000) {
            scope.spawn(move || run(name, failure));
        }
    });
}

#[test]
fn nothing_is_asked_until_retry_after_has_passed() {
    let (redis, api) = (Redis::start(), Api::start(|_| Answer::new(429, &["Retry-After: 6"], "")));
    let fields = "format: plain, path: '/items/{id}', select: /data, ttl: 3s, ids: [1]";
    let project = Project::new(&config(&redis, &format!("url: '{}'", api.url()), fields));
    let started = std::time::Instant::now();
    let service = project.run();
    wait_until("the refusal", || service.metric("keepwarm_origin_requests_total", &["outcome=\"throttled\""]) > 0.0);
    api.answer_with(answer_item);
    service.wait_for_keys("fresh", 1);
    assert!(started.elapsed() >= Duration::from_secs(6));
}

#[test]
fn ids_that_always_fail_do_not_hold_up_the_others() {
    let api =
        Api::start(
            |request| if request.ids()[0].starts_with("10") { Answer::new(500, &[], "") } else { answer_item(request) },
        );
    let redis = Redis::start();
    let fields = format!("format: plain, path: '/items/{{id}}', select: /data, ttl: 3s, ids: [{}]", ids(40, 2));
    let project = Project::new(&config(&redis, &format!("url: '{}'", api.url()), &fields));
    let service = project.run();
    service.wait_for_keys("fresh", 30);
    throughout(3 * LIFETIME, || assert_eq!(service.keys("fresh"), 30));
}

#[test]
fn long_ids_are_batched_into_urls_that_fit() {
    let api = Api::start(|request| {
        let known = request.ids().into_iter().filter(|id| !id.ends_with("000"));
        Answer::json(format!("[{}]", known.map(item).collect::<Vec<_>>().join(",")))
    });
    let redis = Redis::start();
    let fields =
        format!("format: envelope, path: '/items?ids={{ids}}', ttl: 1h, confirm_after: 50ms, ids: [{}]", ids(3000, 18));
    Project::new(&config(&redis, &format!("url: '{}'", api.url()), &fields)).keepwarm(&["warm"]).expect(0);
    assert!(redis.get("item:1000000000000002999").unwrap().ends_with(&format!("{}}}", item("1000000000000002999"))));
    assert!(redis.get("item:1000000000000002000").unwrap().ends_with(r#""data":null}"#));
    assert!(api.requests().iter().all(|request| request.target.len() < 7000));
    assert!(api.count() < 50, "{} requests", api.count());
}

#[test]
fn an_api_that_loses_every_id_does_not_empty_the_cache() {
    let (redis, api) = (Redis::start(), Api::start(answer_item));
    let fields =
        format!("format: plain, path: '/items/{{id}}', select: /data, ttl: 3s, max_stale: 1h, ids: [{}]", ids(40, 2));
    let project = Project::new(&config(&redis, &format!("url: '{}'", api.url()), &fields));
    let service = project.run();
    service.wait_for_keys("fresh", 40);
    api.always(Answer::new(404, &[], ""));
    service.wait_for_keys("stale", 40);
    throughout(2 * LIFETIME, || assert_eq!(service.keys("stale"), 40));
}
