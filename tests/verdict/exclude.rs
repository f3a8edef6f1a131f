//! An excluded id is never loaded, and its key is deleted once.

use std::time::Duration;

use super::*;
use crate::support::*;

const EXCLUDE: &str = "confirm_after: 50ms, exclude: [{file: out.txt}]";

fn project(shop: &Shop, redis: &str, fields: &str) -> Project {
    let project = shop.config(redis).group("item", 1..=3, &format!("{EXCLUDE}, {fields}")).project();
    project.write("out.txt", "");
    project
}

#[track_caller]
fn wait_until_gone(redis: &Redis, key: &str) {
    wait_until(&format!("{key} to be deleted"), || redis.get(key).is_none());
}

#[test]
fn no_list_request_change_or_command_brings_an_excluded_key_back() {
    let (redis, shop) = (Redis::start(), Shop::with_items(4));
    shop.execute("ALTER TABLE items ADD at timestamptz DEFAULT now() - interval '1 day'");
    let project =
        project(&shop, &redis.config(), "changes: [{query: 'SELECT id FROM items WHERE at >= {since}', every: 100ms}]");
    let service = project.run();
    service.wait_for_log("All warm");
    redis.call::<()>(&["SET", "item:4", r#"{"expire_at":4102444800000,"loaded_at":1,"data":{}}"#]);

    project.write("out.txt", "2\n4\n");
    ["item:2", "item:4"].iter().for_each(|key| wait_until_gone(&redis, key));
    let loads = shop.loads_of(2);
    // The app's own value is not deleted, and a change to its row would reload it.
    let apps = r#"{"expire_at":4102444800000,"loaded_at":1,"data":{"recalled":true}}"#;
    redis.call::<()>(&["SET", "item:4", apps]);
    redis.call::<()>(&["XADD", "keepwarm:requests", "*", "key", "item:2", "key", "item:4"]);
    shop.execute("UPDATE items SET version = 2, at = now()");
    wait_for_version(&mut redis.client(), &["item:1", "item:3"], 2);
    assert_says(&project.keepwarm(&["warm", "--force", "item", "2"]).expect(1).stderr, "excluded, and not loaded: 2");
    project.keepwarm(&["warm", "--force"]).expect(0);
    assert_says(&project.keepwarm(&["explain", "item:2"]).stdout, "excluded, so it is never loaded");
    assert_says(&project.keepwarm(&["status"]).expect(0).stdout, "All warm: 2 keys.");

    drop(service);
    let service = project.run();
    service.wait_for_log("All warm");
    throughout(Duration::from_secs(2), || assert_eq!(redis.get("item:4").as_deref(), Some(apps)));
    assert_eq!((redis.get("item:2"), shop.loads_of(2), shop.loads_of(4)), (None, loads, 0));

    project.write("out.txt", "");
    wait_for_version(&mut redis.client(), &["item:2"], 2);
    wait_until("the deletes to be forgotten", || !redis.call::<bool>(&["EXISTS", "keepwarm:excluded:item:{id}"]));
    project.write("out.txt", "4\n");
    wait_until_gone(&redis, "item:4");
}

#[test]
fn a_fill_that_is_under_way_is_deleted_when_it_lands_and_is_not_confirmed() {
    let (redis, shop) = (Redis::start(), Shop::with_items(3));
    let project = project(&shop, &redis.config(), "");
    shop.hold();
    let service = project.run();
    shop.wait_for_a_held_load();
    project.write("out.txt", "2\n");
    // Longer than the passes that are made in any case.
    wait_for_all_to_say(&project, &service, "1 excluded key is not deleted");
    shop.release();
    service.wait_for_log("deleted the keys of excluded ids");
    service.wait_for_log("All warm");
    assert_eq!((redis.get("item:2"), shop.loads_of(2)), (None, 1));
}

#[test]
fn what_a_replica_puts_back_before_it_has_read_the_list_is_deleted_again_on_a_cluster() {
    let (cluster, shop) = (Cluster::start(), Shop::with_items(3));
    let [early, late] = [(); 2].map(|()| project(&shop, &cluster.config(), ""));
    let (services, mut client) = ([early.run(), late.run()], cluster.client());
    services.iter().for_each(|service| service.wait_for_log("All warm"));
    early.write("out.txt", "2\n");
    services[0].wait_for_log("deleted the keys of excluded ids");
    drop(early);
    let [first, second] = services;
    drop(first);
    wait_until("the other replica to put it back", || client.get("item:2").is_some());
    late.write("out.txt", "2\n");
    second.wait_for_log("deleted the keys of excluded ids");
    throughout(Duration::from_secs(1), || assert_eq!(client.get("item:2"), None));
}

#[test]
fn a_counter_is_not_deleted_nor_anything_while_paused_and_both_are_reported() {
    let (redis, shop) = (Redis::start(), Shop::with_items(3));
    let project = project(&shop, &redis.config(), "");
    let service = project.run();
    service.wait_for_log("All warm");
    project.keepwarm(&["pause"]).expect(0);
    project.write("out.txt", "2\n");
    assert_says(text(&wait_for_all_to_say(&project, &service, "1 excluded key is not deleted"), "detail"), "paused");
    assert!(redis.get("item:2").is_some());
    project.keepwarm(&["resume"]).expect(0);
    wait_until_gone(&redis, "item:2");

    redis.call::<()>(&["SET", "item:9", "41"]);
    project.write("out.txt", "2\n9\n");
    wait_until("the report", || of_kind(&page(&service), "not_deleted").iter().any(|it| it["keys"][0] == "item:9"));
    assert_eq!(redis.call::<i64>(&["DEL", "item:9"]), 1);
    wait_until("all warm", || page(&service)["level"] == "warm");
}

#[test]
fn until_an_exclude_list_has_loaded_no_new_id_is_and_those_that_were_kept_stay_warm() {
    let (redis, shop, recalls) = (Redis::start(), Shop::with_items(4), Api::start(|_| Answer::new(500, &[], "")));
    let exclude = format!("exclude: [{{http: '{}', every: 100ms}}]", recalls.url());
    let config = |last: u32, fields: &str| shop.config(&redis.config()).group("item", 1..=last, fields).text();
    let project = Project::new(&config(2, ""));
    let service = project.run();
    service.wait_for_log("All warm");

    project.configure(&config(4, &exclude));
    assert_says(text(&wait_for_all_to_say(&project, &service, "1 list has never loaded"), "next_step"), "no new ids");
    redis.call::<()>(&["XADD", "keepwarm:requests", "*", "key", "item:3"]);
    wait_until("the request", || service.metric("keepwarm_reload_requests_total", &[]) == 1.0);
    redis.call::<()>(&["DEL", "item:1"]);
    wait_until("a kept key to come back", || redis.get("item:1").is_some());
    assert_says(&project.keepwarm(&["warm", "item", "3"]).expect(1).stderr, "an exclude list cannot be read");

    recalls.always(Answer::json("[3]"));
    wait_until("the new id", || redis.get("item:4").is_some());
    assert_eq!(shop.loads_of(3), 0);
}

#[test]
fn an_excluded_id_takes_each_of_its_keys_with_it() {
    let (redis, api) = (Redis::start(), Api::start(|_| Answer::json("{}")));
    let group = "key: 'p:{id}:{lang}', parts: {id: listed, lang: [en, zh]}, format: envelope, origin: shop, path: '/{id}/{lang}', ttl: 1h";
    let project = Project::new(&format!(
        "{}\norigins: {{shop: {{url: '{}'}}}}\ngroups: {{p: {{{group}, ids: [1, 2], {EXCLUDE}}}}}",
        redis.config(),
        api.url()
    ));
    project.write("out.txt", "");
    project.keepwarm(&["warm"]).expect(0);
    project.write("out.txt", "2\n");
    assert_says(&project.keepwarm(&["warm"]).expect(0).stdout, "deleted 2 excluded keys");
    assert_eq!(redis.call::<Vec<String>>(&["KEYS", "p:*"]).len(), 2);
}

#[test]
fn mistakes_under_exclude_name_their_field() {
    let check = |group: &str| {
        let config = format!(
            "redis: {{url: 'redis://127.0.0.1:1'}}\ngroups: {{p: {{mode: extend, ttl: 1h, max_stale: 1h, {group}}}}}"
        );
        Project::new(&config).keepwarm(&["check"]).expect(2).stderr
    };
    assert_says(&check("key: 'p:{id}', exclude: [{file: typo.txt}]"), "exclude:typo.txt: the file does not exist");
    assert_says(&check("key: 'p:{id}', exclude: [{discover: {}}]"), "groups.p.exclude[0].discover would exclude");
    assert_says(&check("key: home, exclude: [{file: a}]"), "groups.p.exclude has no use");
}

#[test]
fn check_points_out_an_excluded_id_that_no_list_has() {
    let group = "key: 'p:{id}', mode: extend, ttl: 1h, max_stale: 1h, ids: [3, 4], exclude: [{file: out.txt}]";
    let project = Project::new(&format!("redis: {{url: 'redis://127.0.0.1:1'}}\ngroups: {{p: {{{group}}}}}"));
    project.write("out.txt", "3.0\n4\n");
    let checked = project.keepwarm(&["check"]).expect(0);
    assert_says(&checked.stdout, "p: 1 key\n");
    assert_says(&checked.stderr, "check the spelling: 3.0\n");
}

#[test]
fn a_request_that_is_still_being_tried_ends_when_its_id_is_excluded() {
    let (redis, shop) = (Redis::start(), Shop::with_items(4));
    let project = project(&shop, &redis.config(), "ttl: 2s");
    let service = project.run();
    service.wait_for_log("All warm");
    shop.set_broken(true);
    redis.call::<()>(&["XADD", "keepwarm:requests", "*", "key", "item:4"]);
    wait_until("the request", || service.metric("keepwarm_reload_requests_total", &[]) == 1.0);
    project.write("out.txt", "4\n");
    wait_until("the exclusion", || redis.call::<bool>(&["HEXISTS", "keepwarm:excluded:item:{id}", "4"]));

    shop.set_broken(false);
    service.wait_for_refreshes("written", service.refreshes("written") + 9);
    assert_eq!((redis.get("item:4"), shop.loads_of(4)), (None, 0));
}
