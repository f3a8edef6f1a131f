//! The `keepwarm:requests` stream, against the real service and an API that shows what it was asked.

use std::{
    sync::{
        Arc, RwLock,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Answer, Api, Client, Cluster, Project, Redis, Service, now_ms, throughout, wait_until};

const STREAM: &str = "keepwarm:requests";

/// Every item has the same `version`. Version 0 is an outage.
struct Items {
    api: Api,
    version: Arc<AtomicU32>,
    /// While a test holds this, a request reads the version and does not answer.
    door: Arc<RwLock<()>>,
    read: Arc<AtomicU32>,
}

impl Items {
    fn start() -> Self {
        let (version, door, read) =
            (Arc::new(AtomicU32::new(1)), Arc::<RwLock<()>>::default(), Arc::<AtomicU32>::default());
        let shared = (version.clone(), door.clone(), read.clone());
        let api = Api::start(move |request| {
            let version = shared.0.load(SeqCst);
            shared.2.fetch_add(1, SeqCst);
            drop(shared.1.read());
            let items: Value = request.ids().iter().map(|id| json!({"id": id, "version": version})).collect();
            if version == 0 { Answer::new(500, &[], "") } else { Answer::json(items.to_string()) }
        });
        Self { api, version, door, read }
    }

    /// A group `p` of the keys `key`, which confirms nothing within a test unless `more` says so.
    fn project(&self, redis: &str, key: &str, rate: u32, more: &str) -> Project {
        Project::new(&format!(
            "{redis}\norigins: {{api: {{url: {:?}, timeout: 40s, max_requests_per_second: {rate}}}}}\n\
             groups:\n  p: {{key: '{key}', format: envelope, origin: api, path: '/items?ids={{ids}}', ttl: 1h, \
             confirm_after: {}}}",
            self.api.url(),
            if more.is_empty() { "30m" } else { more },
        ))
    }

    fn plain_project(&self, redis: &Redis) -> Project {
        self.project(&redis.config(), "p:{id}", 200, "")
    }

    /// Every id that was asked for, repeats included.
    fn loaded(&self) -> Vec<String> {
        let mut ids: Vec<String> =
            self.api.requests().iter().flat_map(|request| request.ids()).map(Into::into).collect();
        ids.sort();
        ids
    }
}

fn ask(app: &mut Client, key: &str) {
    app.call::<()>(&["XADD", STREAM, "*", "key", key]);
}

fn version(app: &mut Client, key: &str) -> Option<u64> {
    serde_json::from_str::<Value>(&app.get(key)?).unwrap()["data"]["version"].as_u64()
}

#[track_caller]
fn wait_for_version(app: &mut Client, key: &str, wanted: u64) {
    wait_until(&format!("version {wanted} of {key}"), || version(app, key) == Some(wanted));
}

fn counted(service: &Service, outcome: &str) -> usize {
    service.metric("keepwarm_reload_requests_total", &[&format!("outcome=\"{outcome}\"")]) as usize
}

#[test]
fn a_fresh_key_is_reloaded_on_request_whether_it_is_listed_or_not() {
    let (cluster, items) = (Cluster::start(), Items::start());
    let project = items.project(&cluster.config(), "p:{id}", 200, "30m, ids: [listed]");
    let (_service, mut app) = (project.run(), cluster.client());
    ask(&mut app, "p:007");
    ["p:listed", "p:007"].iter().for_each(|key| wait_for_version(&mut app, key, 1));
    items.version.store(2, SeqCst);
    for key in ["p:listed", "p:007"] {
        ask(&mut app, key);
        wait_for_version(&mut app, key, 2);
    }
}

#[test]
fn a_load_that_began_before_the_request_does_not_answer_it() {
    for listed in ["30m", "30m, ids: [1]"] {
        let (redis, items) = (Redis::start(), Items::start());
        let project = items.project(&redis.config(), "p:{id}", 200, listed);
        let closed = items.door.write().unwrap();
        let (service, mut app) = (project.run(), redis.client());
        ask(&mut app, "p:1");
        wait_until("the first load", || items.read.load(SeqCst) == 1);
        items.version.store(2, SeqCst);
        ask(&mut app, "p:1");
        wait_until("the request to be read", || counted(&service, "accepted") == 2);
        std::thread::sleep(Duration::from_millis(100));
        drop(closed);
        wait_for_version(&mut app, "p:1", 2);
    }
}

#[test]
fn a_flood_is_merged_and_batched_and_three_replicas_load_each_key_once() {
    let (redis, items) = (Redis::start(), Items::start());
    let project = items.plain_project(&redis);
    let _services = [project.run(), project.run(), project.run()];
    let mut flood = redis::pipe();
    (0..5000).for_each(|n| _ = flood.cmd("XADD").arg((STREAM, "*", "key", format!("p:{}", n / 5))));
    flood.atomic().exec(&mut redis.connect()).unwrap();
    wait_until("every key", || redis.call::<Vec<String>>(&["KEYS", "p:*"]).len() == 1000);
    throughout(Duration::from_millis(500), || assert_eq!(items.loaded().len(), 1000));
    assert!(items.api.count() <= 30, "{} requests", items.api.count());
}

#[test]
fn a_steady_trickle_stays_within_the_budget_and_its_fills_are_confirmed() {
    let (redis, items) = (Redis::start(), Items::start());
    let project = items.project(&redis.config(), "p:{id}", 2, "1s");
    let (_service, mut app, start) = (project.run(), redis.client(), Instant::now());
    for id in 0..100 {
        ask(&mut app, &format!("p:{id}"));
        std::thread::sleep(Duration::from_millis(20));
    }
    wait_until("a fill and a confirmation of each", || items.loaded().len() >= 200);
    assert!(items.api.count() as f64 <= 2.0 * (start.elapsed().as_secs_f64() + 1.0));
    assert!(items.loaded().chunk_by(PartialEq::eq).all(|loads| loads.len() == 2));
}

#[test]
fn requests_wait_for_a_service_and_are_not_served_again_after_a_restart() {
    let (redis, items) = (Redis::start(), Items::start());
    let (project, mut app) = (items.plain_project(&redis), redis.client());
    for id in ["1", "2"] {
        ask(&mut app, &format!("p:{id}"));
        let _service = project.run();
        wait_for_version(&mut app, &format!("p:{id}"), 1);
    }
    assert_eq!(items.loaded(), ["1", "2"]);
}

#[test]
fn a_request_outlasts_a_pause_an_outage_of_the_origin_and_a_reload() {
    let (redis, items) = (Redis::start(), Items::start());
    let (project, mut app) = (items.plain_project(&redis), redis.client());
    let service = project.run();
    project.keepwarm(&["pause"]).expect(0);
    ask(&mut app, "p:1");
    wait_until("the request to be read", || counted(&service, "accepted") == 1);
    throughout(Duration::from_millis(400), || assert_eq!(items.api.count(), 0));

    items.version.store(0, SeqCst);
    project.keepwarm(&["resume"]).expect(0);
    wait_until("more tries than `warm` makes", || items.api.count() >= 4);
    let config = std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap();
    project.write("hotkeys.yaml", config.replace("ttl: 1h", "ttl: 2h"));
    wait_until("the reload", || service.log().contains("config reloaded"));
    items.version.store(1, SeqCst);
    wait_for_version(&mut app, "p:1", 1);
    assert_eq!(counted(&service, "accepted"), 1);
}

#[test]
fn two_teams_on_one_redis_and_the_shards_of_one_each_get_their_own_keys() {
    let (redis, ours, theirs) = (Redis::start(), Items::start(), Items::start());
    let (our_project, their_project) = (ours.plain_project(&redis), theirs.project(&redis.config(), "q:{id}", 200, ""));
    let (first, _theirs, mut app) = (our_project.run_with(&["--shard", "0/2"]), their_project.run(), redis.client());
    (0..20).for_each(|id| ask(&mut app, &format!("p:{id}")));
    ask(&mut app, "q:x");
    wait_for_version(&mut app, "q:x", 1);
    wait_until("the first shard", || {
        counted(&first, "unknown") == 1 && ours.loaded().len() == counted(&first, "accepted")
    });
    assert!((1..20).contains(&ours.loaded().len()));

    let _second = our_project.run_with(&["--shard", "1/2"]);
    (0..20).for_each(|id| wait_for_version(&mut app, &format!("p:{id}"), 1));
    assert_eq!((ours.loaded().len(), theirs.loaded()), (20, vec!["x".into()]));
}

#[test]
fn bad_entries_are_counted_and_skipped_and_reach_no_other_key() {
    let (redis, items) = (Redis::start(), Items::start());
    let (project, mut app) = (items.plain_project(&redis), redis.client());
    let service = project.run();
    redis.call::<()>(&["XADD", STREAM, "*", "id", "7"]);
    redis::cmd("XADD").arg((STREAM, "*", "key", b"p:\xff")).exec(&mut redis.connect()).unwrap();
    for key in ["", "p:", "p:7:cart", "p:1,2", "session:1", &format!("p:{}", "9".repeat(100_000))] {
        ask(&mut app, key);
    }
    redis.call::<()>(&["XADD", STREAM, "*", "key", "p:1", "why", "an edit", "KEY", "p:2"]);
    ["p:1", "p:2"].iter().for_each(|key| wait_for_version(&mut app, key, 1));
    assert_eq!(["accepted", "bad", "unknown"].map(|outcome| counted(&service, outcome)), [2, 2, 6]);
    assert_eq!(items.loaded(), ["1", "2"]);
}

#[test]
fn an_entry_from_the_future_is_served_once_and_hides_none_after_the_stream_is_deleted() {
    let (redis, items) = (Redis::start(), Items::start());
    let (project, mut app) = (items.plain_project(&redis), redis.client());
    let _service = project.run();
    redis.call::<()>(&["XADD", STREAM, "18446744073709551615-18446744073709551615", "key", "p:1"]);
    wait_for_version(&mut app, "p:1", 1);
    redis.call::<()>(&["DEL", STREAM]);
    ask(&mut app, "p:2");
    wait_for_version(&mut app, "p:2", 1);
    assert_eq!(items.loaded(), ["1", "2"]);
}

#[test]
fn the_stream_is_capped_by_age_and_by_length() {
    let (redis, items) = (Redis::start(), Items::start());
    redis.call::<()>(&["XADD", STREAM, &format!("{}-0", now_ms() - 700_000), "key", "other"]);
    let (project, length) = (items.plain_project(&redis), || redis.call::<usize>(&["XLEN", STREAM]));
    let _service = project.run();
    wait_until("the old entry to go", || length() == 0);
    redis.call::<()>(&[
        "EVAL",
        "for _ = 1, 100500 do redis.call('XADD', KEYS[1], '*', 'key', 'other') end",
        "1",
        STREAM,
    ]);
    wait_until("the surplus to go", || length() == 100_000);
}
