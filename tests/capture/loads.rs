//! What a load through the app writes, and what it must not.

use super::site::*;
use crate::support::*;

const GOOD: &str = "GET KEY; SET KEY new EX 600";

fn with_old_value(group: &str, page: impl Page) -> Site {
    let site = Site::new(group, page);
    site.redis.call::<()>(&["SET", "k:7", "old", "EX", "600"]);
    site
}

#[test]
fn every_type_arrives_with_the_apps_ttl_and_replaces_any_other() {
    let site = with_old_value("", page(GOOD, 200));
    let cases: [(&str, &[&str], &[&str]); 5] = [
        ("HGETALL KEY; HSET KEY a 1; EXPIRE KEY 900", &["HGETALL", "k:7"], &["a", "1"]),
        (
            "LLEN KEY; DEL KEY; RPUSH KEY b a; RPUSH KEY b; EXPIRE KEY 900",
            &["LRANGE", "k:7", "0", "-1"],
            &["b", "a", "b"],
        ),
        ("EXISTS KEY; MULTI; SADD KEY m; EXPIRE KEY 900; EXEC", &["SMEMBERS", "k:7"], &["m"]),
        ("ZCARD KEY; ZADD KEY 2.5 m; EXPIRE KEY 900", &["ZRANGE", "k:7", "0", "-1", "WITHSCORES"], &["m", "2.5"]),
        ("GET KEY; SETEX KEY 900 42", &["MGET", "k:7"], &["42"]),
    ];
    for (commands, read, wanted) in cases {
        site.serve(page(commands, 200));
        site.warm().expect(0);
        assert_eq!(site.redis.call::<Vec<String>>(read), wanted);
        assert!((860..=900).contains(&site.redis.call::<i64>(&["TTL", "k:7"])), "{commands}");
        assert_eq!(site.scratch_keys(), [""; 0]);
    }
}

#[test]
fn ttl_is_needed_only_where_the_app_gives_none() {
    let site = with_old_value("", page("GET KEY; SET KEY new", 200));
    assert_says(&site.warm().expect(1).text(), "the app gave the key no TTL");
    site.configure("", "ttl: 1h, jitter: 0%");
    site.warm().expect(0);
    assert!((3560..=3600).contains(&site.redis.call::<i64>(&["TTL", "k:7"])));
}

#[test]
fn a_bad_reply_or_an_unfinished_value_replaces_nothing() {
    let site = with_old_value("", page(GOOD, 200));
    let cases = [
        (GOOD, 500, "HTTP 500"),
        (GOOD, 302, "HTTP 302 Found to /login: a redirect is not followed"),
        (GOOD, 403, "HTTP 403"),
        ("PING", 404, "the app never read the key; check path"),
        ("HGETALL KEY; HSET KEY a 1", 500, "HTTP 500"),
        ("HGETALL KEY; HSET KEY a 1", 200, "no TTL"),
        ("HGETALL KEY; HSET KEY a 1; RPUSH KEY b; EXPIRE KEY 600", 200, "WRONGTYPE"),
    ];
    for (commands, status, message) in cases {
        site.serve(page(commands, status));
        let said = site.warm().expect(1).text();
        assert_says(&said, message);
        assert!(!said.contains("s3cret"));
        assert_eq!((site.redis.get("k:7").unwrap(), site.scratch_keys()), ("old".into(), vec![]));
    }
}

#[test]
fn a_collection_that_lacks_its_usual_ttl_is_unfinished() {
    let site = Site::new("ttl: 10m", page("HLEN KEY; HSET KEY a 1; HSET KEY b 2; PEXPIRE KEY 1500", 200));
    let service = site.project.run();
    service.wait_for_keys("fresh", 1);
    site.serve(page("HLEN KEY; HSET KEY a 1", 200));
    service.wait_for_log("did not finish writing");
    assert_ne!(site.redis.call::<usize>(&["HLEN", "k:7"]), 1);
}

#[test]
fn the_app_may_write_just_after_it_replies() {
    let site = with_old_value("", page(GOOD, 200));
    let port = site.capture;
    site.serve(move |cache, id| {
        run(cache, id, "GET KEY");
        std::thread::spawn(move || {
            std::thread::sleep(seconds(0.2));
            run(&mut connect(port).unwrap(), "7", "RPUSH KEY a; EXPIRE KEY 600; RPUSH KEY b");
        });
        Answer::json("")
    });
    site.warm().expect(0);
    assert_eq!(site.redis.call::<Vec<String>>(&["LRANGE", "k:7", "0", "-1"]), ["a", "b"]);
}

#[test]
fn a_404_stores_what_the_app_caches_for_it_and_otherwise_no_key() {
    let site = with_old_value("", page("GET KEY; SET KEY * EX 60", 404));
    site.warm().expect(0);
    assert_eq!(site.redis.get("k:7").unwrap(), "*");
    site.serve(page("GET KEY", 404));
    site.warm();
    assert_eq!(site.redis.get("k:7"), None);
}

#[test]
fn a_write_or_a_delete_during_the_load_wins_even_from_the_extra_instance() {
    let site = Site::new("", page(GOOD, 200));
    let cases = [
        (site.redis.port, "SET KEY theirs EX 600", Some("theirs")),
        (site.redis.port, "DEL KEY", None),
        (site.capture, "DEL KEY", None),
    ];
    for (port, command, left) in cases {
        site.redis.call::<()>(&["FLUSHALL"]);
        site.redis.call::<()>(&["SET", "k:7", "old", "PX", "3000"]);
        site.redis.call::<()>(&["SET", "other", "1"]);
        let (gate, arrivals) = site.serve_gated("SET KEY stale EX 600");
        let held = gate.write().unwrap();
        let service = site.project.run();
        arrivals.recv_timeout(PATIENCE).unwrap();
        site.serve(page("GET KEY", 500));
        run(&mut connect(port).unwrap(), "7", command);
        drop(held);
        service.wait_for_refreshes("changed", 1);
        assert_eq!(site.redis.get("k:7").as_deref(), left, "{command}");
    }
}

#[test]
fn a_fill_is_confirmed_and_a_pause_stops_the_requests() {
    let site = Site::new("", page(GOOD, 200));
    let service = site.project.run();
    service.wait_for_refreshes("written", 2);
    assert_eq!(site.app.count(), 2);
    site.project.keepwarm(&["pause"]).expect(0);
    site.redis.call::<()>(&["DEL", "k:7"]);
    throughout(seconds(1.0), || assert_eq!((site.app.count(), site.redis.get("k:7")), (2, None)));
}

#[test]
fn a_request_that_timed_out_cannot_overwrite_a_newer_value_later() {
    let site = Site::new("", page(GOOD, 200));
    site.configure("timeout: 300ms", "");
    let (gate, arrivals) = site.serve_gated("SET KEY stale EX 600; SET done 1");
    let held = gate.write().unwrap();
    let service = site.project.run();
    arrivals.recv_timeout(PATIENCE).unwrap();
    site.serve(page(GOOD, 200));
    service.wait_for_keys("fresh", 1);
    drop(held);
    wait_until("the late write", || site.redis.get("done").is_some());
    assert_eq!(site.redis.get("k:7").unwrap(), "new");
}

#[test]
fn a_kill_leaves_no_scratch_key_whatever_ttl_the_app_gave() {
    let site = Site::new("", page(GOOD, 200));
    site.configure("timeout: 2s", "ids: [1, 2], batch_size: 1");
    site.serve(|cache, id| {
        run(cache, id, if id == "1" { "HSET KEY a 1" } else { "SET KEY v EX 86400" });
        Answer::Hanging(Vec::new())
    });
    let mut service = site.project.run();
    wait_until("scratch keys", || site.scratch_keys().len() == 2);
    service.process.kill();
    assert!(!site.scratch_keys().is_empty());
    wait_until("them to expire", || site.scratch_keys().is_empty());
}

#[test]
fn warm_check_and_explain_work_beside_a_service_that_holds_the_port() {
    let site = Site::new("", page(GOOD, 200));
    let service = site.project.run();
    service.wait_for_refreshes("written", 2);
    site.serve(page("GET KEY; SET KEY newer EX 600", 200));
    site.project.keepwarm(&["check", "--connect"]).expect(0);
    assert_says(&site.project.keepwarm(&["explain", "k:7"]).expect(0).text(), "newer");
    assert_eq!(site.redis.get("k:7").unwrap(), "new");
    site.warm().expect(0);
    assert_eq!(site.redis.get("k:7").unwrap(), "newer");
}

#[test]
fn a_config_edit_keeps_the_apps_connections() {
    let site = Site::new("", page(GOOD, 200));
    let service = site.project.run();
    service.wait_for_keys("fresh", 1);
    let mut cache = connect(site.capture).unwrap();
    site.configure("concurrency: 2", "ids: [7, 8]");
    service.wait_for_keys("fresh", 2);
    redis::cmd("PING").exec(&mut cache).unwrap();
}

#[test]
fn warm_waits_for_an_app_that_connects_on_a_timer() {
    let site = Site::new("", page(GOOD, 200));
    let (cache, port) = (std::sync::Arc::new(std::sync::Mutex::new(None)), site.capture);
    let pool = cache.clone();
    site.app.answer_with(move |_| match &mut *pool.lock().unwrap() {
        Some(cache) => page(GOOD, 200)(cache, "7"),
        None => Answer::new(500, &[], ""),
    });
    std::thread::scope(|scope| {
        let warm = scope.spawn(|| site.warm());
        wait_until("a first request", || site.app.count() > 0);
        std::thread::sleep(seconds(0.3));
        let mut cache = cache.lock().unwrap();
        run(cache.insert(connect(port).unwrap()), "", "PING");
        drop(cache);
        warm.join().unwrap().expect(0);
    });
}

#[test]
fn on_a_cluster_and_behind_sentinel_the_app_sees_one_redis() {
    let (cluster, sentinel, site) =
        (Cluster::start(), Sentinel::start(), Site::new("ids: [1, 2, 3, 4, 5]", page(GOOD, 200)));
    let single = std::fs::read_to_string(site.project.path("hotkeys.yaml")).unwrap();
    for (config, mut client) in [(cluster.config(), cluster.client()), (sentinel.config(), sentinel.client())] {
        site.project.write("hotkeys.yaml", single.replace(&site.redis.config(), &config));
        site.warm().expect(0);
        assert!(keys_of("k", 5).iter().all(|key| client.get(key).unwrap() == "new"));
    }
}

#[test]
fn a_key_that_the_app_reads_only_to_build_a_page_for_keepwarm_is_not_discovered() {
    let site = Site::new("lists: [{discover: {window: 15s}}]", page("GET KEY; GET k:8; SET KEY page EX 3", 200));
    site.redis.call::<()>(&["SET", "k:8", "menu", "EX", "600"]);
    let service = site.project.run();
    service.wait_for_refreshes("written", 6);
    assert_eq!(service.metric("keepwarm_list_ids", &[]), 0.0);
    wait_until("a real read to be seen", || {
        site.redis.get("k:8").is_some() && service.metric("keepwarm_list_ids", &[]) > 0.0
    });
}
