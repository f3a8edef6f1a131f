//! A group's fingerprint is stored in every record, so it must stay what version 1 of the formats made it.

use keepwarm::daemon::config::Config;

const GROUPS: &str = r#"
timezone: Asia/Shanghai
origins: {db: {url: "sqlite:shop.db"}, api: {url: "http://127.0.0.1:1"}}
groups:
  envelope: {key: "a:{id}", ids: [1], format: envelope, origin: db, ttl: 30m, query: "SELECT id, 'é\\' AS \"n\"\nFROM p WHERE id IN ({ids})"}
  column: {key: "b:{id}", ids: [1], format: plain, origin: db, ttl: 1h, query: "SELECT * FROM p WHERE sku IN ({ids})", id_column: sku,
           value: {column: name}, null_value: "*", integers: true, time_format: epoch_ms, cutovers: ["0 10 * * *", "2027-11-11 00:00"]}
  custom: {key: "c:{id}", ids: [1], format: envelope, envelope: {data_field: data, expiry_field: expireTime, time: iso_local},
           max_stale: forever, origin: api, ttl: 5m, path: "/p?ids={ids}", select: /data, value: rows,
           expect: {/code: 0, /ok: true, /state: done}, not_found: {/data: null}}
  extend: {key: "d:{id}", ids: [1], mode: extend, ttl: 30m, max_stale: 1h}
"#;

#[test]
fn fingerprints_are_pinned() {
    let config =
        Config::parse("hotkeys.yaml".as_ref(), &format!("redis: {{url: 'redis://127.0.0.1'}}{GROUPS}")).unwrap();
    assert_eq!(
        config.groups.iter().map(|group| group.spec.fingerprint).collect::<Vec<_>>(),
        [1_138_407_201, 1_701_199_940, 2_144_810_691, 654_480_511]
    );
}
