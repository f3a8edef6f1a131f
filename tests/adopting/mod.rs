//! keepwarm beside apps that know nothing of it, through the real binary.

mod comparing;
mod envelopes;
mod extending;
mod http_origins;
mod locks;
mod recipes;

use std::{
    path::Path,
    process::Command,
    sync::{Arc, RwLock},
    time::Duration,
};

use serde_json::Value;

use crate::support::{Answer, Api, ApiRequest, Redis};

/// The `ttl` of these tests.
const LIFETIME: Duration = Duration::from_secs(3);

/// The config under `heading` in the guide, with a short `ttl` and the test's own servers.
fn recipe(heading: &str, redis: &Redis, origin_url: &str) -> String {
    let line = |line: &str| match line.split_once("url: ${") {
        Some((indent, rest)) if rest.starts_with("REDIS") => format!("{indent}url: {}\n", redis.url()),
        Some((indent, _)) => format!("{indent}url: {origin_url}\n"),
        None => line.replace("ttl: 30m", &format!("ttl: {}s", LIFETIME.as_secs())) + "\n",
    };
    crate::support::documented_config(heading).lines().map(line).collect()
}

/// One group `item`, with `fields` of its own, on an origin `shop`.
fn config(redis: &Redis, origin: &str, fields: &str) -> String {
    format!(
        "redis: {{url: '{}'}}\ntimezone: Asia/Shanghai\norigins: {{shop: {{{origin}}}}}\n\
         groups: {{item: {{key: 'item:{{id}}', origin: shop, {fields}}}}}",
        redis.url()
    )
}

fn item(id: &str) -> String {
    format!(r#"{{"id":{id}, "price":19.90}}"#)
}

fn answer_item(request: &ApiRequest) -> Answer {
    Answer::json(format!(r#"{{"code":0,"msg":"ok","data":{}}}"#, item(request.ids()[0])))
}

/// An API that answers nobody while the lock is held for writing.
fn gated_api() -> (Api, Arc<RwLock<()>>) {
    let gate = Arc::new(RwLock::new(()));
    let passage = gate.clone();
    let api = Api::start(move |request| {
        drop(passage.read());
        answer_item(request)
    });
    (api, gate)
}

fn run_app(command: &mut Command) -> Value {
    let apps = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/apps");
    let output = command.current_dir(apps).output().expect("cannot start an app; `make test` installs what they need");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Runs a Python app from tests/apps, whose second argument is the port of Redis.
fn python(script: &str, first: &str, redis: &Redis, rest: &[&str]) -> Value {
    run_app(Command::new("./run.sh").args([script, first, &redis.port.to_string()]).args(rest))
}
