//! How long a key waits after an attempt that came to nothing.

use super::row::{Reason, Row};
use crate::{
    model::{Millis, Timing},
    policy::backoff,
    refresh::Outcome,
};

/// Counts the attempt against `row`. `None` if there is nothing to try again. `random` is from 0 to 1.
pub(super) fn delay(row: &mut Row, outcome: &Outcome, timing: &Timing, random: f64) -> Option<Millis> {
    let longest = (timing.refresh_ahead / 2).clamp(250, 10_000);
    let again = |count: &mut u8, first, cap| {
        *count = count.saturating_add(1);
        Some(backoff((*count).into(), first, cap, random))
    };
    match outcome {
        Outcome::Deferred => Some(0),
        Outcome::Failed(_) | Outcome::MassDeletion(_) => again(&mut row.failures, 250, longest),
        // The service waits for Redis, and a command must end.
        Outcome::Unreachable(_) if row.has(Reason::Warm) => again(&mut row.failures, 500, 1000),
        Outcome::Unreachable(_) => again(&mut row.tries, 100, 1000),
        Outcome::Busy | Outcome::AppLocked | Outcome::Paused => again(&mut row.tries, 30, 200),
        Outcome::Changed | Outcome::LockLost => {
            // These cost a load each, so they count for more.
            row.tries = row.tries.saturating_add(if row.tries > 4 { 20 } else { 0 });
            again(&mut row.tries, 20, longest.min(2000))
        }
        Outcome::NotDue
        | Outcome::Written
        | Outcome::NotFound
        | Outcome::Unmarked
        | Outcome::Withheld
        | Outcome::Extended => None,
    }
}

/// Putting an evicted key straight back would only evict another.
pub(super) fn after_eviction(row: &Row, random: f64) -> Millis {
    backoff(row.losses.into(), 1000, 15_000, random)
}
