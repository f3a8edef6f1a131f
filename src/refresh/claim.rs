//! The first step: lock the keys, and check under the lock which are due after all.

use super::{Demand, Inspection, Job, Outcome, Refresher, Report};
use crate::{
    model::{Content, Expiry, Held, Observed, Record, State},
    policy,
    store::{Key, Lease},
};

/// A key that is locked and due.
pub(super) struct Claim<'a> {
    /// Its place among the jobs.
    pub index: usize,
    pub key: &'a Key<'a>,
    /// `None` while the key is taken to be as its record says.
    pub content: Option<Content>,
    pub expiry: Expiry,
    pub ours: Option<Record>,
    pub found: bool,
}

impl Refresher {
    pub(super) async fn claim<'a>(
        &self,
        lease: &Lease,
        jobs: &[Job<'_>],
        keys: &'a [Key<'a>],
        demand: Demand,
        reports: &mut [Report],
    ) -> Vec<Claim<'a>> {
        let all: Vec<&Key<'_>> = keys.iter().collect();
        let (paused, locks) = tokio::join!(self.store.is_paused(&self.spec.key), lease.lock(&all));
        if paused != Ok(false) {
            reports.fill(paused.map_or_else(Report::from, |_| Outcome::Paused.into()));
            return Vec::new();
        }

        let moment = self.moment();
        let demanded = |index: usize, ours: Option<Record>| {
            ours.map_or(0, |record| record.loaded_at) < demand.loaded_since.max(jobs[index].loaded_since)
        };
        let (mut claims, mut unread, mut unrecorded) = (Vec::with_capacity(keys.len()), Vec::new(), Vec::new());
        for (index, lock) in locks.into_iter().enumerate() {
            match lock {
                Err(error) => reports[index] = error.into(),
                Ok(None) => reports[index] = Outcome::Busy.into(),
                Ok(Some(Some(record))) if jobs[index].untouched && record.held == Held::Value => {
                    let expiry = Expiry::exactly(record.expires_at);
                    let status = policy::status_of_ours(&self.spec, &record, expiry, &moment);
                    let due = status.due_at <= moment.now || demanded(index, Some(record));
                    if due && status.untouched && moment.now < status.late_at.min(record.expires_at) {
                        claims.push(Claim {
                            index,
                            key: &keys[index],
                            content: None,
                            expiry,
                            ours: Some(record),
                            found: record.found,
                        });
                    } else {
                        unread.push(index);
                    }
                }
                Ok(Some(None)) if keys.len() > 1 => unrecorded.push(index),
                Ok(Some(_)) => unread.push(index),
            }
        }

        // In a cold fill there is nothing to read, and one command shows that.
        let unrecorded_keys: Vec<&Key<'_>> = unrecorded.iter().map(|&index| &keys[index]).collect();
        for (index, absent) in unrecorded.into_iter().zip(self.store.all_are(&unrecorded_keys, false).await) {
            if absent == Ok(true) {
                let seen = Observed { content: Content::Absent, expiry: Expiry::exactly(0), record: None };
                reports[index].status = Some(policy::assess(&self.spec, &seen, &moment, 0.0).status);
                claims.push(Claim {
                    index,
                    key: &keys[index],
                    content: Some(seen.content),
                    expiry: seen.expiry,
                    ours: None,
                    found: false,
                });
            } else {
                unread.push(index);
            }
        }

        let unread_keys: Vec<&Key<'_>> = unread.iter().map(|&index| &keys[index]).collect();
        let mut inspections = self.inspect(&unread_keys).await;
        let adjusted = self.adjust_ttls(&unread_keys, &mut inspections).await;
        let now = self.store.now();
        for ((index, inspection), report) in unread.into_iter().zip(inspections).zip(adjusted) {
            reports[index] = report;
            let Ok(Inspection { seen, verdict }) = inspection else { continue };
            let due = match verdict.status.state {
                State::Foreign if demand.takeover => true,
                _ if verdict.foreign.is_some() => false,
                _ => verdict.status.due_at <= now || demanded(index, verdict.ours),
            };
            if due {
                let (content, found) = (Some(seen.content), verdict.status.found);
                claims.push(Claim {
                    index,
                    key: &keys[index],
                    content,
                    expiry: seen.expiry,
                    ours: verdict.ours,
                    found,
                });
            }
        }
        claims.sort_by_key(|claim| claim.index);
        claims
    }
}
