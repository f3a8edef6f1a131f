//! The last step: write what was loaded, unless the key changed meanwhile.

use super::{
    claim::Claim,
    job::{Interest, Outcome, Report},
    load::Answer,
    refresher::Refresher,
};
use crate::{
    model::{Content, Expiry, Held},
    policy::{self, Before, Load},
    store::{Committed, Key, Lease, PerKey, Write},
};

impl Refresher {
    pub(super) async fn commit(&self, lease: &Lease, load: &Load, answers: Vec<Answer<'_>>, reports: &mut [Report]) {
        if answers.is_empty() {
            return;
        }
        self.size.learn(answers.iter().filter_map(|(_, data)| Some(data.value.as_ref()?.bytes().len())));
        let (paused, contents, expected) = tokio::join!(
            self.store.is_paused(&self.spec.key),
            self.read_again(&answers),
            self.expected_encoding(&answers, load)
        );
        let (Ok(false), Ok(expected)) = (&paused, &expected) else {
            let report = paused.and(expected).map_or_else(Report::from, |_| Outcome::Paused.into());
            return answers.iter().for_each(|(claim, _)| reports[claim.index] = report.clone());
        };

        let load = Load { ended: self.store.now(), expected: *expected, ..*load };
        let (mut claims, mut writes) = self.plan(answers, contents, &load, reports);
        // A key whose expiry has moved gets one more try, on which its value alone decides.
        while !writes.is_empty() {
            let (results, moment) = (lease.commit(&writes).await, self.moment());
            let tried = std::mem::take(&mut claims).into_iter().zip(std::mem::take(&mut writes));
            for ((claim, mut write), result) in tried.zip(results) {
                let record = write.plan.record;
                let (outcome, expiry) = match result {
                    Ok(Committed::ExpiryMoved) if write.seen.is_some() && !write.any_expiry => {
                        let (ours, is_new) = (claim.seen.assessment.ours.as_ref(), write.is_new(&self.spec));
                        policy::after_moved_expiry(&self.spec, &mut write.plan.record, ours, is_new, &load);
                        writes.push(Write { any_expiry: true, ..write });
                        claims.push(claim);
                        continue;
                    }
                    Ok(Committed::Written) if record.held == Held::Withheld => (Outcome::Withheld, Some(write.expiry)),
                    Ok(Committed::Written) => {
                        (Outcome::of_writing(record.held), Some(Expiry::exactly(record.expires_at)))
                    }
                    Ok(Committed::Changed | Committed::ExpiryMoved) => (Outcome::Changed, None),
                    Ok(Committed::LockLost) => (Outcome::LockLost, None),
                    Err(error) => (Outcome::Unreachable(error), None),
                };
                let status = expiry.map(|expiry| policy::status_of_ours(&self.spec, &record, expiry, &moment));
                reports[claim.index] = Report { outcome, status };
            }
        }
    }

    /// What each key holds now. One that had no value is left to the commit's own check.
    async fn read_again(&self, answers: &[Answer<'_>]) -> PerKey<Content> {
        let had_value = |claim: &Claim<'_>| ![Content::ABSENT, Content::UNREAD].contains(&claim.seen.digest);
        let keys: Vec<&Key<'_>> =
            answers.iter().filter(|(claim, _)| had_value(claim)).map(|(claim, _)| claim.key).collect();
        let mut contents = self.store.contents(&self.spec, &keys, &self.size).await.into_iter();
        let content = |(claim, _): &Answer<'_>| match claim.seen.digest {
            Content::ABSENT => Ok(Content::Absent),
            Content::UNREAD => Ok(Content::Unread(String::new())),
            _ => contents.next().unwrap_or(Ok(Content::Absent)),
        };
        answers.iter().map(content).collect()
    }

    /// The writes for the keys that still hold what was seen.
    fn plan<'a>(
        &self,
        answers: Vec<Answer<'a>>,
        contents: PerKey<Content>,
        load: &Load,
        reports: &mut [Report],
    ) -> (Vec<Claim<'a>>, Vec<Write<'a>>) {
        let (mut claims, mut writes) = (Vec::with_capacity(answers.len()), Vec::with_capacity(answers.len()));
        // Listed neighbours get one jitter, so that they stay due together. They are cheaper to load and to write that way.
        let (mut neighbourhood, mut random) = (None, 0.0);
        let together = (answers.len() / 8).max(1);
        for ((claim, data), content) in answers.into_iter().zip(contents) {
            let here = Some((
                self.store.sort_key(claim.key),
                claim.index / if self.store.is_sharded() { 64 } else { together },
            ));
            if here != neighbourhood || claim.interest != Interest::Listed {
                (neighbourhood, random) = (here, fastrand::f64());
            }
            let (seen, report) = (&claim.seen, &mut reports[claim.index]);
            let content = match content {
                Ok(content) if content.digest() == seen.digest => content,
                other => {
                    *report = other.map_or_else(Report::from, |_| Outcome::Changed.into());
                    continue;
                }
            };
            let before =
                Before { content: &content, assessment: &seen.assessment, listed: claim.interest == Interest::Listed };
            let Some(plan) = policy::plan(&self.spec, data, before, load, random) else {
                report.outcome = Outcome::Failed("the load took longer than ttl + max_stale".into());
                continue;
            };
            let value = if let Content::Value(value) = content { Some(value) } else { None };
            let topped_up = match &seen.assessment.ours {
                Some(record) if value.is_some() => policy::last_moment(&self.spec, record),
                _ => seen.expiry.at,
            };
            writes.push(Write { key: claim.key, seen: value, expiry: seen.expiry, topped_up, any_expiry: false, plan });
            claims.push(claim);
        }
        (claims, writes)
    }
}
