//! A key under load.

use super::*;

fn with_old_value() -> (Redis, Rig) {
    let redis = Redis::start();
    redis.call::<()>(&["SET", "k:7", "old"]);
    let rig = Rig::new(&redis);
    (redis, rig)
}

#[test]
fn only_the_key_is_renamed_and_only_where_it_is_a_key() {
    let (redis, rig) = with_old_value();
    let (capture, mut app) = (rig.begin("k:7"), rig.app());
    let scratch = capture.scratch.clone();
    assert_eq!(app.call("SET other k:7; MGET other k:7; SADD tag k:7; HSET h k:7 k:7"), "+OK *2 $3 k:7 $-1 :1 :1");
    assert_eq!(app.call("EVAL 'return {redis.call(\"EXISTS\", KEYS[1]), ARGV[1]}' 1 k:7 k:7"), "*2 :0 $3 k:7");
    assert_eq!(app.call("SELECT 1; SET k:7 elsewhere; SELECT 0; MSET a k:7 k:7 k:7"), "+OK +OK +OK +OK");
    assert_eq!(rig.minutes(capture), None);
    assert_eq!([redis.get(&scratch), redis.get("a"), redis.get("k:7")].map(Option::unwrap), ["k:7", "k:7", "old"]);
    assert_eq!(app.call("SMEMBERS tag; HGETALL h; GET k:7"), "*1 $3 k:7 *2 $3 k:7 $3 k:7 $3 old");
    assert_eq!(app.call("SELECT 1; GET k:7"), "+OK $9 elsewhere");
}

#[test]
fn every_command_that_redis_7_says_has_a_key_leaves_the_real_one_alone() {
    let (redis, rig) = with_old_value();
    // These take channels, need another server, or are meant for the real key.
    let exempt = "ssubscribe sunsubscribe spublish migrate pfdebug restore-asking del unlink getdel";
    let (mut monitor, mut checked) = (Wire::to(redis.port), 0);
    let table: Vec<Vec<redis::Value>> = redis.call(&["COMMAND"]);
    monitor.call("MONITOR");
    for row in table {
        let (name, arity, first): (String, i64, usize) =
            redis::from_redis_value(redis::Value::Array([0, 1, 3].map(|at| row[at].clone()).into())).unwrap();
        let about = Wire::to(redis.port).call(&format!("COMMAND DOCS {name}"));
        let is_after_redis_7 =
            about.contains(" module ") || ["8.", "9."].iter().any(|new| about.contains(&format!("since $5 {new}")));
        let counts = name.contains("incr") || name.contains("decr");
        if first == 0 || exempt.split(' ').any(|other| other == name) || counts || is_after_redis_7 {
            continue;
        }
        let mut words = vec!["1"; arity.unsigned_abs() as usize];
        (words[0], words[first]) = (&name, "k:7");
        let _capture = rig.begin("k:7");
        rig.app().call(&format!("{}; ECHO done", words.join(" ")));
        let seen: Vec<_> =
            std::iter::repeat_with(|| monitor.read(1)).take_while(|line| !line.contains("done")).collect();
        assert!(!seen.concat().contains("k:7"), "{seen:?}");
        checked += 1;
    }
    assert!(checked > 120, "{checked}");
}

#[test]
fn the_apps_ttl_is_reported_while_the_scratch_key_always_has_a_short_one() {
    let (redis, rig) = with_old_value();
    let script = "EVAL 'redis.call(\"HSET\", KEYS[1], \"data\", 1) return redis.call(\"EXPIRE\", KEYS[1], 600)' 1 k:7";
    let cases = [
        ("SET k:7 v", "+OK", None),
        ("SETEX k:7 86400 v", "+OK", Some(1440)),
        ("SET k:7 v; EXPIRE k:7 600; SET k:7 w KEEPTTL", "+OK :1 +OK", Some(10)),
        ("RPUSH k:7 a; EXPIRE k:7 600; RPUSH k:7 b; LLEN k:7", ":1 :1 :2 :2", Some(10)),
        ("HSET k:7 a 1; PERSIST k:7", ":1 :0", None),
        ("SET tmp v EX 600; RENAME tmp k:7", "+OK +OK", Some(10)),
        (
            "MULTI; INCR n; SADD k:7 a; GET n; EXPIRE k:7 600; EXEC",
            "+OK +QUEUED +QUEUED +QUEUED +QUEUED *4 :1 :1 $1 1 :1",
            Some(10),
        ),
        (script, ":1", Some(10)),
    ];
    for (commands, replies, minutes) in cases {
        let (capture, mut app) = (rig.begin("k:7"), rig.app());
        let mut got = Vec::new();
        for command in commands.split("; ") {
            got.push(app.call(command));
            let ttl: i64 = redis.call(&["PTTL", &capture.scratch]);
            assert!(ttl == -2 || (1..40_000).contains(&ttl), "{ttl} after {command}");
        }
        assert_eq!((got.join(" "), rig.minutes(capture)), (replies.into(), minutes), "{commands}");
        assert_eq!(redis.get("k:7").unwrap(), "old");
    }
}

#[test]
fn a_delete_reaches_the_real_key() {
    let (redis, rig) = with_old_value();
    let script = "EVAL 'return redis.call(\"del\", KEYS[1])' 1 k:7";
    for commands in ["DEL k:7", "UNLINK a k:7", "GETDEL k:7", "PEXPIRE k:7 0", "MULTI; DEL k:7; EXEC", script] {
        redis.call::<()>(&["SET", "k:7", "old"]);
        let capture = rig.begin("k:7");
        let reply = rig.app().call(commands);
        assert_eq!((redis.get("k:7"), rig.settle(capture)), (None, Err(CaptureError::Deleted)), "{commands}");
        assert!(commands != "DEL k:7" || reply == ":1");
    }
    for commands in ["GET k:7; DEL k:7", "GET k:7; SET k:7 new; DEL k:7; PING", "GET k:7; DEL k:7; MULTI; GET a"] {
        redis.call::<()>(&["SET", "k:7", "old"]);
        let (capture, mut app) = (rig.begin("k:7"), rig.app());
        app.call(commands);
        assert_eq!((rig.settle(capture), redis.get("k:7")), (Err(CaptureError::Deleted), None), "{commands}");
    }
}

#[test]
fn a_delete_that_only_clears_the_way_for_the_new_value_does_not() {
    let (redis, rig) = with_old_value();
    for commands in
        ["GET k:7; DEL k:7; RPUSH k:7 a; EXPIRE k:7 600", "MULTI; DEL k:7; RPUSH k:7 a; EXPIRE k:7 600; EXEC"]
    {
        let capture = rig.begin("k:7");
        rig.app().call(commands);
        assert_eq!((rig.minutes(capture), redis.get("k:7")), (Some(10), Some("old".into())));
    }
}

#[test]
fn a_count_goes_to_the_real_key_and_fails_the_load() {
    let (redis, rig) = with_old_value();
    redis.call::<()>(&["SET", "k:7", "41"]);
    let capture = rig.begin("k:7");
    assert_eq!(rig.app().call("INCR k:7"), ":42");
    assert_eq!(rig.settle(capture), Err(CaptureError::Counter));
}

#[test]
fn a_write_that_redis_refuses_or_a_transaction_that_is_cut_off_is_no_value() {
    let (redis, rig) = with_old_value();
    let capture = rig.begin("k:7");
    rig.app().call("HSET k:7 a 1; RPUSH k:7 b; EXPIRE k:7 600");
    assert_eq!(rig.settle(capture), Err(CaptureError::Refused("WRONGTYPE".into())));
    let capture = rig.begin("k:7");
    rig.app().call("GET k:7; MULTI; HSET k:7 a 1");
    assert_eq!(rig.settle(capture), Err(CaptureError::WroteNothing));
    rig.app().call("SET k:7 late");
    assert_eq!(redis.get("k:7").unwrap(), "old");
    let capture = rig.begin("k:7");
    rig.app().call("HLEN k:7; HSET k:7 a 1");
    redis.call::<()>(&["FLUSHALL"]);
    rig.app().call("HSET k:7 b 2; EXPIRE k:7 600");
    assert_eq!(rig.settle(capture), Err(CaptureError::HalfBuilt));
}

#[test]
fn the_write_of_a_request_that_was_given_up_goes_nowhere() {
    let (redis, rig) = with_old_value();
    let (mut slow, mut next) = (rig.app(), rig.app());
    let give_up = |slow: &mut Wire| {
        let _capture = rig.begin("k:7");
        assert_eq!(slow.call("GET k:7"), "$-1");
    };
    give_up(&mut slow);
    assert_eq!(slow.call("SET k:7 stale; EXPIRE k:7 600; GET k:7"), "+OK :1 $3 old");

    // It comes before the next load's request has read.
    let capture = rig.begin("k:7");
    slow.call("SET k:7 stale");
    assert_eq!(next.call("GET k:7; SET k:7 new EX 600"), "$-1 +OK");
    assert_eq!(redis.get(&capture.scratch).unwrap(), "new");
    assert_eq!(rig.minutes(capture), Some(10));

    // It comes after that request has written.
    let capture = rig.begin("k:7");
    next.call("GET k:7; SET k:7 new EX 600");
    slow.call("SET k:7 stale");
    assert_eq!(rig.settle(capture), Err(CaptureError::LateWrite));
    assert_eq!(redis.get("k:7").unwrap(), "old");
}

#[test]
fn each_reason_for_no_value_is_told_apart() {
    let (_redis, rig) = with_old_value();
    let after = |commands: &str| {
        let capture = rig.begin("k:7");
        rig.app().call(commands);
        rig.settle(capture).unwrap_err()
    };
    let never_read = |others: &[&str]| CaptureError::NeverRead {
        key: "k:7".into(),
        others: others.iter().map(|&key| key.into()).collect(),
    };
    assert_eq!(rig.settle(rig.begin("k:7")), Err(CaptureError::PortUnused(rig.address)));
    assert_eq!(after("PING"), never_read(&[]));
    assert_eq!(after("GET menu; GET :1:k:7; GET k:77"), never_read(&[":1:k:7"]));
    assert_eq!(after("GET menu; GET session:0f8c1e7a9b3d4f5e6a7b8c9d"), never_read(&["menu", "session:..."]));
    assert_eq!(after("SELECT 1; GET k:7"), CaptureError::OtherDatabase { theirs: 1, ours: 0 });
    assert_eq!(after("GET k:7"), CaptureError::WroteNothing);
}

#[test]
fn a_second_keepwarm_loads_through_the_first_and_takes_the_port_when_that_is_gone() {
    let (redis, first) = with_old_value();
    let second = Rig::at(first.address, &RedisSettings::url(&redis.url()));
    let load = || {
        let capture = second.begin("k:7");
        assert_eq!(second.app().call("GET k:7; SET k:7 new EX 600"), "$-1 +OK");
        assert_eq!(redis.get(&capture.scratch).unwrap(), "new");
        assert_eq!(second.minutes(capture), Some(10));
    };
    load();
    load();
    drop(first);
    load();
}
