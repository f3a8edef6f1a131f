//! The tasks that an engine starts, and what they bring back.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinError;

use super::{Engine, sweep::Sweep, table::Row};
use crate::{
    daemon::origin::Permit,
    model::{IdSet, Millis},
    refresh::{Job, Refresher, Report},
    store::Key,
};

/// About the most bytes of values in one batch.
const BATCH_BYTES: usize = 16 << 20;
/// Keys in one batch that needs no origin.
const SURVEY_SIZE: usize = 1000;
const RESUME_CHECK: Duration = Duration::from_millis(250);

/// Keys by their place in a list, each with its row's version.
pub(super) struct Batch {
    pub ids: Arc<IdSet>,
    pub members: Vec<(u32, u8)>,
}

pub(super) enum Event {
    Admitted(Permit),
    Refreshed(Batch, Vec<Report>),
    Surveyed(Batch, Vec<Report>),
    FollowedUp(Batch, Vec<Report>),
    Swept { sweep: Sweep, batch: Batch, reports: Vec<Report>, hurry: bool, paused: bool },
    Resumed,
}

impl Batch {
    fn keys(&self, refresher: &Refresher) -> Vec<Key<'_>> {
        self.members.iter().map(|&(id, _)| refresher.key(self.ids.get(id as usize))).collect()
    }

    /// Drops the keys that exist, and returns how many surely do not.
    pub async fn keep_missing(&mut self, refresher: &Refresher) -> usize {
        let there = refresher.store().exist(&self.keys(refresher)).await;
        let mut each = there.iter();
        self.members.retain(|_| each.next() != Some(&Ok(true)));
        there.iter().filter(|there| **there == Ok(false)).count()
    }

    pub async fn inspect_and_adjust(&self, refresher: &Refresher) -> Vec<Report> {
        refresher.inspect_and_adjust(&self.keys(refresher).iter().collect::<Vec<_>>()).await
    }
}

impl Engine {
    pub(super) fn batch<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> Batch {
        Batch { ids: self.table.ids.clone(), members: rows.into_iter().map(|row| (row.id, row.version)).collect() }
    }

    pub(super) fn within_bytes(&self, keys: usize) -> usize {
        keys.min(BATCH_BYTES / self.refresher.value_size().max(1)).max(1)
    }

    pub(super) fn handle(&mut self, event: Result<Event, JoinError>) {
        match event {
            Ok(Event::Admitted(permit)) => {
                self.admitting = None;
                self.start_refresh(permit);
            }
            Ok(Event::Refreshed(batch, reports)) => {
                self.in_flight -= 1;
                self.absorb(&batch, &reports, true);
            }
            Ok(Event::Surveyed(batch, reports)) => {
                self.surveying = false;
                self.absorb(&batch, &reports, false);
            }
            Ok(Event::FollowedUp(batch, reports)) => {
                self.end_follow_up();
                self.absorb(&batch, &reports, false);
            }
            Ok(Event::Swept { sweep, batch, reports, hurry, paused }) => {
                self.sweeps.end(sweep, hurry);
                self.absorb(&batch, &reports, false);
                if paused {
                    self.set_paused(true);
                }
            }
            Ok(Event::Resumed) => self.set_paused(false),
            // Its keys would stay in flight for ever, so the fault must not pass quietly.
            Err(error) => {
                if let Ok(panic) = error.try_into_panic() {
                    std::panic::resume_unwind(panic);
                }
            }
        }
    }

    /// Asks the origin for leave, or in `mode: extend` gets straight to work.
    pub(super) fn start_batch(&mut self, now: Millis) {
        if self.paused || !self.table.any_ready() {
            return;
        }
        match self.loader.clone() {
            Some(loader) if self.admitting.is_none() => {
                self.admitting = Some(now);
                self.tasks.spawn(async { Event::Admitted(loader.admit().await) });
            }
            None if self.in_flight < 2 => {
                let rows = self.table.take(self.within_bytes(SURVEY_SIZE));
                let (batch, refresher) = (self.batch(&rows), self.refresher.clone());
                self.in_flight += 1;
                self.tasks.spawn(async move {
                    let reports = batch.inspect_and_adjust(&refresher).await;
                    Event::Refreshed(batch, reports)
                });
            }
            _ => {}
        }
    }

    fn start_refresh(&mut self, permit: Permit) {
        let rows = self.table.take(self.within_bytes(permit.capacity));
        if rows.is_empty() {
            return;
        }
        let (batch, refresher, demand) = (self.batch(&rows), self.refresher.clone(), self.demand);
        let witnesses = self.census.witnesses.clone();
        let since: Vec<Millis> =
            rows.iter().map(|row| self.requested.get(self.table.id(row)).copied().unwrap_or(0)).collect();
        self.in_flight += 1;
        self.tasks.spawn(async move {
            let id = |id: u32| batch.ids.get(id as usize);
            let job = |(row, loaded_since): (&Row, _)| Job { id: id(row.id), untouched: row.untouched, loaded_since };
            let jobs: Vec<Job<'_>> = rows.iter().zip(since).map(job).collect();
            let witnesses: Vec<&str> = witnesses.into_iter().map(id).collect();
            let reports = refresher.refresh(&jobs, &permit, demand, &witnesses).await;
            Event::Refreshed(batch, reports)
        });
    }

    /// Looks at the keys that cannot wait for the origin.
    pub(super) fn start_survey(&mut self) {
        if self.surveying || self.census.urgent.is_empty() {
            return;
        }
        let rest = self.census.urgent.len().saturating_sub(self.within_bytes(SURVEY_SIZE));
        let urgent = self.census.urgent.split_off(rest);
        let batch = self.batch(urgent.iter().map(|&index| &self.table.rows[index as usize]));
        let refresher = self.refresher.clone();
        self.surveying = true;
        self.tasks.spawn(async move {
            let reports = batch.inspect_and_adjust(&refresher).await;
            Event::Surveyed(batch, reports)
        });
    }

    pub(super) fn await_resume(&mut self) {
        let refresher = self.refresher.clone();
        self.tasks.spawn(async move {
            loop {
                tokio::time::sleep(RESUME_CHECK).await;
                if refresher.store().is_paused(&refresher.spec().key).await == Ok(false) {
                    return Event::Resumed;
                }
            }
        });
    }

    pub(super) fn start_sweep(&mut self, sweep: Sweep, now: Millis) {
        let rows = &self.table.rows[self.sweeps.begin(sweep, self.table.rows.len(), now)];
        let mut batch = self.batch(rows.iter().filter(|row| sweep == Sweep::Slow || row.expires_at > now));
        let refresher = self.refresher.clone();
        self.tasks.spawn(async move {
            let (mut hurry, mut paused) = (false, false);
            if sweep == Sweep::Quick {
                let half = batch.members.len() / 2;
                hurry = batch.keep_missing(&refresher).await > half;
            } else {
                paused = refresher.store().is_paused(&refresher.spec().key).await == Ok(true);
            }
            let reports = batch.inspect_and_adjust(&refresher).await;
            Event::Swept { sweep, batch, reports, hurry, paused }
        });
    }
}
