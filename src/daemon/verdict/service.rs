//! Problems of the service as a whole.

use super::{
    facts::{GroupFacts, ServiceFacts},
    finding::Finding,
    kind::{Kind, Level},
};
use crate::store::Health;

pub(super) fn findings(facts: &ServiceFacts) -> Vec<Finding> {
    let config = facts.config_error.as_ref().map(|error| {
        let next_step = "Fix the file or undo the edit. A replica that restarts now may not start.";
        Finding::new(Kind::ConfigRefused, Level::Attention, error, next_step).run(&["check"])
    });
    let own = [redis(&facts.redis), config, nothing_listed(facts)];
    own.into_iter().flatten().chain(facts.reported.iter().cloned()).collect()
}

fn redis(health: &Health) -> Option<Finding> {
    let down = |error, next_step| Finding::new(Kind::RedisDown, Level::Failing, error, next_step);
    let finding = match health {
        Health::Up(_) => return None,
        Health::Connecting => return Some(Finding::passing(Kind::RedisConnecting, "")),
        Health::Down(error) if error.is_refusal() => {
            let next_step =
                "The server answers, but keepwarm cannot work with it. Make the change that the error names.";
            down(error.to_string(), next_step).about("not usable")
        }
        Health::Down(error) => down(
            error.to_string(),
            "Check that Redis runs, and its address, login and certificates. Nothing is reloaded until it is back.",
        ),
    };
    Some(finding.run(&["check", "--connect"]))
}

fn nothing_listed(facts: &ServiceFacts) -> Option<Finding> {
    // A list that has not loaded is a problem of its own.
    let is_empty = |group: &GroupFacts| group.summary.tally.total() == 0 && group.lists.iter().all(|list| list.loaded);
    if facts.groups.is_empty() || !facts.groups.iter().all(is_empty) {
        return None;
    }
    let windows = facts.groups.iter().flat_map(|group| &group.config.lists);
    let opens_at = windows.filter_map(|list| list.opens_after(facts.now)).min();
    let (detail, next_step) = match opens_at {
        _ if facts.groups.iter().any(|group| group.config.discovery_window().is_some()) => (
            "Discovery has seen the app read no key of its template lately.",
            "Wait for the app to read some. If it does, compare the group's key with what `keepwarm scan` finds.",
        ),
        Some(_) => ("No list that is open has an id, so nothing is kept warm yet.", "Wait for the list to open."),
        None => {
            ("Every list is empty, closed or excluded, so nothing is kept warm.", "Add ids, or correct from and until.")
        }
    };
    Some(
        Finding::new(Kind::NothingListed, Level::Warming, detail, next_step)
            .due("A list opens", opens_at)
            .run(&["check"]),
    )
}
