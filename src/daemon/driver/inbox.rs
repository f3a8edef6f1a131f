//! Where news for a group waits for its scheduler.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::{
    daemon::{
        config::GroupConfig,
        scheduler::{Event, Summary},
    },
    model::Millis,
    refresh::Refresher,
};

/// The most requested ids that wait for the scheduler to have room.
const MOST_REQUESTS: usize = 100_000;

/// How the rest of the service reaches one group.
#[derive(Clone)]
pub struct Route {
    pub group: Arc<GroupConfig>,
    pub inbox: Arc<Inbox>,
    pub refresher: Arc<Refresher>,
    pub summaries: watch::Receiver<Arc<Summary>>,
}

/// One for each group of the config in force.
pub type Routes = Arc<[Route]>;

#[derive(Default)]
pub struct Inbox {
    events: Mutex<Vec<Event>>,
    changed: Mutex<Vec<String>>,
    /// Each id with the instant from which a load satisfies every request so far.
    requests: Mutex<HashMap<String, Millis>>,
    news: Notify,
}

impl Inbox {
    pub fn send(&self, event: Event) {
        self.events.lock().push(event);
        self.wake();
    }

    /// Redis has reported a change to the key of `id`.
    pub fn report_change(&self, id: &str) {
        let mut changed = self.changed.lock();
        if changed.is_empty() {
            self.wake();
        }
        changed.push(id.to_owned());
    }

    /// `false` if there is no room. It wakes nobody, so that requests can share a batch.
    pub fn request(&self, id: &str, since: Millis) -> bool {
        let mut requests = self.requests.lock();
        if let Some(known) = requests.get_mut(id) {
            *known = since.max(*known);
        } else if requests.len() < MOST_REQUESTS {
            requests.insert(id.to_owned(), since);
        } else {
            return false;
        }
        true
    }

    pub fn wake_for_requests(&self) {
        if !self.requests.lock().is_empty() {
            self.wake();
        }
    }

    /// Makes the scheduler plan its next steps again.
    pub fn wake(&self) {
        self.news.notify_one();
    }

    pub(super) async fn news(&self) {
        self.news.notified().await;
    }

    /// All that has arrived, with at most `room` requested ids.
    pub(super) fn take(&self, room: usize) -> Vec<Event> {
        let (mut events, changed) =
            (std::mem::take(&mut *self.events.lock()), std::mem::take(&mut *self.changed.lock()));
        events.extend((!changed.is_empty()).then_some(Event::Changed(changed)));
        let mut requests = self.requests.lock();
        if !requests.is_empty() {
            events.push(Event::Requested(requests.extract_if(|_, _| true).take(room).collect()));
            let left = requests.len();
            requests.shrink_to(2 * left);
        }
        events
    }
}
