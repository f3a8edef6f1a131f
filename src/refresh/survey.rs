//! Looking at keys, and the upkeep that needs no origin and no lock.

use super::{Outcome, Refresher, Report};
use crate::{
    model::{Expiry, Observed},
    policy::{self, Assessment},
    store::{Key, PerKey, Swap},
};

/// What a key holds, and what that means.
#[derive(Clone, Debug)]
pub struct Sighting {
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
    pub async fn look(&self, keys: &[&Key<'_>]) -> PerKey<Sighting> {
        let seen = self.store.look(&self.spec.key, keys, &self.size).await;
        let moment = self.moment();
        let judge = |seen| Sighting { verdict: policy::assess(&self.spec, &seen, &moment, fastrand::f64()), seen };
        seen.into_iter().map(|seen| seen.map(judge)).collect()
    }

    /// Looks at each key, notes a value seen for the first time, and moves a TTL that needs it.
    pub async fn survey(&self, keys: &[&Key<'_>]) -> Vec<Report> {
        let mut sightings = self.look(keys).await;
        self.tend(keys, &mut sightings).await
    }

    pub(super) async fn tend(&self, keys: &[&Key<'_>], sightings: &mut PerKey<Sighting>) -> Vec<Report> {
        let (mut notes, mut moves, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        let mut reports = Vec::with_capacity(keys.len());
        for (index, (&key, sighting)) in keys.iter().zip(sightings.iter()).enumerate() {
            reports.push(match sighting {
                Err(error) => error.clone().into(),
                Ok(Sighting { seen, verdict }) => {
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
            if let (Outcome::Extended, Ok(Sighting { seen, verdict })) = (&outcome, &mut sightings[index]) {
                seen.expiry = Expiry::exactly(to);
                *verdict = policy::assess(&self.spec, seen, &moment, 0.0);
                reports[index].status = Some(verdict.status);
            }
            reports[index].outcome = outcome;
        }
        reports
    }
}
