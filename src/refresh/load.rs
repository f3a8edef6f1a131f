//! The second step: ask the origin, and decide whether to believe it.

use std::sync::Arc;

use super::{Demand, Loader, Outcome, Refresher, Report, claim::Claim};
use crate::{
    model::{Loaded, has_rows},
    policy::{self, Load, VANISHING_SAMPLE},
    store::Lease,
};

/// A claim, with its data if the id exists.
pub(super) type Answer<'a> = (Claim<'a>, Option<Vec<u8>>);

impl Refresher {
    pub(super) async fn load<'a>(
        &self,
        lease: &Lease,
        mut claims: Vec<Claim<'a>>,
        loader: &impl Loader,
        demand: Demand,
        witnesses: &[&str],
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
                _ => Outcome::Busy,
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
        let doubt = match demand.accept_vanishing {
            _ if loaded.len() != ids.len() => Some("the loader did not give one answer for each id".into()),
            false => self.doubt(&claims, &loaded, witnesses, loader).await,
            true => None,
        };
        if let Some(reason) = doubt {
            loaded = vec![Loaded::Failed(reason); ids.len()];
        }

        let mut answers = Vec::with_capacity(claims.len());
        let mut last_reason: Arc<str> = Arc::default();
        for (claim, loaded) in claims.into_iter().zip(loaded) {
            match loaded {
                Loaded::Found(data) => answers.push((claim, Some(data.into_bytes()))),
                Loaded::NotFound => answers.push((claim, None)),
                Loaded::Failed(reason) => {
                    if *last_reason != *reason {
                        last_reason = reason.into();
                    }
                    reports[claim.index].outcome = Outcome::Failed(last_reason.clone());
                }
            }
        }
        Some((
            Load { began: moment.now, ended: self.store.now(), cutovers: moment.cutovers, takeover: demand.takeover },
            answers,
        ))
    }

    /// Why the origin's "no such id" is not to be believed. Jitter makes small batches, and in
    /// those an emptied table looks like a few deletions, so the witnesses make up the numbers.
    async fn doubt(
        &self,
        claims: &[Claim<'_>],
        loaded: &[Loaded],
        witnesses: &[&str],
        loader: &impl Loader,
    ) -> Option<String> {
        let formerly = || claims.iter().zip(loaded).filter(|(claim, _)| claim.found).map(|(_, loaded)| loaded);
        let (mut asked, mut vanished) = (formerly().count(), formerly().filter(|l| is_gone(l)).count());
        if vanished > 0 && asked < VANISHING_SAMPLE && self.spec.max_not_found < 1.0 {
            let outside = witnesses.iter().copied().filter(|id| claims.iter().all(|claim| claim.key.id != *id));
            let others: Vec<&str> = outside.take(VANISHING_SAMPLE - asked).collect();
            if asked + others.len() < VANISHING_SAMPLE {
                return None;
            }
            for answer in loader.load(&others).await {
                asked += 1;
                vanished += usize::from(is_gone(&answer) || matches!(answer, Loaded::Failed(_)));
            }
        }
        policy::too_many_vanished(&self.spec, vanished, asked).then(|| {
            format!(
                "{vanished} of {asked} ids that had a row have none now, which is over max_not_found; \
                 if they are really gone, run `keepwarm warm --force`"
            )
        })
    }
}

fn is_gone(loaded: &Loaded) -> bool {
    match loaded {
        Loaded::Found(data) => !has_rows(Some(data.bytes())),
        Loaded::NotFound => true,
        Loaded::Failed(_) => false,
    }
}
