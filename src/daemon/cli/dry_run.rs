//! The dry run of a command: each group's ids in Redis and at the origin, and what to say of them.

use std::sync::Arc;

use futures_util::{StreamExt as _, stream};

use super::{
    context::{Context, GROUPS_AT_ONCE},
    text,
};
use crate::{
    daemon::dry_run::{Inventory, Sample},
    model::{IdSet, State},
    store::StoreError,
};

/// A dry run takes about this many seconds of an origin's budget, and a sample if that is too few.
const BUDGET_SECONDS: f64 = 1.0;
const MOST_REASONS: usize = 20;

/// For each group, what Redis holds of its `listed` ids and what its origin says about them.
pub async fn of_all(context: &Context, listed: &[Arc<IdSet>]) -> Result<Vec<(Inventory, Sample)>, StoreError> {
    let each = context.groups.iter().zip(listed);
    let each = each.map(|(group, ids)| Sample::take(&group.config, group.loader.as_ref(), ids, BUDGET_SECONDS));
    let samples = stream::iter(each).buffered(GROUPS_AT_ONCE).collect::<Vec<_>>();
    let (inventories, samples) = tokio::join!(context.inventories(listed, &[]), samples);
    Ok(inventories?.into_iter().zip(samples).collect())
}

/// Says which ids have no row and which failed, out of `total`. Returns whether none failed.
pub fn report(taken: &Sample, group: &str, total: usize) -> bool {
    let (answers, asked) = (&taken.answers, taken.answers.total());
    let sample = if asked < total { format!(" (in a sample of {asked})") } else { String::new() };
    let named = |state| text::some_of(answers.examples(state), answers.count(state));
    if answers.count(State::NotFound) > 0 {
        text::say(format_args!("{group}: no row{sample}: {}", named(State::NotFound)));
    }
    for (reason, ids) in taken.failures.iter().take(MOST_REASONS) {
        text::error(format_args!("{group}: {reason}\n  ids that failed{sample}: {}", text::some_of(ids, ids.len())));
    }
    taken.failures.is_empty()
}
