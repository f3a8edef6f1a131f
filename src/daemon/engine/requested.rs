//! A run to completion that never ends: it takes in more ids as apps ask for them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Engine, Goal, table::Phase};
use crate::{
    model::{IdSet, Millis, duration},
    store::REQUEST_LIFE,
};

/// The most ids that wait in an inbox, and the most that an engine works on.
const MOST_IDS: usize = 100_000;

/// The ids that have been asked for, each with the instant from which a load satisfies every request so far.
#[derive(Default)]
pub struct Inbox {
    ids: Mutex<HashMap<String, Millis>>,
    news: Notify,
}

impl Inbox {
    /// `false` if there is no room.
    pub fn push(&self, id: &str, since: Millis) -> bool {
        let mut ids = self.ids.lock();
        if let Some(known) = ids.get_mut(id) {
            *known = since.max(*known);
        } else if ids.len() < MOST_IDS {
            ids.insert(id.to_owned(), since);
        } else {
            return false;
        }
        true
    }

    /// Tells the engine, once all that can share a batch has been pushed.
    pub fn ring(&self) {
        if !self.ids.lock().is_empty() {
            self.news.notify_one();
        }
    }
}

impl Engine {
    /// Loads and confirms the ids that come to `inbox` until `stop`.
    pub async fn serve_requests(mut self, inbox: Arc<Inbox>, stop: CancellationToken) {
        (self.goal, self.stagger) = (Goal::Requests, 0);
        let mut next_intake = 0;
        while !stop.is_cancelled() {
            let now = self.refresher.store().now();
            if now >= next_intake {
                self.take_in(&inbox, now);
                // An intake costs time in proportion to the table.
                next_intake = now + self.table.rows.len() as Millis / 500;
            }
            let mut wake = self.advance();
            if !inbox.ids.lock().is_empty() {
                wake = wake.min(duration((next_intake - now).max(20)));
            } else if self.table.rows.is_empty() {
                wake = duration(REQUEST_LIFE);
            }
            tokio::select! {
                () = stop.cancelled() => {}
                () = inbox.news.notified() => {}
                Some(event) = self.tasks.join_next() => self.handle(event),
                () = tokio::time::sleep(wake) => {}
            }
        }
        self.drain().await;
    }

    /// Drops the ids that are finished with, and makes those in `inbox` due.
    fn take_in(&mut self, inbox: &Inbox, now: Millis) {
        let before = self.requested.len();
        for row in &self.table.rows {
            let id = self.table.id(row);
            let hopeless = row.held_back && self.requested.get(id).is_none_or(|since| since + REQUEST_LIFE < now);
            if row.phase == Phase::Done || (hopeless && row.phase != Phase::InFlight && !self.paused) {
                self.requested.remove(id);
            }
        }
        // A load under way began too early to count, so such an id stays in the inbox until it is over.
        let (table, mut room) = (&self.table, MOST_IDS.saturating_sub(self.requested.len()));
        let can_take = |id: &String, _: &mut Millis| match table.row_of(id) {
            Some(index) => table.rows[index as usize].phase != Phase::InFlight,
            None => room.checked_sub(1).map(|left| room = left).is_some(),
        };
        let taken: Vec<(String, Millis)> = inbox.ids.lock().extract_if(can_take).collect();
        if taken.is_empty() && self.requested.len() == before {
            return;
        }

        self.requested.extend(taken.iter().cloned());
        self.relist(Arc::new(self.requested.keys().collect::<IdSet>()));
        for (id, _) in &taken {
            let Some(index) = self.table.row_of(id) else { continue };
            let row = &mut self.table.rows[index as usize];
            (row.losses, row.untouched) = (0, false);
            // Asking again does not cut a backoff short.
            if !row.held_back {
                self.table.make_ready(index, now);
            }
        }
    }
}
