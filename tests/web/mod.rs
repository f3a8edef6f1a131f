//! The endpoints and the status page of the real binary.

mod browser;
mod faults;
mod finding;
mod limits;
mod page;
mod pictures;
mod sale;
mod secrets;
mod status;

use serde_json::Value;

use crate::support::{Answer, Api, ApiRequest, Project, Redis, Service, wait_for};

/// A Redis, an API that knows every id, and a group `product` whose three ids are in hot.txt.
pub struct Shop {
    pub redis: Redis,
    pub api: Api,
    pub project: Project,
    pub config: String,
}

pub fn products(request: &ApiRequest) -> Answer {
    let items: Vec<String> = request.ids().iter().map(|id| format!(r#"{{"id":"{id}"}}"#)).collect();
    Answer::json(format!(r#"{{"code":0,"data":[{}]}}"#, items.join(",")))
}

/// The fields of a group that loads from the shop's API.
pub const FROM_API: &str =
    "format: envelope, origin: shop, path: '/items?ids={ids}', select: /data, expect: {/code: 0}";

impl Shop {
    /// `more` is appended to the groups.
    pub fn new(ttl: &str, more: &str) -> Self {
        let (redis, api) = (Redis::start(), Api::start(products));
        let config = format!(
            "redis: {{url: '{}'}}\norigins:\n  shop: {{url: '{}'}}\ngroups:
  product: {{key: 'product:{{id}}', {FROM_API}, ttl: {ttl}, lists: [{{file: hot.txt}}]}}\n{more}",
            redis.url(),
            api.url()
        );
        let project = Project::new(&config);
        project.write("hot.txt", "1\n2\n3\n");
        Self { redis, api, project, config }
    }
}

pub fn status(service: &Service) -> Value {
    serde_json::from_str(&service.get("/api/status").1).unwrap()
}

/// Waits until the verdict has this level and its first problem is of this kind, and returns that problem.
#[track_caller]
pub fn wait_for_problem(service: &Service, level: &str, kind: &str) -> Value {
    wait_for(&format!("{level}: {kind}"), || {
        let mut status = status(service);
        (status["level"] == level && status["problems"].get(0)?["kind"] == kind).then(|| status["problems"][0].take())
    })
}

#[track_caller]
pub fn wait_for_green(service: &Service) -> Value {
    wait_for("all warm", || Some(status(service)).filter(|status| status["level"] == "warm"))
}
