//! A group whose keys the app does not read.

use super::{
    facts::GroupFacts,
    finding::Finding,
    kind::{Kind, Level},
};
use crate::{
    daemon::{config::GroupConfig, words},
    model::{Millis, NEVER},
};

/// How long before a sale its list may open, and how long before a routine cutover keys may wait for it.
const RUN_UP: Millis = 6 * 3_600_000;
/// Cutovers that are closer together are routine.
const ROUTINE: Millis = 48 * 3_600_000;

pub(super) fn unread(group: &GroupFacts, now: Millis) -> Option<Finding> {
    let reads = group.reads.filter(|reads| reads.none_is_read() && !is_sale_coming(&group.config, now))?;
    let which = match reads.sampled {
        0 => "no key that fits".into(),
        sampled if sampled < reads.unread => format!("none of a sample of {sampled} keys of"),
        _ => format!("none of the {} of", words::count(reads.unread, "listed key")),
    };
    let (key, window) = (group.config.spec.key.as_str(), words::span(reads.window));
    let detail = format!("For at least {window}, the app has read {which} {key}. The template may be wrong.");
    let next_step = "Compare the group's key, and the database in Redis's URL, with what the app keeps there.";
    Some(Finding::new(Kind::Unread, Level::Attention, detail, next_step).run(&["scan"]))
}

fn is_sale_coming(config: &GroupConfig, now: Millis) -> bool {
    let cutovers = config.cutovers.around(now);
    let is_for_cutover = cutovers.next - now < RUN_UP || cutovers.next - cutovers.last > ROUTINE;
    (cutovers.next < NEVER && is_for_cutover) || config.lists.iter().any(|it| it.opens_after(now - RUN_UP).is_some())
}
