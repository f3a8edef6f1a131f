//! `keepwarm check`.

use std::{ops::ControlFlow, path::Path, sync::Arc};

use futures_util::{StreamExt as _, stream};

use super::{
    Verdict,
    rehearsal::{Needs, Rehearsal},
    session::{Access, Inventory, ListProblems, Session},
    text,
};
use crate::{
    daemon::{
        config::ListSource,
        origin::{Origin, OriginError},
        supervisor::Prepared,
    },
    model::{GroupSpec, IdSet, KeyTemplate, NEVER},
    store::StoreError,
};

type Trial = Result<(Inventory, Rehearsal), OriginError>;

pub async fn check(path: &Path, connect: bool) -> Verdict {
    let session = Session::open(path, None, Access::ReadOnly).await?;
    if connect {
        session.listed(None, Access::ReadOnly).await?;
        try_a_lock(&session).await?;
        text::ok("Redis answers, and gives a lock");
    }
    // Every window that has not ended counts, so that tonight's list is checked today.
    let listed: Vec<_> = session.groups.iter().map(|group| group.lists.ids_at(NEVER, session.store.now())).collect();
    let mut trials = if connect { try_the_origins(&session, &listed).await? } else { Vec::new() }.into_iter();
    let (mut well, mut needs) = (true, Needs::default());
    for (group, ids) in session.groups.iter().zip(&listed) {
        let remote = group.config.lists.iter().filter(|list| !matches!(list.source, ListSource::File(_))).count();
        let unread = if connect || remote == 0 {
            String::new()
        } else {
            format!(", and {} not read", text::count(remote, "remote list"))
        };
        text::say(format_args!("{}: {}{unread}", group.config.name, text::count(ids.len(), "key")));
        for problem in ListProblems::of(group).all() {
            text::error(problem);
            well = false;
        }
        if let Some(trial) = trials.next() {
            well &= report(group, ids, trial, &mut needs);
            well &= try_the_bloom_query(group).await;
        }
    }
    if connect {
        needs.warnings(&session).await.into_iter().for_each(text::warning);
    }
    if well {
        text::ok(format_args!("{} is valid", path.display()));
    }
    Ok(well)
}

/// The lock is on a private key, so that no replica is kept waiting.
async fn try_a_lock(session: &Session) -> Result<(), StoreError> {
    let Some(group) = session.groups.first() else { return Ok(()) };
    let spec = Arc::new(GroupSpec { key: KeyTemplate::new("keepwarm:check"), ..(*group.config.spec).clone() });
    let lease = session.store.lease(&spec);
    let locked = lease.lock(&[&session.store.key(&spec.key, "")]).await;
    lease.release().await;
    locked.into_iter().try_for_each(|locked| locked.map(drop))
}

/// For each group: what Redis holds and what the origin says, or why the origin cannot be asked at all.
async fn try_the_origins(session: &Session, listed: &[Arc<IdSet>]) -> Result<Vec<Trial>, StoreError> {
    // A probe passes no gate, so they go one at a time.
    let probes = stream::iter(&session.groups).then(async |group| group.loader.as_ref()?.fetcher().probe().await.err());
    let faults: Vec<Option<OriginError>> = probes.collect().await;
    let to_ask =
        listed.iter().zip(&faults).map(|(ids, fault)| if fault.is_none() { ids.clone() } else { Arc::default() });
    let rehearsed = Rehearsal::of_all(session, &to_ask.collect::<Vec<_>>()).await?;
    Ok(faults.into_iter().zip(rehearsed).map(|(fault, rehearsed)| fault.map_or(Ok(rehearsed), Err)).collect())
}

fn report(group: &Prepared, ids: &IdSet, trial: Trial, needs: &mut Needs) -> bool {
    let Some(source) = &group.config.source else { return true };
    let (name, origin) = (&group.config.name, &source.origin.name);
    let Ok((inventory, rehearsal)) =
        trial.map_err(|error| text::error(format_args!("{name}: origin {origin}: {error}")))
    else {
        return false;
    };
    needs.add(group, ids, &inventory, Some(&rehearsal));
    let well = rehearsal.report(name, ids.len());
    if well {
        text::ok(format_args!("{name}: origin {origin} answers"));
    }
    well
}

/// Stops at the first row.
async fn try_the_bloom_query(group: &Prepared) -> bool {
    let Some(bloom) = &group.config.bloom else { return true };
    let first_row = async {
        Origin::new(&bloom.origin)?
            .ids(&bloom.query, |_| ControlFlow::Break(()))
            .await
            .map_err(|error| error.to_string())
    };
    first_row.await.map_err(|error| text::error(format_args!("{}: bloom.query: {error}", group.config.name))).is_ok()
}
