//! Finding the primary. A sentinel that was cut off during a failover still names the old one, which may take writes.

use std::collections::HashMap;

use futures_util::{StreamExt as _, stream::FuturesUnordered};
use redis::{ConnectionAddr, Value, cmd};
use tokio::sync::Mutex;

use super::node::{Connector, Node, Purpose, address_like};
use crate::store::StoreError;

pub struct Sentinels {
    pub master: String,
    nodes: Vec<(ConnectionAddr, Mutex<Option<Node>>)>,
}

/// The nodes that the most sentinels name, and how many name each. More than one is a tie.
struct Vote {
    leaders: Vec<ConnectionAddr>,
    count: usize,
}

impl Sentinels {
    pub fn new(master: &str, addresses: &[ConnectionAddr]) -> Self {
        Self { master: master.into(), nodes: addresses.iter().map(|at| (at.clone(), Mutex::default())).collect() }
    }

    pub async fn dial(&self, connector: &Connector) -> Result<(Node, ConnectionAddr), StoreError> {
        let (mut primaries, mut failure) = (Vec::new(), StoreError::unexpected_reply());
        for address in self.vote(connector).await?.leaders {
            match dial_primary(connector, &address).await {
                Ok(node) => primaries.push((node, address)),
                Err(error) => failure = error,
            }
        }
        if let [(_, one), (_, other), ..] = &primaries[..] {
            return Err(StoreError::new(format!("the sentinels disagree: as many name {one} as {other}")));
        }
        primaries.pop().ok_or(failure)
    }

    /// Whether at least half of the sentinels name another node than `address`, and fewer name it.
    pub async fn have_left(&self, connector: &Connector, address: &ConnectionAddr) -> bool {
        let vote = self.vote(connector).await;
        vote.is_ok_and(|vote| vote.count * 2 >= self.nodes.len() && !vote.leaders.contains(address))
    }

    /// Ends as soon as there is a majority, so that a silent sentinel costs no time.
    async fn vote(&self, connector: &Connector) -> Result<Vote, StoreError> {
        let mut answers: FuturesUnordered<_> = (0..self.nodes.len()).map(|index| self.ask(connector, index)).collect();
        let (mut named, mut failure) = (Vec::new(), StoreError::unexpected_reply());
        let count =
            |named: &[ConnectionAddr], address: &ConnectionAddr| named.iter().filter(|at| *at == address).count();
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(address) => named.push(address),
                Err(error) => failure = error,
            }
            if named.last().is_some_and(|last| count(&named, last) * 2 > self.nodes.len()) {
                break;
            }
        }
        let most = named.iter().map(|address| count(&named, address)).max().ok_or(failure)?;
        let mut leaders: Vec<_> = named.iter().filter(|address| count(&named, address) == most).cloned().collect();
        leaders.sort_by_key(ToString::to_string);
        leaders.dedup();
        Ok(Vote { leaders, count: most })
    }

    async fn ask(&self, connector: &Connector, index: usize) -> Result<ConnectionAddr, StoreError> {
        let (address, kept) = &self.nodes[index];
        let mut kept = kept.lock().await;
        let mut node = match kept.clone() {
            Some(node) => node,
            None => kept.insert(connector.connect(address, Purpose::Sentinel(index)).await?).clone(),
        };
        let ask = cmd("SENTINEL").arg("get-master-addr-by-name").arg(&self.master).take();
        let primary: Option<(String, u16)> = ask.query_async(&mut node).await.inspect_err(|_| *kept = None)?;
        let unknown = || StoreError::new(format!("the sentinels know no master named {:?}", self.master));
        Ok(address_like(&self.nodes[0].0, primary.ok_or_else(unknown)?))
    }
}

async fn dial_primary(connector: &Connector, address: &ConnectionAddr) -> Result<Node, StoreError> {
    let mut node = connector.connect(address, Purpose::Data).await?;
    // HELLO tells the role as ROLE does, and needs no right in an ACL.
    let role = match cmd("HELLO").query_async::<HashMap<String, Value>>(&mut node).await.map_err(StoreError::from) {
        Err(error) if error.is_refusal() => cmd("ROLE").query_async::<Vec<Value>>(&mut node).await?.into_iter().next(),
        about => about?.remove("role"),
    };
    match role.map(redis::from_redis_value::<String>).transpose()?.as_deref() {
        Some("master") => Ok(node),
        _ => Err(StoreError::new(format!("the sentinels name {address} as the primary, but it is a replica"))),
    }
}
