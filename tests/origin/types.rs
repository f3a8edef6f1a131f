//! The JSON of each column type, as docs/origins.md gives it.

use chrono_tz::Tz;

use super::*;
use crate::support::{Database, Engine};

/// A column type, a SQL literal, and its JSON.
type Case = (&'static str, &'static str, &'static str);

/// Stores each SQL literal in a column of its type, and compares the row's JSON.
async fn assert_json(db: &Database, cases: &[Case]) {
    let list = |each: &dyn Fn(usize, &Case) -> String| {
        cases.iter().enumerate().map(|(n, case)| each(n, case)).collect::<Vec<_>>().join(",")
    };
    let (columns, values) = (list(&|n, case| format!("c{n} {}", case.0)), list(&|_, case| case.1.into()));
    db.execute(&format!("CREATE TABLE t ({columns}); INSERT INTO t VALUES ({values})"));
    let origin = OriginConfig { timezone: Some(Tz::Asia__Shanghai), ..origin(&db.url()) };
    let row = load(&fetcher(&sql(origin, "SELECT * FROM t")), &[""]).await.remove(0);
    assert_eq!(row, format!("{{{}}}", list(&|n, case| format!("\"c{n}\":{}", case.2))));
}

const EVERYWHERE: &[Case] = &[
    ("SMALLINT", "-32768", "-32768"),
    ("INT", "2147483647", "2147483647"),
    ("BIGINT", "1234567890123456789", "1234567890123456789"),
    ("DECIMAL(10,2)", "19.90", "19.90"),
    ("DECIMAL(10,2)", "20", "20.00"),
    ("DECIMAL(10,4)", "-0.005", "-0.0050"),
    ("DOUBLE PRECISION", "0.1", "0.1"),
    ("BOOLEAN", "TRUE", "true"),
    ("BOOLEAN", "FALSE", "false"),
    ("VARCHAR(9)", "'007'", r#""007""#),
    ("TEXT", "'水壶 \"😀\"\n'", r#""水壶 \"😀\"\n""#),
    ("TEXT", "'{\"a\":1}'", r#""{\"a\":1}""#),
    ("TEXT", "NULL", "null"),
    ("DATE", "'2027-01-02'", r#""2027-01-02""#),
    ("TIME", "'03:04:05'", r#""03:04:05""#),
    ("JSON", r#"'{"a": [1, "x"]}'"#, r#"{"a": [1, "x"]}"#),
];

#[tokio::test]
async fn postgres_types_have_their_documented_json() {
    let db = Database::postgres();
    db.execute("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6,2)");
    let own = [
        ("real", "0.1", "0.1"),
        ("float8", "'-Infinity'", r#""-Infinity""#),
        ("numeric", "'NaN'", r#""NaN""#),
        ("price", "5", "5.00"),
        ("price[]", "'{5}'", "[5.00]"),
        ("jsonb", r#"'{"b":19.90,"a":null}'"#, r#"{"a": null, "b": 19.90}"#),
        ("uuid", "'0190A1B2-C3D4-7E5F-8A6B-7C8D9E0F1A2B'", r#""0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b""#),
        ("bytea", r"'\x00ff10'", r#""AP8Q""#),
        ("mood", "'ok'", r#""ok""#),
        ("mood[]", "'{ok,NULL}'", r#"["ok",null]"#),
        ("int[]", "'{{1,2},{3,4}}'", "[[1,2],[3,4]]"),
        ("text[]", "'{}'", "[]"),
        ("char(3)", "'a'", r#""a  ""#),
        ("xml", "'<a/>'", r#""<a/>""#),
        ("timestamptz", "'2027-01-02 03:04:05.678901Z'", r#""2027-01-02T11:04:05.678901+08:00""#),
        ("timestamp", "'1999-01-02 03:04:05.5'", r#""1999-01-02T03:04:05.500+08:00""#),
        ("timestamptz", "'infinity'", r#""infinity""#),
        ("interval", "'14 months 3 days 04:05:06.5'", r#""P1Y2M3DT4H5M6.5S""#),
        ("interval", "'0'", r#""PT0S""#),
        ("inet", "'192.0.2.1'", r#""192.0.2.1""#),
        ("cidr", "'2001:db8::/32'", r#""2001:db8::/32""#),
    ];
    assert_json(&db, &[EVERYWHERE, &own].concat()).await;
}

#[tokio::test]
async fn postgres_numerics_have_the_digits_that_the_server_prints() {
    let db = Database::postgres();
    db.execute(
        "SELECT setseed(0.5); CREATE TABLE n AS
         SELECT round((random() - 0.5)::numeric * 10::numeric ^ (i % 60 - 25), i % 37 - 6) AS v FROM generate_series(1, 3000) i",
    );
    let source = LoadConfig { value: Shape::Rows, ..sql(origin(&db.url()), "SELECT v FROM n") };
    let printed = db.value("SELECT '[' || string_agg(row_to_json(n)::text, ',') || ']' FROM n");
    assert_eq!(load(&fetcher(&source), &[""]).await, [printed]);
}

#[tokio::test]
async fn a_type_with_no_json_form_is_refused_by_name() {
    let db = Database::postgres();
    let error = fetcher(&sql(origin(&db.url()), "SELECT point(1, 2) AS place")).probe().await.unwrap_err();
    assert!(error.message.starts_with("column `place` is of type point"), "{error}");
}

#[tokio::test]
async fn mysql_types_have_their_documented_json() {
    let own = [
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
        ("MEDIUMINT", "-5", "-5"),
        ("TINYINT", "1", "1"),
        ("TINYINT(1)", "2", "2"),
        ("BIT(1)", "1", "true"),
        ("BIT(10)", "513", "513"),
        ("YEAR", "2027", "2027"),
        ("FLOAT", "0.1", "0.1"),
        ("DECIMAL(6,2) ZEROFILL", "0.5", "0.50"),
        ("DECIMAL(40,10)", "123456789012345678901234567890.1", "123456789012345678901234567890.1000000000"),
        ("VARCHAR(9) COLLATE utf8mb4_bin", "'é'", r#""é""#),
        ("TEXT COLLATE utf8mb4_bin", "'[1]'", r#""[1]""#),
        ("VARCHAR(9) CHARACTER SET latin1", "'é'", r#""é""#),
        ("ENUM('a','b')", "'b'", r#""b""#),
        ("SET('a','b')", "'a,b'", r#""a,b""#),
        ("BLOB", "x'00ff10'", r#""AP8Q""#),
        ("VARBINARY(9)", "'abc'", r#""YWJj""#),
        ("TIME(3)", "'-100:04:05.5'", r#""-100:04:05.500""#),
        ("DATETIME(6)", "'2027-01-02 03:04:05.678901'", r#""2027-01-02T03:04:05.678901+08:00""#),
        ("TIMESTAMP NULL", "'2027-01-02 03:04:05'", r#""2027-01-02T11:04:05+08:00""#),
    ];
    assert_json(&Database::mysql(), &[EVERYWHERE, &own].concat()).await;
}

#[tokio::test]
async fn json_that_a_mysql_function_makes_is_embedded_whole() {
    let db = Database::start_with(Engine::MySql, &["--group-concat-max-len=4", "--sql-mode=ONLY_FULL_GROUP_BY"]);
    db.execute(
        "CREATE TABLE t (id INT, n INT, note VARCHAR(9) CHARACTER SET latin1, ip VARCHAR(9) COLLATE utf8mb4_unicode_ci);
         INSERT INTO t VALUES (1, 10, '[1]', ''), (1, 10, '[1]', ''), (1, 10, '[1]', '');
         CREATE VIEW v AS SELECT id, JSON_OBJECT('n', MAX(n)) AS viewed FROM t GROUP BY id",
    );
    let query = "SELECT id, JSON_ARRAYAGG(n) AS ns, JSON_OBJECT('a', MAX(note)) AS o, JSON_EXTRACT('[5]', '$[0]') AS x,
                        (SELECT viewed FROM v) AS v, MAX(note) AS note, MAX(ip) AS ip, GROUP_CONCAT(n) AS joined
                 FROM t WHERE id IN ({ids}) GROUP BY id;";
    assert_eq!(
        load(&fetcher(&sql(origin(&db.url()), query)), &["1"]).await[0].replace(' ', ""),
        r#"{"id":1,"ns":[10,10,10],"o":{"a":"[1]"},"x":5,"v":{"n":10},"note":"[1]","ip":"","joined":"10,10,10"}"#
    );
}

#[tokio::test]
async fn sqlite_types_have_their_documented_json() {
    let own = [
        ("BLOB", "x'00ff10'", r#""AP8Q""#),
        ("DECIMAL(10,2)", "19.999", "19.999"),
        ("DATETIME", "'2027-01-02 03:04:05'", r#""2027-01-02T03:04:05+08:00""#),
        ("TIMESTAMP", "'2027-01-02T03:04:05.678Z'", r#""2027-01-02T11:04:05.678+08:00""#),
        ("DATETIME", "1798859045", "1798859045"),
        ("", "1.5", "1.5"),
    ];
    assert_json(&Database::sqlite(), &[EVERYWHERE, &own].concat()).await;
}

on_each_database!(times_follow_time_format_and_need_a_zone_to_become_instants);

async fn times_follow_time_format_and_need_a_zone_to_become_instants(db: Database) {
    let kind = if db.engine == Engine::Postgres { "TIMESTAMP" } else { "DATETIME(3)" };
    db.execute(&format!("CREATE TABLE t (at {kind}); INSERT INTO t VALUES ('2027-01-02 11:04:05.678')"));
    let at = |time_format, timezone| {
        let request = Request::Sql(SqlRequest { query: "SELECT at FROM t".into(), time_format });
        let source = source(OriginConfig { timezone, ..origin(&db.url()) }, request);
        fetcher(&LoadConfig { value: Shape::Column("at".into()), enveloped: false, ..source })
    };
    for (format, text) in [
        (TimeFormat::EpochMs, "1798859045678"),
        (TimeFormat::EpochS, "1798859045"),
        (TimeFormat::Rfc3339, "2027-01-02T11:04:05.678+08:00"),
        (TimeFormat::IsoLocal, "2027-01-02T11:04:05.678"),
        (TimeFormat::DatetimeLocal, "2027-01-02 11:04:05"),
    ] {
        assert_eq!(load(&at(format, Some(Tz::Asia__Shanghai)), &[""]).await, [text]);
    }
    let error = at(TimeFormat::Rfc3339, None).probe().await.unwrap_err();
    assert!(error.message.contains("column `at`") && error.message.contains("`timezone`"), "{error}");
}
