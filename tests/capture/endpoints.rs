//! `format: app` with no `capture`: an endpoint that rewrites the key by itself.

use super::site::{connect, run};
use crate::support::*;

fn endpoint(redis: &Redis, path: &str, commands: &'static str) -> (Api, Project) {
    let port = redis.port;
    let api = Api::start(move |request| {
        request.ids().into_iter().for_each(|id| run(&mut connect(port).unwrap(), id, commands));
        Answer::new(204, &[], "")
    });
    let project = Project::new(&format!(
        "{}\norigins: {{app: {{url: '{}'}}}}\ngroups: {{k: {{key: 'k:{{id}}', format: app, origin: app, path: '{path}', ids: [1, 2]}}}}",
        redis.config(),
        api.url()
    ));
    (api, project)
}

#[test]
fn the_endpoint_is_called_before_each_key_runs_out() {
    for path in ["/refresh/{id}", "/refresh?ids={ids}"] {
        let redis = Redis::start();
        let (api, project) = endpoint(&redis, path, "SET KEY same PX 2000");
        let service = project.run();
        service.wait_for_keys("fresh", 2);
        assert_no_lapse(&redis, &keys_of("k", 2), seconds(5.0), 666);
        assert!(api.count() <= 16, "{} requests", api.count());
    }
}

#[test]
fn an_endpoint_that_does_not_write_the_key_has_failed() {
    let redis = Redis::start();
    redis.call::<()>(&["MSET", "k:1", "old", "k:2", "old"]);
    let (_api, project) = endpoint(&redis, "/pages/{id}", "GET KEY");
    for command in [["warm", "--force"], ["check", "--connect"]] {
        assert_says(&project.keepwarm(&command).expect(1).text(), "did not write the key");
    }
}

#[test]
fn commands_that_only_read_do_not_call_it() {
    let redis = Redis::start();
    let (api, project) = endpoint(&redis, "/refresh/{id}", "SET KEY new EX 600");
    project.keepwarm(&["explain", "k:1"]).expect(0);
    project.keepwarm(&["warm", "--dry-run"]).expect(0);
    project.keepwarm(&["warm", "--dry-run", "--diff"]);
    assert_eq!(api.count(), 0);
    project.keepwarm(&["check", "--connect"]).expect(0);
}
