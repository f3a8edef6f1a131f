//! The page on the evening before a sale.

use super::browser::Browser;
use crate::support::*;

#[test]
fn a_coming_list_is_checked_and_the_top_of_the_page_says_ready_or_why_not() {
    let (redis, shop) = (Redis::start(), Shop::with_items(300));
    let from = chrono::DateTime::from_timestamp((now_ms() / 86_400_000 + 2) * 86_400, 0).unwrap();
    let list = format!("lists: [{{file: sale.txt, from: '{}'}}]", from.to_rfc3339());
    let config = |fields: &str| {
        let config =
            shop.config(&redis.config()).group("item", [1], "").group("sale", [0; 0], &format!("{list}, {fields}"));
        format!("timezone: Asia/Shanghai\n{}", config.text())
    };
    let project = Project::new(&config("query: 'SELECT id FROM sale_prices WHERE id IN ({ids})'"));
    project.write("sale.txt", (1..=500).map(|id| format!("{id}\n")).collect::<String>());
    let service = project.run();
    let mut browser = Browser::open(&service);
    browser.move_to("America/Lima");
    browser.wait_for("#verdict.attention h1", "The coming list sale.txt is not ready");
    browser.wait_for("#problems", "sale_prices");
    browser.wait_for("#groups details summary", "Attention");
    browser.wait_for("#problems .deadline", &format!("{} 08:00 Asia/Shanghai (your time:", from.format("%Y-%m-%d")));
    browser.wait_for("#problems .deadline", "19:00 America/Lima");
    assert_eq!(service.metric("keepwarm_problem_level", &[r#"kind="list_not_ready""#, r#"subject="sale.txt""#]), 2.0);
    assert_eq!(service.metric("keepwarm_problem_level", &[r#"kind="origin_failing""#]), 0.0);

    project.configure(&config(""));
    browser.wait_for("#verdict.attention", "No row for 200 of its 500 ids: 301, 302,");
    let all = browser.eval("document.querySelector('#problems a[href^=api]').getAttribute('href')");
    assert_eq!(service.get(&format!("/{}", all.as_str().unwrap())).1.lines().count(), 200);

    shop.execute("INSERT INTO items SELECT generate_series(301, 499)");
    browser.wait_for("#verdict.warm .list_ready", "The coming list sale.txt is ready");
    browser.wait_for(".list_ready", "No row for 1 of its 500 ids: 500.");
    assert_eq!(redis.call::<Vec<String>>(&["KEYS", "sale:*"]), [""; 0]);
    assert_eq!(browser.complaints.len(), 0);
}

#[test]
fn ids_with_no_row_are_named_and_a_group_of_mostly_such_ids_is_not_green() {
    let (redis, shop) = (Redis::start(), Shop::with_items(60));
    let last_year = "cutovers: ['2020-11-11 00:00Z']";
    let configure = |last: u32, fields: &str| shop.config(&redis.config()).group("item", 1..=last, fields).text();
    let project = Project::new(&configure(100, last_year));
    let service = project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict.warm .past_date", "A cutover is already past");
    browser.wait_for(".past_date .deadline", "2020-11-1");
    browser.wait_for(".ids", "no row: 61, 62,");

    project.configure(&configure(200, ""));
    browser.wait_for("#verdict.attention h1", "140 listed ids have no row");
    browser.wait_for("summary .share", "60 of 200 warm, 140 no row");
    browser.wait_for(".ids", "and 120 more");
    browser.follow(".ids a");
    browser.wait_for("pre", &(61..=200).map(|id| format!("{id}\n")).collect::<String>());

    project.configure(&configure(200, "max_not_found: 100%"));
    super::wait_for_green(&service);
    assert_eq!(service.get("/api/no-row?group=other").0, 404);
}
