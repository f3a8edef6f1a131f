//! Readers beside the real service: listed keys, hot keys, and the Bloom filter that it builds.

use std::collections::HashSet;

use keepwarm::{bloom::Header, daemon::config::Config};

use super::*;
use crate::support::{Cluster, Database, Project, Redis, Service, throughout, wait_until};

const FILTER: &str = "keepwarm:bloom:p:{id}";
const EVERY_SECOND: &str = "schedule: '* * * * * *'";

/// A table `items` with the ids from 1 to `count`.
pub fn with_items(database: Database, count: u32) -> Database {
    database.execute(&format!(
        "CREATE TABLE items (id bigint PRIMARY KEY, name text);
         WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {count})
         INSERT INTO items SELECT id, 'item ' || id FROM n"
    ));
    database
}

fn config(redis: &str, database: &str, more: &str) -> String {
    format!(
        "{redis}\ntimezone: UTC\norigins: {{db: {{url: {database:?}}}}}\ngroups:\n  p: {{key: 'p:{{id}}', format: envelope, \
         origin: db, query: 'SELECT id, name FROM items WHERE id IN ({{ids}})', confirm_after: 100ms, {more}}}"
    )
}

/// The group has a Bloom filter with these further fields.
pub fn filtered(redis: &str, database: &Database, more: &str) -> Project {
    Project::new(&config(redis, &database.url(), &format!("ttl: 1h, bloom: {{query: SELECT id FROM items, {more}}}")))
}

fn rebuilds(service: &Service, outcome: &str) -> usize {
    service.metric("keepwarm_bloom_rebuilds_total", &[&format!("outcome=\"{outcome}\"")]) as usize
}

#[track_caller]
pub fn wait_for_rebuilds(service: &Service, count: usize) {
    wait_until(&format!("{count} rebuilds"), || rebuilds(service, "built") >= count);
}

/// How many of `ids` the filter refuses, asked as an app in another language would.
fn refused(redis: &Redis, ids: impl IntoIterator<Item = u32>) -> usize {
    let mut check = redis::cmd("EVAL");
    check.arg((include_str!("../../src/store/lua/bloom.lua"), 1, FILTER, "check", Vec::from_iter(ids)));
    check.query::<Vec<bool>>(&mut redis.connect()).unwrap().into_iter().filter(|passes| !passes).count()
}

#[test]
fn with_the_service_on_a_thousand_readers_load_nothing_through_its_expiries() {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 1));
    let project = Project::new(&config(&redis.config(), &database.url(), "ttl: 4s, refresh_ahead: 3s, ids: [1]"));
    let service = project.run();
    service.wait_for_keys("fresh", 1);
    assert_eq!(stampede::in_three_processes(&redis, Duration::from_secs(9)), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unlisted_key_that_turns_hot_is_kept_warm() {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 10));
    let lists = "ttl: 1s, value: {column: id}, lists: [{redis: {key: hot, top: 1}, every: 200ms}]";
    let project = Project::new(&config(&redis.config(), &database.url(), lists));
    let service = project.run();
    let reader = Reader::<u32>::builder(redis.url(), "p:{id}", HOUR).report_hot_keys("hot").build().await.unwrap();
    eventually("the key to be listed", async || {
        let ids = [vec![7; 200], vec![3]].concat();
        reader.get_many(ids, |ids| async { Ok::<_, String>(ids.into_iter().map(|id| (id, id))) }).await;
        service.keys("fresh") == 1
    })
    .await;
    redis.call::<()>(&["DEL", "p:7", "p:3"]);
    wait_until("the service to put it back", || redis.get("p:7").is_some());
    assert_eq!(redis.get("p:3"), None);
}

#[test]
fn the_service_decays_a_sorted_set_only_when_told_to() {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 10));
    for set in ["counts", "ranking"] {
        redis.call::<()>(&["ZINCRBY", set, "1024", "1"]);
    }
    redis.call::<()>(&["SADD", "a set", "1"]);
    let lists = "ttl: 1h, lists: [{redis: {key: counts, top: 5, decay: true}}, {redis: {key: ranking, top: 5}}, \
                 {redis: {key: a set, top: 5, decay: true}}]";
    let project = Project::new(&config(&redis.config(), &database.url(), lists));
    let (service, _other) = (project.run(), project.run());
    let score = |set| redis.call::<f64>(&["ZSCORE", set, "1"]);
    wait_until("a halving", || score("counts") < 1000.0 && service.log().contains("cannot decay"));
    throughout(Duration::from_millis(1100), || assert!(score("counts") >= 250.0 && score("ranking") == 1024.0));
    assert_eq!(redis.call::<String>(&["TYPE", "a set"]), "set");
    assert_eq!(["ranking", "a set"].map(|set| redis.call::<i64>(&["TTL", set])), [-1, -1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sorted_set_with_another_use_is_neither_decayed_nor_counted_in() {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 10));
    let sets = ["ranking", "daily", "reported"];
    for set in sets {
        redis.call::<()>(&["ZADD", set, "2000", "1", "4000", "2"]);
    }
    redis.call::<()>(&["EXPIRE", "daily", "86400"]);
    let lists =
        "ttl: 1h, lists: [{redis: {key: ranking, top: 5, decay: true}}, {redis: {key: daily, top: 5, decay: true}}]";
    let project = Project::new(&config(&redis.config(), &database.url(), lists));
    let service = project.run();
    let reader = Reader::<u32>::builder(redis.url(), "r:{id}", HOUR).report_hot_keys("reported").build().await.unwrap();
    reader.get_many(vec![7; 500], |ids| async { Ok::<_, String>(ids.into_iter().map(|id| (id, id))) }).await;
    let all_whole = || {
        for set in sets {
            assert_eq!(redis.call::<Vec<u32>>(&["ZRANGE", set, "0", "-1", "WITHSCORES"]), [1, 2000, 2, 4000], "{set}");
        }
    };
    wait_until("both to be refused", || {
        all_whole();
        service.log().matches("is left alone").count() == 2
    });
    // The day nears its end.
    redis.call::<()>(&["EXPIRE", "daily", "300"]);
    redis.call::<()>(&["DEL", "keepwarm:decay:daily"]);
    throughout(Duration::from_millis(2200), all_whole);
    assert_eq!(["ranking", "reported"].map(|set| redis.call::<i64>(&["TTL", set])), [-1, -1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_a_hundred_thousand_made_up_ids_no_more_than_the_rate_reach_the_origin() {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 20_000));
    let project = filtered(&redis.config(), &database, "false_positive_rate: 1%");
    let (service, origin) = (project.run(), Origin::with(&[]));
    wait_for_rebuilds(&service, 1);
    let reader = builder(redis.url()).bloom_filter().build().await.unwrap();
    origin.get_many(&reader, 1_000_000..1_100_000).await;
    let reached: HashSet<String> = origin.batches().into_iter().flatten().collect();
    println!("{} reached the origin", reached.len());
    assert!((1..=1000).contains(&reached.len()), "{} reached the origin", reached.len());
    assert_eq!(refused(&redis, 1..=20_000), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_existing_id_is_refused_while_ids_are_added_through_rebuilds_that_resize_the_filter() {
    let (redis, database) = (Redis::start(), with_items(Database::postgres(), 10_000));
    // The query is slow after it has taken its snapshot.
    let slow = format!("ttl: 1h, bloom: {{query: 'SELECT id FROM items, pg_sleep(0.3)', {EVERY_SECOND}}}");
    let project = Project::new(&config(&redis.config(), &database.url(), &slow));
    let services = [project.run(), project.run()];
    let reader = reader(redis.url()).await;
    // This one's transaction stays open throughout.
    reader.add_id(99_999_999).await.unwrap();
    let mut last = 10_000;
    eventually("five rebuilds", async || {
        last += 1;
        reader.add_id(last).await.unwrap();
        database.execute(&format!("INSERT INTO items VALUES ({last}, 'new')"));
        assert_eq!(refused(&redis, (9_900..=last).chain([99_999_999])), 0);
        services.iter().map(|service| rebuilds(service, "built")).sum::<usize>() >= 5
    })
    .await;
    assert!(refused(&redis, 500_000..500_100) > 90);
}

#[test]
fn one_of_three_replicas_builds_the_filter_and_builds_it_again_when_it_is_evicted() {
    let (cluster, database) = (Cluster::start(), with_items(Database::sqlite(), 100));
    let project = filtered(&cluster.config(), &database, "schedule: '0 0 1 1 *'");
    let services = [project.run(), project.run(), project.run()];
    let sum = |name| services.iter().map(|service| service.metric(name, &[])).sum::<f64>();
    for round in [1.0, 2.0] {
        wait_until("a build", || sum("keepwarm_bloom_rebuilds_total") >= round);
        throughout(Duration::from_millis(1100), || assert_eq!(sum("keepwarm_origin_requests_total"), round));
        wait_until("its age", || services[0].metric("keepwarm_bloom_built_timestamp_seconds", &[]) > 1e9);
        assert!(cluster.call::<i64>(&["TTL", FILTER]) > 3600);
        cluster.call::<()>(&["DEL", FILTER]);
    }
}

#[test]
fn a_reconnection_rebuilds_a_filter_that_may_have_lost_adds() {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 100));
    let project = filtered(&redis.config(), &database, "schedule: '0 0 29 2 *'");
    let service = project.run();
    wait_for_rebuilds(&service, 1);
    let header = Header::decode(&redis.call::<Vec<u8>>(&["GET", FILTER])).unwrap();
    let older = Header { built_at: header.built_at - 61_000, ..header };
    redis::cmd("SETRANGE").arg((FILTER, 0, older.encode())).exec(&mut redis.connect()).unwrap();
    database.execute("INSERT INTO items VALUES (777, 'its add was lost')");
    throughout(Duration::from_millis(700), || assert_eq!(refused(&redis, [777]), 1));
    redis.call::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
    wait_until("the id to pass", || refused(&redis, [777]) == 0);
}

#[test]
fn a_failed_query_or_an_emptied_table_leaves_the_filter_as_it_was() {
    for (fault, logged) in [("DROP TABLE items", "no such table"), ("DELETE FROM items", "over max_not_found")] {
        let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 100));
        let project = filtered(&redis.config(), &database, EVERY_SECOND);
        let service = project.run();
        wait_for_rebuilds(&service, 1);
        database.execute(fault);
        wait_until("a failure", || rebuilds(&service, "failed") > 0 && service.log().contains(logged));
        assert_eq!((refused(&redis, 1..=100), refused(&redis, [777])), (0, 1));
    }
}

#[test]
fn a_pause_holds_a_build_back_and_a_new_query_starts_one() {
    let (redis, database) = (Redis::start(), with_items(Database::sqlite(), 100));
    let project = filtered(&redis.config(), &database, "schedule: '0 0 1 1 *'");
    project.keepwarm(&["pause"]).expect(0);
    let service = project.run();
    throughout(Duration::from_millis(1200), || assert!(!redis.call::<bool>(&["EXISTS", FILTER])));
    project.keepwarm(&["resume"]).expect(0);
    wait_for_rebuilds(&service, 1);

    let text = std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap();
    project.write("hotkeys.yaml", text.replace("SELECT id FROM", "SELECT id + 100 FROM"));
    wait_for_rebuilds(&service, 2);
    assert_eq!((refused(&redis, 101..=200), refused(&redis, [1])), (0, 1));

    project.write("hotkeys.yaml", text.replace("SELECT id FROM", "SELECT sku FROM"));
    assert!(project.keepwarm(&["check", "--connect"]).expect(1).text().contains("bloom.query"));
}

#[test]
fn a_bad_filter_setting_is_refused_by_its_field_and_line() {
    let (database, api) = ("postgres://db/shop", "http://api");
    let over_http =
        |text: String| text.replace("query: 'SELECT id, name FROM items WHERE id IN ({ids})'", "path: '/{id}'");
    let with = |origin, fields: &str| config("redis: {url: 'redis://cache'}", origin, &format!("ttl: 1h, {fields}"));
    for (text, says) in [
        (with(database, "bloom: {}"), "query"),
        (with(database, "bloom: {query: 'SELECT id FROM t WHERE id IN ({ids})'}"), "bloom.query must give every id"),
        (with(database, "bloom: {query: q, false_positive_rate: 0.01}"), "percentage"),
        (with(database, "bloom: {query: q, false_positive_rate: 0%}"), "from 0.001% to 50%"),
        (with(database, "bloom: {query: q, schedule: 1h}"), "must be cron"),
        (with(database, "bloom: {query: q, schedule: 2027-11-10 23:30}"), "must be cron"),
        (with(database, "bloom: {query: q, origin: other}"), "not under origins"),
        (over_http(with(api, "bloom: {query: q}")), "bloom.origin must name a database"),
        (with(database, "lists: [{redis: {key: hot, decay: true}}]"), "decay needs top"),
    ] {
        let error = Config::parse("hotkeys.yaml".as_ref(), &text).unwrap_err().to_string();
        assert!(error.starts_with("hotkeys.yaml:5:") && error.contains(says), "{error}");
    }
    for rate in ["0.001%", "50%"] {
        Config::parse(
            "hotkeys.yaml".as_ref(),
            &with(database, &format!("bloom: {{query: q, false_positive_rate: {rate}}}")),
        )
        .unwrap();
    }
}
