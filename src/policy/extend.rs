//! `mode: extend`: reset a TTL that runs low, for as long as the value may live.

use super::{
    status::{Assessment, KeyStatus},
    timing::{due_before, jittered, last_moment},
};
use crate::{
    format,
    model::{Content, GroupSpec, NEVER, Observed, Record, State},
};

/// `seen_now` is the record of a value that is seen for the first time.
pub(super) fn assess(spec: &GroupSpec, seen: &Observed, seen_now: Record, random: f64) -> Assessment {
    let (timing, now) = (&spec.timing, seen_now.loaded_at);
    let mut assessment = Assessment::of(KeyStatus { due_at: NEVER, expires_at: seen.expiry.at, ..KeyStatus::MISSING });
    let first_seen = seen.record.filter(|record| record.digest == seen_now.digest && last_moment(spec, record) >= now);
    // An absence is noted too, so that the same bytes count as new when they come back.
    let was_there = seen.record.is_some_and(|record| record.digest == seen_now.digest || record.keep_until > now);
    let worth_noting = timing.max_stale != NEVER && (was_there || seen.content != Content::Absent);
    assessment.note = (first_seen.is_none() && worth_noting).then_some(seen_now);
    if seen.content == Content::Absent {
        return assessment;
    }

    let (first_seen, status) = (first_seen.unwrap_or(seen_now), &mut assessment.status);
    let limit = last_moment(spec, &first_seen);
    if seen.expiry.at + seen.expiry.slack < limit {
        status.due_at = due_before(seen.expiry.at, timing.refresh_ahead);
        if seen.expiry.at - timing.refresh_ahead <= now {
            assessment.expire_at = Some((now + jittered(timing, timing.ttl, random)).min(limit));
        }
    }
    let ages = limit < NEVER && seen.expiry.at < NEVER;
    status.fresh_until = seen.expiry.at.min(if ages { first_seen.loaded_at + timing.ttl } else { NEVER });
    if let Some(inner) = seen.content.bytes().and_then(format::inner_expiry).filter(|&inner| inner < status.fresh_until)
    {
        (status.fresh_until, status.expires_inside) = (inner, true);
    }
    status.state = if now < status.fresh_until { State::Fresh } else { State::Stale };
    assessment
}
