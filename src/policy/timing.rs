//! How long values and records live, and how deadlines are rounded.

use crate::model::{Format, GroupSpec, Held, Millis, NEVER, Record, Timing};

/// The wait before another try: `first`, doubled for each failure after the first, up to `cap`,
/// and then shortened by up to a half. `random` is from 0 to 1.
pub fn backoff(failures: u32, first: Millis, cap: Millis, random: f64) -> Millis {
    let full = first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(cap);
    full - (full as f64 * random / 2.0) as Millis
}

/// How long a value counts as fresh, before jitter.
pub(super) fn life(spec: &GroupSpec, record: &Record) -> Millis {
    match record.held {
        Held::NullMarker | Held::Absence => spec.timing.null_ttl,
        _ if is_short_lived(&spec.timing, record) => spec.timing.null_ttl.min(spec.timing.ttl),
        _ if spec.format == Format::App && (1..NEVER).contains(&record.expires_at) => {
            spec.timing.within_ttl(record.expires_at - record.loaded_at)
        }
        Held::Value | Held::Theirs | Held::Withheld => spec.timing.ttl,
    }
}

/// The latest that a value of ours may live, however its loads go and whoever extends it.
pub fn last_moment(spec: &GroupSpec, record: &Record) -> Millis {
    let (timing, life) = (&spec.timing, life(spec, record));
    // By default a plain value may be stale for as long as it was fresh.
    let stale = if spec.format == Format::App && timing.max_stale == timing.ttl { life } else { timing.max_stale };
    (record.loaded_at + life + stale).min(if is_short_lived(timing, record) { record.keep_until } else { NEVER })
}

/// How long "no such id" and its record live for an id that is not listed. Anyone can make such ids up.
pub fn unlisted_marker_life(timing: &Timing) -> Millis {
    timing.null_ttl + timing.max_stale.min(timing.null_ttl)
}

pub(super) fn is_short_lived(timing: &Timing, record: &Record) -> bool {
    !record.found
        && !matches!(record.held, Held::Theirs | Held::Withheld)
        && record.keep_until <= record.loaded_at + unlisted_marker_life(timing)
}

/// How long a record outlives the value that it describes.
pub fn record_life(timing: &Timing) -> Millis {
    const DAY: Millis = 86_400_000;
    const MARGIN: Millis = 600_000;
    let stale = if timing.max_stale == NEVER { DAY } else { timing.max_stale };
    timing.ttl.max(timing.null_ttl) + stale + MARGIN
}

pub fn jittered(timing: &Timing, life: Millis, random: f64) -> Millis {
    life - (life as f64 * timing.jitter * random) as Millis
}

/// The step that deadlines are rounded up to, so that keys due at about the same time share a
/// batch, and do so on every replica.
pub fn grain(ahead: Millis) -> Millis {
    (ahead / 8).clamp(1, 5000)
}

pub(super) fn round_up(instant: Millis, step: Millis) -> Millis {
    ((instant + step - 1) / step * step).min(NEVER)
}

/// When something that ends at `end` has less than `ahead` left.
pub(super) fn due_before(end: Millis, ahead: Millis) -> Millis {
    if end >= NEVER { NEVER } else { round_up((end - ahead).max(0), grain(ahead)) }
}
