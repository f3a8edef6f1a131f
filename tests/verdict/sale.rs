//! Will it be warm then?

use std::time::Duration;

use super::*;
use crate::support::*;

fn in_hours(hours: f64) -> String {
    chrono::DateTime::from_timestamp(now_ms() / 1000 + (hours * 3600.0) as i64, 0).unwrap().to_rfc3339()
}

#[test]
fn an_emptied_list_has_one_verdict_everywhere() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [0; 0], "lists: [{file: hot.txt}]").project();
    project.write("hot.txt", "1\n");
    let service = project.run();
    service.wait_for_log("All warm");
    project.write("hot.txt", "");
    service.wait_for_log("No keys are listed now");
    assert_eq!(page(&service)["summary"], "No keys are listed now");
    assert_says(&project.keepwarm(&["status"]).expect(1).stdout, "No keys are listed now.");
    assert!(!project.keepwarm(&["warm"]).expect(0).text().contains("ok:"));
}

#[test]
fn at_says_whether_that_time_will_be_covered() {
    let (redis, shop, sale) = (Redis::start(), Shop::with_items(5), in_hours(6.0));
    let config = |ttl: &str, from: &str| {
        let fields = format!("ttl: {ttl}, confirm_after: 50ms, lists: [{{file: sale.txt, from: '{from}'}}]");
        shop.config(&redis.config()).group("item", [0; 0], &fields).text()
    };
    let project = Project::new(&config("30m", &in_hours(5.5)));
    project.write("sale.txt", lines(1..=5));
    let both = |code: i32, words: &str| {
        for command in ["warm", "status"] {
            let printed = project.keepwarm(&[command, "--at", &sale]).expect(code).text();
            assert_says(&printed, words);
            assert!(code == 0 || !(printed.contains("All warm") || printed.contains("ok:")), "{printed}");
        }
    };
    both(1, "will have expired by then, and no `keepwarm run` is keeping them");

    let service = project.run();
    service.wait_for_log("is ready");
    both(0, "will be covered");
    project.keepwarm(&["pause"]).expect(0);
    assert_says(&project.keepwarm(&["status", "--at", &sale]).expect(1).text(), "will not be covered");
    project.keepwarm(&["resume"]).expect(0);

    project.configure(&config("30m", &sale));
    both(1, "their list opens too late");

    project.configure(&config("30m", &in_hours(5.5)));
    service.process.signal("TERM");
    service.wait_for_log("stopped");
    both(1, "no `keepwarm run` is keeping them");

    project.configure(&config("8h", &sale));
    project.keepwarm(&["warm", "--force", "--at", &sale]).expect(0);
    both(0, "will be covered");
}

#[test]
fn a_list_that_is_not_ready_is_in_status_and_the_log_and_its_checks_keep_to_the_budget() {
    let (redis, shop, from) = (Redis::start(), Shop::with_items(3000), in_hours(24.0));
    let fields = format!("batch_size: 100, ttl: 1h, lists: [{{file: sale.txt, from: '{from}'}}]");
    let config = shop.config(&redis.config()).origin("shop", "max_requests_per_second: 2").group("item", [1], &fields);
    let project = config.project();
    project.write("sale.txt", lines(1..=5000));
    assert_says(&project.keepwarm(&["status"]).stderr, "The coming list sale.txt has not been checked");

    let service = project.run();
    let problem = wait_for_all_to_say(&project, &service, "The coming list sale.txt is not ready");
    assert_says(text(&problem, "detail"), "of a sample of 1667 of its 5000 ids");
    let requests = shop.requests();
    assert!(burst(&requests, 2.0) <= 3.0, "{requests:?}");
    project.write("sale.txt", lines(1..=4999));
    throughout(Duration::from_secs(3), || assert_eq!(shop.requests().len(), requests.len()));

    let command = shlex::split(text(&problem, "command")).unwrap();
    let arguments: Vec<&str> = command[1..].iter().map(String::as_str).collect();
    assert_says(&project.keepwarm(&arguments).expect(0).stdout, "no row");
}

#[test]
fn a_window_or_a_cutover_of_last_year_gets_a_remark_in_the_configs_zone() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let fields = "cutovers: ['2020-11-11 00:00'], lists: [{file: sale.txt, from: '2020-11-10', until: '2020-11-12'}]";
    let project = Project::new(&format!(
        "timezone: Asia/Shanghai\n{}",
        shop.config(&redis.config()).group("item", [1], fields).text()
    ));
    project.write("sale.txt", "2\n");
    let service = project.run();
    service.wait_for_log("All warm");
    for printed in
        [project.keepwarm(&["check"]).expect(0).stderr, project.keepwarm(&["status"]).expect(0).stderr, service.log()]
    {
        assert_says(&printed, "The window of list sale.txt is already past");
        assert_says(&printed, "ago, at 2020-11-11 00:00:00 +08:00");
    }
}
