//! The second step: ask the origin, and decide whether to believe it.

use std::sync::Arc;

use super::{
    claim::Claim,
    job::{Demand, Interest, Loader, Outcome, Report},
    refresher::Refresher,
    sample::has_no_row,
};
use crate::{
    model::{Content, Loaded, NEVER, duration},
    policy::{Data, Load},
    store::{Key, Lease},
};

pub(super) type Answer<'a> = (Claim<'a>, Data);

impl Refresher {
    pub(super) async fn load<'a>(
        &self,
        lease: &Lease,
        mut claims: Vec<Claim<'a>>,
        loader: &impl Loader,
        demand: Demand,
        reports: &mut [Report],
    ) -> Option<(Load, Vec<Answer<'a>>)> {
        if claims.is_empty() {
            return None;
        }
        if let Err(error) = loader.ready().await {
            claims.iter().for_each(|claim| reports[claim.index].outcome = Outcome::Unreachable(error.clone()));
            return None;
        }
        // The app's lock comes last, so that the app is never kept waiting for our budget.
        let mut ids: Vec<&str> = claims.iter().map(|claim| claim.key.id).collect();
        let mut taken = lease.take_app_locks(&ids).await.into_iter();
        claims.retain(|claim| {
            reports[claim.index].outcome = match taken.next() {
                Some(Ok(true)) => return true,
                Some(Err(error)) => Outcome::Unreachable(error),
                _ => Outcome::AppLocked,
            };
            false
        });
        if claims.is_empty() {
            return None;
        }
        ids.clear();
        ids.extend(claims.iter().map(|claim| claim.key.id));

        let moment = self.moment();
        let mut loaded = loader.load(&ids).await;
        if loaded.len() != ids.len() {
            loaded = vec![Loaded::Failed("the loader did not give one answer for each id".into()); ids.len()];
        }
        let mass_deletion = match demand.accept_vanishing {
            true => None,
            false => self.mass_deletion(&claims, &loaded, loader).await.map(Arc::<str>::from),
        };
        self.read_rewritten(&mut claims, &mut loaded).await;

        let mut answers = Vec::with_capacity(claims.len());
        let mut last_reason: Arc<str> = Arc::default();
        for (claim, loaded) in claims.into_iter().zip(loaded) {
            let outcome = &mut reports[claim.index].outcome;
            let is_unmarked = claim.interest == Interest::UnlistedWithoutMarker && claim.seen.digest == Content::ABSENT;
            if let Some(reason) = mass_deletion.as_ref().filter(|_| has_no_row(&loaded)) {
                *outcome = Outcome::MassDeletion(reason.clone());
                continue;
            }
            match loaded {
                _ if is_unmarked && has_no_row(&loaded) => *outcome = Outcome::Unmarked,
                Loaded::Found(value) => answers.push((claim, Data { value: Some(value), ttl: None })),
                Loaded::Built { value, ttl } => answers.push((claim, Data { value: Some(value), ttl })),
                Loaded::NotFound => answers.push((claim, Data::default())),
                Loaded::Deferred | Loaded::Rewritten => *outcome = Outcome::Deferred,
                Loaded::Failed(reason) => {
                    if *last_reason != *reason {
                        last_reason = reason.into();
                    }
                    *outcome = Outcome::Failed(last_reason.clone());
                }
            }
        }
        let (began, ended) = (moment.now, self.store.now());
        Some((Load { began, ended, cutovers: moment.cutovers, takeover: demand.takeover, expected: None }, answers))
    }

    /// Where the app has rewritten a key by itself, what is there now is the loaded value.
    async fn read_rewritten(&self, claims: &mut [Claim<'_>], loaded: &mut [Loaded]) {
        // It may write just after it replies.
        for wait in [0, 10, 40, 150, 300, 500] {
            let rewritten: Vec<_> =
                claims.iter_mut().zip(&mut *loaded).filter(|(_, loaded)| **loaded == Loaded::Rewritten).collect();
            if rewritten.is_empty() {
                return;
            }
            tokio::time::sleep(duration(wait)).await;
            let keys: Vec<&Key<'_>> = rewritten.iter().map(|(claim, _)| claim.key).collect();
            let (inspections, now) = (self.store.inspect(&self.spec, &keys, &self.size).await, self.store.now());
            for ((claim, loaded), seen) in rewritten.into_iter().zip(inspections) {
                let Ok(seen) = seen else { continue };
                let (before, digest) = (claim.seen.expiry, seen.content.digest());
                let has_moved =
                    seen.expiry.at > before.at + before.slack || seen.expiry.at + seen.expiry.slack < before.at;
                if let Content::Value(value) = seen.content
                    && (digest != claim.seen.digest || has_moved)
                {
                    (claim.seen.digest, claim.seen.expiry) = (digest, seen.expiry);
                    let ttl = (seen.expiry.at != NEVER).then(|| (seen.expiry.at - now).max(1));
                    *loaded = self
                        .spec
                        .timing
                        .refusal(ttl)
                        .map_or(Loaded::Built { value, ttl }, |why| Loaded::Failed(why.into()));
                }
            }
        }
        for loaded in loaded.iter_mut().filter(|loaded| **loaded == Loaded::Rewritten) {
            *loaded = Loaded::Failed("the endpoint answered, but did not write the key; check path and key".into());
        }
    }
}
