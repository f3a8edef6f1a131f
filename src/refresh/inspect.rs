//! Inspecting keys, and the adjustments that need no origin and no lock.

use xxhash_rust::xxh3::xxh3_64;

use super::{
    job::{Outcome, Report},
    refresher::Refresher,
};
use crate::{
    model::{Content, Expiry, LARGEST_BATCH, Observed, Record},
    policy::{self, Assessment, Moment},
    store::{Key, PerKey, Swap},
};

/// The most foreign keys that a process remembers by itself.
const MOST_REMEMBERED: usize = 100_000;

/// What a key holds, and what that means.
#[derive(Clone, Debug)]
pub struct Inspection {
    pub seen: Observed,
    pub assessment: Assessment,
}

/// An [`Inspection`] without the value, which may be large.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seen {
    pub digest: u64,
    pub expiry: Expiry,
    pub assessment: Assessment,
}

impl Inspection {
    pub(super) fn without_value(&self) -> Seen {
        Seen { digest: self.seen.content.digest(), expiry: self.seen.expiry, assessment: self.assessment }
    }
}

impl Refresher {
    /// The bytes of each id's key, if it is a string.
    pub async fn values(&self, ids: &[&str]) -> PerKey<Option<Vec<u8>>> {
        let keys = self.keys(ids.iter().copied());
        let values = self.store.values(&keys.iter().collect::<Vec<_>>(), &self.size).await;
        self.size.learn(values.iter().flatten().flatten().map(Vec::len));
        values
    }

    /// Reads and assesses each key, with read commands only.
    pub async fn inspect(&self, keys: &[&Key<'_>]) -> PerKey<Inspection> {
        let seen = self.store.inspect(&self.spec, keys, &self.size).await;
        let moment = self.moment();
        keys.iter().zip(seen).map(|(key, seen)| Ok(self.assess(key.id, seen?, &moment))).collect()
    }

    pub(super) fn assess(&self, id: &str, seen: Observed, moment: &Moment) -> Inspection {
        let (mut foreign, hash) = (self.foreign.lock(), || xxh3_64(id.as_bytes()));
        let lost = (!foreign.is_empty() && seen == Observed::NOTHING).then(|| foreign.get(&hash())).flatten();
        // A record that is about to end is written again.
        let restored = lost
            .map(|&lost| Observed { record: Some(Record { keep_until: moment.now + 1, ..lost }), ..Observed::NOTHING });
        let assessment = policy::assess(&self.spec, restored.as_ref().unwrap_or(&seen), moment, fastrand::f64());
        match assessment.note.or(seen.record).filter(|_| assessment.app_encoding.is_some_and(|app| app.foreign)) {
            Some(record) if foreign.len() < MOST_REMEMBERED => _ = foreign.insert(hash(), record),
            None if !foreign.is_empty() => _ = foreign.remove(&hash()),
            _ => {}
        }
        Inspection { seen, assessment }
    }

    /// Inspects each key, notes a value seen for the first time, and moves a TTL that needs it.
    pub async fn inspect_and_adjust(&self, keys: &[&Key<'_>]) -> Vec<Report> {
        self.check(keys).await.into_iter().map(|(report, _)| report).collect()
    }

    /// The same, with what was seen. It holds only a few megabytes of values at a time.
    pub(super) async fn check(&self, mut keys: &[&Key<'_>]) -> Vec<(Report, Option<Seen>)> {
        let mut checked = Vec::with_capacity(keys.len());
        while !keys.is_empty() {
            let count =
                if self.size.is_guess() { 32.max(checked.len()) } else { LARGEST_BATCH / 4 / self.size.get().max(1) };
            let some = keys.split_off(..count.clamp(1, keys.len())).unwrap_or_default();
            let mut inspections = self.inspect(some).await;
            let reports = self.adjust(some, &mut inspections).await;
            checked.extend(
                reports.into_iter().zip(inspections.iter().map(|it| it.as_ref().ok().map(Inspection::without_value))),
            );
        }
        checked
    }

    async fn adjust(&self, keys: &[&Key<'_>], inspections: &mut PerKey<Inspection>) -> Vec<Report> {
        let (mut notes, mut moves, mut moved) = (Vec::new(), Vec::new(), Vec::new());
        let mut reports = Vec::with_capacity(keys.len());
        for (index, (&key, inspection)) in keys.iter().zip(inspections.iter()).enumerate() {
            reports.push(match inspection {
                Err(error) => error.clone().into(),
                Ok(Inspection { seen, assessment }) => {
                    notes.extend(assessment.note.map(|to| Swap { key, from: seen.record, to }));
                    moves.extend(assessment.expire_at.map(|to| Swap { key, from: seen.expiry, to }));
                    moved.extend(assessment.expire_at.map(|to| (index, to)));
                    Report { outcome: Outcome::NotDue, status: Some(assessment.status) }
                }
            });
        }
        if notes.is_empty() && moves.is_empty() {
            return reports;
        }
        let results = match self.store.is_paused(&self.spec.key).await {
            // A note that is lost is made again at the next inspection.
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
            if let (Outcome::Extended, Ok(Inspection { seen, assessment })) = (&outcome, &mut inspections[index])
                && seen.content != Content::Absent
            {
                seen.expiry = Expiry::exactly(to);
                *assessment = policy::assess(&self.spec, seen, &moment, 0.0);
                reports[index].status = Some(assessment.status);
            }
            reports[index].outcome = outcome;
        }
        reports
    }
}
