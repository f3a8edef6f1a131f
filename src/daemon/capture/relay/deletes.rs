//! The app's deletes of a key under load, which must reach the real key.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::state::{OwedDelete, Relay};
use crate::daemon::capture::{links::Hangup, load::Touch, outcome::CaptureError, resp::Request, rewrite::Change};

/// Apps clear a list before they build it again. A delete that is followed by a write within this time is that.
const REBUILD: Duration = Duration::from_millis(50);

impl Relay {
    /// Sees to it that a delete reaches the real key, unless the app goes on to build the key again. Gives the number
    /// of keys that it deleted at once, and that Redis has not counted yet.
    pub(super) async fn pass_on_deletes(
        &mut self,
        changes: Vec<Change>,
        command: &'static str,
        more_follow: bool,
    ) -> Result<i64, Hangup> {
        let mut removed = 0;
        for Change { touch, existed, deleted } in changes {
            if touch.load.exists() {
                self.owed.retain(|owed| !Arc::ptr_eq(&owed.touch.load, &touch.load));
            } else if deleted && (more_follow || touch.load.was_missed_by(self.id)) {
                self.owed.push(OwedDelete { touch, command, due: Instant::now() + REBUILD });
            } else if deleted {
                removed += i64::from(self.delete(touch, command).await? && !existed);
            }
        }
        Ok(removed)
    }

    async fn delete(&mut self, mut touch: Touch, command: &str) -> Result<bool, Hangup> {
        touch.lost = true;
        let slot = self.port.upstream.store.cluster_slot(&touch.load.key);
        let reply = self.ask(slot, Request::of(&[command.as_bytes(), &touch.load.key])).await?;
        touch.lost = false;
        if reply.is_error() {
            touch.load.fail(CaptureError::Deleted);
        }
        Ok(reply.as_integer() == Some(1))
    }

    pub fn next_delete(&self) -> Option<Instant> {
        self.owed.first().map(|owed| owed.due)
    }

    /// Sends the deletes that are due by `now`, or all.
    pub async fn send_deletes(&mut self, now: Option<Instant>) -> Result<(), Hangup> {
        while self.next_delete().is_some_and(|due| now.is_none_or(|now| due <= now)) {
            let OwedDelete { touch, command, .. } = self.owed.remove(0);
            self.delete(touch, command).await?;
        }
        Ok(())
    }
}

/// The command for a real key's delete. The app's user may have the right to only the one that it uses.
pub(super) fn delete_like(request: &Request) -> &'static str {
    if request.name == "UNLINK" { "UNLINK" } else { "DEL" }
}
