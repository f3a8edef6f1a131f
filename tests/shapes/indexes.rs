//! Tuples are looked up in a composite index, by both of its columns. SQLite's plan is tested beside `Query`.

use super::Music;
use crate::support::*;

/// The first column of the index is the same in half of its 40,000 rows.
fn warm_tuples(shop: &Music) {
    let rows = (0..40_000).map(|n| format!("('{}', {}, 5)", ["DE", "FR"][n % 2], n / 2));
    shop.database.execute(&format!(
        "CREATE TABLE stock (country VARCHAR(2), track INT, units INT, PRIMARY KEY (country, track));
         INSERT INTO stock VALUES {}; ANALYZE {} stock",
        rows.collect::<Vec<_>>().join(","),
        if shop.database.engine == Engine::MySql { "TABLE" } else { "" },
    ));
    let ids = (0..300).map(|id| id.to_string()).collect::<Vec<_>>().join(",");
    let ran = shop.warm(&format!(
        "key: 's:{{country}}:{{track}}', parts: {{country: [DE, FR], track: listed}}, ids: [{ids}], \
         query: 'SELECT * FROM stock WHERE (country, track) IN ({{ids}})'"
    ));
    assert_says(&ran.stdout, "600 fresh");
}

#[test]
fn postgres_explains_an_index_scan_on_both_columns() {
    let explain = ["--session_preload_libraries=auto_explain", "--auto_explain.log_min_duration=0"];
    let shop = Music::on(Database::start_with(Engine::Postgres, &explain));
    warm_tuples(&shop);
    let log = shop.database.log();
    let conditions: Vec<&str> = log.lines().filter(|line| line.contains("Index Cond: ((")).collect();
    assert!(
        conditions.iter().filter(|it| it.contains("country") && it.contains("track")).count() >= 2,
        "{conditions:?}"
    );
    assert!(log.contains("Index Scan using stock_pkey") && !log.contains("Seq Scan on stock"));
}

#[test]
fn mysql_reads_only_the_rows_that_were_asked_for() {
    let shop = Music::on(Database::mysql());
    warm_tuples(&shop);
    shop.warm(
        "key: 'one:{c}:{t}', parts: {c: [DE], t: listed}, ids: [1, 2x], \
         query: 'SELECT units FROM stock WHERE country = {c} AND track = {t}'",
    );
    assert_eq!(shop.cached("one:*"), [r#"one:DE:1 = {"units":5}"#]);
    let reads =
        |kind| shop.database.rows(&format!("SHOW GLOBAL STATUS LIKE 'Handler_read_{kind}'"))[0][1].parse::<u32>();
    let [lookups, in_order, scanned] = ["key", "next", "rnd_next"].map(|kind| reads(kind).unwrap());
    assert!(lookups >= 600 && in_order + scanned < 20_000, "{lookups} {in_order} {scanned}");
}
