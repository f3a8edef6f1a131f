//! The right to load one batch, and the requests that it takes.
//!
//! A batch that fails is split until the id at fault is alone, but only while the origin answers for another id.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Fault, OriginError, breaker::Probe, independence::Ask, loader::GroupLoader, places::Place};
use crate::{
    model::{LARGEST_BATCH, Loaded},
    refresh::Loader,
    store::StoreError,
};

/// The most splits spent on finding the ids that make a batch fail.
const MOST_SPLITS: usize = 32;
/// After this many failures in a row, the origin must show again that it is up.
const FAILURES_IN_A_ROW: usize = 6;
/// A batch of this size may fail because each of its ids is bad.
const FEW_IDS: usize = 8;

pub struct Permit {
    group: Arc<GroupLoader>,
    /// The most keys for the batch, and about the most bytes.
    pub keys: usize,
    pub bytes: usize,
    held: Mutex<(Option<Place>, [Option<Probe>; 2])>,
    /// The next request's budget is already spent.
    is_paid: AtomicBool,
    has_asked: AtomicBool,
}

impl GroupLoader {
    /// Waits until a batch may start. Choose its keys afterwards, so that they are the most urgent then.
    pub async fn admit(self: Arc<Self>, is_urgent: bool) -> Permit {
        let own_probe = self.breaker.pass().await;
        let place = self.limiter.places.take(&self.user, is_urgent).await;
        let probe = self.limiter.breaker.pass().await;
        drop(self.limiter.line.lock().await);
        Permit {
            keys: self.batch_size(own_probe.is_some() || probe.is_some()),
            // Half, since values differ in size.
            bytes: LARGEST_BATCH.min(self.limiter.config.max_body) / 2,
            held: Mutex::new((place, [own_probe, probe])),
            is_paid: AtomicBool::new(false),
            has_asked: AtomicBool::new(false),
            group: self,
        }
    }

    /// One answer for each id, and none of them [`Loaded::Deferred`]. It is for dry runs, and lets urgent loads go first.
    pub async fn load_all(self: &Arc<Self>, ids: &[&str]) -> Vec<Loaded> {
        let mut answers = vec![Loaded::Deferred; ids.len()];
        loop {
            let open: Vec<usize> = (0..ids.len()).filter(|&at| answers[at] == Loaded::Deferred).collect();
            if open.is_empty() {
                return answers;
            }
            let loaded =
                self.clone().admit(false).await.load(&open.iter().map(|&at| ids[at]).collect::<Vec<_>>()).await;
            if loaded.iter().all(|answer| *answer == Loaded::Deferred) {
                // The budget may be in a Redis that does not answer.
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            open.into_iter().zip(loaded).for_each(|(at, answer)| answers[at] = answer);
        }
    }
}

impl Loader for Permit {
    async fn ready(&self) -> Result<(), StoreError> {
        self.group.limiter.spend().await?;
        self.is_paid.store(true, Relaxed);
        Ok(())
    }

    async fn load(&self, ids: &[&str]) -> Vec<Loaded> {
        // Ids that have failed before go last, and alone.
        let suspects = self.group.suspects_among(ids);
        let order: Vec<usize> =
            (0..ids.len()).filter(|at| suspects.binary_search(at).is_err()).chain(suspects.clone()).collect();
        let sorted: Vec<&str> = order.iter().map(|&at| ids[at]).collect();
        let (usual, suspects) = sorted.split_at(ids.len() - suspects.len());
        let requests = self.group.requests(usual).chain(suspects.chunks(1)).collect();

        let mut requester = Requester { permit: self, answering: None, failures_in_a_row: 0, splits: 0 };
        let mut answers = vec![Loaded::Deferred; ids.len()];
        order.into_iter().zip(requester.run(requests).await).for_each(|(at, answer)| answers[at] = answer);
        answers
    }

    fn ids_per_request(&self) -> usize {
        self.group.max_ids()
    }

    fn done(&self) {
        let (place, _probes) = std::mem::take(&mut *self.held.lock());
        if let Some(place) = place.filter(|_| !self.has_asked.load(Relaxed)) {
            place.leave_untimed();
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.done();
    }
}

enum Stop {
    /// The budget is in Redis, which does not answer. The next batch reports that.
    NoBudget,
    Failed(OriginError),
}

struct Requester<'a> {
    permit: &'a Permit,
    /// An id that the origin has answered for.
    answering: Option<String>,
    failures_in_a_row: usize,
    splits: usize,
}

impl Ask for Requester<'_> {
    type Stop = Stop;

    async fn ask(&mut self, ids: &[&str]) -> Result<Vec<Loaded>, Stop> {
        let (group, start) = (&*self.permit.group, Instant::now());
        if !self.permit.is_paid.swap(false, Relaxed) {
            group.limiter.spend().await.map_err(|_| Stop::NoBudget)?;
        }
        self.permit.has_asked.store(true, Relaxed);
        let reply = group.limiter.request(group.fetcher.fetch(ids), group.longest_wait).await;
        group.timed(start.elapsed());
        self.failures_in_a_row = if reply.is_ok() { 0 } else { self.failures_in_a_row + 1 };
        if let (Ok(_), Some(&id)) = (&reply, ids.first()) {
            group.succeeded(ids);
            self.answering.get_or_insert_with(|| id.to_owned());
        }
        reply.map_err(Stop::Failed)
    }
}

impl Requester<'_> {
    /// The answers for the first ids of `requests`, in order. The rest are left for another batch.
    async fn run(&mut self, mut requests: Vec<&[&str]>) -> Vec<Loaded> {
        let (group, mut answers, mut bytes) = (&*self.permit.group, Vec::new(), 0);
        requests.reverse();
        while bytes < self.permit.bytes
            && let Some(ids) = requests.pop()
        {
            let error = match self.ask_and_check(ids).await {
                Ok(Some(loaded)) => {
                    bytes += loaded.iter().filter_map(Loaded::value).map(|value| value.bytes().len()).sum::<usize>();
                    answers.extend(loaded);
                    continue;
                }
                Ok(None) | Err(Stop::NoBudget) => break,
                Err(Stop::Failed(error)) => error,
            };
            if let Some(pieces) = self.pieces(ids, error.fault).await {
                requests.extend(ids.chunks(ids.len().div_ceil(pieces)).rev());
                continue;
            }
            let is_one_ids_fault = matches!(ids, [id] if group.failed_alone(id) || self.is_known_to_be_up());
            if !is_one_ids_fault {
                group.breaker.failed(group.longest_wait);
            }
            if !is_one_ids_fault && (ids.len() > 1 || error.fault != Fault::Data) {
                group.note_outage(&error, ids.len() > FEW_IDS);
            }
            let failed = Loaded::Failed(format!("origin {}: {error}", group.limiter.config.name));
            let is_held = group.breaker.is_holding() || group.limiter.breaker.is_holding();
            let not_asked: usize = requests.drain(..if is_held { requests.len() } else { 0 }).map(<[_]>::len).sum();
            answers.extend(std::iter::repeat_n(failed, ids.len() + not_asked));
        }
        answers
    }

    /// `None` if the answers depend on the batch, so that smaller batches are needed.
    async fn ask_and_check(&mut self, ids: &[&str]) -> Result<Option<Vec<Loaded>>, Stop> {
        let (group, loaded) = (&*self.permit.group, self.ask(ids).await?);
        let most = group.independence.check(ids, &loaded, self).await?;
        Ok(most.inspect(|&most| group.limit_ids(most.min(ids.len() - 1))).is_none().then_some(loaded))
    }

    fn is_known_to_be_up(&self) -> bool {
        self.answering.is_some() && self.failures_in_a_row <= FAILURES_IN_A_ROW
    }

    /// How many pieces to try a failed request in, if that can help.
    async fn pieces(&mut self, ids: &[&str], fault: Fault) -> Option<usize> {
        let pieces = match fault {
            _ if ids.len() < 2 || self.splits >= MOST_SPLITS => return None,
            Fault::Unreachable | Fault::Throttled(_) => return None,
            Fault::TooLarge => return Some(4),
            // Each failure takes long, so there must be few of them.
            Fault::Timeout => 8,
            Fault::Data | Fault::Rejected => 2,
        };
        if !self.is_known_to_be_up() {
            let id = self.answering.clone().unwrap_or_else(|| ids[fastrand::usize(..ids.len())].to_owned());
            // A bad row says that the origin is there, so it gets the benefit of a second try.
            let mut tries = [id, ids[fastrand::usize(..ids.len())].to_owned()]
                .into_iter()
                .take(1 + usize::from(fault == Fault::Data));
            loop {
                let id = tries.next()?;
                match self.ask(&[&id]).await {
                    Ok(_) => break,
                    Err(_) => self.permit.group.failed_alone(&id),
                };
            }
        }
        self.splits += 1;
        Some(pieces)
    }
}
