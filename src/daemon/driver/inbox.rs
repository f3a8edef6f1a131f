//! Where news for a group waits for its scheduler.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::reads::Reads;
use crate::{
    daemon::{
        config::{GroupConfig, owner_of},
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
    pub reads: Arc<Reads>,
    pub summaries: watch::Receiver<Arc<Summary>>,
}

/// One for each group of the config in force.
pub type Routes = Arc<[Route]>;

/// The group that lists `key`, or else the one whose template fits it best.
pub fn route_of<'a>(routes: &'a Routes, key: &'a str) -> Option<(Cow<'a, str>, &'a Route)> {
    let listing = |route: &'a Route| {
        Some((route, route.group.spec.key.ids_of(key).into_iter().find(|id| route.refresher.is_listed(id))?))
    };
    let fitting = || {
        owner_of(key, routes.iter(), |route| &route.group.id_pattern)
            .and_then(|(route, id, checked)| checked.is_ok().then_some((route, id)))
    };
    let (route, id) = routes.iter().find_map(listing).or_else(fitting)?;
    route.group.source.is_some().then_some((id, route))
}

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
