//! `/api/no-row`: all of a group's ids that have no row, one on each line.

use serde::Deserialize;

use super::shared_state::SharedState;
use crate::model::State;

#[derive(Deserialize)]
pub(super) struct Wanted {
    group: String,
    /// A coming list, in place of the ids that are listed now.
    list: Option<String>,
}

/// `None` if there is no such group, or no such list has been checked.
pub(super) fn ids(shared_state: &SharedState, wanted: &Wanted) -> Option<String> {
    let group = shared_state.view.borrow().groups.iter().find(|group| group.config.name == wanted.group)?.clone();
    let Some(label) = &wanted.list else { return Some(lines(group.summary().no_row.ids())) };
    let checked = group.background.lock().coming.iter().find(|checked| checked.label == *label)?.clone();
    Some(lines(checked.sample.answers.examples(State::NotFound).iter().map(String::as_str)))
}

fn lines<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    ids.flat_map(|id| [id, "\n"]).collect()
}
