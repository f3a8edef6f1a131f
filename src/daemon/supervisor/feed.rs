//! Keeps a group's engine supplied with the ids that are listed now.

use std::sync::Arc;

use tokio::sync::watch::Sender;

use super::Alarms;
use crate::{
    daemon::{config::Shard, engine::Listing, web::GroupView},
    model::{IdSet, Millis, NEVER},
    store::Store,
};

pub(super) struct Feed {
    group: GroupView,
    store: Store,
    shard: Shard,
    alarms: Arc<Alarms>,
    listing: Sender<Listing>,
    /// Lists that ended at a cutover up to this instant are gone for good.
    released: Millis,
}

impl Feed {
    /// Publishes the ids that are known already.
    pub fn new(group: GroupView, store: Store, shard: Shard, alarms: Arc<Alarms>, listing: Sender<Listing>) -> Self {
        // Values from before an older cutover are no longer fresh, so there is nothing to catch up on.
        let released = (store.now() - group.config.spec.timing.ttl).max(group.snapshot().settled_cutover);
        let feed = Self { group, store, shard, alarms, listing, released };
        feed.publish();
        feed
    }

    pub async fn run(mut self) {
        let (lists, mut changes) = (self.group.lists.clone(), self.group.lists.changes());
        let _ = self.store.connect().await;
        let (config, alarms, store) = (self.group.config.clone(), self.alarms.clone(), self.store.clone());
        let supply = async {
            loop {
                let (now, leaving_at) = self.publish();
                let edges = self.group.config.lists.iter().flat_map(|list| [list.from, list.until]).flatten();
                let edge = edges.filter(|&edge| edge > now).min().unwrap_or(NEVER);
                let settled = self.group.snapshots.wait_for(|snapshot| snapshot.settled_cutover >= leaving_at);
                tokio::select! {
                    _ = changes.changed() => {}
                    () = self.alarms.at(&self.store, edge) => {}
                    true = async { settled.await.is_ok() }, if leaving_at < NEVER => self.released = leaving_at,
                }
            }
        };
        let announce = async {
            loop {
                alarms.at(&store, config.cutovers.around(store.now()).next).await;
                tracing::info!(group = config.name, "cutover: every key is due");
            }
        };
        tokio::join!(lists.follow(), supply, announce);
    }

    /// Returns the time, and the cutover at which some ids are waiting to leave, or [`NEVER`].
    fn publish(&self) -> (Millis, Millis) {
        let (now, config, lists) = (self.store.now(), &self.group.config, &self.group.lists);
        let ended =
            config.lists.iter().filter_map(|list| list.until).filter(|&until| until > self.released && until <= now);
        let cutover = ended.filter(|&until| config.cutovers.around(until).last == until).min();
        let mut next = Listing { ids: self.shard.select(lists.ids_at(now, now)), leaving: None };
        // Just after a start, a list that has not been tried yet may have more ids that are leaving.
        let is_known = lists.reports().iter().all(|list| list.until != cutover || list.loaded || list.error.is_some());
        if let Some(cutover) = cutover {
            let all = self.shard.select(lists.ids_at(now, cutover - 1));
            let leaving: IdSet = all
                .iter()
                .zip(all.positions_in(&next.ids))
                .filter_map(|(id, stays)| stays.is_none().then_some(id))
                .collect();
            next = Listing { ids: all, leaving: is_known.then(|| (cutover, Arc::new(leaving))) };
        }
        self.listing.send_if_modified(|listing| {
            let changed = (&listing.ids, &listing.leaving) != (&next.ids, &next.leaving);
            if changed {
                tracing::info!(group = config.name, keys = next.ids.len(), "keeping warm");
                *listing = next;
            }
            changed
        });
        (now, cutover.filter(|_| is_known).unwrap_or(NEVER))
    }
}
