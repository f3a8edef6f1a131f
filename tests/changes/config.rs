//! Mistakes in `changes`.

use crate::support::{Project, assert_says};

#[test]
fn a_mistake_is_named_with_its_fix() {
    for (url, changes, words) in [
        ("sqlite:shop.db", "[{table: t}]", "poll SQLite with query"),
        ("postgres://127.0.0.1/shop", "[t]", "a map with table or query"),
        ("postgres://127.0.0.1/shop", "[{}]", "exactly one of table and query"),
        ("postgres://127.0.0.1/shop", "[{table: 'a, b'}]", "must be one name"),
        ("postgres://127.0.0.1/shop", "[{table: t, every: 1s}]", "is for a query"),
        ("postgres://127.0.0.1/shop", "[{table: t, origin: api}]", "must name the database"),
        ("postgres://127.0.0.1/shop", "[{table: t, id_column: [a, b]}]", "one column for each part: id"),
        ("mysql://127.0.0.1/shop", "[{query: SELECT id FROM t}]", "must have {since}"),
        ("mysql://127.0.0.1/shop", "[{query: \"SELECT id FROM t WHERE at > '{since}'\"}]", "with no quotes"),
        ("mysql://127.0.0.1/shop", "[{query: 'SELECT id FROM t WHERE at > {since} LIMIT 9'}]", "would hide changes"),
        ("mysql://127.0.0.1/shop, publication: p", "[{table: t}]", "is for PostgreSQL"),
    ] {
        let project = Project::new(&format!(
            "redis: {{url: 'redis://127.0.0.1'}}\norigins: {{db: {{url: {url}}}, api: {{url: 'http://127.0.0.1'}}}}\n\
             groups:\n  g: {{key: 'g:{{id}}', format: plain, origin: db, query: 'SELECT {{ids}}', ttl: 1m, changes: {changes}}}"
        ));
        let ran = project.keepwarm(&["check"]);
        assert_ne!(ran.code, 0);
        assert_says(&ran.text(), words);
        assert_says(&ran.text(), "hotkeys.yaml:");
    }
}
