//! Each bad config gives its line, its field and the fix.

use std::path::Path;

use keepwarm::daemon::config::Config;

use crate::support::Project;

const GOOD: &str = "\
redis:
  url: redis://127.0.0.1:1
origins:
  shop:
    url: postgres://127.0.0.1:1/shop
groups:
  product: &product
    key: \"product:{id}\"
    format: envelope
    origin: shop
    query: SELECT id FROM products WHERE id IN ({ids})
    ttl: 30m
    ids: [007, 1234567890123456789]
";

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(Path::new("hotkeys.yaml"), text).map_err(|error| error.to_string())
}

#[test]
fn a_field_that_is_added_wrongly_is_named_with_its_line() {
    for (added, message) in [
        ("refresh_ahead: 40m", "groups.product.refresh_ahead (40m) must be shorter than ttl (30m)"),
        ("refresh_ahead: 28m", "groups.product.refresh_ahead would make a key due as soon as it is written"),
        ("jitter: 70%", "groups.product.jitter would make a key due as soon as it is written"),
        ("jitter: 10", "groups.product.jitter: \"10\" is not a percentage"),
        ("null_ttl: 30", "groups.product.null_ttl: \"30\" is not a duration with its unit"),
        ("null_ttl: 0s", "groups.product.null_ttl (0ms) must be at least 100ms"),
        ("confirm_after: 25m", "groups.product.confirm_after (25m) must be at most ttl less refresh_ahead (20m)"),
        ("refresh_ahed: 5m", "groups.product: unknown field `refresh_ahed`"),
        ("batch_size: 0", "groups.product.batch_size (0) must be from 1 to 5000"),
        ("path: /p/{id}", "groups.product.path is for HTTP origins"),
        ("value: all", "groups.product.value (all) must be row, rows or {column: NAME}"),
        ("null_value: ''", "groups.product.null_value has no use in keepwarm's envelope"),
        ("time_format: iso_local", "groups.product.time_format is a local time, so it needs the app's zone"),
        ("cutovers: ['0 0 * * *']", "groups.product.cutovers[0] (0 0 * * *) is cron, which needs a zone"),
        ("cutovers: [2027-11-11 00:00]", "groups.product.cutovers[0] (2027-11-11 00:00) names no zone"),
        ("lock: {key: lock, kind: string}", "groups.product.lock.key must have {id}"),
        ("lock: {key: 'lock:{id}'}", "groups.product.lock: missing field `kind`"),
        ("lists: [{file: a, http: 'http://b'}]", "groups.product.lists[0] needs exactly one of"),
        (
            "id_column: ${KEEPWARM_UNSET}",
            "groups.product.id_column: the environment variable KEEPWARM_UNSET is not set",
        ),
    ] {
        let error = parse(&format!("{GOOD}    {added}\n")).unwrap_err();
        assert!(error.starts_with(&format!("hotkeys.yaml:14: {message}")), "{error}");
    }
}

#[test]
fn a_field_that_is_changed_wrongly_is_named_and_no_password_is_quoted() {
    for (from, to, message) in [
        ("    format: envelope\n", "", "7: groups.product.format is required"),
        ("origin: shop", "origin: shp", "10: groups.product.origin (shp) is not under origins, which has [shop]"),
        ("IN ({ids})", "= 1", "11: groups.product.query needs {ids}"),
        ("product:{id}", "product:{ids}", "8: groups.product.key has {ids}, but the placeholder is {id}"),
        ("007", "'a:b'", "13: groups.product.ids[0] (\"a:b\") has more than letters"),
        (
            "007",
            "1.23457E+18",
            "13: groups.product.ids[0] (\"1.23457E+18\") is a number that a spreadsheet has rounded",
        ),
        ("groups:\n", "  shop: {url: 'sqlite:a'}\ngroups:\n", "4: origins: \"shop\" is given twice"),
        ("\n  url: redis://", " redis://:hunter2@", "1: redis: invalid type: string, expected a map with url"),
        ("redis://", "redis://:hunter2/x@", "2: redis.url is not usable"),
        ("postgres://", "postgres://u:1/hunter2@", "5: origins.shop.url must look like"),
        ("postgres://", "jdbc:mysql://u:hunter2@", "5: origins.shop.url must look like"),
        ("    ttl", "\tttl", "12: found a tab character"),
    ] {
        let error = parse(&GOOD.replace(from, to)).unwrap_err();
        assert!(error.starts_with(&format!("hotkeys.yaml:{message}")) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn no_typo_shows_a_secret() {
    let url = "url: postgres://127.0.0.1:1/shop";
    for (from, to) in [
        (url, "{url: 'sqlite:a', password:hunter2}"),
        (url, "{url: 'sqlite:a', password=hunter2}"),
        (url, "{url: 'sqlite:a', pass hunter2}"),
        (url, "{url: 'sqlite:a', password: abc,hunter2}"),
        (url, "{url: 'sqlite:a', username: app password:hunter2}"),
        (url, "{url: 'sqlite:a', timeout: 5s password=hunter2}"),
        (url, "{url: 'https://a', headers: {X-Key:hunter2}}"),
        (url, "{url: 'https://a', headers: {Authorization:Bearer hunter2}}"),
        (url, "{url: 'https://a', ca: 'https://a/hunter2/ca.pem'}"),
        (url, "postgres://u:hunter2@db: {}"),
        ("/shop\n", "/shop\n      password:hunter2\n"),
        ("origin: shop", "origin: postgres://u:a)hunter2@db/shop"),
        ("ttl: 30m", "ttl: 30m\n    lists: [{file: 'https://a/hunter2'}]"),
        ("groups:", "listen: redis://:hunter2@a\ngroups:"),
    ] {
        let error = parse(&GOOD.replace(from, to)).unwrap_err();
        assert!(error.starts_with("hotkeys.yaml:") && !error.contains("hunter2"), "{to}: {error}");
    }
}

#[test]
fn ids_stay_exact_and_a_group_can_start_from_another() {
    let config = parse(&format!("{GOOD}  copy:\n    <<: *product\n    key: 'copy:{{id}}'\n    ttl: 3s\n")).unwrap();
    let copy = &config.groups[1];
    assert_eq!(copy.ids.iter().collect::<Vec<_>>(), ["007", "1234567890123456789"]);
    let timing = copy.spec.timing;
    assert_eq!((timing.refresh_ahead, timing.confirm_after, timing.null_ttl, timing.lease), (1000, 2000, 3000, 500));
    assert!(parse(&format!("{GOOD}  copy: *product\n")).unwrap_err().contains("is also the key of group product"));
}

#[test]
fn a_file_saved_on_windows_is_the_same_file() {
    let project = Project::new("");
    let windows = format!("\u{feff}{}", GOOD.replace('\n', "\r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        project.write("hotkeys.yaml", bytes);
        assert_eq!(Config::load(&project.path("hotkeys.yaml")).unwrap(), parse(GOOD).unwrap());
    }
}

#[test]
fn a_bad_or_missing_config_and_bad_usage_exit_with_2() {
    let project = Project::new(GOOD);
    assert!(project.keepwarm(&["check"]).expect(0).stdout.contains("product: 2 keys"));
    assert!(project.keepwarm(&["run", "-c", "other.yaml"]).expect(2).stderr.contains("other.yaml: cannot be read"));
    assert!(project.keepwarm(&["warm", "prodcut"]).expect(2).stderr.contains("the config has product"));
    assert!(project.keepwarm(&["run", "--shard", "3/3"]).expect(2).stderr.contains("counted from 0"));
}
