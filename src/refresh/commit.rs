//! The last step: write what was loaded, unless the key changed meanwhile.

use super::{Outcome, Refresher, Report, load::Answer};
use crate::{
    format,
    model::{Content, Expiry, Held, digest},
    policy::{self, Load},
    store::{Committed, Key, Lease, Write},
};

impl Refresher {
    pub(super) async fn commit(
        &self,
        lease: &Lease,
        load: &Load,
        mut answers: Vec<Answer<'_>>,
        reports: &mut [Report],
    ) {
        if answers.is_empty() {
            return;
        }
        self.size.learn(answers.iter().filter_map(|(_, data)| data.as_ref().map(Vec::len)));
        let (paused, ()) = tokio::join!(self.store.is_paused(&self.spec.key), self.recall(&mut answers, reports));
        if paused != Ok(false) {
            let report = paused.map_or_else(Report::from, |_| Outcome::Paused.into());
            return answers.iter().for_each(|(claim, _)| reports[claim.index] = report.clone());
        }

        let load = Load { ended: self.store.now(), ..*load };
        let (mut writes, mut places) = (Vec::with_capacity(answers.len()), Vec::with_capacity(answers.len()));
        let (mut slot, mut random) = (None, 0.0);
        for (claim, data) in answers {
            // On a Cluster a request serves one slot, so a few keys of a slot stay due together.
            let here = self.store.is_cluster().then(|| (self.store.sort_key(claim.key), claim.index / 64));
            if here.is_none() || here != slot {
                (slot, random) = (here, fastrand::f64());
            }
            let seen = match claim.content {
                None => continue,
                Some(Content::Bytes(bytes)) => Some(bytes),
                Some(Content::Absent | Content::OtherType(_)) => None,
            };
            let ours = claim.ours.as_ref();
            let Some(plan) = policy::plan(&self.spec, data, (seen.as_deref(), ours), &load, random) else {
                reports[claim.index].outcome = Outcome::Failed("the load took longer than ttl + max_stale".into());
                continue;
            };
            let topped_up = match ours {
                Some(record) if seen.is_some() => policy::last_moment(&self.spec.timing, record),
                _ => claim.expiry.at,
            };
            writes.push(Write { key: claim.key, seen, expiry: claim.expiry, topped_up, plan });
            places.push(claim.index);
        }

        let results = lease.commit(&writes).await;
        let moment = self.moment();
        for ((index, write), result) in places.into_iter().zip(&writes).zip(results) {
            let record = &write.plan.record;
            let (outcome, expiry) = match result {
                Ok(Committed::Written) if record.held == Held::Withheld => (Outcome::Withheld, Some(write.expiry)),
                Ok(Committed::Written) => (Outcome::of_writing(record.held), Some(Expiry::exactly(record.expires_at))),
                Ok(Committed::Changed) => (Outcome::Changed, None),
                Ok(Committed::LockLost) => (Outcome::LockLost, None),
                Err(error) => (Outcome::Unreachable(error), None),
            };
            let status = expiry.map(|expiry| policy::status_of_ours(&self.spec, record, expiry, &moment));
            reports[index] = Report { outcome, status };
        }
    }

    /// Finds the bytes that we last wrote to each key that was not read before the load. If the
    /// data is unchanged they can be made again; otherwise they are read now. Either way they
    /// must match the record, and a key for which they do not is left without content.
    async fn recall(&self, answers: &mut [Answer<'_>], reports: &mut [Report]) {
        let mut unknown = Vec::new();
        for (claim, data) in answers {
            if let (None, Some(record)) = (&claim.content, claim.ours) {
                match format::encode(&self.spec, data.as_deref(), record.loaded_at, record.fresh_until) {
                    Some(bytes) if digest(Some(&bytes)) == record.digest => claim.content = Some(Content::Bytes(bytes)),
                    _ => unknown.push((claim, record.digest)),
                }
            }
        }
        let keys: Vec<&Key<'_>> = unknown.iter().map(|(claim, _)| claim.key).collect();
        let values = self.store.values(&keys, &self.size).await;
        for ((claim, expected), value) in unknown.into_iter().zip(values) {
            match value {
                Ok(Some(bytes)) if digest(Some(&bytes)) == expected => claim.content = Some(Content::Bytes(bytes)),
                Ok(_) => reports[claim.index].outcome = Outcome::Changed,
                Err(error) => reports[claim.index] = error.into(),
            }
        }
    }
}
