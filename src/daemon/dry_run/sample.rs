//! What the origin says about some of a group's ids.

use std::sync::Arc;

use crate::{
    daemon::{config::GroupConfig, origin::GroupLoader, scheduler::Tally},
    format,
    model::{Format, IdSet, Loaded, Millis, State},
};

const MOST_REQUESTS: f64 = 200.0;
/// An app's pages are slow, and their requests go one at a time.
const MOST_PAGES: f64 = 20.0;

#[derive(Debug, Default)]
pub struct Sample {
    /// `fresh` counts the ids that have a row, and `missing` those that failed.
    pub answers: Tally,
    bytes: usize,
    /// The longest TTL that the app gave a value.
    pub(super) ttl: Option<Millis>,
    /// Each reason, with the ids that failed for it.
    pub failures: Vec<(String, Vec<String>)>,
}

impl Sample {
    /// Asks about all of `ids`, or about as many as take `budget_seconds` of the origin's budget.
    pub async fn take(
        group: &GroupConfig,
        loader: Option<&Arc<GroupLoader>>,
        ids: &IdSet,
        budget_seconds: f64,
    ) -> Self {
        let mut taken = Self { answers: Tally::naming_all_not_found(), ..Self::default() };
        let (Some(loader), Some(source)) = (loader, &group.source) else { return taken };
        let most = match group.spec.format {
            _ if source.rewrites_key() => return taken,
            Format::App => MOST_PAGES,
            _ => MOST_REQUESTS,
        };
        let requests = (source.origin.max_requests_per_second * budget_seconds).clamp(1.0, most) as usize;
        let per_request = loader.max_ids();
        let sample: Vec<&str> = ids.iter().step_by(ids.len().div_ceil(requests * per_request).max(1)).collect();
        for batch in sample.chunks(per_request) {
            let answers = loader.load_all(batch).await;
            for (id, answer) in batch.iter().zip(answers) {
                if let Loaded::Built { ttl, .. } = answer {
                    taken.ttl = taken.ttl.max(ttl);
                }
                let state = match answer {
                    Loaded::Found(value) | Loaded::Built { value, .. } => {
                        let now = chrono::Utc::now().timestamp_millis();
                        taken.bytes +=
                            format::encode(&group.spec, Some(value), now, now).map_or(0, |value| value.bytes().len());
                        State::Fresh
                    }
                    Loaded::Rewritten | Loaded::Deferred => State::Fresh,
                    Loaded::NotFound => State::NotFound,
                    Loaded::Failed(reason) => {
                        taken.note_failure(reason, id);
                        State::Missing
                    }
                };
                taken.answers.add(state, || id);
            }
            // The sample was sized for full batches.
            if loader.failures() > 0 || loader.max_ids() < per_request / 2 {
                break;
            }
        }
        taken
    }

    fn note_failure(&mut self, reason: String, id: &str) {
        match self.failures.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, ids)) => ids.push(id.into()),
            None => self.failures.push((reason, vec![id.into()])),
        }
    }

    pub(super) fn mean_size(&self) -> Option<usize> {
        self.bytes.checked_div(self.answers.count(State::Fresh))
    }
}
