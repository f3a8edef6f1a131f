//! The first step: lock the keys, and check under the lock which are due after all.

use super::{
    inspect::Seen,
    job::{Demand, Interest, Job, Outcome, Report},
    refresher::Refresher,
};
use crate::{
    model::{Expiry, Held, Millis, Observed, State},
    policy::{self, Assessment},
    store::{Key, Lease},
};

/// A key that is locked and due.
pub(super) struct Claim<'a> {
    /// Its place among the jobs.
    pub index: usize,
    pub key: &'a Key<'a>,
    pub interest: Interest,
    /// What the key must still be at the commit.
    pub seen: Seen,
}

fn is_due(job: &Job<'_>, assessment: &Assessment, demand: Demand, now: Millis) -> bool {
    let status = &assessment.status;
    match status.state {
        _ if job.interest == Interest::Confirmation => status.confirming && status.due_at <= now,
        State::Foreign if demand.takeover => true,
        _ if assessment.foreign.is_some() => false,
        _ => status.due_at <= now || assessment.ours.map_or(0, |record| record.loaded_at) < job.loaded_since,
    }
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

        let (moment, mut claims) = (self.moment(), Vec::with_capacity(keys.len()));
        let mut claim_if_due = |index: usize, mut seen: Seen, now| {
            let (job, key) = (&jobs[index], &keys[index]);
            seen.assessment.deleted &= !job.evicted;
            let is_due = is_due(job, &seen.assessment, demand, now);
            claims.extend(is_due.then_some(Claim { index, key, interest: job.interest, seen }));
            is_due
        };
        let (mut unread, mut unrecorded) = (Vec::new(), Vec::new());
        for (index, lock) in locks.into_iter().enumerate() {
            match lock {
                Err(error) => reports[index] = error.into(),
                Ok(None) => reports[index] = Outcome::Busy.into(),
                Ok(Some(Some(record))) if jobs[index].untouched && record.held == Held::Value => {
                    let expiry = Expiry::exactly(record.expires_at);
                    let status = policy::status_of_ours(&self.spec, &record, expiry, &moment);
                    let seen = Seen {
                        digest: record.digest,
                        expiry,
                        assessment: Assessment { ours: Some(record), ..Assessment::of(status) },
                    };
                    let is_in_time = status.untouched && moment.now < status.late_at.min(record.expires_at);
                    if !(is_in_time && claim_if_due(index, seen, moment.now)) {
                        unread.push(index);
                    }
                }
                Ok(Some(None)) if keys.len() > 1 => unrecorded.push(index),
                Ok(Some(_)) => unread.push(index),
            }
        }

        // In a cold fill there is nothing to read, and one command shows that.
        let keys_at = |indexes: &[usize]| indexes.iter().map(|&index| &keys[index]).collect::<Vec<_>>();
        for (&index, absent) in unrecorded.iter().zip(self.store.all_are(&keys_at(&unrecorded), false).await) {
            let seen = self.assess(keys[index].id, Observed::NOTHING, &moment).without_value();
            if absent == Ok(true) && claim_if_due(index, seen, moment.now) {
                reports[index].status = Some(seen.assessment.status);
            } else {
                unread.push(index);
            }
        }

        let checked = self.check(&keys_at(&unread)).await;
        let now = self.store.now();
        for (index, (report, seen)) in unread.into_iter().zip(checked) {
            reports[index] = report;
            seen.map(|seen| claim_if_due(index, seen, now));
        }
        claims.sort_unstable_by_key(|claim| claim.index);
        claims
    }
}
