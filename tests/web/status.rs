use std::time::Duration;

use super::*;
use crate::support::{throughout, wait_until};

#[test]
fn the_verdict_says_whether_the_origin_or_redis_is_at_fault_and_recovers() {
    let mut shop = Shop::new("2s", "");
    let service = shop.project.run();
    assert_eq!(wait_for_green(&service)["groups"][0]["keys"]["fresh"], 3);

    shop.api.always(Answer::new(503, &[], ""));
    let problem = wait_for_problem(&service, "failing", "origin_failing");
    assert!(problem["detail"].as_str().unwrap().starts_with("origin shop: HTTP 503"), "{problem}");
    shop.api.answer_with(products);
    wait_for_green(&service);

    shop.redis.stop();
    assert_eq!(wait_for_problem(&service, "failing", "redis_down")["part"], "redis");
    assert_eq!(status(&service)["groups"][0]["level"], "failing");
    shop.redis.restart();
    wait_for_green(&service);
}

#[test]
fn warm_keys_do_not_hide_a_pause_a_refused_config_or_a_faulty_list() {
    let shop = Shop::new("10m", "");
    let service = shop.project.run();
    wait_for_green(&service);

    shop.project.keepwarm(&["pause"]).expect(0);
    wait_for_problem(&service, "attention", "paused");
    shop.project.keepwarm(&["resume"]).expect(0);

    shop.project.write("hot.txt", "1\n2\n3\nno:id\n");
    wait_for_problem(&service, "attention", "bad_ids");
    shop.project.write("hot.txt", "1\n2\n3\n");
    wait_for_green(&service);

    shop.project.configure(&shop.config.replace("ttl:", "tll:"));
    wait_for_problem(&service, "attention", "config_refused");

    let lists = Api::start(|_| Answer::new(500, &[], ""));
    shop.project.configure(&shop.config.replace("hot.txt}", &format!("hot.txt}}, {{http: '{}'}}", lists.url())));
    wait_for_problem(&service, "failing", "list_never_loaded");
}

#[test]
fn an_app_that_always_has_some_key_deleted_raises_no_alarm() {
    let shop = Shop::new("10m", "");
    shop.project.write("hot.txt", (0..2000).map(|id| format!("{id}\n")).collect::<String>());
    // Loads take long enough that some key is missing at every moment.
    shop.api.answer_with(|request| {
        std::thread::sleep(Duration::from_millis(300));
        products(request)
    });
    let service = shop.project.run();
    wait_for_green(&service);
    let (mut ids, mut seen_cold) = (0.., false);
    throughout(Duration::from_secs(8), || {
        shop.redis.call::<()>(&["DEL", &format!("product:{}", ids.next().unwrap())]);
        let status = status(&service);
        seen_cold |= status["level"] == "warming";
        assert!(status["level"] == "warm" || status["level"] == "warming", "{status}");
        assert_eq!(status["groups"][0]["overdue"], 0);
    });
    assert!(seen_cold);
}

#[test]
fn keys_that_stay_cold_with_no_error_become_overdue() {
    let shop = Shop::new("10m", "");
    let slow = shop.config.replace("shop: {url", "shop: {timeout: 2m, url");
    shop.project.configure(&slow);
    let service = shop.project.run();
    wait_for_green(&service);
    shop.api.always(Answer::Hanging(Vec::new()));
    shop.redis.call::<()>(&["DEL", "product:2"]);
    assert_eq!(wait_for_problem(&service, "failing", "cold")["summary"], "1 key is missing");
    wait_until("the metric", || service.metric("keepwarm_overdue_keys", &[]) == 1.0);
}

#[test]
fn keys_that_redis_will_not_show_are_unknown_and_redis_is_blamed() {
    let shop = Shop::new("10m", "");
    let service = shop.project.run();
    wait_for_green(&service);
    shop.redis.call::<()>(&["ACL", "SETUSER", "default", "resetkeys", "~keepwarm:*"]);
    assert_eq!(wait_for_problem(&service, "failing", "redis_refuses")["part"], "redis");
    wait_until("the metric", || service.metric("keepwarm_unknown_keys", &[]) == 3.0);
}
