//! Hearing of changes to keys, with `CLIENT TRACKING`.
//!
//! It has connections of its own, one to each primary: they need RESP3, and a proxy may close one on
//! `CLIENT`. The client library would also reconnect to a Cluster's node without saying so.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use futures_util::future::{select_ok, try_join_all};
use redis::{ConnectionAddr, ErrorKind, PushInfo, PushKind, Value};

use super::{
    Health, Store, StoreError,
    dial::{self, Connector, Node, Purpose, address_like},
    slots::{self, Address},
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
    /// On a Cluster, its primaries as it names them.
    owners: BTreeSet<Address>,
    connections: Vec<Node>,
}

impl Store {
    /// Starts to report every change to a key that starts with one of `prefixes`, none of which may start another.
    pub async fn track(&self, prefixes: &[&[u8]], on_change: OnChange) -> Result<Tracking, StoreError> {
        self.connect().await?;
        let (health, owners, connector) = (self.health(), self.owners().await?, &self.link.dialer().connector);
        let mut primaries: Vec<_> = self.primaries_by_slot().await?.into_iter().map(|(_, node)| node).collect();
        primaries.sort_by_cached_key(ToString::to_string);
        primaries.dedup();
        let connections = primaries.iter().map(|node| listen(connector, node, prefixes, on_change.clone()));
        Ok(Tracking { store: self.clone(), health, owners, connections: try_join_all(connections).await? })
    }

    async fn owners(&self) -> Result<BTreeSet<Address>, StoreError> {
        let ranges = if self.is_cluster() { slots::read(self.query(&slots::ask()).await?)? } else { Vec::new() };
        Ok(ranges.into_iter().map(|(_, owner)| owner).collect())
    }

    /// The first slot of each range, in order, with its primary. Outside a Cluster there is one range.
    pub async fn primaries_by_slot(&self) -> Result<Vec<(u16, ConnectionAddr)>, StoreError> {
        let dialer = self.link.dialer();
        if let Some(only) = &self.link.session().await?.address {
            return Ok(vec![(0, only.clone())]);
        }
        let addressed = |mut ranges: Vec<(u16, Address)>, asked: &str| {
            ranges.sort_unstable();
            let filled = |host: String| if host.is_empty() { asked.to_owned() } else { host };
            let address = |(host, port)| address_like(&dialer.addresses[0], (filled(host), port));
            ranges.into_iter().map(|(first, owner)| (first, address(owner))).collect()
        };
        let ranges = slots::read(self.query(&slots::ask()).await?)?;
        if ranges.iter().all(|(_, (host, _))| !host.is_empty()) {
            return Ok(addressed(ranges, ""));
        }
        // The Cluster client does not say which node it asked, so one that is known is asked again.
        let asks = dialer.addresses.iter().map(|seed| {
            Box::pin(async move {
                let (ConnectionAddr::Tcp(asked, _) | ConnectionAddr::TcpTls { host: asked, .. }) = seed else {
                    return Err(StoreError::unexpected_reply());
                };
                let mut node = dialer.connector.connect(seed, Purpose::Data).await?;
                Ok(addressed(slots::read(slots::ask().query_async(&mut node).await?)?, asked))
            })
        });
        select_ok(asks).await.map(|(primaries, _)| primaries)
    }
}

async fn listen(
    connector: &Connector,
    node: &ConnectionAddr,
    prefixes: &[&[u8]],
    on_change: OnChange,
) -> Result<Node, StoreError> {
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
    let connection = connector.connect_with(node, Purpose::Tracking, dial::config().set_push_sender(on_push)).await;
    let mut connection = connection.map_err(|error| {
        // The server's words may quote the password.
        if error.kind() == ErrorKind::RESP3NotSupported || matches!(error.code(), Some("ERR" | "NOPROTO" | "NOPERM")) {
            return StoreError::refusal("the server refuses HELLO 3, and reports of changes need RESP3");
        }
        StoreError::cannot_connect(node, error)
    })?;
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
        if self.store.owners().await? == self.owners && self.store.health() == self.health {
            Ok(())
        } else {
            Err(StoreError::new("a primary has changed"))
        }
    }
}
