//! An origin's `concurrency`: who gets the next free place.
//!
//! Urgent batches go first. Where groups share the origin, neither one group nor all the slow ones together get
//! every place, so a quick group never waits for a slow query.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

/// How a group shares its origin with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sharing {
    /// How long the group with the shortest `refresh_ahead` can wait for a place.
    pub patience: Duration,
    /// This is such a group. It counts as quick until it has been timed, and the others as slow.
    pub is_least_patient: bool,
}

/// One group, or one list.
#[derive(Default)]
pub(super) struct User {
    sharing: Option<Sharing>,
    /// How long it last held a place.
    held_for: Mutex<Option<Duration>>,
}

impl User {
    pub fn new(sharing: Option<Sharing>) -> Self {
        Self { sharing, held_for: Mutex::default() }
    }
}

pub(super) struct Places {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    holders: Vec<(Arc<User>, Instant)>,
    /// The urgent ones, and the others.
    waiting: [VecDeque<(Arc<User>, oneshot::Sender<Place>)>; 2],
}

/// It is free again when this is dropped.
pub(super) struct Place {
    places: Arc<Places>,
    user: Arc<User>,
    since: Instant,
    /// A place that was given to somebody who had stopped waiting says nothing of their speed.
    is_used: bool,
}

impl State {
    /// How long `user` is likely to hold a place. `None` if it has not been timed.
    fn slowness(&self, user: &Arc<User>) -> Option<Duration> {
        let own = self.holders.iter().filter(|(holder, _)| Arc::ptr_eq(holder, user));
        let held_for = *user.held_for.lock();
        let assumed =
            held_for.or(user.sharing.is_none_or(|sharing| sharing.is_least_patient).then_some(Duration::ZERO))?;
        Some(own.map(|(_, since)| since.elapsed()).fold(assumed, Duration::max))
    }

    fn admits(&self, user: &Arc<User>, capacity: usize) -> bool {
        let Some(Sharing { patience, .. }) =
            user.sharing.filter(|_| capacity > 1 && self.holders.len() + 1 == capacity)
        else {
            return true;
        };
        let slowest = self.holders.iter().filter_map(|(holder, _)| self.slowness(holder)).max().unwrap_or_default();
        let is_quick = |user| self.slowness(user).is_some_and(|own| own <= patience.max(slowest / 2));
        let holders = || self.holders.iter().map(|(holder, _)| holder);
        !holders().all(|holder| Arc::ptr_eq(holder, user)) && (is_quick(user) || holders().any(is_quick))
    }
}

impl Places {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, state: Mutex::default() })
    }

    pub async fn take(self: &Arc<Self>, user: &Arc<User>, is_urgent: bool) -> Option<Place> {
        let (sender, receiver) = oneshot::channel();
        self.state.lock().waiting[usize::from(!is_urgent)].push_back((user.clone(), sender));
        self.hand_out();
        let mut place = receiver.await.ok()?;
        place.is_used = true;
        Some(place)
    }

    fn hand_out(self: &Arc<Self>) {
        // The lock is not held while a place is sent, since one that nobody waits for is dropped right then.
        while let Some((sender, place)) = self.next_in_line() {
            let _ = sender.send(place);
        }
    }

    fn next_in_line(self: &Arc<Self>) -> Option<(oneshot::Sender<Place>, Place)> {
        let mut state = self.state.lock();
        while state.holders.len() < self.capacity {
            let is_next =
                |(user, sender): &(_, oneshot::Sender<_>)| sender.is_closed() || state.admits(user, self.capacity);
            let (line, at) = (0..2).find_map(|line| Some((line, state.waiting[line].iter().position(is_next)?)))?;
            let (user, sender) = state.waiting[line].remove(at)?;
            if !sender.is_closed() {
                let since = Instant::now();
                state.holders.push((user.clone(), since));
                return Some((sender, Place { places: self.clone(), user, since, is_used: false }));
            }
        }
        None
    }
}

impl Place {
    /// For a batch that asked the origin nothing, as when another replica had its keys.
    pub fn leave_untimed(mut self) {
        self.is_used = false;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if self.is_used {
            *self.user.held_for.lock() = Some(self.since.elapsed());
        }
        let mut state = self.places.state.lock();
        let own = state.holders.iter().position(|(user, since)| Arc::ptr_eq(user, &self.user) && *since == self.since);
        own.map(|at| state.holders.swap_remove(at));
        drop(state);
        self.places.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt as _;

    use super::*;

    fn user(is_least_patient: bool) -> Arc<User> {
        Arc::new(User::new(Some(Sharing { patience: Duration::from_millis(500), is_least_patient })))
    }

    #[tokio::test(start_paused = true)]
    async fn slow_groups_leave_a_place_for_a_quick_one() {
        let (places, slow, quick) = (Places::new(3), [user(true), user(true), user(true)], user(true));
        let untimed = user(false);
        let try_take = |user| places.take(user, true).now_or_never().flatten();
        let first: Vec<_> = slow.iter().map(|user| try_take(user).unwrap()).collect();
        tokio::time::advance(Duration::from_secs(4)).await;
        drop(first);

        let held = slow.each_ref().map(try_take);
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false]);
        assert!(try_take(&untimed).is_none() && try_take(&quick).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn an_urgent_batch_goes_before_one_that_has_waited_longer() {
        let (places, user) = (Places::new(1), user(true));
        let held = places.take(&user, true).await;
        let (mut normal, mut urgent) = (Box::pin(places.take(&user, false)), Box::pin(places.take(&user, true)));
        assert!((&mut normal).now_or_never().is_none() && (&mut urgent).now_or_never().is_none());
        drop(held);
        assert!((&mut normal).now_or_never().is_none());
        drop(urgent);
        assert!(normal.now_or_never().is_some());
    }
}
