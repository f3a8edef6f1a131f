//! The two checks that one batch is too little for. Each judges a sample of the whole group.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    claim::Claim,
    job::{Interest, Loader},
    refresher::Refresher,
};
use crate::{
    format,
    model::{AppEncoding, Encoding, Held, IdSet, Loaded, Millis, Value, has_rows},
    policy::{self, Assessment, Data, ENOUGH_TO_JUDGE as ENOUGH, Load},
    store::StoreError,
};

/// How many ids are inspected for a sample, and the most that are tried to find some that are in Redis.
const INSPECTED: usize = 64;
const SEARCHED: usize = 20_000;
/// Where each id costs a request, the check ends early if none of this many has vanished.
const FIRST_FEW: usize = 8;
/// How long a sample of encodings is used.
const ENCODINGS_LAST: Millis = 1000;

pub(super) fn has_no_row(loaded: &Loaded) -> bool {
    match loaded {
        Loaded::Found(value) => !has_rows(Some(value.bytes())),
        other => *other == Loaded::NotFound,
    }
}

/// Up to `most` ids from all over `ids`, each as likely as any other, in a random order.
fn spread(ids: &IdSet, most: usize) -> Vec<&str> {
    let count = ids.len().min(most);
    let bound = |n: usize| n * ids.len() / count;
    let mut sample: Vec<&str> = (0..count).map(|n| ids.get(fastrand::usize(bound(n)..bound(n + 1)))).collect();
    fastrand::shuffle(&mut sample);
    sample
}

impl Refresher {
    async fn assessments(&self, ids: &[&str]) -> Result<Vec<Assessment>, StoreError> {
        let keys = self.keys(ids.iter().copied());
        let mut assessments = Vec::with_capacity(keys.len());
        for keys in keys.chunks(ENOUGH) {
            for inspection in self.inspect(&keys.iter().collect::<Vec<_>>()).await {
                assessments.push(inspection?.assessment);
            }
        }
        Ok(assessments)
    }

    /// Why the origin's "no such id" is not to be believed: too many of the ids that had a row have none now.
    pub(super) async fn mass_deletion(
        &self,
        claims: &[Claim<'_>],
        loaded: &[Loaded],
        loader: &impl Loader,
    ) -> Option<String> {
        if self.spec.max_not_found >= 1.0 {
            return None;
        }
        let had_row = || claims.iter().zip(loaded).filter(|(claim, _)| claim.seen.assessment.status.found);
        self.remember_unlisted(
            claims.iter().zip(loaded).filter(|(_, it)| matches!(it, Loaded::Found(_))).map(|(claim, _)| claim),
        );
        had_row().find(|(_, loaded)| has_no_row(loaded))?;

        let known: HashMap<&str, &Loaded> = had_row().map(|(claim, loaded)| (claim.key.id, loaded)).collect();
        let (listed, unlisted) = (self.listed.lock().clone(), self.unlisted.lock().clone());
        let mut candidates = spread(&listed, INSPECTED);
        if had_row().any(|(claim, _)| claim.interest != Interest::Listed) {
            candidates.extend(unlisted.iter().map(String::as_str).filter(|id| listed.position(id).is_none()));
        }
        let Ok(assessments) = self.assessments(&candidates).await else {
            return Some(
                "ids that had a row have none now, and the group's other keys could not be read to compare".into(),
            );
        };
        let found = candidates.iter().zip(assessments).filter(|(_, it)| it.status.found);
        let mut sample: Vec<&str> = found.map(|(id, _)| *id).take(2 * ENOUGH).collect();
        if sample.len() < ENOUGH {
            sample = sample.into_iter().chain(known.keys().copied()).collect::<BTreeSet<_>>().into_iter().collect();
        }

        // An id that the origin cannot answer for is no proof that it is well.
        let is_gone = |loaded: &Loaded| has_no_row(loaded) || matches!(loaded, Loaded::Failed(_));
        let (in_batch, others): (Vec<&str>, Vec<&str>) = sample.into_iter().partition(|id| known.contains_key(id));
        let (mut asked, mut vanished) = (in_batch.len(), in_batch.iter().filter(|id| is_gone(known[*id])).count());
        for ids in others.chunks(loader.ids_per_request().max(FIRST_FEW)) {
            let answers = loader.load(ids).await;
            asked += answers.iter().filter(|answer| **answer != Loaded::Deferred).count();
            vanished += answers.iter().filter(|answer| is_gone(answer)).count();
            if vanished == 0 {
                return None;
            }
        }
        policy::too_many_vanished(&self.spec, vanished, asked).then(|| {
            format!(
                "{vanished} of {asked} sampled ids that had a row have none now, which is over max_not_found; \
                 if they are really gone, run `keepwarm warm --force`"
            )
        })
    }

    fn remember_unlisted<'a>(&self, found: impl Iterator<Item = &'a Claim<'a>>) {
        let mut unlisted = self.unlisted.lock();
        for claim in found.filter(|claim| claim.interest != Interest::Listed).take(ENOUGH) {
            unlisted.retain(|id| id != claim.key.id);
            unlisted.push_front(claim.key.id.to_owned());
            unlisted.truncate(2 * ENOUGH);
        }
    }

    /// What the app keeps at most of the group's keys, if the batch would fill a key with something else.
    pub(super) async fn expected_encoding(
        &self,
        answers: &[(Claim<'_>, Data)],
        load: &Load,
    ) -> Result<Option<Encoding>, StoreError> {
        let is_fill = |claim: &Claim<'_>| claim.seen.assessment.ours.is_none_or(|ours| ours.held != Held::Value);
        if self.spec.is_built_by_app || load.takeover || !answers.iter().any(|(claim, _)| is_fill(claim)) {
            return Ok(None);
        }
        let example =
            answers.iter().filter_map(|(_, data)| data.value.as_ref()).find(|value| has_rows(Some(value.bytes())));
        self.prevailing_conflict(example).await
    }

    /// The encoding of most of the group's keys, if that is not the one of `loaded`. One stray value is too little.
    pub async fn prevailing_conflict(&self, loaded: Option<&Value>) -> Result<Option<Encoding>, StoreError> {
        let mut sample = self.encodings.lock().await;
        if self.store.now() >= sample.0 + ENCODINGS_LAST {
            *sample = (self.store.now(), self.sample_encodings().await?);
        }
        let loaded = || loaded.filter(|_| !self.spec.format.is_envelope()).map(format::encoding_of);
        let loaded = sample.1.iter().any(Option::is_some).then(loaded).flatten();
        let mut counts = BTreeMap::new();
        for app in sample.1.iter().flatten().filter(|app| app.conflicts_with(loaded)) {
            *counts.entry(app.encoding).or_insert(0) += 1;
        }
        Ok(counts
            .into_iter()
            .find(|&(_, count)| count >= 2 && 2 * count > sample.1.len())
            .map(|(encoding, _)| encoding))
    }

    async fn sample_encodings(&self) -> Result<Vec<Option<AppEncoding>>, StoreError> {
        let shown = |assessment: Assessment| match (assessment.app_encoding, assessment.ours) {
            (None, Some(ours)) if ours.held == Held::Value => Some(None),
            (app, _) => app.map(Some),
        };
        let listed = self.listed.lock().clone();
        let first = spread(&listed, INSPECTED);
        let mut sample: Vec<_> = self.assessments(&first).await?.into_iter().filter_map(shown).collect();
        if sample.len() >= ENOUGH || listed.len() <= INSPECTED {
            return Ok(sample);
        }
        // Few of the keys are in Redis, so they have to be searched for.
        for ids in spread(&listed, SEARCHED).chunks(2000) {
            let keys = self.keys(ids.iter().copied());
            if self.store.all_are(&keys, false).await.iter().all(|absent| *absent == Ok(true)) {
                continue;
            }
            let present = ids
                .iter()
                .zip(self.store.exist(&keys).await)
                .filter(|(id, there)| *there == Ok(true) && !first.contains(id));
            let present: Vec<&str> = present.map(|(id, _)| *id).take(INSPECTED).collect();
            sample.extend(self.assessments(&present).await?.into_iter().filter_map(shown));
            if sample.len() >= ENOUGH {
                break;
            }
        }
        Ok(sample)
    }
}
