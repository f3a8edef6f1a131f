//! `make screenshot`.

use std::path::Path;

use super::{browser::Browser, *};
use crate::support::{now_ms, wait_until};

#[test]
#[ignore = "writes docs/status.png"]
fn take_pictures_of_the_status_page() {
    let hours =
        |hours: i64| chrono::DateTime::from_timestamp((now_ms() / 3_600_000 + hours) * 3600, 0).unwrap().to_rfc3339();
    let stores = Api::start(|_| Answer::json(format!("{:?}", (1..=860).collect::<Vec<_>>())));
    let groups = format!(
        "  price: {{key: 'price:{{id}}', {FROM_API}, ttl: 20s, jitter: 30%, batch_size: 50, cutovers: ['{}'],
    lists: [{{name: best sellers, file: best.txt}}, {{file: sale.csv, from: '{}', until: '{}'}}]}}
  store: {{key: 'store:page:{{id}}', {FROM_API}, ttl: 10s, batch_size: 20, lists: [{{name: top stores, http: '{}'}}]}}",
        hours(4),
        hours(3),
        hours(28),
        stores.url()
    );
    let shop = Shop::new("30s, jitter: 40%, batch_size: 100", &groups);
    shop.project.configure(&format!("timezone: Asia/Shanghai\n{}", shop.config));
    for (file, ids) in [("hot.txt", 12_000), ("best.txt", 2400), ("sale.csv", 5000)] {
        shop.project.write(file, (1..=ids).map(|id| format!("{}\n", 100_000 + id)).collect::<String>());
    }
    let service = shop.project.run();
    let mut browser = Browser::open(&service);
    let views = |browser: &mut Browser, name: &str| {
        for (view, width, dark) in
            [("phone-dark", 390, true), ("phone", 390, false), ("dark", 1040, true), ("light", 1040, false)]
        {
            browser.look(width, dark);
            browser.photograph(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{view}.png")));
        }
    };

    // By then the keys have spread out.
    for rounds in [1.5, 2.6] {
        wait_until("reloads", || status(&service)["groups"][0]["refreshes"].as_f64() > Some(12_000.0 * rounds));
    }
    browser.wait_for("#verdict.warm", "All warm");
    browser.wait_for(".list_ready", "is ready");
    browser.photograph(Path::new("docs/status.png"));
    views(&mut browser, "healthy");

    shop.api.always(Answer::new(503, &[], ""));
    stores.always(Answer::new(502, &[], ""));
    browser.wait_for("#verdict.failing", "list is failing");
    browser.wait_for("#verdict.failing", "stale");
    views(&mut browser, "failing");
    browser.follow("#problems .next a");
    browser.wait_for("#runbook :target", "Keepwarm");
    views(&mut browser, "runbook");
}
