//! Which of Redis's nodes are the primaries.

use std::io;

use redis::ConnectionAddr;
use tokio::sync::watch;

use crate::store::Store;

/// The first slot of each range, in order, with its primary. Outside a Cluster there is one range.
pub(super) type Primaries = Vec<(u16, ConnectionAddr)>;

pub(super) struct Upstream {
    pub store: Store,
    primaries: watch::Sender<Primaries>,
}

impl Upstream {
    pub fn new(store: Store) -> Self {
        Self { store, primaries: watch::Sender::default() }
    }

    /// Asks again which nodes are the primaries. While that fails, the last answer stands.
    pub async fn refresh(&self) -> io::Result<()> {
        let now = self.store.primaries_by_slot().await.map_err(io::Error::other)?;
        // Slots that only move are no news, since redirects lead after them.
        self.primaries.send_if_modified(|known| {
            let before = std::mem::replace(known, now);
            before.iter().any(|(_, old)| known.iter().all(|(_, new)| new != old))
        });
        Ok(())
    }

    /// Tells when a node stops being a primary.
    pub async fn watch(&self) -> io::Result<watch::Receiver<Primaries>> {
        if self.primaries.borrow().is_empty() {
            self.refresh().await?;
        }
        Ok(self.primaries.subscribe())
    }

    pub fn primary_of(&self, slot: u16) -> io::Result<ConnectionAddr> {
        let primaries = self.primaries.borrow();
        let range = primaries.partition_point(|&(first, _)| first <= slot).saturating_sub(1);
        Ok(primaries.get(range).ok_or_else(|| io::Error::other("no node has any slot"))?.1.clone())
    }

    pub fn one_slot_of_each_primary(&self) -> Vec<u16> {
        let primaries = self.primaries.borrow();
        let firsts =
            primaries.iter().filter(|range| primaries.iter().find(|(_, node)| *node == range.1) == Some(range));
        firsts.map(|&(slot, _)| slot).collect()
    }
}
