//! Ids of each type, and ids with several parts.

use super::*;

on!([Postgres, MySql]: an_id_is_read_as_a_query_spells_it, a_table_may_have_only_some_of_the_parts);

fn an_id_is_read_as_a_query_spells_it(engine: Engine) {
    const UUID: &str = "123e4567-e89b-12d3-a456-426614174000";
    let (site, quoted) = (Site::on(engine), format!("'{UUID}'"));
    let upper = UUID.to_uppercase();
    let mut cases = vec![
        ("BIGINT", "-1234567890123456789", "-1234567890123456789"),
        ("CHAR(8)", "'007'", "007"),
        ("VARCHAR(300)", "'küche'", "küche"),
        ("DECIMAL(8, 2)", "19.9", "19.90"),
        ("DATE", "'2027-01-02'", "2027-01-02"),
    ];
    cases.extend(match engine {
        Engine::Postgres => vec![("UUID", &*quoted, &*upper), ("BYTEA", "'abc'", "abc")],
        _ => vec![
            ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
            ("INT UNSIGNED", "4000000000", "4000000000"),
            ("MEDIUMINT", "-5", "-5"),
            ("VARCHAR(9) CHARACTER SET gbk", "'商品'", "商品"),
            ("ENUM('DE', 'FR')", "'FR'", "FR"),
            ("BINARY(16)", "x'123e4567e89b12d3a456426614174000'", UUID),
        ],
    });
    if site.database.is_mariadb() {
        cases.push(("UUID", &quoted, UUID));
    }
    let mut groups = Vec::new();
    for (n, (kind, literal, id)) in cases.iter().enumerate() {
        site.execute(&format!(
            "CREATE TABLE t{n} (name VARCHAR(9), more JSON, at TIMESTAMP(3) NULL, id {kind} PRIMARY KEY); \
             INSERT INTO t{n} VALUES ('old', '[1]', '2027-01-02 03:04:05', {literal})"
        ));
        groups.push(format!(
            "key: 't{n}:{{id}}', ids: ['{id}'], query: 'SELECT id, name FROM t{n} WHERE id IN ({{ids}})', changes: [{{table: t{n}}}]"
        ));
    }
    let project = site.project(&groups.iter().map(String::as_str).collect::<Vec<_>>());
    let service = follow(&project);
    let gaps = service.metric("keepwarm_changes_gaps_total", &[]);
    for (n, (_, _, id)) in cases.iter().enumerate() {
        site.execute(&format!("UPDATE t{n} SET name = 'new'"));
        site.wait_for_value(&format!("t{n}:{id}"), "new");
    }
    assert_eq!(service.metric("keepwarm_changes_gaps_total", &[]), gaps);
}

fn a_table_may_have_only_some_of_the_parts(engine: Engine) {
    let site = Site::on(engine);
    site.execute(
        "CREATE TABLE prices (product BIGINT, country CHAR(2), amount VARCHAR(9), PRIMARY KEY (product, country));
         INSERT INTO prices VALUES (1, 'DE', 'a'), (1, 'FR', 'b'), (2, 'DE', 'c')",
    );
    let price = "key: 'price:{product}:{country}', parts: {product: listed, country: [DE, FR]}, ids: [1, 2], \
        query: 'SELECT product, country, CONCAT(name, amount) AS name FROM prices JOIN products ON id = product \
        WHERE (product, country) IN ({ids})', changes: [{table: prices}, {table: products, id_column: id}]";
    let page = "key: 'page:{product_id}:{n}', parts: {product_id: listed, n: listed}, ids: ['1:0', '1:1', '2:0'], \
        query: 'SELECT body AS name FROM reviews WHERE product_id = {product_id} ORDER BY id LIMIT 1 OFFSET {n}', \
        changes: [{table: reviews}]";
    let project = site.project(&[price, page]);
    let _service = follow(&project);
    site.execute("UPDATE prices SET amount = 'x' WHERE country = 'FR'");
    site.wait_for_value("price:1:FR", "onex");
    site.rename(1, "new");
    site.wait_for_value("price:1:DE", "newa");
    site.wait_for_value("price:1:FR", "newx");
    site.execute("INSERT INTO reviews VALUES (9, 1, 'first')");
    site.wait_for_value("page:1:0", "first");
    site.wait_for_value("page:1:1", "good");
}
