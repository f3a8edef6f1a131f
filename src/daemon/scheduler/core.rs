//! The scheduler itself: what each event changes, and what is done next.

use std::sync::Arc;

use super::{
    batch::{Batch, Member, Task},
    changes::Changes,
    cutover::FlipLag,
    event::{Action, Event, Listed, Priority, RowChanges},
    failures::{Cause, Failure, Failures},
    pace::Pace,
    pressure::{Evictions, Pressure},
    reason::{Attempt, Reasons, WarmProgress},
    retry,
    row::{Hindrance, Mark, Phase, Reason, Row},
    summary::{Summaries, Summary},
    sweep::{Sweep, Sweeps},
    table::{SortKey, Table},
};
use crate::{
    model::{Excluded, GroupSpec, IdSet, LARGEST_BATCH, Millis, Mode, NEVER, State},
    policy,
    refresh::{Calendar, Job, Outcome, Report},
    store::ValueSize,
};

/// Keys in one batch that needs no origin.
const INSPECTED_AT_ONCE: usize = 2000;
/// A batch frees its place at the origin before it commits. This bounds those that wait for a slower Redis.
const BYTES_IN_FLIGHT: usize = LARGEST_BATCH * 3 / 2;
/// Keys not inspected yet are inspected out of turn once the origin has kept a batch waiting this long.
const STUCK: Millis = 100;
/// A listed key lets requested keys go first only while it has this long left, and most of `refresh_ahead`.
const LEAST_SLACK: Millis = 20_000;
/// A change of the database lets other groups' urgent batches go first only for this long.
const CHANGE_PATIENCE: Millis = 250;

pub struct Settings {
    pub spec: Arc<GroupSpec>,
    pub calendar: Calendar,
    /// `None` outside a Cluster.
    pub sort_key: Option<SortKey>,
    /// How long after each deadline to act, so that replicas do not all claim at once.
    pub stagger: Millis,
    /// These two are shared by all groups of a process.
    pub pace: Arc<Pace>,
    pub evictions: Arc<Evictions>,
    pub seed: u64,
}

pub struct Scheduler {
    settings: Settings,
    random: fastrand::Rng,
    table: Table,
    reasons: Reasons,
    excluded: Excluded,
    work: Work,
    sweeps: Sweeps,
    changes: Changes,
    pressure: Pressure,
    failures: Failures,
    flip_lag: FlipLag,
    summaries: Summaries,
    actions: Vec<Action>,
}

/// What is under way, and what stops more from starting.
#[derive(Default)]
struct Work {
    is_disconnected: bool,
    is_paused: bool,
    /// The permit that has been asked for, and since when.
    asking: Option<(Priority, Millis)>,
    /// Batches that load or extend.
    in_flight: usize,
    keys_in_flight: usize,
    /// Rows to inspect out of turn, and whether some are being inspected.
    to_top_up: Vec<u32>,
    is_topping_up: bool,
    value_size: usize,
}

impl Scheduler {
    pub fn new(settings: Settings, now: Millis) -> Self {
        Self {
            random: fastrand::Rng::with_seed(settings.seed),
            table: Table::new(2 * policy::grain(settings.spec.timing.refresh_ahead)),
            reasons: Reasons::default(),
            excluded: Excluded::default(),
            work: Work { value_size: ValueSize::GUESS, ..Work::default() },
            sweeps: Sweeps::new(settings.pace.clone()),
            changes: Changes::default(),
            pressure: Pressure::new(settings.evictions.clone()),
            failures: Failures::default(),
            flip_lag: FlipLag::default(),
            summaries: Summaries::new(now),
            actions: Vec::new(),
            settings,
        }
    }

    /// How many more requested ids it can take.
    pub fn room_for_requests(&self) -> usize {
        self.reasons.room_for_requests()
    }

    pub fn batches_in_flight(&self) -> usize {
        self.work.in_flight
    }

    pub fn is_paused(&self) -> bool {
        self.work.is_paused
    }

    pub fn warm_progress(&self) -> WarmProgress {
        self.reasons.warm
    }

    pub fn handle(&mut self, event: Event, now: Millis) {
        match event {
            Event::Listed(listed) => self.list(listed, now),
            Event::Excluded(excluded) => self.exclude(excluded),
            Event::Requested(ids) => ids.into_iter().for_each(|(id, since)| self.request(&id, since, now)),
            Event::Warm(ids, since) => {
                (self.reasons.warm_since, self.reasons.warm.unfinished) = (since, ids.len());
                // A forced load needs no reading first, unless the commit finds the key changed.
                self.relist(ids, Reason::Warm, if since > 0 { Mark::Untouched } else { Mark::None });
            }
            Event::Rows(changes) => self.take_row_changes(changes, now),
            Event::Changed(ids) => ids.iter().for_each(|id| self.changes.report(&mut self.table, id)),
            Event::Permit { keys, bytes } => {
                self.work.asking = None;
                self.start_refresh(Task::Load, keys.min(bytes / self.work.value_size.max(1)), now);
            }
            Event::Done { batch, reports, value_size } => {
                self.work.value_size = value_size;
                self.end(&batch, &reports, now);
            }
            Event::Disconnected => {
                self.work.is_disconnected = true;
                self.forget(|_| true);
            }
            Event::Connected => self.work.is_disconnected = false,
            Event::Paused(paused) => self.set_paused(paused),
            Event::OtherSettingsEnded => self.forget(|row| row.mark == Mark::OtherSettings),
        }
    }

    /// What to do now, and when to ask again if no event comes first.
    pub fn poll(&mut self, now: Millis) -> (Vec<Action>, Millis) {
        self.table.promote(now - self.settings.stagger);
        self.reload_after_gap(now);
        self.changes.set_heard_since(&mut self.table, self.settings.pace.heard_since());
        if now >= self.summaries.next_at(&self.table) {
            let summary = self.summarise(now);
            self.actions.push(Action::Publish(Box::new(summary)));
            self.find_keys_to_top_up(now);
        }
        let mut wake = NEVER;
        if !self.work.is_disconnected {
            self.ask_to_refresh(now);
            self.start_top_up();
            wake = self.follow_changes(now).min(self.sweep(now)).min(self.collect_records(now));
        }
        let wake =
            wake.min(self.table.next_deadline() + self.settings.stagger).min(self.summaries.next_at(&self.table));
        let overdue_at = Some(self.changes_overdue_at()).filter(|&at| at > now).unwrap_or(NEVER);
        let wake = wake.min(self.reasons.database.next_reload()).min(overdue_at);
        (std::mem::take(&mut self.actions), wake.max(now + 1))
    }

    pub fn summarise(&mut self, now: Millis) -> Summary {
        let (ttl, cutover) = (self.settings.spec.timing.longest_life(), (self.settings.calendar)(now).last);
        // A cutover from long before the start was not seen.
        let was_seen = cutover > 0 && cutover + ttl > self.summaries.started_at;
        let oldest_change = self.reasons.database.oldest(&self.table.rows);
        Summary {
            oldest_change,
            changes_loaded_through: self.reasons.database.told_at.min(oldest_change.unwrap_or(NEVER) - 1),
            last_gap: self.reasons.database.gap_since,
            paused: self.work.is_paused,
            memory_pressure: self.pressure.assess(&mut self.table.rows, now),
            flip_lag: was_seen.then(|| self.flip_lag.measure(&self.table.rows, cutover, now)),
            failures: self.failures.latest(),
            ..self.summaries.count(&mut self.table, &self.settings.spec, now)
        }
    }

    fn relist(&mut self, ids: Arc<IdSet>, reason: Reason, mark: Mark) {
        let mut new = Row::UNKNOWN;
        new.set(reason, true);
        // What Redis holds for it may be from before the last gap.
        new.set(Reason::Gap, self.reasons.database.gap_since > 0);
        new.mark = mark;
        if !Arc::ptr_eq(&ids, &self.table.ids) {
            self.table.relist(ids, self.settings.sort_key.as_ref(), new);
            self.changes.after_relist(&self.table);
            self.work.to_top_up.clear();
        }
        self.summaries.renew_at_once();
    }

    fn list(&mut self, Listed { ids, leaving }: Listed, now: Millis) {
        self.relist(ids.clone(), Reason::Listed, Mark::None);
        let leaving = leaving.unwrap_or_default();
        let leaves: Vec<bool> = ids.positions_in(&leaving).map(|place| place.is_some()).collect();
        for index in 0..ids.len() {
            let row = &mut self.table.rows[index];
            let leaves = leaves[row.id as usize];
            if row.has(Reason::Listed) == leaves {
                row.set(Reason::Listed, !leaves);
                row.set(Reason::Leaving, leaves);
                self.wake(index as u32, now);
            }
        }
    }

    /// Ends the work on keys that are no longer listed, but were still to be confirmed, or were asked for.
    fn exclude(&mut self, excluded: Excluded) {
        for id in excluded.ids.iter() {
            if let Some(index) = self.table.find(id) {
                self.reasons.abandon(&mut self.table.rows[index as usize], id);
                self.table.finish(index);
            }
        }
        self.excluded = excluded;
    }

    fn may_load(&self, id: &str) -> bool {
        self.excluded.ids.position(id).is_none() && (!self.excluded.is_incomplete || self.table.find(id).is_some())
    }

    fn request(&mut self, id: &str, since: Millis, now: Millis) {
        if !self.may_load(id) {
            return;
        }
        self.reasons.request(id, since);
        let index = self.table.find_or_add(id);
        self.table.rows[index as usize].set(Reason::Requested, true);
        self.wake(index, now);
    }

    fn take_row_changes(&mut self, RowChanges { ids, all_since, told_at }: RowChanges, now: Millis) {
        let database = &mut self.reasons.database;
        database.told_at = database.told_at.max(told_at);
        all_since.into_iter().for_each(|since| database.add_gap(since));
        ids.into_iter().for_each(|(id, since)| self.take_row_change(&id, since, now));
    }

    fn take_row_change(&mut self, id: &str, since: Millis, now: Millis) {
        let known = self.table.find(id);
        let is_listed = known.is_some_and(|index| self.table.rows[index as usize].has(Reason::Listed));
        if self.may_load(id) && self.reasons.database.add(id, is_listed, since) {
            let index = known.unwrap_or_else(|| self.table.find_or_add(id));
            let row = &mut self.table.rows[index as usize];
            let is_queued = row.is_awaited() && row.phase == Phase::Ready;
            row.set(Reason::RowChanged, true);
            if !is_queued {
                self.wake(index, now);
            }
        }
    }

    fn reload_after_gap(&mut self, now: Millis) {
        if !self.reasons.database.begin_reload(now) {
            return;
        }
        self.summaries.outdate();
        for index in 0..self.table.ids.len() {
            let row = &mut self.table.rows[index];
            row.set(Reason::Gap, row.has(Reason::Listed));
            if row.phase == Phase::Waiting && row.is_due_for_gap() {
                self.table.make_ready(index as u32, now);
            }
        }
    }

    /// Makes a key due for a new reason. That does not cut a backoff short.
    fn wake(&mut self, index: u32, now: Millis) {
        if !matches!(self.table.rows[index as usize].phase, Phase::InFlight | Phase::BackingOff) {
            self.table.requeue(index, now);
        }
    }

    fn forget(&mut self, which: impl Fn(&Row) -> bool) {
        for index in 0..self.table.rows.len() {
            if which(&self.table.rows[index]) {
                self.table.forget(index as u32);
                self.summaries.outdate();
            }
        }
    }

    fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.work.is_paused, paused) != paused {
            self.summaries.outdate();
        }
    }

    fn priority(&self, now: Millis) -> Priority {
        let slack = (self.settings.spec.timing.refresh_ahead * 3 / 4).max(LEAST_SLACK);
        if self.table.lapses_before(now + slack) { Priority::Urgent } else { Priority::Normal }
    }

    fn changes_overdue_at(&self) -> Millis {
        match self.work.asking {
            Some((Priority::Normal, since)) if self.reasons.database.has_rows() => since + CHANGE_PATIENCE,
            _ => NEVER,
        }
    }

    fn ask_to_refresh(&mut self, now: Millis) {
        let is_full = self.work.keys_in_flight * self.work.value_size >= BYTES_IN_FLIGHT;
        if self.work.is_paused || is_full || !self.table.any_ready() {
            return;
        }
        if self.settings.spec.mode == Mode::Extend {
            if self.work.in_flight < 2 {
                self.start_refresh(Task::Extend, self.inspected_at_once(), now);
            }
            return;
        }
        let priority = if self.changes_overdue_at() <= now { Priority::Urgent } else { self.priority(now) };
        if self.work.asking.is_none_or(|(asked, _)| priority < asked) {
            self.work.asking = Some((priority, self.work.asking.map_or(now, |(_, since)| since)));
            self.actions.push(Action::AskPermit(priority));
        }
    }

    fn inspected_at_once(&self) -> usize {
        (LARGEST_BATCH / self.work.value_size.max(1)).clamp(1, INSPECTED_AT_ONCE)
    }

    fn start(&mut self, task: Task, rows: impl IntoIterator<Item = (u32, bool)>) {
        let mut batch = Batch::new(task);
        for (index, if_missing) in rows {
            let (row, id) = (&self.table.rows[index as usize], self.table.id(index));
            batch.push(id, Member { row: index, version: row.version, if_missing, job: self.reasons.job(row, id) });
        }
        self.actions.push(Action::Start(batch));
    }

    fn start_refresh(&mut self, task: Task, most: usize, now: Millis) {
        let rows = self.table.take(most.max(1), self.priority(now) == Priority::Urgent);
        if !rows.is_empty() {
            self.work.in_flight += 1;
            self.work.keys_in_flight += rows.len();
            self.start(task, rows.into_iter().map(|index| (index, false)));
        }
    }

    /// The keys that cannot wait for the origin: late ones, and unknown ones that may be late.
    fn find_keys_to_top_up(&mut self, now: Millis) {
        let Work { is_paused, asking, .. } = self.work;
        let is_stuck = is_paused || asking.is_some_and(|(_, since)| now > since + STUCK);
        let is_urgent = |row: &Row| match row.state {
            None => is_stuck && row.has(Reason::Listed),
            Some(_) => row.late_at <= now && !is_paused && row.is_kept() && row.phase != Phase::Done,
        };
        self.work.to_top_up =
            self.table.rows.iter().zip(0..).filter(|(row, _)| is_urgent(row)).map(|(_, index)| index).collect();
    }

    fn start_top_up(&mut self) {
        if !self.work.is_topping_up && !self.work.to_top_up.is_empty() {
            let rest = self.work.to_top_up.len().saturating_sub(self.inspected_at_once());
            let rows = self.work.to_top_up.split_off(rest);
            self.work.is_topping_up = true;
            self.start(Task::TopUp, rows.into_iter().map(|index| (index, false)));
        }
    }

    /// This and the next two start their work if it is time, and return when it next will be.
    fn follow_changes(&mut self, now: Millis) -> Millis {
        if self.changes.next_at(now) <= now {
            let most = self.inspected_at_once();
            let rows = self.changes.begin(&mut self.table, most, now);
            self.settings.pace.charge_reads(rows.iter().filter(|(_, is_ours)| !is_ours).count(), self.work.value_size);
            self.start(Task::FollowUp, rows);
        }
        self.changes.next_at(now)
    }

    fn sweep(&mut self, now: Millis) -> Millis {
        let is_listed = self.table.rows.first().is_some_and(|row| !row.has(Reason::Warm));
        self.sweeps.resize(if is_listed { self.table.ids.len() } else { 0 }, self.table.slots, self.work.value_size);
        for sweep in Sweep::BOTH {
            if self.sweeps.next_at(sweep, now) <= now {
                let is_swept = |row: &Row| row.has(Reason::Listed) && (sweep == Sweep::Slow || row.expires_at > now);
                let rows = self.sweeps.begin(sweep, now).filter(|&index| is_swept(&self.table.rows[index]));
                self.start(
                    Task::Sweep(sweep),
                    rows.map(|index| (index as u32, sweep == Sweep::Quick)).collect::<Vec<_>>(),
                );
            }
        }
        self.sweeps.next_at(Sweep::Quick, now).min(self.sweeps.next_at(Sweep::Slow, now))
    }

    fn collect_records(&mut self, now: Millis) -> Millis {
        if self.reasons.next_collection() <= now {
            let ids = self.reasons.collect_markers(now);
            self.actions.extend((!ids.is_empty()).then_some(Action::CollectRecords(ids)));
        }
        self.reasons.next_collection()
    }

    fn end(&mut self, batch: &Batch, reports: &[Report], now: Millis) {
        let is_refresh = matches!(batch.task, Task::Load | Task::Extend);
        match batch.task {
            Task::Load | Task::Extend => {
                self.work.in_flight -= 1;
                self.work.keys_in_flight -= batch.planned;
            }
            Task::TopUp => self.work.is_topping_up = false,
            Task::FollowUp => self.changes.end(now),
            Task::Sweep(sweep) => {
                let gone = reports.iter().filter(|report| report.status.is_some_and(|status| status.expires_at == 0));
                self.sweeps.end(sweep, sweep == Sweep::Quick && gone.count() > batch.planned / 2);
            }
        }
        // One draw for the batch keeps its keys together.
        let random = self.random.f64();
        for ((id, member), report) in batch.members().zip(reports) {
            let Some(index) = self.table.find_again(id, member.row) else { continue };
            let row = &self.table.rows[index as usize];
            if is_refresh && row.phase == Phase::InFlight {
                self.after_refresh(index, Job { id, ..member.job }, report, now, random);
            } else if !is_refresh && row.version == member.version && row.phase != Phase::Done {
                self.after_inspection(index, id, report, now, random);
            } else {
                continue;
            }
            if let Some(loaded_at) = report.status.and_then(|status| status.loaded_at)
                && let Some(row) = self.table.rows.get(index as usize)
                && let Some(since) = self.reasons.database.undone(row, id, loaded_at)
            {
                self.take_row_change(id, since, now);
            }
        }

        let mut ids = batch.members().map(|(id, _)| id);
        for run in reports.chunk_by(|a, b| a.outcome == b.outcome) {
            let example_id = ids.by_ref().take(run.len()).reduce(|first, _| first).unwrap_or_default();
            if run[0].outcome == Outcome::Paused {
                self.set_paused(true);
            } else if let Some(cause) = Cause::of(&run[0].outcome) {
                self.note_failure(Failure { at: now, cause, count: run.len() as u64, example_id: example_id.into() });
            }
        }
    }

    fn note_failure(&mut self, failure: Failure) {
        if matches!(&failure.cause, Cause::Redis(error) if error.is_out_of_memory()) {
            self.pressure.out_of_memory_at = failure.at;
        }
        self.summaries.outdate();
        if self.failures.add(&failure) {
            self.actions.push(Action::Log(failure));
        }
    }

    fn after_inspection(&mut self, index: u32, id: &str, report: &Report, now: Millis, random: f64) {
        let row = &mut self.table.rows[index as usize];
        let Some(status) = &report.status else {
            if row.state.is_some() {
                self.summaries.outdate();
                self.table.forget(index);
            }
            return;
        };
        let vanished = status.expires_at == 0 && row.expires_at > now && status.state == State::Missing;
        if row.learn(status) {
            self.summaries.outdate();
        }
        row.losses = row.losses.saturating_add(vanished.into());
        match row.phase {
            Phase::InFlight | Phase::Done => {}
            // Only a refresh can tell whether a load is new enough for whoever asked.
            _ if status.due_at > now && (self.reasons.loaded_since(row, id) > 0 || !row.has(Reason::Listed)) => {}
            _ if status.due_at > now => {
                (row.failures, row.tries) = (0, 0);
                self.table.wait(index, Phase::Waiting, status.due_at);
            }
            _ if vanished && self.pressure.holds_back(now) => {
                row.hindrance = Hindrance::Eviction;
                let until = now + retry::after_eviction(row, random);
                self.table.wait(index, Phase::BackingOff, until);
            }
            Phase::BackingOff if !vanished => {}
            _ => self.table.make_ready(index, now),
        }
    }

    fn after_refresh(&mut self, index: u32, job: Job<'_>, report: &Report, now: Millis, random: f64) {
        let (row, timing) = (&mut self.table.rows[index as usize], &self.settings.spec.timing);
        self.summaries.outdate();
        (row.version, row.mark) = (row.version.wrapping_add(1), row.foreign().map_or(Mark::None, Mark::Foreign));
        row.hindrance = match (&report.outcome, row.hindrance) {
            // Replicas take turns at meeting the app's lock.
            (Outcome::AppLocked, _) | (Outcome::Busy, Hindrance::AppLock) => Hindrance::AppLock,
            _ => Hindrance::None,
        };
        if let Some(status) = &report.status {
            row.learn(status);
            if !row.is_kept() && status.untouched && !status.found {
                self.reasons.note_marker(job.id, now + policy::unlisted_marker_life(timing));
            }
        }
        let wrote = matches!(report.outcome, Outcome::Written | Outcome::NotFound | Outcome::Extended);
        self.changes.after_refresh(row, wrote && row.expires_at > 0);

        let due_at = report.status.map_or(now, |status| status.due_at);
        // What the key holds now may be fine by its own measure, and still not what was asked for.
        let is_wanted_now = due_at <= now || job.loaded_since > 0 || report.outcome == Outcome::Deferred;
        let delay = retry::delay(row, &report.outcome, timing, random).filter(|_| is_wanted_now);
        if delay.is_none() {
            (row.failures, row.tries) = (0, 0);
        }
        let succeeded = delay.is_none() && (due_at > now || report.outcome == Outcome::Unmarked);
        if !self.reasons.settle(row, &Attempt { job, report, succeeded }, now) {
            row.state = row.state.map(|_| row.state_at(now));
            return self.table.finish(index);
        }
        match delay {
            Some(delay) => self.table.wait(index, Phase::BackingOff, now + delay),
            None if row.is_awaited() || row.is_due_for_gap() => self.table.make_ready(index, now),
            None => self.table.wait(index, Phase::Waiting, due_at),
        }
    }
}
