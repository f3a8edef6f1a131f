//! The loads that no caller waits for: of a value past its ttl, and the confirmation of a fill.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    core::{BATCH, Core},
    loader::{Attempt, Load},
    served::Cacheable,
};
use crate::{
    model::{Millis, duration},
    policy,
    refresh::{Outcome, Report},
};

/// How long a stale key is left alone after a try that found it locked, and after one that failed.
const AFTER_BUSY: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Enough for all the confirmations that follow a delete, and for some minutes of failures.
const CONFIRMATION_TRIES: u32 = 20;

impl<T: Cacheable> Core<T> {
    /// Starts to reload those of `ids` that nobody here is reloading. Without a free permit it does
    /// nothing: these callers have a value, and the next one tries again.
    pub fn rebuild(self: &Arc<Self>, ids: &[&str], load: &Load<T>) {
        for ids in ids.chunks(BATCH) {
            let flights: Vec<_> = ids.iter().filter_map(|id| self.rebuilds.join(id).1).collect();
            if flights.is_empty() {
                continue;
            }
            let Ok(permit) = self.permits.clone().try_acquire_owned() else { return };
            let (core, load) = (self.clone(), load.clone());
            tokio::spawn(async move {
                let ids: Vec<&str> = flights.iter().map(|flight| &*flight.id).collect();
                let reports = core.reload(&ids, &load).await;
                drop(permit);
                let rest = reports.iter().map(|report| match report.outcome {
                    Outcome::Failed(_) | Outcome::MassDeletion(_) | Outcome::Unreachable(_) | Outcome::Paused => {
                        AFTER_FAILURE
                    }
                    Outcome::Written | Outcome::NotFound => Duration::ZERO,
                    _ => AFTER_BUSY,
                });
                let rest = rest.max().unwrap_or_default();
                let written = |(id, report): (&&str, &Report)| {
                    let written = matches!(report.outcome, Outcome::Written | Outcome::NotFound);
                    report
                        .status
                        .filter(|status| written && status.confirming)
                        .map(|status| ((*id).to_owned(), status.due_at))
                };
                core.confirm(ids.iter().zip(&reports).filter_map(written).collect(), &load);
                sleep(rest).await;
            });
        }
    }

    /// Loads each id again when it is due, unless the service or another process has by then.
    pub fn confirm(self: &Arc<Self>, mut fills: Vec<(String, Millis)>, load: &Load<T>) {
        if fills.is_empty() {
            return;
        }
        let (core, load) = (self.clone(), load.clone());
        tokio::spawn(async move {
            for tries in 1..=CONFIRMATION_TRIES {
                let Some(due_at) = fills.iter().map(|(_, due_at)| *due_at).max() else { return };
                sleep(duration(due_at + 1 - core.store().now())).await;
                let retry_in = policy::backoff(tries, 200, 20_000, fastrand::f64());
                fills = core.try_to_confirm(&fills, &load, retry_in).await;
            }
        });
    }

    /// Returns the fills that are still to be confirmed.
    async fn try_to_confirm(
        &self,
        fills: &[(String, Millis)],
        load: &Load<T>,
        retry_in: Millis,
    ) -> Vec<(String, Millis)> {
        // A key that has been deleted since holds nothing to doubt, and may not be read again.
        let keys: Vec<_> = fills.iter().map(|(id, _)| self.refresher.key(id)).collect();
        let there = self.store().exist(&keys).await;
        let ids: Vec<&str> =
            keys.iter().zip(there).filter(|(_, there)| *there != Ok(false)).map(|(key, _)| key.id).collect();

        let _permit = self.permits.acquire().await;
        let reports = self.reload(&ids, load).await;
        let retry_at = self.store().now() + retry_in;
        let still_due = |(id, report): (&str, Report)| match report.status {
            Some(status) => status.confirming.then(|| {
                (
                    id.to_owned(),
                    if report.outcome == Outcome::Written { status.due_at } else { status.due_at.max(retry_at) },
                )
            }),
            None => Some((id.to_owned(), retry_at)),
        };
        ids.into_iter().zip(reports).filter_map(still_due).collect()
    }

    async fn reload(&self, ids: &[&str], load: &Load<T>) -> Vec<Report> {
        let attempt = Attempt::new(load, self.limits.load_timeout);
        let reports = self.refresh(ids, &attempt, |_| 0).await;
        for report in &reports {
            match &report.outcome {
                Outcome::Failed(reason) | Outcome::MassDeletion(reason) => {
                    self.warn("a reload failed, and the old value stays", reason)
                }
                Outcome::Unreachable(error) => self.warn("a reload failed, and the old value stays", error),
                _ => {}
            }
        }
        reports
    }
}
