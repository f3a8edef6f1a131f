//! Editing hotkeys.yaml under a running service.

use std::{fs, os::unix::fs::symlink, time::Duration};

use super::{Sale, assert_says, lines, listed};
use crate::support::{MockNacos, Service, burst, free_port, stamp, throughout, wait_until};

fn wait_for_reload(service: &Service, works: bool) {
    wait_until("the reload", || service.metric("keepwarm_config_last_reload_successful", &[]) == f64::from(works));
}

fn wait_for_confirmed(service: &Service, keys: usize) {
    wait_until("the keys to be confirmed", || {
        service.keys("fresh") == keys && service.metric("keepwarm_unconfirmed_keys", &[]) == 0.0
    });
}

#[test]
fn a_config_is_followed_through_a_rename_a_write_in_place_and_a_configmap_swap() {
    let sale = Sale::new(5);
    let service = sale.run("ids: [1], confirm_after: 100ms");
    wait_for_confirmed(&service, 1);
    let (project, path) = (&sale.project, sale.project.path("hotkeys.yaml"));
    sale.configure("ids: [1, 2], confirm_after: 100ms");
    sale.wait_for_version(2, 1);
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.replace("[1,2]", "[1,3]")).unwrap();
    sale.wait_for_version(3, 1);

    let link = |target: &str, name: &str| {
        symlink(target, project.path("..next")).unwrap();
        fs::rename(project.path("..next"), project.path(name)).unwrap();
    };
    for id in [4, 5] {
        fs::create_dir(project.path(&format!("v{id}"))).unwrap();
        project.write(&format!("v{id}/hotkeys.yaml"), text.replace("[1,2]", &format!("[1,{id}]")));
        link(&format!("v{id}"), "..data");
        if id == 4 {
            link("..data/hotkeys.yaml", "hotkeys.yaml");
        }
        sale.wait_for_version(id, 1);
    }
    assert_eq!(sale.shop.loads_of(1), 2, "a change of ids reloaded a key that stayed");
}

#[test]
fn sighup_reads_a_list_that_is_not_due() {
    let (sale, web) = (Sale::new(2), MockNacos::start("1"));
    let service = sale.run(&format!("lists: [{{http: '{}/list', every: 1h}}]", web.url()));
    sale.wait_for_version(1, 1);
    web.publish("2");
    service.process.signal("HUP");
    sale.wait_for_version(2, 1);
}

#[test]
fn a_bad_edit_changes_nothing_and_says_why() {
    let sale = Sale::new(2);
    let service = sale.run("ids: [1]");
    sale.wait_for_version(1, 1);
    // Each also lists item 2, which shows whether a part of it was taken.
    let config = |fields| sale.config("ids: [2]").group("q", [1], fields).text();
    for (text, reason) in [
        (format!("{}\n  : [", config("")), "hotkeys.yaml:4"),
        (config("").replace("groups: ", "groups:\u{a0}"), "line 3 has a no-break"),
        (config("tll: 5m"), "tll"),
        (config("refresh_ahead: 40m"), "must be shorter than ttl"),
        (config("lists: [{file: typo.csv}]"), "typo.csv"),
        (config("").replace(&sale.redis.url(), &format!("{}/1", sale.redis.url())), "needs a restart"),
    ] {
        sale.project.configure(&text);
        wait_until(reason, || service.log().contains(reason));
        wait_for_reload(&service, false);
        sale.assert_kept_warm(1);
    }
    fs::remove_file(sale.project.path("hotkeys.yaml")).unwrap();
    wait_until("the missing file to be named", || service.log().contains("cannot be read"));
    sale.assert_kept_warm(1);
    assert_eq!((sale.version(2), service.get("/readyz").0), (None, 200));
    sale.configure("ids: [1]");
    wait_for_reload(&service, true);
}

#[test]
fn a_config_that_names_a_list_file_too_early_is_taken_when_the_file_comes() {
    let sale = Sale::new(2);
    let service = sale.run("ids: [1]");
    sale.configure("lists: [{file: late}]");
    wait_for_reload(&service, false);
    sale.project.write("late", "2");
    sale.wait_for_version(2, 1);
}

#[test]
fn a_mistyped_address_of_a_list_keeps_its_ids_until_it_is_mended() {
    let (sale, nacos) = (Sale::new(2), MockNacos::start("1"));
    let list = |url: &str| format!("lists: [{{nacos: {{url: '{url}', data_id: hot}}}}]");
    let service = sale.run(&list(&nacos.url()));
    wait_until("the list's copy", || sale.redis.call::<Vec<String>>(&["KEYS", "keepwarm:list:*"]).len() == 1);
    sale.configure(&list(&format!("http://127.0.0.1:{}", free_port())));
    wait_until("the list to fail", || service.log().contains("cannot connect"));
    sale.assert_kept_warm(1);
    assert_eq!(
        sale.redis.call::<Vec<String>>(&["KEYS", "keepwarm:list:*"]).len(),
        1,
        "it is no copy of the new source"
    );
    nacos.publish("2");
    sale.configure(&list(&nacos.url()));
    sale.wait_for_version(2, 1);
    assert_eq!(listed(&service), 1);
}

#[test]
fn a_changed_query_reloads_its_group_within_the_budget_and_no_other() {
    let sale = Sale::new(30);
    sale.project.write("ids", lines(1..=30));
    let configure = |query: &str| {
        let config = sale.config(&format!("lists: [{{file: ids}}], batch_size: 1, confirm_after: 100ms{query}"));
        let config = config.group("other", [1], "confirm_after: 100ms").origin("shop", "max_requests_per_second: 20");
        sale.project.configure(&config.text());
    };
    configure("");
    let service = sale.project.run();
    wait_for_confirmed(&service, 31);
    configure(", query: \"SELECT id, 7 AS version FROM items WHERE id IN ({ids}) AND (SELECT request('p'))\"");
    wait_until("the new values", || (1..=30).fold(true, |all, id| all & (sale.version(id).unwrap() == 7)));
    assert!(burst(&sale.shop.requests(), 20.0) <= 22.0);
    assert_eq!(sale.shop.requests_of("other").len(), 2);
}

#[test]
fn our_value_in_the_old_format_is_replaced_and_not_foreign() {
    let sale = Sale::new(1);
    let service = sale.run("ids: [1]");
    sale.wait_for_version(1, 1);
    let custom = "envelope: {data_field: data, expiry_field: until, time: epoch_ms}, max_stale: 1h";
    for (fields, start) in [("format: plain", "{\"id\""), (custom, "\"until\""), ("format: envelope", "expire_at")] {
        sale.configure(&format!("ids: [1], {fields}"));
        wait_until(fields, || {
            let value = sale.redis.get("p:1").unwrap();
            value.contains(start) && value.contains("data") != fields.contains("plain")
        });
        service.wait_for_keys("fresh", 1);
    }
    assert!(!service.log().contains("foreign"));
}

#[test]
fn a_changed_ttl_reaches_the_keys() {
    let sale = Sale::new(1);
    let service = sale.run("ids: [1], confirm_after: 100ms");
    wait_for_confirmed(&service, 1);
    for (ttl, lives) in [("2h", 6_000_000..=7_200_000), ("5m", 200_000..=300_000)] {
        sale.configure(&format!("ids: [1], confirm_after: 100ms, ttl: {ttl}"));
        wait_until(ttl, || {
            let value = sale.redis.get("p:1").unwrap();
            lives.contains(&(stamp(&value, "expire_at").unwrap() - stamp(&value, "loaded_at").unwrap()))
        });
    }
}

#[test]
fn replicas_with_the_old_and_the_new_query_do_not_fight() {
    let (sale, newer) = (Sale::new(1), crate::support::Project::new(""));
    let old = sale.run("ids: [1], confirm_after: 100ms");
    wait_for_confirmed(&old, 1);
    let query = "query: \"SELECT id, 7 AS version FROM items WHERE id IN ({ids}) AND (SELECT request('p'))\"";
    newer.configure(&sale.config(&format!("ids: [1], confirm_after: 100ms, {query}")).text());
    let _new = newer.run();
    sale.wait_for_version(1, 7);
    throughout(Duration::from_secs(4), || assert!(sale.shop.requests().len() <= 6));
    assert_eq!(sale.version(1), Some(7));
}

#[test]
fn a_removed_group_leaves_its_keys_and_takes_its_gauges() {
    let sale = Sale::new(1);
    sale.project.configure(&sale.config("ids: [1]").group("q", [1], "").text());
    let service = sale.project.run();
    service.wait_for_keys("fresh", 2);
    sale.configure("ids: [1]");
    service.wait_for_keys("fresh", 1);
    assert_says(&sale.redis.get("q:1").unwrap(), "version");
    assert!(!service.get("/metrics").1.contains("keepwarm_keys{group=\"q\""));
}
