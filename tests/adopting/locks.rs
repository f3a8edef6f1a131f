//! Sharing the app's rebuild lock.

use super::*;
use crate::support::{Cluster, PATIENCE, Project, Service, throughout, wait_until};

const LOCK: &str = "lock:item:1";
const OWNER: &str = "8743c9c0-0795-4907-87fd-6c719a6b4586:77";
const LEASE: Duration = Duration::from_secs(2);

fn start(redis: &Redis, api: &Api, kind: &str) -> (Project, Service) {
    let fields = format!(
        "format: plain, path: '/items/{{id}}', select: /data, ttl: 30m, lease: {}s, ids: [1], \
         lock: {{key: 'lock:item:{{id}}', kind: {kind}}}",
        LEASE.as_secs()
    );
    let project = Project::new(&config(redis, &format!("url: '{}', timeout: 60s", api.url()), &fields));
    let service = project.run();
    (project, service)
}

fn wait_for_refusal(service: &Service) {
    wait_until("a busy lock", || service.metric("keepwarm_lock_attempts_total", &["outcome=\"busy\""]) > 0.0);
}

#[test]
fn the_apps_rebuild_keeps_us_out() {
    let (redis, (api, gate)) = (Redis::start(), gated_api());
    std::thread::scope(|scope| {
        let closed = gate.write().unwrap();
        let app = scope.spawn(|| python("shop.py", "cache-aside", &redis, &[&api.url(), "0", "1"]));
        wait_until("the app's query", || api.count() == 1);
        let (token, (_project, service)) = (redis.get(LOCK), start(&redis, &api, "string"));
        wait_for_refusal(&service);
        assert!(redis.get(LOCK) == token && redis.call::<i64>(&["TTL", LOCK]) > 10);
        drop(closed);
        assert_eq!(app.join().unwrap()["queries"], 1);
        service.wait_for_keys("fresh", 1);
        assert_eq!(api.count(), 1);
    });
}

#[test]
fn our_load_keeps_the_app_waiting_past_the_lease_and_it_reads_our_value() {
    let (redis, (api, gate)) = (Redis::start(), gated_api());
    std::thread::scope(|scope| {
        let closed = gate.write().unwrap();
        let _running = start(&redis, &api, "string");
        wait_until("our query", || api.count() == 1);
        let sets = redis.calls("set");
        let app = scope.spawn(|| python("shop.py", "cache-aside", &redis, &[&api.url(), "0", "1"]));
        wait_until("the app to try the lock", || redis.calls("set") > sets);
        throughout(2 * LEASE, || assert_eq!(api.count(), 1));
        drop(closed);
        let app = app.join().unwrap();
        assert!(app["queries"] == 0 && app["waits"] != 0, "{app}");
        wait_until("the release", || redis.get(LOCK).is_none());
    });
}

#[test]
fn redissons_lock_keeps_us_out_until_it_is_released() {
    let (redis, api) = (Redis::start(), Api::start(answer_item));
    assert_eq!(python("redisson.py", "try", &redis, &[LOCK, OWNER])["acquired"], true);
    let (_project, service) = start(&redis, &api, "redisson");
    wait_for_refusal(&service);
    assert_eq!((api.count(), redis.call::<Vec<String>>(&["HGETALL", LOCK])), (0, vec![OWNER.into(), "1".into()]));
    assert_eq!(python("redisson.py", "unlock", &redis, &[LOCK, OWNER])["released"], true);
    service.wait_for_keys("fresh", 1);
}

#[test]
fn our_lock_keeps_redisson_out_and_its_waiter_is_woken() {
    let (redis, (api, gate)) = (Redis::start(), gated_api());
    std::thread::scope(|scope| {
        let closed = gate.write().unwrap();
        let _running = start(&redis, &api, "redisson");
        wait_until("our query", || api.count() == 1);
        assert_eq!(python("redisson.py", "try", &redis, &[LOCK, OWNER])["acquired"], false);
        assert_eq!(python("redisson.py", "unlock", &redis, &[LOCK, OWNER])["released"], false);
        let waiter = scope.spawn(|| python("redisson.py", "lock", &redis, &[LOCK, OWNER]));
        wait_until("the waiter", || redis.call::<Vec<String>>(&["PUBSUB", "CHANNELS", "redisson*"]).len() == 1);
        throughout(2 * LEASE, || assert!(!waiter.is_finished()));
        drop(closed);
        assert_eq!(waiter.join().unwrap()["woken_by"].as_array().unwrap().last().unwrap(), "0");
        assert_eq!(redis.get("item:1"), Some(item("1")));
    });
}

#[test]
fn a_lock_that_passed_to_the_app_is_neither_renewed_nor_released() {
    for kind in ["string", "redisson"] {
        let (redis, (api, gate)) = (Redis::start(), gated_api());
        let closed = gate.write().unwrap();
        let (_project, service) = start(&redis, &api, kind);
        wait_until("our query", || api.count() == 1);
        // An app that unlocks with a plain DEL can remove our lock, and then take it.
        redis.call::<()>(&["DEL", LOCK]);
        redis.call::<()>(&if kind == "string" { vec!["SET", LOCK, "1"] } else { vec!["HSET", LOCK, OWNER, "1"] });
        let untouched = || assert_eq!(redis.call::<i64>(&["PTTL", LOCK]), -1, "{kind}");
        throughout(LEASE, untouched);
        drop(closed);
        service.wait_for_keys("fresh", 1);
        untouched();
    }
}

#[test]
fn the_lock_is_given_back_after_a_failed_load_and_on_shutdown() {
    let (redis, api) = (Redis::start(), Api::start(|_| Answer::new(429, &["Retry-After: 60"], "")));
    let (project, service) = start(&redis, &api, "string");
    wait_until("the failure", || service.metric("keepwarm_refreshes_total", &["outcome=\"failed\""]) > 0.0);
    assert_eq!(redis.get(LOCK), None);
    drop(service);

    api.always(Answer::Hanging(Vec::new()));
    let (asked, mut service) = (api.count(), project.run());
    wait_until("our query", || api.count() > asked || redis.get(LOCK).is_some());
    service.process.signal("TERM");
    service.process.wait();
    assert_eq!(redis.get(LOCK), None);
}

#[test]
fn on_a_cluster_the_unlock_message_reaches_both_kinds_of_subscriber() {
    let (cluster, api) = (Cluster::start(), Api::start(answer_item));
    let channel = format!("redisson_lock__channel:{{{LOCK}}}");
    let node = &cluster.nodes[cluster.owner(cluster.slot(LOCK))];
    let listen = |verb| {
        let mut connection = node.connect();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        redis::cmd(verb).arg(&channel).exec(&mut connection).map(|()| connection)
    };
    let mut listeners = vec![listen("SUBSCRIBE").unwrap()];
    // Sharded channels came with Redis 7.
    if !node.call::<String>(&["INFO", "server"]).contains("redis_version:6.") {
        listeners.push(listen("SSUBSCRIBE").unwrap());
    }
    let group = "key: 'item:{id}', origin: shop, format: plain, path: '/{id}', ttl: 1h, confirm_after: 50ms, ids: [1], \
                 lock: {key: 'lock:item:{id}', kind: redisson}";
    let config =
        format!("{}\norigins: {{shop: {{url: '{}'}}}}\ngroups: {{item: {{{group}}}}}", cluster.config(), api.url());
    Project::new(&config).keepwarm(&["warm"]).expect(0);
    for mut listener in listeners {
        let message: Vec<String> = redis::from_redis_value(listener.recv_response().unwrap()).unwrap();
        assert_eq!(message[1..], [&channel, "0"]);
    }
}
