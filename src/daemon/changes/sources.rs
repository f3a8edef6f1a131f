//! Finds the source of each entry of `changes`: one stream for all tables of an origin, and a poll for each query.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::{FutureExt as _, future::BoxFuture};

use super::{
    error::FollowError,
    following::{Following, Watch, wait_for_redis},
    mysql::Binlog,
    poll,
    postgres::Wal,
    stream::{self, Table},
};
use crate::{
    daemon::{
        config::{ChangeSource, ChangesConfig, GroupConfig, OriginConfig},
        origin::{Limiter, Limiters, Origin, Pool, Server},
    },
    store::Store,
};

/// With what the caller has for each entry.
enum Source<T> {
    Stream(Vec<T>, Vec<Table>),
    Poll(T),
}

fn sort<T>(
    items: impl Iterator<Item = T>,
    entry: impl Fn(&T) -> &ChangesConfig,
) -> Vec<(Arc<OriginConfig>, Source<T>)> {
    let (mut streams, mut sources) = (BTreeMap::new(), Vec::new());
    for item in items {
        let entry = entry(&item).clone();
        let ChangeSource::Table(name) = entry.source.clone() else {
            sources.push((entry.origin, Source::Poll(item)));
            continue;
        };
        let origin = entry.origin.clone();
        let (_, items, tables) = streams.entry(origin.name.clone()).or_insert((origin, Vec::new(), Vec::new()));
        items.push(item);
        tables.push(Table { name, entry });
    }
    sources.extend(streams.into_values().map(|(origin, items, tables)| (origin, Source::Stream(items, tables))));
    sources
}

/// The work of each source of `groups`. None of it ends.
pub fn read(groups: &[Arc<Following>], limiters: &Limiters, store: &Store) -> Vec<BoxFuture<'static, ()>> {
    let sources = sort(groups.iter().flat_map(|following| Watch::all(following, store)), Watch::entry).into_iter();
    let work = |(origin, source): (Arc<OriginConfig>, _)| {
        Some(follow(limiters.get(&origin.name)?.clone(), source, store.clone()).boxed())
    };
    sources.filter_map(work).collect()
}

async fn follow(limiter: Arc<Limiter>, source: Source<Watch>, store: Store) {
    let Origin::Sql(pool) = &limiter.origin else { return };
    // Until then there is no clock to read.
    wait_for_redis(&store).await;
    match (source, pool.server()) {
        (Source::Poll(watch), _) => poll::follow(&limiter, pool, &watch).await,
        (Source::Stream(watches, tables), Server::Postgres(server)) => {
            stream::follow::<Wal>(server, &tables, &watches).await
        }
        (Source::Stream(watches, tables), Server::MySql(dialer)) => {
            stream::follow::<Binlog>(dialer, &tables, &watches).await
        }
        (Source::Stream(..), Server::Sqlite(_)) => {}
    }
}

/// A line for each prerequisite that is missing, and for each source that cannot be reached.
pub async fn check<'a>(groups: impl Iterator<Item = &'a GroupConfig>) -> Vec<String> {
    let entries = groups.flat_map(|group| group.changes.iter().map(move |entry| (&group.name, entry)));
    let mut lines = Vec::new();
    for (origin, source) in sort(entries, |(_, entry)| entry) {
        // A config with such an origin has been refused already.
        let Ok(pool) = Pool::new(&origin) else { continue };
        let problems = match (&source, pool.server()) {
            (Source::Poll((_, entry)), _) => {
                Vec::from_iter(poll::check(&pool, entry).await.err().map(|error| (Some(0), error)))
            }
            (Source::Stream(_, tables), Server::Postgres(server)) => stream::check::<Wal>(server, tables).await,
            (Source::Stream(_, tables), Server::MySql(dialer)) => stream::check::<Binlog>(dialer, tables).await,
            (Source::Stream(..), Server::Sqlite(_)) => Vec::new(),
        };
        let items = match source {
            Source::Poll(item) => vec![item],
            Source::Stream(items, _) => items,
        };
        for (place, error) in problems {
            let subject = match place.map(|place| items[place]) {
                Some((group, entry)) => format!("{group}: changes: {entry}"),
                None => format!("changes: origin {}", origin.name),
            };
            match error {
                FollowError::Missing(missing) => lines.extend(missing.iter().map(|it| format!("{subject}: {it}"))),
                error => lines.push(format!("{subject}: {error}")),
            }
        }
    }
    lines
}
