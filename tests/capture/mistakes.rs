//! Each way to get the set-up wrong has its own message.

use super::site::*;
use crate::support::*;

#[track_caller]
fn both_say(site: &Site, message: &str) {
    assert_says(&site.project.keepwarm(&["check", "--connect"]).expect(1).text(), message);
    let service = site.project.run();
    wait_until(&format!("the page to say {message:?}"), || service.get("/api/status").1.contains(message));
    assert_eq!(service.keys("fresh"), 0);
}

#[test]
fn an_instance_that_does_not_use_the_port() {
    let site = Site::new("", page("PING", 200));
    site.app.always(Answer::json("{}"));
    both_say(
        &site,
        &format!("not using the capture port; set this instance's Redis address to 127.0.0.1:{}", site.capture),
    );
}

#[test]
fn an_instance_that_answers_from_its_own_memory() {
    both_say(
        &Site::new("", page("PING", 200)),
        "never read the key k:7; check key and path, and turn off this instance's in-process cache",
    );
}

#[test]
fn a_wrong_template() {
    both_say(&Site::new("", page("GET menu; GET :1:KEY", 200)), "never read the key k:7; it read :1:k:7;");
}

#[test]
fn another_database() {
    both_say(&Site::new("", page("SELECT 1; GET KEY; SET KEY v", 200)), "end the redis URL with /1");
}

#[test]
fn a_page_that_does_not_cache() {
    both_say(&Site::new("", page("GET KEY", 200)), "missed, but wrote nothing");
}

#[test]
fn a_port_that_another_program_holds() {
    let site = Site::new("", page("PING", 200));
    let _other = Redis::start_on(site.capture, &[]);
    both_say(&site, "another program holds it");
}

#[test]
fn a_config_that_cannot_work() {
    let cases = [
        ("url: 'sqlite:a.db', capture: '127.0.0.1:6380'", "", "origins.app.capture is for HTTP origins"),
        ("url: 'sqlite:a.db'", "", "groups.k.origin (app) must be the app's HTTP address"),
        ("url: 'http://127.0.0.1:1', capture: '127.0.0.1:0'", "", "needs a fixed port"),
        ("url: 'http://127.0.0.1:1', capture: '0.0.0.0:2'", "", "is Redis's own address"),
        ("url: 'http://127.0.0.1:1', capture: '127.0.0.1:6380'", "select: /data", "select has no use with format: app"),
        (
            "url: 'http://127.0.0.1:1', capture: '127.0.0.1:6380'",
            "lock: {key: 'l:{id}', kind: string}",
            "the app takes its own lock",
        ),
    ];
    let check = |origin: &str, path: &str, group: &str| {
        let project = Project::new(&format!(
            "redis: {{url: 'redis://localhost:2'}}\norigins: {{app: {{{origin}}}}}\n\
             groups: {{k: {{key: 'k:{{id}}', format: app, origin: app, path: '{path}', {group}}}}}"
        ));
        project.keepwarm(&["check"]).expect(2).text()
    };
    cases.into_iter().for_each(|(origin, group, message)| assert_says(&check(origin, "/{id}", group), message));
    assert_says(&check(cases[4].0, "/?ids={ids}", ""), "one key at a time");
}
