//! `/api/overview`: only what the status page has on its screen, since it asks every second.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    shared_state::GroupView,
    status::{Group, Snapshot, Status},
};
use crate::{
    daemon::{
        verdict::{GroupFacts, Level},
        words,
    },
    model::{LONGEST_ID, State},
};

#[derive(Deserialize)]
pub(super) struct Screen {
    /// A part of a group's name, key template or origin. Or a whole key, or an id.
    #[serde(default)]
    filter: String,
    limit: Option<usize>,
    /// The names of the groups that are opened, with commas between them.
    #[serde(default)]
    open: String,
}

#[derive(Serialize)]
pub(super) struct Overview<'a> {
    #[serde(flatten)]
    status: Status<'a, Line<'a>>,
    totals: Totals,
}

#[derive(Serialize)]
struct Totals {
    groups: usize,
    /// How many of them the filter lets through.
    matching: usize,
    listed: usize,
    warm: usize,
    origins: usize,
    lists: usize,
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    key: &'a str,
    level: Level,
    /// Only the states that some key is in.
    keys: BTreeMap<State, usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    found: Option<FoundKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Group<'a>>,
}

/// The key that was pasted into the filter, or that of the id.
#[derive(Serialize)]
struct FoundKey {
    key: String,
    standing: Standing,
    command: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    Listed,
    Excluded,
    /// It is in a list that is not open, or another group keeps it.
    NotListedNow,
    Unlisted,
}

pub(super) fn of<'a>(snapshot: &'a Snapshot<'_>, screen: &Screen) -> Overview<'a> {
    let (groups, levels) = (&snapshot.facts.groups, &snapshot.verdict.group_levels);
    let (filter, open) = (screen.filter.trim(), screen.open.split(',').collect::<BTreeSet<_>>());
    let lowercase = filter.to_lowercase();
    let matches = |(place, view): (usize, &GroupView)| {
        let origin = view.config.source.as_ref().map_or("", |source| &source.origin.name);
        let names = [&view.config.name, view.config.spec.key.as_str(), origin];
        let found = find(view, filter);
        (found.is_some() || names.iter().any(|name| name.to_lowercase().contains(&lowercase))).then_some((place, found))
    };
    let mut matching: Vec<_> = snapshot.view.groups.iter().enumerate().filter_map(matches).collect();
    // A group does not move up for being cold for a moment.
    matching.sort_by_key(|(place, found)| {
        let is_known = found.as_ref().is_some_and(|found| found.standing != Standing::Unlisted);
        std::cmp::Reverse((is_known, levels[*place].max(Level::Warming)))
    });
    let totals = totals(groups, matching.len());
    let line = |(place, found): (usize, _)| {
        let GroupFacts { config, summary, .. } = &groups[place];
        let keys = State::ALL.into_iter().map(|state| (state, summary.tally.count(state)));
        Line {
            name: &config.name,
            key: config.spec.key.as_str(),
            level: levels[place],
            keys: keys.filter(|(_, count)| *count > 0).collect(),
            paused: summary.paused,
            found,
            details: open.contains(&*config.name).then(|| snapshot.group(place)),
        }
    };
    let lines = matching.into_iter().take(screen.limit.unwrap_or(usize::MAX)).map(line).collect();
    Overview { status: snapshot.status(lines), totals }
}

fn totals(groups: &[GroupFacts], matching: usize) -> Totals {
    let sum = |count: fn(&GroupFacts) -> usize| groups.iter().map(count).sum();
    let origins: BTreeSet<_> =
        groups.iter().filter_map(|group| Some(&group.config.source.as_ref()?.origin.name)).collect();
    Totals {
        groups: groups.len(),
        matching,
        listed: sum(|group| group.summary.tally.total()),
        warm: sum(|group| group.summary.tally.total() - group.summary.tally.cold()),
        origins: origins.len(),
        lists: sum(|group| group.lists.len()),
    }
}

/// Any key that fits the template is found, but an id only if the group knows it.
fn find(view: &GroupView, text: &str) -> Option<FoundKey> {
    let template = &view.config.spec.key;
    if text.is_empty() || text.len() > LONGEST_ID + template.as_str().len() {
        return None;
    }
    let of_key: Vec<String> = template.ids_of(text).into_iter().map(String::from).collect();
    let mut of_id = vec![text.to_owned()];
    if template.is_listed() && view.config.id_pattern.check(text).is_ok() {
        template.parts().expand(text, |id| of_id.push(id.to_owned()));
    }
    of_id.retain(|id| template.parts().is_whole(id));
    let id = of_key.iter().chain(&of_id).find(|id| standing(view, id) != Standing::Unlisted).or(of_key.first())?;
    let key = template.key(id);
    Some(FoundKey { command: words::command(["keepwarm", "explain", &key]), standing: standing(view, id), key })
}

fn standing(view: &GroupView, id: &str) -> Standing {
    if view.refresher.is_listed(id) {
        Standing::Listed
    } else if view.excluded.borrow().ids.position(id).is_some() {
        Standing::Excluded
    } else if view.lists.having(&view.config.spec.key.parts().listed_id(id)).any(|list| !list.excludes) {
        Standing::NotListedNow
    } else {
        Standing::Unlisted
    }
}
