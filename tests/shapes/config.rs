//! What is said about a wrong or doubtful key, query or value.

use keepwarm::daemon::config::Config;

use super::{PAGE, PRICE, config};
use crate::support::*;

const REDIS: &str = "redis: {url: 'redis://127.0.0.1:1'}";
const ONE: &str = "key: 'p:{id}', query: 'SELECT * FROM t WHERE id IN ({ids})'";

fn text(fields: &str) -> String {
    config(REDIS, "sqlite:db", &[("g", fields)])
}

fn parse(text: &str) -> Config {
    Config::parse("hotkeys.yaml".as_ref(), text).unwrap()
}

#[test]
fn each_mistake_is_refused_with_its_fix() {
    let with = |group: &str, more: &str| format!("{group}, {more}");
    for (fields, problem) in [
        (PRICE.replace(":{country}", ""), "key has no {country}, which is under parts"),
        (PRICE.replace("{track}", "{id}"), "key has {id}, which is not under parts"),
        (PRICE.replace("[DE, FR]", "DE"), "parts.country must be listed, or an array"),
        (PRICE.replace("[DE, FR]", "[]"), "parts.country must be listed, or an array"),
        (PRICE.replace("FR]", "'F:R']"), "parts.country[1] (\"F:R\") must have"),
        (PRICE.replace("(track, country) IN", "track IN"), "write `(track, country) IN ({ids})`"),
        (PRICE.replace("({ids})", "({ids}) AND c = {country}"), "has both {ids} and {country}"),
        (with(PRICE, "id_column: track"), "id_column must name one column for each part: track, country"),
        (with(PRICE, "lists: [{file: a, column: [a, b]}]"), "one column for each listed part: track"),
        (with(PRICE, "lock: {key: 'price:{id}:{country}', kind: string}"), "lock.key must differ"),
        (PAGE.replace("({page} - 1)", "1"), "query has no {page}, so every page gets the same value"),
        (PAGE.replace("= {genre}", "= ''{genre}''"), "has {genre} only in quotes"),
        (PAGE.replace("= {genre}", "= {gerne}"), "has {gerne}, which is no part of the key"),
        (ONE.replace("{ids}", "''{ids}''"), "has {ids} only in quotes"),
        (ONE.replace("{id}", "*"), "for many keys, write \"p:{id}\""),
        (with(&ONE.replace("{id}", "{sku}"), "ids: [1]"), "if it stands for a value, write {id}"),
        (with(ONE, "type: map"), "is not string, hash, list, set or zset"),
        (with(ONE, "type: zset"), "value must be {column: NAME, score: NAME}"),
        (with(ONE, "type: hash, value: rows"), "value must be row, or {field: NAME, column: NAME}"),
        (with(ONE, "value: {column: a, score: b}"), "needs `type: zset`"),
        (with(ONE, "type: hash, format: envelope"), "format is for strings"),
        (with(ONE, "type: set, null_value: ''"), "null_value is for strings"),
        (with(ONE, "value: {column: a}, omit: [b]"), "omit has no use"),
        (with(ONE, "null_value: {hex: '0xac'}"), "null_value.hex must be two hex digits for each byte"),
        (with(ONE, "null_value: {hex: ace}"), "null_value.hex must be two hex digits for each byte"),
    ] {
        assert_says(&Project::new(&text(&fields)).keepwarm(&["check"]).expect(2).stderr, problem);
    }
}

#[test]
fn a_key_that_looks_like_a_pattern_gets_a_warning_and_a_hash_tag_gets_none() {
    for (fields, warning) in [
        (ONE.replace("{id}", "{id}:{country}"), "hotkeys.yaml:4: groups.g.key has {country}, which is no placeholder"),
        (ONE.replace("{id}", "{country}:{id}"), "add `parts: {id: listed, country: [A, B]}`"),
        (ONE.replace("p:", "p_") + ", ids: [p_1, p_2]", "\"p_1\" is a whole key; remove the prefix \"p_\""),
        (ONE.replace("({ids})", "({ids}) LIMIT 10"), "query has a LIMIT for the whole batch"),
        ("key: 'track:*', query: SELECT 1".into(), "for many keys, write \"track:{id}\""),
        (PRICE.replace("(track, country) IN ({ids})", "track = {id}"), "every country gets the same value"),
    ] {
        let project = Project::new(&text(&fields));
        assert_says(&project.keepwarm(&["check"]).expect(0).stderr, warning);
    }
    Project::new(&text("key: 'track:*', query: SELECT 1")).run().wait_for_log("no wildcard");
    assert_eq!(parse(&text(&ONE.replace('*', "(SELECT a FROM u LIMIT 1)"))).warnings, [""; 0]);
    for key in ["{products}:{id}", "p:{{id}}"] {
        assert_eq!(parse(&text(&ONE.replace("p:{id}", key))).warnings, [""; 0]);
    }
    assert_eq!(
        parse(&text(&ONE.replace("p:", "p:{shop}:")).replace("{url: 'redis", "{cluster: 'redis")).warnings,
        [""; 0]
    );
}

#[test]
fn a_null_value_keeps_its_spelling_or_is_given_in_hex() {
    let spellings =
        ["NULL", "null", "~", "007", "1.50", "0x1F", "TRUE", "1e3", "-0", "340282366920938463463374607431768211455"];
    let mut values: Vec<(&str, &[u8])> = spellings.iter().map(|text| (*text, text.as_bytes())).collect();
    values.extend([
        ("''", &b""[..]),
        ("'{}'", b"{}"),
        ("{hex: aced 00FF}", b"\xac\xed\x00\xff"),
        ("{hex: 0010}", b"\0\x10"),
    ]);
    let group = |n| {
        format!(
            "  g{n}: &g{n} {{key: 'k{n}', query: SELECT 1, <<: {}, null_value: {}}}\n",
            super::DEFAULTS,
            values[n as usize].0
        )
    };
    let groups: String = (0..values.len() as u32).map(group).collect();
    let parsed = parse(&format!("{}{groups}  copy: {{<<: *g4, key: copy}}\n", config(REDIS, "sqlite:db", &[])));
    let found: Vec<&[u8]> = parsed.groups.iter().map(|group| group.spec.null_value.as_deref().unwrap()).collect();
    assert_eq!(found, values.iter().map(|(_, bytes)| *bytes).chain([&b"1.50"[..]]).collect::<Vec<_>>());
}

#[test]
fn what_changes_a_value_changes_the_fingerprint_and_one_more_country_does_not() {
    let fingerprint = |fields: &str| parse(&text(fields)).groups[0].spec.fingerprint;
    let more = [
        "ids: []",
        "omit: a",
        "omit: b",
        "type: hash",
        "type: list",
        "type: set",
        "type: hash, value: {field: a, column: b}",
    ];
    let prints: std::collections::HashSet<u32> =
        more.iter().map(|more| fingerprint(&format!("{ONE}, {more}"))).collect();
    assert_eq!(prints.len(), more.len());
    assert_eq!(fingerprint(PRICE), fingerprint(&PRICE.replace("FR]", "FR, US]")));
    assert_ne!(
        fingerprint(PAGE),
        fingerprint(&PAGE.replace("genre: listed, page: listed", "page: listed, genre: listed"))
    );
}
