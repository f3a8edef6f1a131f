//! What a database sees of us, and what we do when it goes away.

use std::time::Duration;

use chrono_tz::Tz;
use keepwarm::daemon::origin::Fault;

use super::*;
use crate::support::{Database, Engine, PgBouncer, Proxy, wait_until};

const ITEMS: &str = "CREATE TABLE items (id INT PRIMARY KEY, name TEXT); INSERT INTO items VALUES (1, 'a'), (2, 'b')";
const SERVERS: [Engine; 2] = [Engine::Postgres, Engine::MySql];

on_each_database!(a_query_cannot_write, a_timed_out_query_stops_running, a_batch_uses_the_index);

fn hasty(url: &str) -> OriginConfig {
    OriginConfig { timeout: Duration::from_secs(2), ..origin(url) }
}

async fn a_query_cannot_write(db: Database) {
    db.execute(ITEMS);
    for query in ["DELETE FROM items", "DROP TABLE items"] {
        let error = fetcher(&sql(origin(&db.url()), query)).fetch(&[""]).await.unwrap_err();
        assert!(error.message.to_lowercase().replace(['-', ' '], "").contains("readonly"), "{query}: {error}");
    }
    assert_eq!(db.value("SELECT count(*) FROM items"), "2");
}

async fn a_timed_out_query_stops_running(db: Database) {
    let rows = (0..200).map(|n| format!("({n})")).collect::<Vec<_>>().join(",");
    db.execute(&format!("CREATE TABLE t (n INT); INSERT INTO t VALUES {rows}"));
    let endless = "SELECT sum(a.n + b.n + c.n + d.n + e.n) AS endless FROM t a, t b, t c, t d, t e";
    let error = fetcher(&sql(hasty(&db.url()), endless)).fetch(&[""]).await.unwrap_err();
    assert_eq!(error.fault, Fault::Timeout, "{error}");
    let busy = match db.engine {
        Engine::Postgres => "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query ~ '^SELECT sum'",
        Engine::MySql => "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'SELECT sum%'",
        // A reader keeps the log from being emptied.
        Engine::Sqlite => "INSERT INTO t VALUES (0); PRAGMA wal_checkpoint(TRUNCATE)",
    };
    wait_until("the query to stop", || db.value(busy) == "0");
}

async fn a_batch_uses_the_index(db: Database) {
    let digits = "(SELECT 0 AS d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 \
                  UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
    let number = "100000 + a.d + 10 * b.d + 100 * c.d + 1000 * d.d";
    for kind in ["INT", "BIGINT", "VARCHAR(20)", "DECIMAL(19,0)"] {
        db.execute(&format!(
            "DROP TABLE IF EXISTS items; CREATE TABLE items (id {kind} PRIMARY KEY, name TEXT);
             INSERT INTO items SELECT {number}, 'x' FROM {digits} a, {digits} b, {digits} c, {digits} d"
        ));
        let ids = ["100001", "109999", "100500", "oops"];
        match db.engine {
            Engine::Postgres => {
                db.execute("ANALYZE items");
                let scans = || db.rows("SELECT seq_scan, idx_scan FROM pg_stat_user_tables").remove(0);
                let (before, items) = (scans(), names(origin(&db.url())));
                // From the sixth run on, the server may choose a plan that ignores the values.
                for _ in 0..8 {
                    assert_eq!(load(&items, &ids).await, ["x", "x", "x", "-"]);
                }
                // A server process reports its counts as it exits.
                drop(items);
                wait_until("index scans", || scans()[1].parse::<u32>().unwrap() >= 8);
                assert_eq!(scans()[0], before[0], "{kind}");
            }
            Engine::MySql => {
                let read = || -> u64 {
                    let counts = db.rows("SHOW GLOBAL STATUS LIKE 'Handler_read%next'");
                    counts.iter().map(|row| row[1].parse::<u64>().unwrap()).sum()
                };
                let before = read();
                assert_eq!(load(&names(origin(&db.url())), &ids).await, ["x", "x", "x", "-"]);
                assert!(read() - before < 5000, "{kind}");
            }
            Engine::Sqlite => {
                // Only a search by index avoids the rows whose name is not JSON.
                db.execute("UPDATE items SET name = '1' WHERE id IN (100001, 109999, 100500)");
                let with = |id| {
                    let query = format!("SELECT id FROM items WHERE json(name) = '1' AND {id} IN ({{ids}})");
                    fetcher(&sql(origin(&db.url()), &query))
                };
                assert_eq!(
                    load(&with("id"), &ids).await.iter().filter(|row| row.starts_with('{')).count(),
                    3,
                    "{kind}"
                );
                assert_eq!(with("+id").fetch(&ids).await.unwrap_err().fault, Fault::Data);
            }
        }
    }
}

#[tokio::test]
async fn a_batch_takes_one_round_trip() {
    for db in SERVERS.map(Database::start) {
        db.execute(ITEMS);
        let proxy = Proxy::start(db.port);
        let items = names(origin(&db.url_at(proxy.port)));
        // The first batch connects, and on a busy machine a later one may follow a pause and so a ping.
        let mut fewest = u64::MAX;
        for _ in 0..10 {
            let before = proxy.round_trips();
            assert_eq!(load(&items, &["1", "2"]).await, ["a", "b"]);
            fewest = fewest.min(proxy.round_trips() - before);
        }
        assert_eq!(fewest, 1, "{:?}", db.engine);
    }
}

/// Fills the pool, so that every connection in it goes bad together.
async fn load_five_at_once(items: &Fetcher) {
    for loaded in futures_util::future::join_all([(); 5].map(|()| load(items, &["1"]))).await {
        assert_eq!(loaded, ["a"]);
    }
}

#[tokio::test]
async fn a_restart_costs_at_most_one_request() {
    for mut db in SERVERS.map(Database::start) {
        db.execute(ITEMS);
        let items = names(origin(&db.url()));
        load_five_at_once(&items).await;
        db.restart();
        let _ = items.fetch(&["1"]).await;
        load_five_at_once(&items).await;
        db.stop();
        for _ in 0..2 {
            assert_eq!(items.fetch(&["1"]).await.unwrap_err().fault, Fault::Unreachable);
        }
        db.restart();
        load_five_at_once(&items).await;
    }
}

#[tokio::test]
async fn silent_sockets_cost_at_most_one_request() {
    for db in SERVERS.map(Database::start) {
        db.execute(ITEMS);
        let proxy = Proxy::start(db.port);
        let items = names(OriginConfig { timeout: Duration::from_secs(4), ..origin(&db.url_at(proxy.port)) });
        load_five_at_once(&items).await;
        proxy.go_silent();
        proxy.heal();
        let _ = items.fetch(&["1"]).await;
        load_five_at_once(&items).await;
    }
}

#[tokio::test]
async fn a_replaced_sqlite_file_is_read() {
    let (old, new) = (Database::sqlite(), Database::sqlite());
    old.execute(&format!("PRAGMA journal_mode = DELETE; {ITEMS}"));
    new.execute(&format!("PRAGMA journal_mode = DELETE; {ITEMS}; UPDATE items SET name = 'new'"));
    let items = names(origin(&old.url()));
    assert_eq!(load(&items, &["1"]).await, ["a"]);
    std::fs::rename(new.dir.path().join("data"), old.dir.path().join("data")).unwrap();
    assert_eq!(load(&items, &["1"]).await, ["new"]);
}

#[tokio::test]
async fn pgbouncer_in_transaction_mode_works_and_keeps_none_of_our_settings() {
    let db = Database::postgres();
    db.execute(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE items (id int, name mood); INSERT INTO items VALUES (1, 'ok')",
    );
    let bouncer = PgBouncer::start(&db);
    let zoned = || OriginConfig { timezone: Some(Tz::Asia__Tokyo), ..origin(&bouncer.url) };
    let items = names(zoned());
    for loaded in futures_util::future::join_all([(); 60].map(|()| load(&items, &["1", "x"]))).await {
        assert_eq!(loaded, ["ok", "-"]);
    }
    let settings =
        "SELECT concat_ws(' ', current_setting('transaction_read_only'), current_setting('statement_timeout'),
                    current_setting('TimeZone'), (SELECT count(*) FROM pg_prepared_statements)) AS s";
    assert_eq!(load(&fetcher(&sql(zoned(), settings)), &[""]).await, [r#"{"s":"on 40s Asia/Tokyo 0"}"#]);

    let options = bouncer.url.parse::<sqlx::postgres::PgConnectOptions>().unwrap().extra_float_digits(None);
    let mut app = sqlx::ConnectOptions::connect(&options).await.unwrap();
    for _ in 0..4 {
        let row = sqlx::Executor::fetch_one(&mut app, settings).await.unwrap();
        assert_eq!(sqlx::Row::get::<&str, _>(&row, 0), "off 0 UTC 0");
    }
}

async fn scalar(origin: OriginConfig, expression: &str) -> String {
    let source = sql(origin, &format!("SELECT {expression} AS v"));
    load(&fetcher(&LoadConfig { value: Shape::Column("v".into()), enveloped: false, ..source }), &[""]).await.remove(0)
}

#[tokio::test]
async fn a_postgres_session_is_in_timezone_or_else_in_the_servers_zone() {
    let db = Database::start_with(Engine::Postgres, &["--log-timezone=Asia/Seoul", "--timezone=Asia/Tokyo"]);
    let zone = async |origin| scalar(origin, "current_setting('TimeZone')").await;
    db.execute("CREATE ROLE reader LOGIN");
    let reader = || OriginConfig { username: Some("reader".into()), ..origin(&db.url()) };
    assert_eq!(zone(reader()).await, "Asia/Tokyo");
    let bouncer = PgBouncer::start(&db);
    assert_eq!(zone(origin(&bouncer.url)).await, "Asia/Tokyo");
    assert_eq!(zone(origin(&format!("{}?options=-c%20timezone%3DAsia/Dubai", db.url()))).await, "Asia/Dubai");
    db.execute("ALTER DATABASE postgres SET timezone = 'Europe/Berlin'");
    assert_eq!(zone(reader()).await, "Europe/Berlin");
    assert_eq!(zone(OriginConfig { timezone: Some(Tz::Asia__Shanghai), ..reader() }).await, "Asia/Shanghai");
}

#[tokio::test]
async fn a_mysql_session_is_in_timezone_or_else_as_the_server_has_it() {
    let db = Database::start_with(Engine::MySql, &["--default-time-zone=+09:00", "--autocommit=0"]);
    db.execute("CREATE TABLE t (at TIMESTAMP NULL); INSERT INTO t VALUES (FROM_UNIXTIME(86400)); COMMIT");
    let (plain, zoned) =
        (|| origin(&db.url()), || OriginConfig { timezone: Some(Tz::Asia__Kolkata), ..origin(&db.url()) });
    assert_eq!(scalar(plain(), "HOUR(FROM_UNIXTIME(86400))").await, "9");
    assert_eq!(scalar(zoned(), "HOUR(FROM_UNIXTIME(86400))").await, "5");
    assert_eq!(scalar(plain(), "(SELECT at FROM t)").await, "1970-01-02T00:00:00Z");
    assert_eq!(scalar(zoned(), "(SELECT at FROM t)").await, "1970-01-02T05:30:00+05:30");
    assert_eq!(scalar(plain(), "0 || 1").await, "1");
    assert_eq!(scalar(plain(), "@@autocommit + 0").await, "1");
}

#[tokio::test]
async fn a_password_needs_no_escaping_and_a_wrong_one_is_not_shown() {
    let db = Database::mysql();
    db.execute(
        "CREATE USER reader@'127.0.0.1' IDENTIFIED BY 'p@ss/w#rd'; GRANT SELECT ON shop.* TO reader@'127.0.0.1'",
    );
    let login = |password: &str| OriginConfig {
        username: Some("reader".into()),
        password: Some(password.into()),
        ..origin(&db.url())
    };
    assert_eq!(scalar(login("p@ss/w#rd"), "1 + 1").await, "2");
    let error = fetcher(&sql(login("hunter2"), "SELECT 1")).probe().await.unwrap_err();
    assert!(error.fault == Fault::Unreachable && !error.message.contains("hunter2"), "{error:?}");
}
