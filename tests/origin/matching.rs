//! Which rows an id is given.

use std::ops::ControlFlow;

use keepwarm::daemon::origin::Fault;

use super::*;
use crate::support::{Database, Engine};

on_each_database!(
    an_integer_id_gets_its_own_row_and_no_other,
    a_text_id_is_exact_and_only_ever_data,
    uuid_and_decimal_ids_are_matched,
    rows_are_gathered_and_a_second_row_fails_only_its_id,
    a_column_is_raw_in_a_plain_key_and_json_in_an_envelope,
    rows_matched_by_the_wrong_column_are_refused,
    a_probe_names_the_mistake,
    a_value_that_the_query_chokes_on_is_a_data_fault_that_quotes_nothing,
    a_schema_change_is_followed,
    a_list_query_streams_exact_ids,
    the_largest_batch_is_one_query,
);

async fn an_integer_id_gets_its_own_row_and_no_other(db: Database) {
    db.execute(
        "CREATE TABLE items (id BIGINT PRIMARY KEY, name TEXT);
         INSERT INTO items VALUES (0, 'zero'), (7, 'seven'), (-3, 'minus'),
           (1234567890123456788, 'even'), (1234567890123456789, 'odd')",
    );
    let items = names(origin(&db.url()));
    let malformed = ["007", "7x", "abc", "+7", "7.0", "-0", "", "99999999999999999999", "18446744073709551615", "七"];
    assert_eq!(load(&items, &malformed).await, ["-"; 10]);
    assert_eq!(
        load(&items, &["1234567890123456789", "007", "7", "abc", "-3", "8", "1234567890123456788", "7"]).await,
        ["odd", "-", "seven", "-", "minus", "-", "even", "seven"]
    );
    assert_eq!(load(&items, &["1234567890123456790", "0"]).await, ["-", "zero"]);
}

async fn a_text_id_is_exact_and_only_ever_data(db: Database) {
    db.execute(
        "CREATE TABLE items (id CHAR(20) PRIMARY KEY, name TEXT);
         INSERT INTO items VALUES ('007', 'bond'), ('7', 'seven'), ('ABC', 'capitals'), ('商品', 'goods'), ('o''k', 'ok')",
    );
    let ids = ["007", "7", "07", "abc", "商品", "o'k", "') OR ('1'='1", "{ids}", "a\0b", "\\"];
    assert_eq!(
        load(&names(origin(&db.url())), &ids).await,
        ["bond", "seven", "-", "-", "goods", "ok", "-", "-", "-", "-"]
    );
}

async fn uuid_and_decimal_ids_are_matched(db: Database) {
    let uuid = "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b";
    let (kind, value) = match db.engine {
        Engine::Postgres => ("UUID", format!("'{uuid}'")),
        Engine::MySql => ("BINARY(16)", format!("x'{}'", uuid.replace('-', ""))),
        Engine::Sqlite => ("BLOB", format!("x'{}'", uuid.replace('-', ""))),
    };
    db.execute(&format!(
        "CREATE TABLE items (id {kind} PRIMARY KEY, name TEXT); INSERT INTO items VALUES ({value}, 'a')"
    ));
    assert_eq!(load(&names(origin(&db.url())), &[uuid, "7", &uuid.to_uppercase()]).await, ["a", "-", "a"]);

    db.execute(
        "DROP TABLE items; CREATE TABLE items (id DECIMAL(19, 0) PRIMARY KEY, name TEXT);
         INSERT INTO items VALUES (1234567890123456788, 'even'), (1234567890123456789, 'odd'), (7, 'seven')",
    );
    assert_eq!(load(&names(origin(&db.url())), &["1234567890123456789", "007", "x"]).await, ["odd", "-", "-"]);
}

const REVIEWS: &str = "CREATE TABLE reviews (id INT, item INT, stars INT);
                       INSERT INTO reviews VALUES (1, 2, 5), (20, 1, 4), (30, 2, 3)";

async fn rows_are_gathered_and_a_second_row_fails_only_its_id(db: Database) {
    db.execute(REVIEWS);
    let query = "SELECT item, stars FROM reviews WHERE item IN ({ids}) AND item in ( {ids} ) ORDER BY id;";
    let source = LoadConfig { id_columns: vec!["item".into()], ..sql(origin(&db.url()), query) };
    assert_eq!(
        load(&fetcher(&source), &["1", "2", "3"]).await,
        [r#"{"item":1,"stars":4}"#, "!more than one row has this id; `value: rows` stores them all", "-"]
    );
    assert_eq!(
        load(&fetcher(&LoadConfig { value: Shape::Rows, ..source }), &["1", "2", "3"]).await,
        [r#"[{"item":1,"stars":4}]"#, r#"[{"item":2,"stars":5},{"item":2,"stars":3}]"#, "[]"]
    );
    let single = sql(origin(&db.url()), "SELECT stars FROM reviews ORDER BY stars LIMIT 2");
    let single = fetcher(&LoadConfig { value: Shape::Rows, ..single });
    assert_eq!(single.max_ids(), 1);
    assert_eq!(load(&single, &[""]).await, [r#"[{"stars":3},{"stars":4}]"#]);
}

async fn a_column_is_raw_in_a_plain_key_and_json_in_an_envelope(db: Database) {
    db.execute(
        r#"CREATE TABLE items (id INT, name TEXT);
           INSERT INTO items VALUES (1, '{"b": 1.50, "a": []}'), (2, 'say "hi"'), (3, '42'), (4, NULL), (5, '[oops'), (6, '')"#,
    );
    let ids = ["1", "2", "3", "4", "5", "6"];
    let document = r#"{"b": 1.50, "a": []}"#;
    assert_eq!(load(&names(origin(&db.url())), &ids).await, [document, r#"say "hi""#, "42", "-", "[oops", ""]);
    let source = sql(origin(&db.url()), "SELECT * FROM items WHERE id IN ({ids})");
    assert_eq!(
        load(&fetcher(&LoadConfig { value: Shape::Column("name".into()), ..source }), &ids).await,
        [document, r#""say \"hi\"""#, r#""42""#, "-", r#""[oops""#, r#""""#]
    );
}

async fn rows_matched_by_the_wrong_column_are_refused(db: Database) {
    db.execute(REVIEWS);
    let source = sql(origin(&db.url()), "SELECT id, stars FROM reviews WHERE item IN ({ids})");
    let error = fetcher(&LoadConfig { value: Shape::Rows, ..source }).fetch(&["1", "2"]).await.unwrap_err();
    assert!(error.message.contains("id_column must name"), "{error}");
}

async fn a_probe_names_the_mistake(db: Database) {
    db.execute(REVIEWS);
    let probe =
        async |query: &str, value| fetcher(&LoadConfig { value, ..sql(origin(&db.url()), query) }).probe().await;
    probe("SELECT * FROM reviews WHERE id IN ({ids})", Shape::Row).await.unwrap();
    let parameter = if db.engine == Engine::Postgres { "$2" } else { "?" };
    for (query, value, words) in [
        ("SELECT stars FROM reviews WHERE id IN ({ids})", Shape::Row, "no column `id` (it has: stars)"),
        ("SELECT id FROM reviews WHERE id IN ({ids})", Shape::Column("body".into()), "no column `body`"),
        ("SELECT id, item AS id FROM reviews WHERE id IN ({ids})", Shape::Row, "two columns `id`"),
        ("SELECT id FROM reveiws WHERE id IN ({ids})", Shape::Row, "reveiws"),
        (&format!("SELECT id FROM reviews WHERE id IN ({{ids}}) AND item = {parameter}"), Shape::Row, "only {ids}"),
        ("SELECT id FROM reviews", Shape::Row, "more than one row"),
    ] {
        let error = probe(query, value).await.unwrap_err();
        assert!(error.fault == Fault::Rejected && error.message.contains(words), "{query}: {error:?}");
    }
}

async fn a_value_that_the_query_chokes_on_is_a_data_fault_that_quotes_nothing(db: Database) {
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, name TEXT); INSERT INTO items VALUES (1, '1'), (2, '2hunter')");
    let choke = match db.engine {
        Engine::Postgres => "name::int",
        Engine::MySql => "9223372036854775806 + id",
        Engine::Sqlite => "json(name)",
    };
    let items = fetcher(&sql(origin(&db.url()), &format!("SELECT id, {choke} AS n FROM items WHERE id IN ({{ids}})")));
    let error = items.fetch(&["1", "2"]).await.unwrap_err();
    assert!(error.fault == Fault::Data && !error.message.contains("hunter"), "{error:?}");
    assert!(load(&items, &["1"]).await[0].starts_with(r#"{"id":1,"n":"#));
}

async fn a_schema_change_is_followed(db: Database) {
    db.execute("CREATE TABLE items (id INT, a INT); INSERT INTO items VALUES (1, 2)");
    let items = fetcher(&sql(origin(&db.url()), "SELECT * FROM items WHERE id IN ({ids})"));
    assert_eq!(load(&items, &["1"]).await, [r#"{"id":1,"a":2}"#]);
    db.execute("ALTER TABLE items ADD COLUMN b VARCHAR(9) DEFAULT 'x'");
    assert_eq!(load(&items, &["1"]).await, [r#"{"id":1,"a":2,"b":"x"}"#]);
    db.execute("ALTER TABLE items DROP COLUMN a");
    assert_eq!(load(&items, &["1"]).await, [r#"{"id":1,"b":"x"}"#]);
    db.execute("DROP TABLE items; CREATE TABLE items (id BIGINT); INSERT INTO items VALUES (5000000000)");
    assert_eq!(load(&items, &["5000000000"]).await, [r#"{"id":5000000000}"#]);
    db.execute("DROP TABLE items; CREATE TABLE items (id VARCHAR(9)); INSERT INTO items VALUES ('k1')");
    assert_eq!(load(&items, &["k1"]).await, [r#"{"id":"k1"}"#]);
}

async fn a_list_query_streams_exact_ids(db: Database) {
    db.execute(
        "CREATE TABLE hot (n BIGINT, code CHAR(5));
         INSERT INTO hot VALUES (1234567890123456789, '007'), (NULL, 'x'), (1234567890123456790, NULL)",
    );
    let origin = Origin::new(&Arc::new(origin(&db.url()))).unwrap();
    let read = async |query, most| {
        let mut ids = Vec::new();
        let each = |id: &str| {
            ids.push(id.to_owned());
            if ids.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        origin
            .ids(keepwarm::daemon::origin::IdQuery { text: query, columns: &[], parts: &Default::default() }, each)
            .await
            .map(|()| ids)
    };
    assert_eq!(read("SELECT code FROM hot", 1).await.unwrap(), ["007"]);
    assert_eq!(read("SELECT n, code FROM hot", 9).await.unwrap(), ["1234567890123456789", "1234567890123456790"]);
    assert!(read("DELETE FROM hot", 9).await.is_err());
    assert_eq!(read("SELECT code FROM hot", 9).await.unwrap(), ["007", "x"]);
}

async fn the_largest_batch_is_one_query(db: Database) {
    db.execute("CREATE TABLE items (id INT PRIMARY KEY); INSERT INTO items VALUES (1)");
    let query = "SELECT id + 0 AS id FROM items WHERE id IN ({ids}) OR id IN ({ids}) OR id IN ({ids})";
    let items = fetcher(&LoadConfig { batch_size: 100_000, ..sql(origin(&db.url()), query) });
    let ids: Vec<_> = (0..items.max_ids()).map(|id| id.to_string()).collect();
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    assert_eq!(load(&items, &ids).await[..3], ["-", r#"{"id":1}"#, "-"]);
}

#[tokio::test]
async fn postgres_takes_ids_of_enum_domain_and_extension_types() {
    let db = Database::postgres();
    db.execute("CREATE TYPE tier AS ENUM ('gold'); CREATE DOMAIN sku AS varchar(9); CREATE EXTENSION citext");
    for kind in ["tier", "sku", "citext"] {
        db.execute(&format!(
            "DROP TABLE IF EXISTS items; CREATE TABLE items (id {kind}, name text); INSERT INTO items VALUES ('gold', 'a')"
        ));
        assert_eq!(load(&names(origin(&db.url())), &["gold"]).await, ["a"], "{kind}");
    }
}

#[tokio::test]
async fn a_bad_row_fails_only_its_own_id() {
    let db = Database::sqlite();
    db.execute("CREATE TABLE items (id INT, name TEXT); INSERT INTO items VALUES (1, CAST(x'ff' AS TEXT)), (2, 'b')");
    let loaded = load(&names(origin(&db.url())), &["1", "2"]).await;
    assert_eq!(loaded, ["!column `name` has text that is not valid UTF-8", "b"]);
}
