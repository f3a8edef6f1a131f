//! Single flight: of the callers in this process that want one id, one does the work.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

/// Where the result of a flight will appear. It closes if the flight is dropped without one.
pub(super) type Seat<R> = watch::Receiver<Option<R>>;

pub(super) struct Flights<R>(Mutex<HashMap<String, Seat<R>>>);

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
    /// A seat on the flight of `id`, and the flight itself if there was none.
    pub fn join(self: &Arc<Self>, id: &str) -> (Seat<R>, Option<Flight<R>>) {
        let mut seats = self.0.lock();
        if let Some(seat) = seats.get(id) {
            return (seat.clone(), None);
        }
        let (result, seat) = watch::channel(None);
        seats.insert(id.to_owned(), seat.clone());
        (seat, Some(Flight { id: id.to_owned(), result, flights: self.clone() }))
    }

    /// Keeps later callers off the flight under way, whose result would be too old for them.
    pub fn close(&self, id: &str) {
        self.0.lock().remove(id);
    }
}

impl<R> Flight<R> {
    pub fn land(self, result: R) {
        // The flight leaves the table first, so that a caller who has the result cannot board it again.
        let sender = self.result.clone();
        drop(self);
        sender.send_replace(Some(result));
    }
}

impl<R> Drop for Flight<R> {
    fn drop(&mut self) {
        let mut seats = self.flights.0.lock();
        if seats.get(&self.id).is_some_and(|seat| seat.same_channel(&self.result.subscribe())) {
            seats.remove(&self.id);
        }
    }
}
