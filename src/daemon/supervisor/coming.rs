//! Checks each list that has yet to open, again and again, with a small part of the origin's budget.

use std::{sync::Arc, time::Duration};

use crate::{
    daemon::{
        dry_run::{Readiness, requests},
        origin::GroupLoader,
        web::GroupView,
    },
    model::{IdSet, Millis, State},
    store::Store,
};

const TICK: Duration = Duration::from_millis(500);
/// A list that opens sooner than this is not checked, since its loads are about to show the same.
const TOO_LATE: Millis = 15_000;
/// A list that opens later than this is checked a tenth as often.
const FAR_OFF: Millis = 3 * 86_400_000;

/// The last check of a list.
struct Checked {
    /// The list's own ids, and the excluded ones.
    inputs: [Arc<IdSet>; 2],
    /// When to check again if they have changed, and when if they have not.
    earliest: Millis,
    latest: Millis,
}

/// Ends when every list has opened. `loader` is not the scheduler's, so that a failure here holds up no load.
pub(super) async fn check_lists(view: GroupView, loader: Option<Arc<GroupLoader>>, store: Store) {
    let mut checks: Vec<Option<Checked>> = view.config.lists.iter().map(|_| None).collect();
    while view.config.lists.iter().any(|list| list.opens_after(store.now()).is_some()) {
        tokio::time::sleep(TICK).await;
        for ((place, list), last) in view.config.lists.iter().enumerate().zip(&mut checks) {
            let now = store.now();
            let (Some(from), Some(own)) = (list.opens_after(now + TOO_LATE), view.lists.ids_of(place)) else {
                continue;
            };
            let excluded = view.excluded.borrow().clone();
            let inputs = [own, excluded.ids];
            let is_due = last.as_ref().is_none_or(|last| {
                let is_same = last.inputs.iter().zip(&inputs).all(|(old, new)| Arc::ptr_eq(old, new));
                now >= if is_same { last.latest } else { last.earliest }
            });
            if !is_due || excluded.is_incomplete || view.summary().paused {
                continue;
            }
            let ids = view.config.spec.key.parts().expand_all(inputs[0].clone()).without(&inputs[1]);
            let others = view.refresher.listed().positions_in(&ids).filter(Option::is_none).count();
            // The loss of Redis is reported elsewhere.
            let checked = Readiness::check(&store, &view.config, loader.as_ref(), &list.label, &ids, others).await;
            let (spacing, rest) = checked.as_ref().map_or((5000, 0), |it| pace(&view, loader.as_ref(), it));
            let (now, rest) = (store.now(), if from > now + FAR_OFF { 10 * rest } else { rest });
            *last = Some(Checked { inputs, earliest: now + spacing, latest: now + rest.max(spacing) });
            if let Ok(checked) = checked {
                let coming = &mut view.background.lock().coming;
                coming.retain(|known| known.label != list.label);
                coming.push(Arc::new(checked));
            }
        }
    }
}

/// The wait that keeps checks to a tenth of the budget, and the one for a list that has not changed.
fn pace(view: &GroupView, loader: Option<&Arc<GroupLoader>>, checked: &Readiness) -> (Millis, Millis) {
    let answers = &checked.sample.answers;
    let (requests, reads) = (requests(loader, answers.total()) as Millis, checked.ids as Millis);
    let rate = view.config.source.as_ref().map_or(1.0, |source| source.origin.max_requests_per_second);
    let spacing = ((requests * 10_000) as f64 / rate) as Millis + reads / 10;
    let is_well =
        answers.count(State::Fresh) == answers.total() && checked.shortfalls.is_empty() && checked.foreign.is_empty();
    let rest = if is_well { 60_000 } else { 10_000 };
    (spacing.max(1000), rest + 3000 * requests + reads)
}
