//! Hearing of changes to keys, with `CLIENT TRACKING`.
//!
//! It has connections of its own, one to each primary: they need RESP3, and a proxy may hang up on
//! `CLIENT`. The client library would also reconnect to a Cluster's node without saying so.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use futures_util::future::try_join_all;
use redis::{Client, PushInfo, PushKind, Value, aio::MultiplexedConnection};

use super::{
    Health, Store, StoreError,
    dial::{self, Address, Dialer},
    slots,
};
use crate::model::Millis;

/// How long to wait after a refusal, each of which is an entry in the server's ACL log.
pub const AFTER_REFUSAL: Millis = 300_000;

/// Told the names of some keys that changed, or `None` when any may have.
pub type OnChange = Arc<dyn Fn(Option<&[&[u8]]>) + Send + Sync>;

/// Reports changes for as long as it lives.
pub struct Tracking {
    store: Store,
    /// Of the connection that values are read on. Another one may lead to another server.
    health: Health,
    primaries: Vec<Client>,
    connections: Vec<MultiplexedConnection>,
}

impl Store {
    /// Starts to report every change to a key that starts with one of `prefixes`, none of which may start another.
    pub async fn track(&self, prefixes: &[&[u8]], on_change: OnChange) -> Result<Tracking, StoreError> {
        self.connect().await?;
        let (health, primaries) = (self.health(), self.primaries().await?);
        let connections = try_join_all(primaries.iter().map(|node| listen(node, prefixes, on_change.clone()))).await?;
        Ok(Tracking { store: self.clone(), health, primaries, connections })
    }

    async fn primaries(&self) -> Result<Vec<Client>, StoreError> {
        match self.link.dialer() {
            Dialer::Single(client) => Ok(vec![(**client).clone()]),
            Dialer::Sentinel(sentinels) => Ok(vec![sentinels.like.at(sentinels.primary().await?)?]),
            Dialer::Cluster(cluster) => {
                let ranges = slots::read(self.query(&slots::ask()).await?)?;
                let owners: BTreeSet<Address> = ranges.into_iter().map(|(_, owner)| owner).collect();
                owners.into_iter().map(|at| cluster.like.at(at)).collect()
            }
        }
    }
}

async fn listen(node: &Client, prefixes: &[&[u8]], on_change: OnChange) -> Result<MultiplexedConnection, StoreError> {
    let on_push = move |push: PushInfo| {
        match (push.kind, push.data.first()) {
            (PushKind::Invalidate, Some(Value::Array(keys))) => {
                let names =
                    keys.iter().map(|key| if let Value::BulkString(name) = key { Some(&name[..]) } else { None });
                on_change(names.collect::<Option<Vec<_>>>().as_deref());
            }
            (PushKind::Invalidate, _) => on_change(None),
            _ => {}
        }
        Ok::<(), Infallible>(())
    };
    let info = node.get_connection_info().clone();
    let resp3 = info.redis_settings().clone().set_protocol(redis::ProtocolVersion::RESP3);
    let node = Client::open(info.set_redis_settings(resp3))?;
    let mut connection = dial::connect(&node, dial::config().set_push_sender(on_push)).await?;
    let mut track = redis::cmd("CLIENT");
    track.arg(&["TRACKING", "ON", "BCAST"]);
    prefixes.iter().for_each(|&prefix| _ = track.arg("PREFIX").arg(prefix));
    track.exec_async(&mut connection).await?;
    Ok(connection)
}

impl Tracking {
    /// Succeeds only if every change made before the call has been reported. Replies and reports
    /// share a connection, so a reply proves that no earlier report is still on its way.
    pub async fn prove(&mut self) -> Result<(), StoreError> {
        let ping = redis::cmd("PING");
        try_join_all(self.connections.iter_mut().map(|connection| ping.exec_async(connection))).await?;
        let address = |node: &Client| node.get_connection_info().addr().to_string();
        let in_place = self.store.primaries().await?.iter().map(address).eq(self.primaries.iter().map(address));
        if in_place && self.store.health() == self.health {
            Ok(())
        } else {
            Err(StoreError::new("a primary has changed"))
        }
    }
}
