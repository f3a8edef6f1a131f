//! What default settings must get right: partial answers, other serialisations, old values, and limits.

mod deletions;
mod encodings;
mod fairness;
mod fingerprint;
mod limits;
mod old_values;
mod partial_answers;

use serde_json::{Value, json};

use crate::support::*;

/// A group `p` of plain keys `p:{id}` from `api`, with these ids and more fields.
fn api_project(redis: &Redis, api: &Api, ids: impl IntoIterator<Item = u32>, origin: &str, fields: &str) -> Project {
    let ids: Vec<u32> = ids.into_iter().collect();
    Project::new(&format!(
        "{}\norigins: {{api: {{url: '{}', {origin}}}}}\n\
         groups:\n  p: {{key: 'p:{{id}}', format: plain, origin: api, ids: {ids:?}, {fields}}}",
        redis.config(),
        api.url(),
    ))
}

const BATCHED: &str = "path: '/items?ids={ids}', ttl: 10m, confirm_after: 50ms";

fn items<'a>(ids: impl IntoIterator<Item = &'a str>) -> Answer {
    Answer::json(ids.into_iter().map(|id| json!({"id": id, "version": 1})).collect::<Value>().to_string())
}

fn present(redis: &Redis, pattern: &str) -> usize {
    redis.call::<Vec<String>>(&["KEYS", pattern]).len()
}

fn request(redis: &Redis, keys: impl IntoIterator<Item = String>) {
    let mut entries = redis::pipe();
    keys.into_iter().for_each(|key| _ = entries.cmd("XADD").arg(("keepwarm:requests", "*", "key", key)));
    entries.exec(&mut redis.connect()).unwrap();
}

fn set_bytes(redis: &Redis, key: &str, value: &[u8], millis: u32) {
    redis::cmd("SET").arg((key, value, "PX", millis)).exec(&mut redis.connect()).unwrap();
}

fn get_bytes(redis: &Redis, key: &str) -> Option<Vec<u8>> {
    redis.call(&["GET", key])
}
