//! What is not being loaded passes as it is.

use super::*;

#[test]
fn replies_are_the_same_bytes_as_from_redis_in_both_protocols() {
    let conversation = [
        ("SET a 1 EX 600; GET a; GET none; MGET a none; INCR a; LPUSH a x; NOSUCH é", 7),
        ("HSET h f v; HGETALL h; ZADD z 1.5 m inf n; ZRANGE z 0 -1 WITHSCORES; SADD s m; SMEMBERS s", 6),
        ("MULTI; INCR a; LPUSH a x; HGETALL h; EXEC; MULTI; EXEC; EXEC", 8),
        ("MULTI; NOSUCH; GET a; EXEC; MULTI; MULTI; SET a 9; DISCARD; GET a", 9),
        ("WATCH a; SET a 5; MULTI; GET a; EXEC; BLPOP none 0.01; PING", 7),
        ("EVAL 'return {KEYS[1], {1, false}, redis.call(\"GET\", KEYS[1])}' 1 a; EVALSHA abc 0", 2),
        ("SELECT 3; GET a; SET a other; SELECT 99; GET a; SELECT 0; GET a", 7),
        ("SUBSCRIBE x y; PSUBSCRIBE p*; PING; UNSUBSCRIBE x; UNSUBSCRIBE; PUNSUBSCRIBE; UNSUBSCRIBE; SUBSCRIBE", 9),
        ("RPUSH l message x y; LRANGE l 0 -1", 2),
        ("CLIENT REPLY SKIP; INCR a; GET a; CLIENT REPLY OFF; INCR a; CLIENT REPLY ON; GET a", 3),
        ("SUBSCRIBE x; RESET; LRANGE l 0 -1; QUIT; PING", 5),
    ];
    let redis = Redis::start();
    let rig = Rig::new(&redis);
    // Another key is under load, which must make no difference.
    let _other = rig.begin("other");
    for protocol in [2, 3] {
        let [direct, relayed] = [redis.port, rig.address.port()].map(|port| {
            redis.call::<()>(&["FLUSHALL"]);
            let mut wire = Wire::to(port);
            wire.call(&format!("HELLO {protocol}"));
            wire.write(
                b"\r\nSET \"an inline\" 'key'\r\n*0\r\nGET \"an inline\"\n*2\r\n$2\r\n\xff\xfe\r\n$1\r\n\xff\r\n",
            );
            let first = wire.read(3);
            let rest = conversation.map(|(commands, replies)| {
                wire.send(commands);
                wire.read(replies)
            });
            (first, rest)
        });
        assert_eq!(relayed, direct);
    }
}

#[test]
fn a_subscriber_gets_messages_and_in_resp3_may_go_on_with_commands() {
    let redis = Redis::start();
    let rig = Rig::new(&redis);
    let (mut old, mut new) = (rig.app(), rig.app());
    new.call("HELLO 3");
    old.call("SUBSCRIBE news");
    new.call("SUBSCRIBE news");
    let capture = rig.begin("news");
    assert_eq!(rig.app().call("PUBLISH news hi"), ":2");
    assert_eq!(old.read(1), "*3 $7 message $4 news $2 hi");
    assert_eq!(new.read(1), ">3 $7 message $4 news $2 hi");
    assert_eq!(new.call("GET news; SET news v EX 600"), "_ +OK");
    assert_eq!(rig.minutes(capture), Some(10));
}

#[test]
fn a_long_pipeline_is_taken_whole_before_any_reply_is_read() {
    let redis = Redis::start();
    let rig = Rig::new(&redis);
    let (mut wire, value) = (rig.app(), "v".repeat(100_000));
    let sent = wire.send(&vec![format!("ECHO {value}"); 150].join("; "));
    assert_eq!(wire.read(sent).len(), sent * ("$100000  ".len() + value.len()) - 1);
}

#[test]
fn a_blocked_client_holds_up_no_earlier_reply_and_is_let_go_when_it_leaves() {
    let redis = Redis::start();
    let rig = Rig::new(&redis);
    let mut wire = rig.app();
    wire.send("PING; BLPOP jobs 0");
    assert_eq!(wire.read(1), "+PONG");
    wait_until("it to block", || redis.stat("blocked_clients") == 1.0);
    drop(wire);
    wait_until("it to be let go", || redis.stat("blocked_clients") == 0.0);
}

#[test]
fn what_a_client_sends_just_before_it_closes_is_run() {
    let redis = Redis::start();
    let rig = Rig::new(&redis);
    let mut wire = rig.app();
    wire.send("SET a 1; SELECT 0; SET b 2");
    wire.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(wire.read(4), "+OK +OK +OK closed");
}
