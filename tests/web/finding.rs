//! Finding one key, or the group at fault, among many groups.

use super::{browser::Browser, *};
use crate::support::assert_says;

fn shop_of_200_groups() -> Shop {
    let group = |n| format!("  g{n}: {{key: 'g{n}:{{id}}', {FROM_API}, ttl: 1h, ids: [sku{n}]}}\n");
    let shop = Shop::new("1h, exclude: [{file: recalled.txt}]", &(1..200).map(group).collect::<String>());
    shop.project.write("recalled.txt", "2\n");
    shop.project.configure(&shop.config.replace("shop: {url", "shop: {max_requests_per_second: 5000, url"));
    shop
}

#[test]
fn with_200_groups_the_page_fetches_little_finds_a_key_or_an_id_and_opens_a_group_that_starts_to_fail() {
    let shop = shop_of_200_groups();
    let service = shop.project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict.warm", "201 of 201 keys warm, in 200 groups");
    browser.wait_for("details[open]", "least time left");
    browser.eval("performance.clearResourceTimings()");
    let fetches = "performance.getEntriesByType('resource').map((it) => [it.startTime, it.transferSize])";
    let fetches: Vec<[f64; 2]> = wait_for("five fetches", || {
        serde_json::from_value(browser.eval(fetches)).ok().filter(|all: &Vec<_>| all.len() >= 5)
    });
    let rate = fetches[..4].iter().map(|[_, bytes]| bytes).sum::<f64>() * 1000.0 / (fetches[4][0] - fetches[0][0]);
    println!("{rate:.0} bytes a second; /api/status has {}", service.get("/api/status").1.len());
    assert!((100.0..9900.0).contains(&rate), "{rate} bytes a second");

    for (pasted, found) in [
        (" g177:sku177 ", "g177:sku177 is listed"),
        ("sku150", "g150:sku150 is listed"),
        ("g177:other", "g177:other fits this group, but is in no list"),
        ("product:2", "product:2 is excluded"),
    ] {
        browser.filter(pasted);
        browser.wait_for("details[open] .found", found);
    }
    browser.filter("nothing like it");
    browser.wait_for("#shown", "no list has this id");

    // It is on the screen, and closed, before it fails.
    browser.filter("");
    browser.wait_for("#shown", "Showing 50 of");
    assert_says(&browser.text("#groups"), "g30:{id}");
    shop.redis.call::<()>(&["SET", "g30:sku30", "not an envelope"]);
    browser.wait_for("details[open] .ids", "foreign: sku30");
    browser.wait_for("#problems .command", "keepwarm explain g30:sku30");
    browser.follow("#problems .next a");
    browser.wait_for("#runbook :target", "KeepwarmForeignKeys");
    assert_eq!(browser.complaints, [] as [Value; 0]);
}
