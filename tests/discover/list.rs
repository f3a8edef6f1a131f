//! The `discover` list.

use super::app::*;
use crate::support::*;

const DISCOVER: &str = "lists: [{discover: {top: 100, window: 5s}}]";

fn listed(service: &Service) -> usize {
    service.metric("keepwarm_list_ids", &["list=\"discover\""]) as usize
}

#[track_caller]
fn wait_for_listed(service: &Service, count: usize) {
    wait_until(&format!("{count} discovered ids"), || listed(service) == count);
}

/// Under LFU that takes longer than most waits may, so each key that goes starts a new one.
#[track_caller]
fn wait_until_let_go(service: &Service, left: usize) {
    while let Some(before) = Some(listed(service)).filter(|&count| count > left) {
        wait_until("a key to be let go", || listed(service) < before);
    }
}

/// Two replicas follow the app to other keys, and stop loading when it stops reading.
fn follows_the_app(config: &str, client: impl Fn() -> Client) {
    let (shop, app) = (Shop::with_items(100), App::start(client(), Some(4)));
    (51..=100).for_each(|id| client().call(&["SET", &format!("item:{id}"), &item(&id.to_string()), "EX", "600"]));
    let project = items(&shop, config, DISCOVER);
    let replicas = [project.run(), project.run()];
    app.read(1..=10);
    wait_until_kept(&shop, 1..=10);
    app.read(11..=20);
    wait_until("the new keys to be loaded", || (11..=20).all(|id| shop.loads_of(id) > 0));
    wait_until_let_go(&replicas[0], 10);
    wait_until_kept(&shop, 11..=20);
    app.stop_reading();
    replicas.iter().for_each(|replica| wait_until_let_go(replica, 0));
    wait_until("the loads to stop", || loaded_in_a_lifetime(&shop).is_empty());
    assert!(loaded_in_a_lifetime(&shop).is_empty(), "keys came back though nobody read them");
    assert!(shop.loaded().iter().all(|&id| id <= 20), "a key that was only written was loaded");
}

#[test]
fn two_replicas_follow_the_app_and_stop_when_it_does() {
    let redis = Redis::start();
    follows_the_app(&redis.config(), || redis.client());
}

#[test]
fn it_follows_the_app_under_an_lfu_policy() {
    let redis = Redis::start_with(&["--maxmemory-policy", "allkeys-lfu"]);
    follows_the_app(&redis.config(), || redis.client());
}

#[test]
fn it_follows_the_app_on_every_node_of_a_cluster() {
    let cluster = Cluster::start();
    follows_the_app(&cluster.config(), || cluster.client());
}

#[test]
fn the_hottest_get_the_places() {
    let (shop, redis) = (Shop::with_items(40), Redis::start());
    let (often, seldom) = (App::start(redis.client(), Some(600)), App::start(redis.client(), Some(600)));
    let service = items(&shop, &redis.config(), "ttl: 10m, lists: [{discover: {top: 5, window: 15s}}]").run();
    let read_the_others_once = || {
        seldom.read(6..=40);
        std::thread::sleep(seconds(0.1));
        seldom.stop_reading();
        std::thread::sleep(seconds(3.0));
    };
    wait_until("the list to be full", || (read_the_others_once(), listed(&service) == 5).1);
    often.read(1..=5);
    let is_listed = |id| {
        let [list] = &redis.call::<Vec<String>>(&["KEYS", "keepwarm:list:*"])[..] else { panic!("no copy") };
        redis.get(list).unwrap().lines().any(|line| line == format!("{id}"))
    };
    wait_until("the hotter keys to take over", || (read_the_others_once(), (1..=5).all(is_listed)).1);
    assert_eq!(listed(&service), 5);
}

#[test]
fn the_set_survives_a_flush_a_restart_of_redis_and_a_restart_of_keepwarm() {
    let (shop, mut redis) = (Shop::with_items(10), Redis::start());
    let project = items(&shop, &redis.config(), "ttl: 10m, lists: [{discover: {window: 19s}}]");
    let (service, app) = (project.run(), App::start(redis.client(), Some(600)));
    app.read(1..=10);
    service.wait_for_keys("fresh", 10);
    // This one never fills a key, so only keepwarm can bring them back.
    drop(app);
    let app = App::start(redis.client(), None);
    app.read(1..=10);

    redis.call::<()>(&["FLUSHALL"]);
    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);
    redis.restart();
    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);

    wait_until("the set to be back in Redis", || {
        project.keepwarm(&["status", "--json"]).stdout.contains("\"fresh\": 10")
    });
    drop(service);
    keys_of("item", 10).iter().for_each(|key| redis.call(&["DEL", key]));
    // The others are still within their window.
    app.read(1..=3);
    let service = project.run();
    wait_for_version(&mut redis.client(), &keys_of("item", 10), 1);
    throughout(seconds(8.0), || assert_eq!(listed(&service), 10));
}

#[test]
fn another_replica_carries_on_when_the_one_that_discovers_is_killed() {
    let (shop, redis) = (Shop::with_items(20), Redis::start());
    let (project, app) = (items(&shop, &redis.config(), DISCOVER), App::start(redis.client(), Some(4)));
    let mut first = project.run();
    app.read(1..=10);
    wait_for_listed(&first, 10);
    let second = project.run();
    first.process.kill();
    app.read(6..=20);
    wait_until_kept(&shop, 6..=20);
    assert_eq!(listed(&second), 15);
}

#[test]
fn status_does_not_keep_a_key_hot() {
    let (shop, redis) = (Shop::with_items(5), Redis::start());
    let (project, app) = (items(&shop, &redis.config(), DISCOVER), App::start(redis.client(), Some(4)));
    let service = project.run();
    app.read(1..=5);
    wait_for_listed(&service, 5);
    app.stop_reading();
    wait_until("the keys to be let go", || {
        project.keepwarm(&["status"]);
        std::thread::sleep(seconds(1.0));
        listed(&service) == 0
    });
}

#[test]
fn a_word_among_numbers_and_the_keys_of_a_narrower_group_are_left_alone() {
    let (shop, redis) = (Shop::with_items(10), Redis::start());
    let config = shop.config(&redis.config()).group("item", [0; 0], &format!("format: plain, ttl: 4s, {DISCOVER}"));
    let service = config.group("old", [0; 0], "key: 'item:99{id}'").project().run();
    let app = App::start(redis.client(), Some(600));
    app.read("1 2 3 4 5 6 7 8 9 10 featured 9977".split(' '));
    wait_for_listed(&service, 10);
    throughout(seconds(5.0), || assert_eq!(listed(&service), 10));
}

#[test]
fn a_missing_right_is_named() {
    let (shop, redis) = (Shop::with_items(1), Redis::start());
    redis.call::<()>(&["ACL", "SETUSER", "default", "-object", "-scan"]);
    let project = items(&shop, &redis.config(), DISCOVER);
    assert_says(&project.keepwarm(&["check", "--connect"]).expect(1).text(), "ACL SETUSER: +object +scan");
    project.run().wait_for_log("ACL SETUSER: +object +scan");
}

#[test]
fn a_bad_entry_is_refused_with_its_fix() {
    for (fields, message) in [
        ("key: 'p:{id}', lists: [{discover: {top: 0}}]", "lists[0].discover.top"),
        ("key: 'p:{id}', lists: [{discover: {window: 30d}}]", "lists[0].discover.window"),
        ("key: 'p:{id}', lists: [{discover: true}]", "a map such as {top: 1000, window: 10m}"),
        ("key: 'p:{id}', lists: [{discover: {}}, {discover: {top: 5}}]", "second discover list"),
        ("key: '{id}', lists: [{discover: {}}]", "every key in Redis"),
    ] {
        let group = format!("{{mode: extend, ttl: 1m, max_stale: 1h, {fields}}}");
        let project = Project::new(&format!("redis: {{url: 'redis://127.0.0.1:1'}}\ngroups: {{p: {group}}}"));
        assert_says(&project.keepwarm(&["check"]).expect(2).text(), message);
    }
}
