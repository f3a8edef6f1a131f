//! Loading what Redis does not have, while its callers wait.

use std::sync::Arc;

use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    core::{BATCH, Core, next_retry},
    flights::{Flight, Waiter},
    loader::{Attempt, Load},
    local::ReadMark,
    lookup::{Found, Miss},
    served::{Answer, Cacheable, Error, Served, Source, Value},
};
use crate::{
    model::{Millis, State},
    policy,
    refresh::{Demand, Interest, Job, Loader, Outcome, Report},
};

struct Wanted<T> {
    flight: Flight<Answer<T>>,
    miss: Miss,
}

impl<T: Cacheable> Core<T> {
    /// One answer for each miss. The work runs in tasks of its own, so a caller that is cancelled
    /// neither strands the others nor throws away a load.
    pub async fn load_misses(self: &Arc<Self>, misses: &[(&str, Miss)], load: &Load<T>) -> Vec<Answer<T>> {
        let deadline = Instant::now() + self.limits.max_wait;
        let mut answers = vec![Err(Error::Busy); misses.len()];
        let mut open: Vec<usize> = (0..misses.len()).collect();
        while !open.is_empty() {
            let (mut waiters, mut wanted) = (Vec::new(), Vec::new());
            for index in open.drain(..) {
                let (id, miss) = misses[index];
                let (waiter, flight) = self.flights.join(id);
                waiters.push((index, waiter, flight.is_none().then_some(deadline)));
                wanted.extend(flight.map(|flight| Wanted { flight, miss }));
            }
            while !wanted.is_empty() {
                let batch = wanted.split_off((wanted.len() - 1) / BATCH * BATCH);
                tokio::spawn(self.clone().run_flight(batch, load.clone(), deadline));
            }
            for (index, waiter, patience) in waiters {
                answers[index] = answer_of(waiter, patience).await;
                // The flight gave up at its first caller's deadline, which was before this one's.
                if patience.is_some() && matches!(answers[index], Err(Error::Busy)) {
                    open.push(index);
                }
            }
            if Instant::now() >= deadline {
                break;
            }
        }
        answers
    }

    async fn run_flight(self: Arc<Self>, mut wanted: Vec<Wanted<T>>, load: Load<T>, deadline: Instant) {
        for tries in 1.. {
            if let Ok(_permit) = timeout_at(deadline, self.permits.acquire()).await {
                let (cut_off, reachable) = wanted.into_iter().partition(|wanted| wanted.miss == Miss::Unreachable);
                let (busy, mut uncacheable) = self.fill(reachable, &load).await;
                uncacheable.extend::<Vec<_>>(cut_off);
                self.load_uncached(uncacheable, &load).await;
                wanted = busy;
            }
            if wanted.is_empty() {
                return;
            }
            sleep_until(next_retry(tries, deadline)).await;
            wanted = self.read_again(wanted).await;
            if wanted.is_empty() || Instant::now() >= deadline {
                break;
            }
        }
        wanted.into_iter().for_each(|wanted| wanted.flight.finish(Err(Error::Busy)));
    }

    /// Locks, checks, loads and writes. Returns the ids to read again, and those that cannot be written.
    async fn fill(self: &Arc<Self>, wanted: Vec<Wanted<T>>, load: &Load<T>) -> (Vec<Wanted<T>>, Vec<Wanted<T>>) {
        let (mut again, mut uncacheable, mut unconfirmed) = (Vec::new(), Vec::new(), Vec::new());
        let since =
            |wanted: &Wanted<T>| if let Miss::Unreadable { loaded_at } = wanted.miss { loaded_at + 1 } else { 0 };
        let (ids, marks) = self.ids_and_marks(&wanted);
        let attempt = Attempt::new(load, self.limits.load_timeout);
        let reports = self.refresh(&ids, &attempt, |index| since(&wanted[index])).await;

        for ((wanted, mark), Report { outcome, status }) in wanted.into_iter().zip(marks).zip(reports) {
            let id = &wanted.flight.id;
            if let Outcome::Unreachable(error) = &outcome {
                self.warn("loading without Redis", error);
            }
            match (attempt.take(id), outcome, status) {
                (Some(Err(error)), ..) => wanted.flight.finish(Err(error)),
                (Some(Ok(value)), Outcome::Written | Outcome::NotFound, Some(status)) => {
                    self.remember(id, mark, &value, status.fresh_until);
                    unconfirmed.extend(status.unconfirmed.then(|| (id.clone(), status.due_at)));
                    wanted.flight.finish(Ok(Served { value, source: Source::Loaded }));
                }
                // The app's write is newer than what was loaded.
                (Some(Ok(_)), Outcome::Changed, _) => again.push(wanted),
                (Some(Ok(value)), ..) => self.finish_uncached(wanted, mark, Ok(value)),
                (None, Outcome::Paused | Outcome::Unreachable(_), _) => uncacheable.push(wanted),
                (None, _, Some(status)) if status.state == State::Foreign => {
                    self.warn("a key is left alone, and its id is loaded on each read", "it holds no envelope");
                    uncacheable.push(wanted);
                }
                (None, ..) => again.push(wanted),
            }
        }
        self.confirm(unconfirmed, load);
        (again, uncacheable)
    }

    pub async fn refresh(
        &self,
        ids: &[&str],
        attempt: &Attempt<'_, T>,
        loaded_since: impl Fn(usize) -> Millis,
    ) -> Vec<Report> {
        let jobs: Vec<Job<'_>> = (0..ids.len())
            .map(|index| Job {
                id: ids[index],
                interest: Interest::Unlisted,
                loaded_since: loaded_since(index),
                ..Job::default()
            })
            .collect();
        if jobs.is_empty() { Vec::new() } else { self.refresher.refresh(&jobs, attempt, Demand::default()).await }
    }

    async fn load_uncached(&self, wanted: Vec<Wanted<T>>, load: &Load<T>) {
        if wanted.is_empty() {
            return;
        }
        let (ids, marks) = self.ids_and_marks(&wanted);
        let attempt = Attempt::new(load, self.limits.load_timeout);
        attempt.load(&ids).await;
        for (wanted, mark) in wanted.into_iter().zip(marks) {
            let result = attempt.take(&wanted.flight.id).unwrap_or(Err(Error::Busy));
            self.finish_uncached(wanted, mark, result);
        }
    }

    fn finish_uncached(&self, wanted: Wanted<T>, mark: ReadMark, result: Result<Value<T>, Error>) {
        if let Ok(value) = &result {
            let timing = &self.spec().timing;
            let life =
                policy::jittered(timing, if value.is_some() { timing.ttl } else { timing.null_ttl }, fastrand::f64());
            self.remember(&wanted.flight.id, mark.unlinked(), value, self.store().now() + life);
        }
        wanted.flight.finish(result.map(|value| Served { value, source: Source::Uncached }));
    }

    /// Answers the ids that somebody else has written, and returns the rest.
    async fn read_again(&self, wanted: Vec<Wanted<T>>) -> Vec<Wanted<T>> {
        let found = self.read(&wanted.iter().map(|wanted| &*wanted.flight.id).collect::<Vec<_>>()).await;
        let mut rest = Vec::new();
        for (Wanted { flight, .. }, found) in wanted.into_iter().zip(found) {
            match found {
                Found::Fresh(value) => flight.finish(Ok(Served { value, source: Source::Waited })),
                Found::Stale(value) => flight.finish(Ok(Served { value, source: Source::Stale })),
                Found::Not(miss) => rest.push(Wanted { flight, miss }),
            }
        }
        rest
    }

    fn ids_and_marks<'a>(&self, wanted: &'a [Wanted<T>]) -> (Vec<&'a str>, Vec<ReadMark>) {
        wanted.iter().map(|wanted| (&*wanted.flight.id, self.mark(&wanted.flight.id))).unzip()
    }
}

/// The answer of a flight. Only the caller that started it has no `deadline`, and waits out its own loader.
async fn answer_of<T>(mut waiter: Waiter<Answer<T>>, deadline: Option<Instant>) -> Answer<T> {
    let finished = async { drop(waiter.wait_for(Option::is_some).await) };
    match deadline {
        Some(deadline) => drop(timeout_at(deadline, finished).await),
        None => finished.await,
    }
    let mut served = waiter.borrow().clone().unwrap_or(Err(Error::Busy))?;
    if deadline.is_some() && matches!(served.source, Source::Loaded | Source::Uncached) {
        served.source = Source::Waited;
    }
    Ok(served)
}
