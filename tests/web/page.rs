use super::{browser::Browser, *};

#[test]
fn the_page_follows_the_service_keeps_text_as_text_and_goes_red_when_it_hangs() {
    const MARKUP: &str = "<img src=x onerror=alert(1)><b id=injected>";
    let shop = Shop::new("3s", "");
    let service = shop.project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict.warm", "3 of 3 keys warm");
    browser.wait_for("details dl", "/s");
    browser.wait_for("details dl", "expiries prevented");
    browser.wait_for("details .entries", "hot.txt");
    assert_eq!(browser.count(".bars i"), 20);

    shop.project.configure(&shop.config.replace("select: /data", &format!("select: '/{MARKUP}'")));
    shop.project.write("hot.txt", format!("1\n2\n3\n<i>{}</i>\n", "x".repeat(300)));
    browser.wait_for("#verdict.failing", "<img src=x");
    browser.wait_for("#parts .failing", "Origins");
    browser.wait_for("details", "<img src=x");
    browser.wait_for("details .entries", "<i>xxx");
    assert_eq!(browser.count("main img, #injected, code *"), 0);
    browser.look(360, true);
    assert_eq!(browser.eval("document.documentElement.scrollWidth"), 360);

    shop.project.configure(&shop.config);
    shop.project.write("hot.txt", "1\n2\n3\n");
    browser.wait_for("#verdict.warm", "All warm");
    service.process.signal("STOP");
    browser.wait_for("#verdict.failing", "keepwarm is not answering");
    assert_eq!(browser.count("#report.outdated"), 1);
    service.process.signal("CONT");
    browser.wait_for("#verdict.warm", "All warm");
    assert_eq!(browser.complaints, [] as [Value; 0]);

    let refused = browser.eval("try { document.body.innerHTML = '<p>' } catch (error) { error.name }");
    assert_eq!(refused, "TypeError", "the Content-Security-Policy is not in force");
}

#[test]
fn among_a_thousand_groups_the_faulty_one_comes_first_and_any_can_be_found() {
    let group = |n| format!("  g{n}: {{key: 'g{n}:{{id}}', {FROM_API}, ttl: 1h, ids: [1]}}\n");
    let shop = Shop::new("1h", &(1..1000).map(group).collect::<String>());
    shop.project.configure(&shop.config.replace("shop: {url", "shop: {max_requests_per_second: 5000, url"));
    shop.redis.call::<()>(&["HSET", "g900:1", "field", "value"]);
    let service = shop.project.run();
    let mut browser = Browser::open(&service);
    browser.wait_for("#verdict", "1,001 of 1,002 keys warm, in 1,000 groups");
    browser.wait_for("details", "g900");
    assert_eq!(browser.count("details"), 50);
    browser.eval("document.querySelector('#more').click()");
    browser.wait_for("#shown", "Showing 100 of");

    browser.filter("G77:");
    browser.wait_for("#shown", "Showing 1 of");
    browser.wait_for("details[open]", "least time left");
}
