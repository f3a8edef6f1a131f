//! One key under load, and what the app has done to it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{commands::Effect, outcome::CaptureError};
use crate::model::duration;

/// A value that may be unfinished counts as whole once the app has left it alone for this long.
const QUIET: Duration = Duration::from_millis(100);

/// Tells the port's connections apart.
pub(super) type ConnectionId = u64;

/// One key whose name is swapped.
pub(super) struct Load {
    pub key: Vec<u8>,
    pub scratch: String,
    /// When the load is over at the latest.
    pub deadline: Instant,
    pub began: Instant,
    pub progress: Mutex<Progress>,
    pub changed: Notify,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The connections that have read the scratch key, and found it absent.
    pub missed_by: HashSet<ConnectionId>,
    /// Commands and deletes that are on their way to Redis.
    pub under_way: usize,
    pub value: Option<Draft>,
    pub deleted: bool,
    pub other_database: Option<i64>,
    pub failure: Option<CaptureError>,
    /// An earlier load's request may still be running.
    pub in_doubt: bool,
}

/// What is known of the scratch key's value.
#[derive(Clone, Copy)]
pub(super) struct Draft {
    /// By the app's TTL. In Redis the scratch key has a short one of ours.
    pub expires: Option<Instant>,
    written_at: Instant,
    last_effect: Effect,
}

impl Progress {
    /// When the outcome stands, unless the app does more before then.
    pub fn settles_at(&self, replied: Instant, patience: Duration, deadline: Instant) -> Instant {
        match self.value {
            _ if self.under_way > 0 => deadline + QUIET,
            _ if self.failure.is_some() => replied,
            None => (replied + patience).min(deadline),
            Some(draft) if self.in_doubt && draft.written_at > replied => draft.written_at + patience,
            Some(draft) if self.in_doubt => draft.written_at.max(replied) + QUIET,
            Some(Draft { last_effect: Effect::Set, .. }) => replied,
            // The TTL is the last thing that an app gives a value.
            Some(Draft { last_effect: Effect::Expire | Effect::Any, expires: Some(_), written_at })
                if written_at <= replied =>
            {
                replied
            }
            Some(draft) => draft.written_at.max(replied) + QUIET,
        }
    }
}

impl Load {
    pub fn is_untouched(&self) -> bool {
        let progress = self.progress.lock();
        progress.missed_by.is_empty() && progress.value.is_none() && progress.under_way == 0
    }

    pub fn exists(&self) -> bool {
        self.progress.lock().value.is_some()
    }

    pub fn was_missed_by(&self, connection: ConnectionId) -> bool {
        self.progress.lock().missed_by.contains(&connection)
    }

    /// When the value expires, by the app's TTL.
    pub fn expires(&self) -> Option<Instant> {
        self.progress.lock().value?.expires
    }

    pub fn fail(&self, failure: CaptureError) {
        self.progress.lock().failure.get_or_insert(failure);
    }

    /// Redis has run a command of the app's. `ttl` is what `PTTL` said after it, unless it only read.
    pub fn note(&self, connection: ConnectionId, effect: Effect, ttl: Option<i64>) {
        let (mut progress, now) = (self.progress.lock(), Instant::now());
        match progress.value {
            None if matches!(effect, Effect::Read | Effect::Any) => _ = progress.missed_by.insert(connection),
            Some(_) if progress.in_doubt && effect != Effect::Expire => {
                progress.failure.get_or_insert(CaptureError::LateWrite);
            }
            _ => {}
        }
        let Some(ttl) = ttl else { return };
        let draft = Draft { expires: (ttl >= 0).then(|| now + duration(ttl)), written_at: now, last_effect: effect };
        progress.deleted |= effect == Effect::Delete || (ttl == -2 && progress.value.is_some());
        progress.value = (ttl != -2).then_some(draft);
    }
}

/// A command on a scratch key that is on its way. The load does not settle while one exists.
pub(super) struct Touch {
    pub load: Arc<Load>,
    /// The load was given up, and the command only needs somewhere harmless to go.
    pub is_late: bool,
    /// It was sent and has had no reply, so what it did is unknown.
    pub lost: bool,
}

impl Drop for Touch {
    fn drop(&mut self) {
        if self.lost {
            self.load.fail(CaptureError::HalfBuilt);
        }
        self.load.progress.lock().under_way -= 1;
        self.load.changed.notify_one();
    }
}
