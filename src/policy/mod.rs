//! When a key is due and what to write. Pure: the time and the randomness are passed in.

mod assess;
mod plan;
#[cfg(test)]
mod tests;

pub use assess::{Assessment, KeyStatus, assess, status_of_ours};
pub use plan::{Load, Plan, in_whole_seconds, plan};

use crate::model::{Cutovers, GroupSpec, Held, Millis, NEVER, Record, Timing};

/// The moment of a decision.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now: Millis,
    pub cutovers: Cutovers,
    /// When this process took up the group's settings. Only a value loaded before then is
    /// outdated by them, so replicas that disagree during a rollout do not undo each other.
    pub settings_since: Millis,
}

/// The batch size from which a share of vanished ids means something.
pub const VANISHING_SAMPLE: usize = 20;

/// Whether so many ids have vanished at once that the origin is more likely broken than right.
pub fn too_many_vanished(spec: &GroupSpec, vanished: usize, formerly_found: usize) -> bool {
    formerly_found >= VANISHING_SAMPLE && vanished as f64 > spec.max_not_found * formerly_found as f64
}

/// The wait before another try: `first`, doubled for each failure after the first, up to `cap`,
/// and then shortened by up to a half. `random` is from 0 to 1.
pub fn backoff(failures: u32, first: Millis, cap: Millis, random: f64) -> Millis {
    let full = first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(cap);
    full - (full as f64 * random / 2.0) as Millis
}

/// The latest that a value of ours may live, however its loads go and whoever extends it.
pub fn last_moment(timing: &Timing, record: &Record) -> Millis {
    let stale = if record.held == Held::NullMarker { timing.null_stale } else { timing.max_stale };
    (record.loaded_at + full_life(timing, record.held) + stale).min(NEVER)
}

/// How long a record outlives the value that it describes.
pub fn record_life(timing: &Timing) -> Millis {
    const DAY: Millis = 86_400_000;
    const MARGIN: Millis = 600_000;
    let stale = if timing.max_stale == NEVER { DAY } else { timing.max_stale };
    timing.ttl.max(timing.null_ttl) + stale + MARGIN
}

fn full_life(timing: &Timing, held: Held) -> Millis {
    match held {
        Held::NullMarker | Held::Absence => timing.null_ttl,
        Held::Value | Held::Theirs | Held::Withheld => timing.ttl,
    }
}

pub fn jittered(timing: &Timing, life: Millis, random: f64) -> Millis {
    life - (life as f64 * timing.jitter * random) as Millis
}

/// The step that deadlines are rounded up to, so that keys due at about the same time share a
/// batch, and do so on every replica.
pub fn grain(ahead: Millis) -> Millis {
    (ahead / 8).clamp(1, 5000)
}

fn round_up(instant: Millis, step: Millis) -> Millis {
    ((instant + step - 1) / step * step).min(NEVER)
}

/// When something that ends at `end` has less than `ahead` left.
fn due_before(end: Millis, ahead: Millis) -> Millis {
    if end >= NEVER { NEVER } else { round_up((end - ahead).max(0), grain(ahead)) }
}
