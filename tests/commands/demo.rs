//! `keepwarm demo`.

use crate::support::{Process, Project, wait_for, wait_until};

fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.split_once(start)?.1.split_once(char::is_whitespace).map(|(word, _)| word)
}

#[test]
fn the_demo_rides_out_an_outage_warms_an_added_id_and_cleans_up() {
    let project = Project::new("");
    let log = project.path("demo.log");
    let mut demo = Process::spawn(&mut project.command(&["demo"]), &log);
    let shown = || std::fs::read_to_string(&log).unwrap();
    let list = wait_for("the list's path", || after(&shown(), "echo 100005 >> ").map(std::path::PathBuf::from));
    std::fs::write(&list, "100001\n100007\n").unwrap();
    for sight in ["Wok 31.95", "unlisted  expired", "Kettle 14.95", "stale  renewed", "Your turn"] {
        wait_until(sight, || shown().contains(sight));
    }
    demo.signal("INT");
    assert!(demo.wait().success());

    let shown = shown();
    assert!(!shown.contains(" listed    expired"), "{shown}");
    assert!(!list.parent().unwrap().exists());
    let port: u16 = after(&shown, "redis-cli -p ").unwrap().parse().unwrap();
    assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn the_demo_stops_after_its_duration_and_says_what_it_needs() {
    let project = Project::new("");
    assert!(project.keepwarm(&["demo", "--duration", "1s"]).expect(0).stdout.contains("files are removed"));
    let output = project.command(&["demo"]).env("PATH", "").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("needs redis-server or valkey-server on PATH"));
}
