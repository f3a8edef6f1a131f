//! Looking at keys, and the upkeep that needs no origin and no lock.

use super::{Outcome, Refresher, Report};
use crate::{
    model::{Expiry, Observed},
    policy::{self, Assessment},
    store::{Key, PerKey, Swap},
};

/// What a key holds, and what that means.
#[derive(Clone, Debug)]
pub struct Inspection {
    pub seen: Observed,
    pub verdict: Assessment,
}

impl Refresher {
    /// The bytes of each id's key, if it is a string.
    pub async fn values(&self, ids: &[&str]) -> PerKey<Option<Vec<u8>>> {
        let keys: Vec<Key<'_>> = ids.iter().map(|id| self.key(id)).collect();
        let values = self.store.values(&keys.iter().collect::<Vec<_>>(), &self.size).await;
        self.size.learn(values.iter().flatten().flatten().map(Vec::len));
        values
    }

    /// Reads and judges each key, with read commands only.
    pub async fn inspect(&self, keys: &[&Key<'_>]) -> PerKey<Inspection> {
        let seen = self.store.inspect(&self.spec.key, keys, &self.size).await;
        let moment = self.moment();
        let judge = |seen| Inspection { verdict: policy::assess(&self.spec, &seen, &moment, fastrand::f64()), seen };
        seen.into_iter().map(|seen| seen.map(judge)).collect()
    }

    /// Looks at each key, notes a value seen for the first time, and moves a TTL that needs it.
    pub async fn inspect_and_adjust(&self, keys: &[&Key<'_>]) -> Vec<Report> {
        let mut inspections = self.inspect(keys).await;
        self.adjust_ttls(keys, &mut inspections).await
    }

    pub(super) async fn adjust_ttls(&self, keys: &[&Key<'_>], inspections: &mut PerKey<Inspection>) -> Vec<Report> {
        let (mut notes, mut moves, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        let mut reports = Vec::with_capacity(keys.len());
        for (index, (&key, inspection)) in keys.iter().zip(inspections.iter()).enumerate() {
            reports.push(match inspection {
                Err(error) => error.clone().into(),
                Ok(Inspection { seen, verdict }) => {
                    notes.extend(verdict.note.map(|to| Swap { key, from: seen.record, to }));
                    moves.extend(verdict.expire_at.map(|to| Swap { key, from: seen.expiry, to }));
                    moved.extend(verdict.expire_at.map(|to| (index, to)));
                    Report { outcome: Outcome::NotDue, status: Some(verdict.status) }
                }
            });
        }
        if notes.is_empty() && moves.is_empty() {
            return reports;
        }
        let results = match self.store.is_paused(&self.spec.key).await {
            // A note that is lost is made again at the next look.
            Ok(false) => tokio::join!(self.store.note(&self.spec, &notes), self.store.extend(&moves))
                .1
                .into_iter()
                .map(|moved| match moved {
                    Ok(true) => Outcome::Extended,
                    Ok(false) => Outcome::Changed,
                    Err(error) => Outcome::Unreachable(error),
                })
                .collect(),
            Ok(true) => vec![Outcome::Paused; moves.len()],
            Err(error) => vec![Outcome::Unreachable(error); moves.len()],
        };
        let moment = self.moment();
        for ((index, to), outcome) in moved.into_iter().zip(results) {
            if let (Outcome::Extended, Ok(Inspection { seen, verdict })) = (&outcome, &mut inspections[index]) {
                seen.expiry = Expiry::exactly(to);
                *verdict = policy::assess(&self.spec, seen, &moment, 0.0);
                reports[index].status = Some(verdict.status);
            }
            reports[index].outcome = outcome;
        }
        reports
    }
}
