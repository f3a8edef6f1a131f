//! `check`, `status` and `warm --dry-run`: is everything warm, and will it be?

use serde_json::{Value, json};

use super::{Sale, assert_says, instant, lines};
use crate::support::{MockNacos, free_port, now_ms};

const HOUR: i64 = 3_600_000;

fn status(sale: &Sale, args: &[&str], code: i32) -> Value {
    serde_json::from_str(&sale.project.keepwarm(&[&["status", "--json"], args].concat()).expect(code).stdout).unwrap()
}

#[test]
fn the_evening_goes_from_check_to_all_warm() {
    let (sale, nacos) = (Sale::new(1000), MockNacos::start("1"));
    sale.project.write("sale.csv", format!("sku\n{}5000\n", lines(1..=1000)));
    sale.configure(&format!(
        "ttl: 3h, confirm_after: 100ms, lists: [{{file: sale.csv, column: sku, from: '{}'}}, {{nacos: {{url: '{}', data_id: hot}}}}]",
        instant(now_ms() + HOUR),
        nacos.url(),
    ));
    let (run, midnight) = (|args: &[&str]| sale.project.keepwarm(args), instant(now_ms() + 2 * HOUR));
    assert_says(&run(&["check"]).expect(0).text(), "p: 1001 keys, and 1 remote list not read");
    assert_eq!(nacos.requests(""), 0);

    let dry_run = run(&["warm", "--dry-run", "--at", &midnight]).expect(0).text();
    assert_says(&dry_run, "would load 1001 of 1001 keys, in about 6 origin requests");
    assert_says(&dry_run, "no row: 5000");
    assert_eq!(status(&sale, &["--at", &midnight], 1)["groups"][0]["keys"]["missing"], 1001);
    assert_eq!(sale.redis.stat("rdb_changes_since_last_save"), 0.0, "something was written");
    assert_says(&run(&["check", "--connect"]).expect(0).text(), "no row: 5000");

    run(&["warm"]).expect(0);
    let now = run(&["status"]).expect(0).text();
    assert_says(&now, "All warm: 1 key.");
    assert_says(&now, "list sale.csv (1001 ids) opens in 5");
    assert_says(&run(&["status", "--at", &midnight]).expect(1).text(), "Not warm: 1000 of 1001 keys.");
    run(&["warm", "--at", &midnight]).expect(0);
    let then = run(&["status", "--at", &midnight]).expect(0).text();
    assert_says(&then, "no row: 5000");
    assert_says(&then, "All warm: 1001 keys.");
    assert_says(&run(&["status", "--at", "tonight"]).expect(2).text(), "--at");
}

#[test]
fn status_as_json_names_every_id_that_has_no_row() {
    let sale = Sale::new(1);
    sale.project.write("ids", lines(1..=100));
    sale.configure("confirm_after: 100ms, lists: [{file: ids}]");
    sale.project.keepwarm(&["warm"]).expect(0);
    let no_row: Vec<String> = (2..=100).map(|id| id.to_string()).collect();
    assert_eq!(status(&sale, &[], 0)["groups"][0]["examples"]["not_found"], json!(no_row));
    assert_says(&sale.project.keepwarm(&["status"]).stdout, "20, 21 and 79 more");
}

#[test]
fn a_bad_id_fails_check_and_status_by_row_and_the_rest_is_warmed() {
    let sale = Sale::new(2);
    sale.project.write("sale.csv", "sku,name\n1,Kettle\n1.23457E+18,Wok\n2,Teapot\n");
    let service = sale.run("lists: [{file: sale.csv, column: sku}]");
    service.wait_for_keys("fresh", 2);
    assert_eq!(service.metric("keepwarm_list_bad_ids", &[]), 1.0);
    for command in ["check", "status"] {
        assert_says(&sale.project.keepwarm(&[command]).expect(1).stderr, "list sale.csv: row 3: \"1.23457E+18\"");
    }
}

#[test]
fn a_list_that_cannot_be_read_is_never_green() {
    let sale = Sale::new(1);
    sale.configure(&format!("lists: [{{http: 'http://u:hunter2@127.0.0.1:{}/hot?key=hunter2'}}]", free_port()));
    for command in [&["status"][..], &["warm"], &["warm", "--dry-run"], &["check", "--connect"]] {
        let text = sale.project.keepwarm(command).expect(1).text();
        assert_says(&text, "cannot connect");
        assert!(!text.contains("hunter2") && !text.contains("All warm") && !text.contains("ok: 0 keys"), "{text}");
    }
    sale.configure("lists: [{file: typo.csv}]");
    for command in ["check", "status", "warm", "run"] {
        assert_says(&sale.project.keepwarm(&[command]).expect(2).stderr, "list typo.csv: the file does not exist");
    }
}

#[test]
fn the_deleted_file_of_a_sale_that_is_over_does_not_stop_a_start() {
    let sale = Sale::new(1);
    let _service = sale.run(&format!("ids: [1], lists: [{{file: gone.csv, until: '{}'}}]", instant(now_ms() - HOUR)));
    sale.wait_for_version(1, 1);
    assert_says(&sale.project.keepwarm(&["check"]).expect(1).stderr, "list gone.csv");
}

#[test]
fn a_list_that_is_too_much_for_the_budget_or_for_redis_is_warned_of() {
    let sale = Sale::new(5000);
    sale.project.write("ids", lines(1..=5000));
    let configure = |fields: &str| {
        let query = "query: \"SELECT id, repeat('x', 2000) AS text FROM items WHERE id IN ({ids})\"";
        let config = sale.config(&format!("{query}, lists: [{{file: ids}}], {fields}"));
        sale.project.configure(&config.origin("shop", "max_requests_per_second: 2").text());
    };
    let warnings = || {
        [&["status"][..], &["warm", "--dry-run"], &["check", "--connect"]]
            .map(|args| sale.project.keepwarm(args).stderr)
    };
    configure("ttl: 10m");
    sale.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "16mb"]);
    assert!(warnings().iter().all(|text| !text.contains("warning:")), "{:?}", warnings());

    configure("ttl: 3s");
    sale.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "8mb"]);
    for text in warnings() {
        assert_says(&text, "cannot be refreshed within the budget of origin shop");
    }
    // `status` asks no origin, so it learns the size of a value from those in Redis.
    sale.project.keepwarm(&["warm", "p", "1"]).expect(0);
    for text in warnings() {
        assert_says(&text, "will not fit under Redis's maxmemory");
    }
}
