//! Tells the other replicas which settings this one has, learns theirs, and follows `pause` and `resume`.

use std::{collections::HashMap, time::Duration};

use futures_util::future::try_join_all;
use tokio::sync::watch;

use crate::{
    daemon::{
        driver::{Route, Routes},
        scheduler::Event,
    },
    model::Millis,
    store::{Announcement, Store, StoreError, settings_tag},
};

const TICK: Duration = Duration::from_secs(1);
const ANNOUNCE_EVERY: Millis = 2000;
/// A replica that has not announced itself for this long has stopped.
const SILENCE: Millis = 6000;
/// Without a notice, a pause that is known is read again once in this many ticks, in case Redis has evicted it.
const PAUSE_TICKS: u32 = 5;

struct Replica {
    store: Store,
    name: String,
    /// As last written.
    announced: Announcement,
    /// The notice after which the pauses were last read. `None` if they are still to be read.
    notice: Option<u64>,
    /// The settings of running replicas, each with when it lapses. This outlasts a flush.
    live: HashMap<u64, Millis>,
}

/// Never returns.
pub(super) async fn run(store: Store, name: String, mut routes: watch::Receiver<Routes>) {
    let mut replica = Replica { store, name, announced: Announcement::default(), notice: None, live: HashMap::new() };
    for tick in (0..PAUSE_TICKS).cycle() {
        let current = routes.borrow_and_update().clone();
        // The loss of Redis is reported elsewhere.
        let _ = replica.tick(&current, tick == 0).await;
        if let Ok(Ok(())) = tokio::time::timeout(TICK, routes.changed()).await {
            replica.notice = None;
        }
    }
}

impl Replica {
    async fn tick(&mut self, routes: &Routes, reads_known_pauses: bool) -> Result<(), StoreError> {
        let (replicas, now) = (self.store.replicas().await?, self.store.now());
        for other in replicas.running.into_values() {
            for tag in other.settings {
                self.live.entry(tag).and_modify(|until| *until = other.until.max(*until)).or_insert(other.until);
            }
        }
        self.live.retain(|_, until| *until > now);
        self.pass_on_settings(routes);

        let has_notice = self.notice != Some(replicas.notice);
        let is_in_doubt = |route: &&Route| match self.store.remembers_pause(&route.group.spec.key) {
            true => has_notice || reads_known_pauses,
            false => has_notice || route.summaries.borrow().paused,
        };
        let mut followed = Ok(());
        for routes in routes.iter().filter(is_in_doubt).collect::<Vec<_>>().chunks(200) {
            let each = routes.iter().map(|route| self.follow_pause(route));
            followed = followed.and(try_join_all(each.collect::<Vec<_>>()).await.map(drop));
        }
        self.notice = followed.ok().map(|()| replicas.notice);

        let settings = routes.iter().map(|route| settings_tag(&route.group.spec)).collect();
        let announcement = Announcement { until: self.announced.until, notice: self.notice.unwrap_or(0), settings };
        if announcement != self.announced || announcement.until - SILENCE + ANNOUNCE_EVERY <= now {
            let announcement = Announcement { until: now + SILENCE, ..announcement };
            self.store.announce(&self.name, &announcement).await?;
            self.announced = announcement;
        }
        Ok(())
    }

    async fn follow_pause(&self, route: &Route) -> Result<(), StoreError> {
        let paused = self.store.follow_pause(&route.group.spec.key).await?;
        route.inbox.send(Event::Paused(paused));
        Ok(())
    }

    fn pass_on_settings(&self, routes: &Routes) {
        let mut by_template = HashMap::<u64, Vec<u32>>::new();
        self.live.keys().for_each(|&tag| by_template.entry(tag >> 32).or_default().push(tag as u32));
        for route in routes.iter() {
            let live = by_template.get(&(settings_tag(&route.group.spec) >> 32));
            if route.refresher.set_live_settings(live.map_or(&[], Vec::as_slice)) {
                route.inbox.send(Event::OtherSettingsEnded);
            }
        }
    }
}
