//! What the operator is told, and `exclude`. The page's side of it is in `web`.

mod causes;
mod commands;
mod exclude;
mod sale;

use serde_json::Value;

use crate::support::{Project, Service, wait_for};

fn page(service: &Service) -> Value {
    serde_json::from_str(&service.get("/api/status").1).unwrap()
}

fn status(project: &Project) -> Value {
    serde_json::from_str(&project.keepwarm(&["status", "--json"]).stdout).unwrap()
}

fn of_kind(verdict: &Value, kind: &str) -> Vec<Value> {
    verdict["problems"].as_array().unwrap().iter().filter(|problem| problem["kind"] == kind).cloned().collect()
}

/// Waits until the page, `status`, the log and the metrics all have a problem with this summary, and returns the page's.
#[track_caller]
fn wait_for_all_to_say(project: &Project, service: &Service, summary: &str) -> Value {
    let find = |verdict: &Value| verdict["problems"].as_array()?.iter().find(|it| it["summary"] == summary).cloned();
    wait_for(&format!("the page to say {summary:?}"), || find(&page(service)));
    service.wait_for_log(summary);
    wait_for(&format!("status to agree with the page on {summary:?}"), || {
        let (shown, printed) = (find(&page(service))?, find(&status(project)["verdict"])?);
        let level = service.metric("keepwarm_problem_level", &[&format!("kind={}", shown["kind"])]);
        let agree = ["level", "detail", "next_step", "command", "runbook"].iter().all(|it| shown[it] == printed[it]);
        (agree && level >= 2.0).then_some(shown)
    })
}

fn text<'a>(problem: &'a Value, member: &str) -> &'a str {
    problem[member].as_str().unwrap()
}

fn lines(ids: impl IntoIterator<Item = u32>) -> String {
    ids.into_iter().map(|id| format!("{id}\n")).collect()
}
