//! `keepwarm check`.

use std::{ops::ControlFlow, path::Path, sync::Arc};

use super::{
    Verdict,
    rehearsal::{Needs, Rehearsal},
    session::{Access, Inventory, ListProblems, Session},
    text,
};
use crate::{
    daemon::{config::ListSource, origin::Origin, supervisor::Prepared},
    model::{GroupSpec, IdSet, KeyTemplate, NEVER},
    store::{Store, StoreError},
};

pub async fn check(path: &Path, connect: bool) -> Verdict {
    let session = Session::open(path, None, Access::ReadOnly).await?;
    if connect {
        session.listed(None, Access::ReadOnly).await?;
        try_a_lock(&session).await?;
        text::ok("Redis answers, and gives a lock");
    }
    let (mut well, mut needs) = (true, Needs::default());
    for group in &session.groups {
        // Every window that has not ended counts, so that tonight's list is checked today.
        let ids = group.lists.ids_at(NEVER, session.store.now());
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
        if connect {
            well &= try_the_origin(&session.store, group, &ids, &mut needs).await?;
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

async fn try_the_origin(store: &Store, group: &Prepared, ids: &IdSet, needs: &mut Needs) -> Result<bool, StoreError> {
    let (Some(loader), Some(source)) = (&group.loader, &group.config.source) else { return Ok(true) };
    let (name, origin) = (&group.config.name, &source.origin.name);
    if let Err(error) = loader.fetcher().probe().await {
        text::error(format_args!("{name}: origin {origin}: {error}"));
        return Ok(false);
    }
    let rehearsal = Rehearsal::of(group, &ids.iter().collect::<Vec<_>>()).await;
    let inventory = Inventory::take(store, group, ids).await?;
    needs.add(group, ids, &inventory, Some(&rehearsal));
    let well = rehearsal.report(name, ids.len());
    if well {
        text::ok(format_args!("{name}: origin {origin} answers"));
    }
    Ok(well)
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
