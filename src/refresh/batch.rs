//! One batch, from its lock to its reports.

use super::{
    job::{Demand, Job, Loader, Outcome, Report},
    refresher::Refresher,
};
use crate::store::Key;

impl Refresher {
    /// Loads and writes those of `jobs` that are due, and reports on each. The ids must be
    /// distinct. Dropping the future releases its locks.
    pub async fn refresh(&self, jobs: &[Job<'_>], loader: &impl Loader, demand: Demand) -> Vec<Report> {
        // Where a key's record lives depends on the server. If there is none, the claim says so.
        let _ = self.store.connect().await;
        let keys = self.keys(jobs.iter().map(|job| job.id));
        let mut reports: Vec<Report> = vec![Outcome::NotDue.into(); jobs.len()];
        let lease = self.store.lease(&self.spec);
        let work = async {
            let claims = self.claim(&lease, jobs, &keys, demand, &mut reports).await;
            let loaded = self.load(&lease, claims, loader, demand, &mut reports).await;
            loader.done();
            let (load, answers) = loaded?;
            self.commit(&lease, &load, answers, &mut reports).await;
            Some(load.began)
        };
        let began = lease.renewing(work).await;
        lease.release().await;

        // A key that was not written is inspected again, which also tops it up if it is late.
        let unwritten = |report: &Report| {
            matches!(report.outcome, Outcome::Changed | Outcome::LockLost) || report.outcome.failure().is_some()
        };
        let again: Vec<usize> = (0..jobs.len()).filter(|&i| unwritten(&reports[i])).collect();
        let again_keys: Vec<&Key<'_>> = again.iter().map(|&i| &keys[i]).collect();
        for (index, (seen, summary)) in again.into_iter().zip(self.check(&again_keys).await) {
            let report = &mut reports[index];
            report.status = seen.status;
            // A Cluster client may send a commit twice, and the second is refused for what the first did.
            let ours = summary.and_then(|seen| seen.assessment.ours.filter(|_| seen.assessment.status.untouched));
            if let Some(record) = ours.filter(|record| Some(record.loaded_at) == began)
                && report.outcome.failure().is_none()
            {
                report.outcome = Outcome::of_writing(record.held);
            }
        }
        reports
    }
}
