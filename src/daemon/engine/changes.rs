//! The keys that Redis has reported as changed, until their group's engine looks at them.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Engine, table::Phase, work::Event};
use crate::model::Millis;

/// The least time between two follow-ups. An app that deletes a key on every request must not
/// cause a load on every request.
const SPACING: Millis = 100;
/// How long reports gather before a follow-up. It also gives the app time to commit after its `DEL`.
const GATHER: Millis = 20;
/// Keys in one follow-up.
const MOST_KEYS: usize = 2000;

#[derive(Default)]
pub struct Changes {
    /// For each id, whether it was reported more than once.
    ids: Mutex<HashMap<String, bool>>,
    pub(super) news: Notify,
}

impl Changes {
    pub fn push(&self, id: &str) {
        let mut ids = self.ids.lock();
        if ids.is_empty() {
            self.wake();
        }
        ids.entry(id.to_owned()).and_modify(|again| *again = true).or_default();
    }

    /// Makes the engine plan its next steps again.
    pub fn wake(&self) {
        self.news.notify_one();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FollowUp {
    /// The last one ended at this instant.
    Idle(Millis),
    Planned(Millis),
    /// With `more`, it could not take every key.
    Running {
        more: bool,
    },
}

impl Engine {
    /// Starts a follow-up if it is time for one, and otherwise says when that will be.
    pub(super) fn follow_changes(&mut self, now: Millis) -> Option<Millis> {
        // The report of our own write may have been lost in a gap, and the app's next would pass for it.
        let heard_since = self.shared.pace.heard_since();
        if std::mem::replace(&mut self.heard_since, heard_since) != heard_since {
            self.table.rows.iter_mut().for_each(|row| row.echo = false);
        }
        match self.follow_up {
            FollowUp::Idle(since) if !self.changes.ids.lock().is_empty() => {
                self.follow_up = FollowUp::Planned((now + GATHER).max(since + SPACING));
            }
            FollowUp::Planned(at) if at <= now => self.start_follow_up(),
            _ => {}
        }
        if let FollowUp::Planned(at) = self.follow_up { Some(at) } else { None }
    }

    pub(super) fn end_follow_up(&mut self) {
        let now = self.refresher.store().now();
        let more = self.follow_up == FollowUp::Running { more: true };
        self.follow_up = if more { FollowUp::Planned(now) } else { FollowUp::Idle(now) };
    }

    fn start_follow_up(&mut self) {
        let (most, mut echoes, mut others) = (self.within_bytes(MOST_KEYS), Vec::new(), Vec::new());
        let (table, mut ids) = (&mut self.table, self.changes.ids.lock());
        let taken = ids.extract_if(|id, again| {
            let Some(row) = table.row_of(id).map(|index| &mut table.rows[index as usize]) else { return true };
            // A look from before the end of a refresh is ignored, so the key must wait for that.
            if row.phase == Phase::InFlight {
                return false;
            }
            // So is one from before the change, which could land after this one.
            row.version = row.version.wrapping_add(1);
            if std::mem::take(&mut row.echo) && !*again { &mut echoes } else { &mut others }.push(*row);
            true
        });
        self.follow_up = FollowUp::Running { more: taken.take(most).count() == most };
        if ids.is_empty() {
            ids.shrink_to_fit();
        }
        drop(ids);

        self.shared.pace.charge_reads(others.len(), self.refresher.value_size());
        let (mut batch, others, refresher) = (self.batch(&echoes), self.batch(&others), self.refresher.clone());
        self.tasks.spawn(async move {
            // Our own write needs no reading, but Redis may have merged its report with that of a delete.
            batch.keep_missing(&refresher).await;
            batch.members.extend(others.members);
            let reports = batch.inspect_and_adjust(&refresher).await;
            Event::FollowedUp(batch, reports)
        });
    }
}
