//! Single flight: of the callers in this process that want one id, one does the work.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

/// Where the result of a flight will appear. It closes if the flight is dropped without one.
pub(super) type Waiter<R> = watch::Receiver<Option<R>>;

pub(super) struct Flights<R>(Mutex<HashMap<String, Waiter<R>>>);

/// The duty to do the work for one id. Dropping it lets the next caller start afresh.
pub(super) struct Flight<R> {
    pub id: String,
    result: watch::Sender<Option<R>>,
    flights: Arc<Flights<R>>,
}

impl<R> Default for Flights<R> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<R> Flights<R> {
    /// A waiter for the flight of `id`, and the flight itself if there was none.
    pub fn join(self: &Arc<Self>, id: &str) -> (Waiter<R>, Option<Flight<R>>) {
        let mut waiters = self.0.lock();
        if let Some(waiter) = waiters.get(id) {
            return (waiter.clone(), None);
        }
        let (result, waiter) = watch::channel(None);
        waiters.insert(id.to_owned(), waiter.clone());
        (waiter, Some(Flight { id: id.to_owned(), result, flights: self.clone() }))
    }

    /// Keeps later callers off the flight under way, whose result would be too old for them.
    pub fn close(&self, id: &str) {
        self.0.lock().remove(id);
    }
}

impl<R> Flight<R> {
    pub fn finish(self, result: R) {
        // The flight leaves the table first, so that a caller who has the result cannot join it again.
        let sender = self.result.clone();
        drop(self);
        sender.send_replace(Some(result));
    }
}

impl<R> Drop for Flight<R> {
    fn drop(&mut self) {
        let mut waiters = self.flights.0.lock();
        if waiters.get(&self.id).is_some_and(|waiter| waiter.same_channel(&self.result.subscribe())) {
            waiters.remove(&self.id);
        }
    }
}
