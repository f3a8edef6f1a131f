//! Keeps a group's scheduler supplied with the ids that are listed now, and those that are excluded.

use std::sync::Arc;

use futures_util::future::select_all;

use super::alarm::Alarms;
use crate::{
    daemon::{
        config::Shard,
        driver::Route,
        overlap,
        scheduler::{Event, Listed},
        web::GroupView,
    },
    model::{IdSet, Millis, NEVER},
};

pub(super) struct Feed {
    group: GroupView,
    /// The groups that may list some of the same keys.
    rivals: Vec<GroupView>,
    route: Route,
    shard: Shard,
    alarms: Arc<Alarms>,
    published: Option<Listed>,
}

impl Feed {
    /// Publishes the ids that are known already.
    pub fn new(group: GroupView, rivals: Vec<GroupView>, route: Route, shard: Shard, alarms: Arc<Alarms>) -> Self {
        let mut feed = Self { group, rivals, route, shard, alarms, published: None };
        feed.publish();
        feed
    }

    /// Never returns.
    pub async fn run(mut self) {
        let (lists, config) = (self.group.lists.clone(), self.group.config.clone());
        let (alarms, store) = (self.alarms.clone(), self.route.refresher.store().clone());
        let mut changes: Vec<_> = self.watched().map(|group| group.lists.changes()).collect();
        let _ = store.connect().await;
        let supply = async {
            loop {
                let next_edge = self.publish();
                tokio::select! {
                    _ = select_all(changes.iter_mut().map(|changes| Box::pin(changes.changed())).collect::<Vec<_>>()) => {}
                    () = alarms.at(&store, next_edge) => {}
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

    fn watched(&self) -> impl Iterator<Item = &GroupView> {
        self.rivals.iter().chain([&self.group])
    }

    /// Returns when time alone will next change the ids.
    fn publish(&mut self) -> Millis {
        let (now, config, lists) = (self.route.refresher.store().now(), &self.group.config, &self.group.lists);
        let (excluded, before) = (lists.excluded_at(now), self.route.refresher.listed());
        let own = |ids: Arc<IdSet>| {
            // Any id that is new may be on the list that could not be read.
            let ids = if excluded.is_incomplete { ids.clone().without(&ids.without(&before)) } else { ids };
            overlap::own_ids(config, ids, self.rivals.iter().map(|it| (&*it.config, it.lists.ids_at(now, now))))
        };
        let (whole, overlap) = own(lists.ids_at(now, now));
        self.route.refresher.set_listed(whole.clone());
        let mut listed = Listed { ids: self.shard.select(whole), leaving: None };

        // A value from before an older cutover is no longer fresh, so there is nothing to catch up on.
        let ttl = config.spec.timing.longest_life();
        let ended =
            config.lists.iter().filter_map(|list| list.until).filter(|until| (now - ttl + 1..=now).contains(until));
        let cutover = ended.filter(|&until| config.cutovers.around(until).last == until).min();
        if let Some(cutover) = cutover {
            let all = self.shard.select(own(lists.ids_at(now, cutover - 1)).0);
            let leaving: IdSet = all
                .iter()
                .zip(all.positions_in(&listed.ids))
                .filter_map(|(id, stays)| stays.is_none().then_some(id))
                .collect();
            listed = Listed { ids: all, leaving: Some(Arc::new(leaving)) };
        }

        self.group.background.lock().overlap = overlap;
        if self.published.as_ref() != Some(&listed) {
            let keys = listed.ids.len() - listed.leaving.as_ref().map_or(0, |ids| ids.len());
            // Discovered ids change all the time, so only a doubling or a halving is news.
            let size = |listed: &Listed| listed.ids.len().checked_ilog2();
            if config.discovery_window().is_none() || self.published.as_ref().map(size) != Some(size(&listed)) {
                tracing::info!(group = config.name, keys, "keeping warm");
            }
            self.route.inbox.send(Event::Listed(self.published.insert(listed).clone()));
        }
        // The scheduler hears of it first, or it would put back a key that was deleted.
        if *self.group.excluded.borrow() != excluded {
            self.route.inbox.send(Event::Excluded(excluded.clone()));
            self.group.excluded.send_replace(excluded);
        }
        let edges = self.watched().flat_map(|group| &group.config.lists).flat_map(|list| [list.from, list.until]);
        edges.chain([cutover.map(|cutover| cutover + ttl)]).flatten().filter(|&edge| edge > now).min().unwrap_or(NEVER)
    }
}
