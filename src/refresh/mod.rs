//! The one refresh path, shared by the service, `warm` and the reader: claim, load, commit.

mod claim;
mod commit;
mod inspect;
mod load;

use std::{sync::Arc, time::Instant};

pub use self::inspect::Inspection;
use crate::{
    model::{Cutovers, GroupSpec, Held, Loaded, Millis, millis},
    policy::{KeyStatus, Moment},
    store::{Key, Store, StoreError, ValueSize},
};

/// Where a group's values come from.
pub trait Loader: Sync {
    /// Waits for leave to load. A value's age counts from the end of this.
    fn ready(&self) -> impl Future<Output = Result<(), StoreError>> + Send {
        async { Ok(()) }
    }

    /// One answer for each id, in order.
    fn load(&self, ids: &[&str]) -> impl Future<Output = Vec<Loaded>> + Send;

    /// The origin has nothing more to do for this batch.
    fn done(&self) {}
}

/// One key to refresh if it is due.
#[derive(Clone, Copy, Debug)]
pub struct Job<'a> {
    pub id: &'a str,
    /// The key is probably as we left it. It is then not read before the load, and the commit
    /// checks it against its record. A wrong guess costs a load, never a wrong write.
    pub untouched: bool,
    /// As [`Demand::loaded_since`], for this key alone.
    pub loaded_since: Millis,
}

/// What a caller asks for beyond the group's own policy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// A key is also due unless we loaded it at this instant or later.
    pub loaded_since: Millis,
    /// Overwrite foreign values.
    pub takeover: bool,
    /// Believe the origin however many ids have vanished.
    pub accept_vanishing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing was needed, or somebody else had just done it.
    NotDue,
    /// Another replica or the app holds the lock.
    Busy,
    Paused,
    Written,
    /// The origin has no such id, and the key now says so.
    NotFound,
    /// What was loaded is not safe to write there.
    Withheld,
    /// The TTL was moved: a top-up, or `mode: extend`.
    Extended,
    /// The app's write won.
    Changed,
    LockLost,
    /// The load failed, for this reason.
    Failed(Arc<str>),
    Unreachable(StoreError),
}

impl Outcome {
    fn of_writing(held: Held) -> Self {
        match held {
            Held::Value => Self::Written,
            Held::NullMarker | Held::Absence => Self::NotFound,
            Held::Withheld | Held::Theirs => Self::Withheld,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub outcome: Outcome,
    /// What the key is now, where that is known.
    pub status: Option<KeyStatus>,
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, status: None }
    }
}

impl From<StoreError> for Report {
    fn from(error: StoreError) -> Self {
        Outcome::Unreachable(error).into()
    }
}

/// Gives the cutovers on either side of an instant.
pub type Calendar = Arc<dyn Fn(Millis) -> Cutovers + Send + Sync>;

/// Refreshes the keys of one group.
pub struct Refresher {
    store: Store,
    spec: Arc<GroupSpec>,
    calendar: Option<Calendar>,
    created: Instant,
    size: ValueSize,
}

impl Refresher {
    pub fn new(store: Store, spec: Arc<GroupSpec>, calendar: Option<Calendar>) -> Self {
        Self { store, spec, calendar, created: Instant::now(), size: ValueSize::default() }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn spec(&self) -> &Arc<GroupSpec> {
        &self.spec
    }

    /// About how many bytes a value has.
    pub fn value_size(&self) -> usize {
        self.size.get()
    }

    pub fn moment(&self) -> Moment {
        let now = self.store.now();
        let cutovers = self.calendar.as_ref().map_or(Cutovers::NONE, |calendar| calendar(now));
        Moment { now, cutovers, settings_since: now - millis(self.created.elapsed()) }
    }

    pub fn key<'a>(&self, id: &'a str) -> Key<'a> {
        self.store.key(&self.spec.key, id)
    }

    /// Loads and writes those of `jobs` that are due, and reports on each. The ids must be
    /// distinct. `witnesses` are other ids known to exist, to ask about if some of these vanish.
    /// Dropping the future releases its locks.
    pub async fn refresh(
        &self,
        jobs: &[Job<'_>],
        loader: &impl Loader,
        demand: Demand,
        witnesses: &[&str],
    ) -> Vec<Report> {
        let keys: Vec<Key<'_>> = jobs.iter().map(|job| self.key(job.id)).collect();
        let mut reports: Vec<Report> = vec![Outcome::NotDue.into(); jobs.len()];
        let lease = self.store.lease(&self.spec);
        let work = async {
            let claims = self.claim(&lease, jobs, &keys, demand, &mut reports).await;
            let loaded = self.load(&lease, claims, loader, demand, witnesses, &mut reports).await;
            loader.done();
            let (load, answers) = loaded?;
            self.commit(&lease, &load, answers, &mut reports).await;
            Some(load.began)
        };
        let began = lease.renewing(work).await;
        lease.release().await;

        // A key that was not written is looked at again, which also tops it up if it is late.
        let unwritten =
            |report: &Report| matches!(report.outcome, Outcome::Changed | Outcome::LockLost | Outcome::Failed(_));
        let again: Vec<usize> = (0..jobs.len()).filter(|&i| unwritten(&reports[i])).collect();
        let again_keys: Vec<&Key<'_>> = again.iter().map(|&i| &keys[i]).collect();
        let mut inspections = self.inspect(&again_keys).await;
        let adjusted = self.adjust_ttls(&again_keys, &mut inspections).await;
        for ((index, inspection), seen) in again.into_iter().zip(inspections).zip(adjusted) {
            let report = &mut reports[index];
            report.status = seen.status;
            // A Cluster client may send a commit twice, and the second is refused for what the first did.
            let ours = inspection
                .ok()
                .and_then(|Inspection { verdict, .. }| verdict.ours.filter(|_| verdict.status.untouched));
            if let Some(record) = ours.filter(|record| Some(record.loaded_at) == began)
                && !matches!(report.outcome, Outcome::Failed(_))
            {
                report.outcome = Outcome::of_writing(record.held);
            }
        }
        reports
    }
}
