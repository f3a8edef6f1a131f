//! The port lends nothing, and has limits.

use keepwarm::{daemon::capture::MOST_CONNECTIONS, store::Tls};

use super::*;

fn with_password() -> (Redis, Rig, Wire) {
    let redis = Redis::start_with(&["--requirepass", "ours"]);
    let rig = Rig::with(&RedisSettings { password: Some("ours".into()), ..RedisSettings::url(&redis.url()) });
    let mut admin = Wire::to(redis.port);
    admin.call("AUTH ours; SET k:7 old");
    (redis, rig, admin)
}

#[test]
fn a_client_without_a_login_can_do_nothing_to_a_key_or_to_a_load() {
    let (_redis, rig, mut admin) = with_password();
    let capture = rig.begin("k:7");
    for mut stranger in [rig.app(), rig.distant_app()] {
        for command in ["GET other", "GET k:7", "SET k:7 v", "DEL k:7", "INCR k:7", "MULTI", "SUBSCRIBE x"] {
            assert_says(&stranger.call(command), "-NOAUTH");
        }
    }
    assert_eq!(rig.settle(capture), Err(CaptureError::NotLoggedIn));
    assert_eq!(admin.call("KEYS *"), "*1 $3 k:7");
    assert_eq!(rig.distant_app().call("AUTH ours; GET k:7"), "+OK $3 old");
}

#[test]
fn the_rights_that_the_message_names_are_enough() {
    let (_redis, rig, mut admin) = with_password();
    let load = || {
        let capture = rig.begin("k:7");
        rig.app().call("AUTH app theirs; GET k:7; SET k:7 new EX 600");
        rig.settle(capture)
    };
    admin.call("ACL SETUSER app on >theirs ~k:* +get +set");
    let message = load().unwrap_err().to_string();
    admin.call("ACL SETUSER app ~keepwarm:scratch:* +multi +exec");
    assert_eq!(load(), Err(CaptureError::NoPermission));
    admin.call(&format!("ACL SETUSER app {}", message.split_once("user ").unwrap().1));
    assert!(load().is_ok());
}

#[test]
fn a_redis_with_no_password_on_this_machine_is_not_opened_to_others() {
    let redis = Redis::start();
    let rig = Rig::new(&redis);
    assert_says(&rig.distant_app().call("AUTH default any; SET a 1"), "only that machine may use this port closed");
    assert_eq!(redis.get("a"), None);
}

#[test]
fn only_a_peer_on_loopback_gets_the_use_of_the_certificate() {
    let certificates = Certificates::issue();
    let (redis, url) = certificates.redis(true);
    redis.call::<()>(&["CONFIG", "SET", "requirepass", "ours"]);
    let pem = |name| std::fs::read_to_string(certificates.path(name)).unwrap();
    let tls = Tls {
        ca: Some(pem("ca.crt")),
        identity: Some((pem("client.crt"), pem("client.key").into())),
        server_name: None,
    };
    let rig = Rig::with(&RedisSettings { tls, password: Some("ours".into()), ..RedisSettings::url(&url) });
    assert_eq!(rig.app().call("AUTH ours; PING"), "+OK +PONG");
    assert_eq!(rig.distant_app().call("AUTH ours; PING"), "closed");
    Wire::to(redis.port).call("AUTH ours; CONFIG SET tls-auth-clients no");
    assert_eq!(rig.distant_app().call("AUTH ours; PING"), "+OK +PONG");
}

#[test]
fn only_a_keepwarm_on_the_same_redis_may_load_through_the_port() {
    let (redis, other) = (Redis::start(), Redis::start());
    let rig = Rig::new(&redis);
    let stranger = Rig::at(rig.address, &RedisSettings::url(&other.url()));
    let refusal = stranger.runtime.block_on(stranger.port.begin("k:7", PATIENCE)).err().unwrap();
    assert_says(&refusal.to_string(), "a keepwarm that uses another Redis");
}

#[test]
fn a_large_request_needs_a_login_and_has_a_limit_even_then() {
    let (_redis, rig, _) = with_password();
    let set = format!("SET big {}", "v".repeat(66_000));
    assert_says(&rig.app().call(&set), "larger than 65536 bytes");
    assert_eq!(rig.app().call(&format!("AUTH ours; {set}")), "+OK +OK");

    let mut app = rig.app();
    app.call("AUTH ours");
    app.write(b"*2\r\n$4\r\nECHO\r\n$99999999\r\n");
    let _ = app.0.get_mut().write_all(&vec![b'v'; 64 << 20]);
    let reply = app.read(2);
    assert!(reply.ends_with("closed"), "{reply}");
}

#[test]
fn connections_are_limited_and_those_without_a_login_make_room() {
    let (_redis, rig, _) = with_password();
    let fill = |first_words: &str| {
        let open = |_| Some(rig.app()).map(|mut wire| (wire.call(first_words), wire)).unwrap();
        (0..MOST_CONNECTIONS).map(open).collect::<Vec<_>>()
    };
    let mut strangers = fill("PING");
    wait_until("room for the app", || rig.app().call("AUTH ours") == "+OK");
    assert_eq!(strangers[0].1.read(1), "closed");
    strangers.clear();
    let _apps = fill("AUTH ours");
    assert_says(&rig.app().read(1), "max number of clients");
}
