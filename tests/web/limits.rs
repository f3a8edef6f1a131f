//! Whoever reads the log or connects to `listen` cannot stop the work.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Command,
};

use crate::support::*;

fn listening(command: &mut Command, start: impl FnOnce(&mut Command) -> Process) -> (Process, u16) {
    let port = free_port();
    let process = start(command.env("TEST_LISTEN", format!("127.0.0.1:{port}")));
    wait_until("keepwarm to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, port)
}

#[test]
fn a_log_that_nobody_reads_loses_lines_and_stops_nothing() {
    let (redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "ttl: 2s").project();
    let (mut full, _unread) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(&[b'\n'; 512]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    let (mut process, port) =
        listening(&mut project.command(&["run"]), |command| Process::of(command.stderr(OwnedFd::from(full))));

    // Each refused edit is a long line of the log.
    let good = std::fs::read_to_string(project.path("hotkeys.yaml")).unwrap();
    let mut edit = 0;
    wait_until("lines to be dropped", || {
        edit += 1;
        let name = format!("{}x{edit}x", "a".repeat(40_000));
        project.write("hotkeys.yaml", format!("{good}timezone: {name}\n"));
        wait_until("the refusal", || http_get(port, "/api/status").1.contains(&name));
        !http_get(port, "/metrics").1.contains("\nkeepwarm_log_lines_dropped_total 0\n")
    });
    shop.set_version(2);
    wait_for_version(&mut redis.client(), &["item:1"], 2);
    process.signal("TERM");
    assert!(process.wait().success());
}

#[test]
fn idle_connections_are_capped_and_timed_out() {
    let (mut redis, shop) = (Redis::start(), Shop::with_items(1));
    let project = shop.config(&redis.config()).group("item", [1], "ttl: 2s").project();
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 128 && exec \"$0\" run"]).arg(project.command(&[]).get_program());
    let (_process, port) =
        listening(limited.current_dir(&project.dir), |command| Process::spawn(command, &project.path("log")));

    let mut idle: Vec<_> = (0..200).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    idle[199].write_all(b"GET /metrics HTTP/1.1\r\nHo").unwrap();
    assert_eq!(http_get(port, "/healthz").0, 200);
    // Connecting again takes a file.
    redis.restart();
    wait_for_version(&mut redis.client(), &["item:1"], 1);
    for connection in &mut idle[198..] {
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.read_to_end(&mut Vec::new()).unwrap();
    }
}
