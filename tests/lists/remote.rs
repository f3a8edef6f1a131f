//! HTTP and Redis lists, and the copies in Redis.

use keepwarm::daemon::config::{ListConfig, ListSource};

use super::{assert_says, rig::*};
use crate::support::{Certificates, MockNacos, NacosFault, Process, Project, Redis, free_port, wait_until};

fn http(server: &MockNacos) -> ListConfig {
    list(ListSource::Http(format!("{}/list?token=hunter2", server.url()).into()))
}

fn copies(redis: &Redis) -> Vec<String> {
    redis.call(&["KEYS", "keepwarm:list:*"])
}

#[test]
fn no_failure_of_an_http_list_changes_its_ids() {
    let (redis, mut server) = (Redis::start(), MockNacos::start("1\n2\n"));
    let rig = Rig::follow(&redis, http(&server));
    wait_until("the ETag to be used", || server.requests("not modified") > 0);
    for (fault, reason) in [
        (NacosFault::Status(404), "404"),
        (NacosFault::Status(204), "204"),
        (NacosFault::Status(500), "500"),
        (NacosFault::CutOff, "cut off"),
        (NacosFault::HtmlPage, "HTML"),
    ] {
        server.fail(Some(fault));
        rig.wait_for_error(reason, "1 2");
        server.fail(None);
        rig.wait_for_ids("1 2");
    }
    server.publish("[3");
    rig.wait_for_error("cut off", "1 2");
    let asked = server.requests("not modified");
    wait_until("more readings", || server.requests("not modified") > asked + 1);
    assert!(!rig.report().ok, "a broken document that has not changed is still broken");

    server.stop();
    rig.wait_for_error("cannot connect", "1 2");
    assert!(!format!("{:?}", rig.report()).contains("hunter2"));
    server.publish("[]");
    server.restart();
    rig.wait_for_ids("");
}

#[test]
fn a_replica_that_starts_during_an_outage_uses_the_copy() {
    let (redis, mut server) = (Redis::start(), MockNacos::start("1"));
    assert_eq!(Rig::once(&redis, http(&server)).ids(), "1");
    assert_eq!(redis.call::<u32>(&["DBSIZE"]), 0, "a reading that does not remember writes nothing");

    let first = Rig::follow(&redis, http(&server));
    let key = copies(&redis).remove(0);
    assert!(redis.call::<i64>(&["TTL", &key]) > 6 * 24 * 3600);
    server.publish("007,2");
    wait_until("the copy to follow", || redis.get(&key).unwrap().contains("\n007\n"));
    server.stop();
    let second = Rig::once(&redis, http(&server));
    assert_eq!((second.ids().as_str(), second.report().ok, second.report().loaded), ("2 007", false, true));
    drop(first);

    redis.call::<()>(&["APPEND", &key, "9\n"]);
    assert!(!Rig::once(&redis, http(&server)).report().loaded, "a damaged copy is no copy");
    redis.call::<()>(&["FLUSHALL"]);
    second.read_all(true);
    assert_eq!(Rig::once(&redis, http(&server)).ids(), "2 007", "a lost copy is put back");
}

#[test]
fn a_replica_that_is_cut_off_does_not_replace_a_newer_copy() {
    let (redis, mut server) = (Redis::start(), MockNacos::start("1"));
    let behind = Rig::once(&redis, http(&server));
    server.publish("2");
    Rig::once(&redis, http(&server)).read_all(true);
    server.stop();
    behind.read_all(true);
    assert_eq!(Rig::once(&redis, http(&server)).ids(), "2");
}

#[test]
fn a_redis_list_is_a_set_or_the_top_of_a_sorted_set() {
    let redis = Redis::start();
    let source = |key: &str, top| list(ListSource::Redis { key: key.into(), top, decay: false });
    redis.call::<()>(&["ZADD", "ranked", "5", "a", "9", "007", "1", "c"]);
    assert_eq!(Rig::once(&redis, source("ranked", Some(2))).ids(), "a 007");
    assert_eq!(Rig::once(&redis, source("ranked", None)).ids(), "a c 007");

    redis::cmd("SADD").arg("all").arg((0..5000).collect::<Vec<u32>>()).exec(&mut redis.connect()).unwrap();
    assert_says(&Rig::once(&redis, source("all", Some(2))).report().error.unwrap(), "remove `top`");
    let rig = Rig::once(&redis, source("all", None));
    let read = || {
        rig.read_all(true);
        (rig.report().size, rig.report().ok)
    };
    assert_eq!(read(), (5000, true));
    redis.call::<()>(&["SET", "all", "text"]);
    assert_eq!(read(), (5000, false));
    redis.call::<()>(&["DEL", "all"]);
    assert_eq!([read(), read()], [(5000, true), (0, true)], "a set may be absent while it is built again");
    assert_eq!(copies(&redis), [""; 0]);
}

#[test]
fn a_list_trusts_a_private_ca_when_it_is_given() {
    let (redis, files, port) = (Redis::start(), Certificates::issue(), free_port());
    let folder = std::path::Path::new(&files.path("nacos/v3/client/cs")).to_owned();
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("config?dataId=hot&groupName=G"), r#"{"code":0,"data":{"content":"1,2"}}"#).unwrap();
    std::fs::write(files.path("ids"), "1,2").unwrap();
    let mut command = std::process::Command::new("openssl");
    command.args("s_server -WWW -cert server.crt -key server.key -accept".split(' ')).arg(format!("127.0.0.1:{port}"));
    let _server = Process::spawn(command.current_dir(files.path("")), files.path("log").as_ref());
    wait_until("the server to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    let check = |list: String| {
        let group = format!("key: 'p:{{id}}', mode: extend, ttl: 1h, max_stale: 1h, lists: [{{{list}}}]");
        Project::new(&format!("{}\ngroups: {{p: {{{group}}}}}", redis.config())).keepwarm(&["check", "--connect"])
    };
    let (url, ca) = (format!("https://127.0.0.1:{port}"), format!("ca: {:?}", files.path("ca.crt")));
    let nacos = format!("url: '{url}', data_id: hot, group: G");
    for list in [format!("http: '{url}/ids'"), format!("nacos: {{{nacos}}}")] {
        assert_says(&check(list.clone()).expect(1).text(), "certificate");
        assert_says(&check(format!("{list}, {ca}")).expect(0).text(), "2 keys");
    }
    check(format!("nacos: {{{nacos}, {ca}}}")).expect(0);
}
