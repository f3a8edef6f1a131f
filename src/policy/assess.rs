//! What a key needs, from what Redis holds.

use super::{Moment, due_before, full_life, jittered, last_moment, record_life};
use crate::{
    format::{self, Foreign},
    model::{Content, Expiry, GroupSpec, Held, Millis, Mode, NEVER, Observed, Record, State, digest, has_rows},
};

/// A key's state, and when that will change if nobody touches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyStatus {
    pub state: State,
    pub due_at: Millis,
    pub fresh_until: Millis,
    /// When Redis drops the key; 0 if there is none.
    pub expires_at: Millis,
    /// When a load counts as late, and the key needs a top-up.
    pub late_at: Millis,
    /// A fill that is still to be loaded again.
    pub unconfirmed: bool,
    /// The key is exactly as we left it.
    pub untouched: bool,
    /// The id is known to have existed.
    pub found: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assessment {
    pub status: KeyStatus,
    /// The key's record, if the key holds what we last put there.
    pub ours: Option<Record>,
    pub foreign: Option<Foreign>,
    /// A record to store, so that every replica agrees on when a value was first seen.
    pub note: Option<Record>,
    /// A new Redis expiry.
    pub expire_at: Option<Millis>,
}

/// Decides what a key needs. `random`, from 0 to 1, is the jitter of an extension.
pub fn assess(spec: &GroupSpec, seen: &Observed, moment: &Moment, random: f64) -> Assessment {
    let bytes = seen.content.bytes();
    let print = if matches!(seen.content, Content::OtherType(_)) { 1 } else { digest(bytes) };
    let describing = seen.record.filter(|record| record.digest == print);
    let record = describing.or(seen.record.filter(|record| record.keep_until > moment.now));
    // A value can outlast its record in a long outage, and would then pass for new.
    let life = record_life(&spec.timing);
    let prolonged = describing
        .filter(|record| seen.content != Content::Absent && record.keep_until < moment.now + life / 2)
        .map(|record| Record { keep_until: moment.now + life, ..record });
    let mut verdict = Assessment {
        status: KeyStatus {
            state: State::Missing,
            due_at: 0,
            fresh_until: 0,
            expires_at: seen.expiry.at,
            late_at: NEVER,
            unconfirmed: false,
            untouched: false,
            found: record.is_some_and(|record| record.found),
        },
        ours: None,
        foreign: None,
        note: None,
        expire_at: None,
    };
    let first_note = Record {
        keep_until: moment.now + life,
        loaded_at: moment.now,
        due_at: NEVER,
        fresh_until: NEVER,
        expires_at: seen.expiry.at,
        digest: print,
        settings: spec.fingerprint,
        held: Held::Theirs,
        found: false,
        unconfirmed: false,
    };
    if spec.mode == Mode::Extend {
        let first_seen = describing.filter(|record| last_moment(&spec.timing, record) >= moment.now);
        // An absence is noted too, so that the same bytes count as new when they come back.
        let worth_noting = spec.timing.max_stale != NEVER && (record.is_some() || seen.content != Content::Absent);
        verdict.note = (first_seen.is_none() && worth_noting).then_some(first_note);
        extend(spec, seen, &first_seen.unwrap_or(first_note), moment.now, random, &mut verdict);
        return verdict;
    }

    // A counter can pass through a number that we once wrote.
    let counter =
        bytes.is_some_and(|bytes| format::is_counter(spec, bytes) && spec.null_value.as_deref() != Some(bytes));
    if let Some(record) = describing.filter(|record| record.held != Held::Theirs && !counter) {
        (verdict.ours, verdict.note) = (Some(record), prolonged);
        verdict.status = status_of_ours(spec, &record, seen.expiry, moment);
        if verdict.status.late_at <= moment.now {
            verdict.expire_at = Some(last_moment(&spec.timing, &record));
        }
        return verdict;
    }

    let decoded = match &seen.content {
        Content::Absent => return verdict,
        Content::OtherType(_) => Err(Foreign::OtherType),
        Content::Bytes(bytes) => format::decode(spec, bytes),
    };
    let status = &mut verdict.status;
    match decoded {
        Err(foreign) => {
            (status.state, status.due_at, status.found) = (State::Foreign, NEVER, false);
            verdict.foreign = Some(foreign);
        }
        Ok(decoded) => {
            status.found = has_rows(decoded.data);
            let life = if decoded.data.is_some() { spec.timing.ttl } else { spec.timing.null_ttl };
            let first_seen = describing.map_or(moment.now, |record| record.loaded_at);
            // Their value is past a cutover only if it replaced one that was.
            let behind = record.map_or(0, |record| record.loaded_at) < moment.cutovers.last;
            let cutover = if behind { moment.cutovers.last } else { moment.cutovers.next };
            let end = (first_seen + life).min(decoded.expire_at).min(seen.expiry.at);
            status.fresh_until = end.min(cutover);
            status.due_at = due_before(end, spec.timing.ahead_of(life)).min(cutover);
            status.state = match decoded.data.is_some() {
                _ if status.fresh_until <= moment.now => State::Stale,
                true => State::Fresh,
                false => State::NotFound,
            };
            verdict.note = (describing.is_none() && !behind).then_some(first_note).or(prolonged);
        }
    }
    verdict
}

/// The status of a key that holds what `record` says we put there.
pub fn status_of_ours(spec: &GroupSpec, record: &Record, expiry: Expiry, moment: &Moment) -> KeyStatus {
    let timing = &spec.timing;
    let ahead = timing.ahead_of(full_life(timing, record.held));
    let other_settings = record.settings != spec.fingerprint && record.settings != 0 && spec.fingerprint != 0;
    let end = match record.loaded_at {
        loaded_at if loaded_at < moment.cutovers.last => moment.cutovers.last,
        loaded_at if loaded_at <= moment.settings_since && other_settings => moment.settings_since.min(moment.now),
        _ => moment.cutovers.next,
    };
    let (mut due_at, mut fresh_until) = (record.due_at.min(end), record.fresh_until.min(end));
    let mut late_at = NEVER;
    if matches!(record.held, Held::Value | Held::NullMarker) {
        let limit = last_moment(timing, record);
        if expiry.at + expiry.slack < record.expires_at && !expiry.may_be(limit) {
            // Somebody cut its life short, so it is never topped up. An app that does this on
            // every read must not cause a load on every read.
            let calm = (record.loaded_at + timing.confirm_after).min(record.loaded_at.midpoint(expiry.at));
            due_at = due_at.min(due_before(expiry.at, ahead).max(calm));
            fresh_until = fresh_until.min(expiry.at);
        } else if !expiry.may_be(limit) {
            late_at = record.expires_at.min(limit) - ahead / 2;
        }
    }
    let state = match (record.held, moment.now < fresh_until) {
        (Held::Withheld, _) => State::Foreign,
        (Held::Value | Held::Theirs, true) => State::Fresh,
        (Held::NullMarker | Held::Absence, true) => State::NotFound,
        (Held::Absence, false) => State::Missing,
        (_, false) => State::Stale,
    };
    KeyStatus {
        state,
        due_at,
        fresh_until,
        expires_at: expiry.at,
        late_at,
        unconfirmed: record.unconfirmed,
        untouched: expiry.may_be(record.expires_at) && !other_settings,
        found: record.found,
    }
}

/// `mode: extend`: reset a TTL that runs low, for as long as the value may live.
fn extend(spec: &GroupSpec, seen: &Observed, first_seen: &Record, now: Millis, random: f64, verdict: &mut Assessment) {
    let (timing, status) = (&spec.timing, &mut verdict.status);
    status.due_at = NEVER;
    if seen.content == Content::Absent {
        return;
    }
    let limit = last_moment(timing, first_seen);
    let room = |expiry: Millis| expiry + seen.expiry.slack < limit;
    if room(seen.expiry.at) && seen.expiry.at - timing.refresh_ahead <= now {
        verdict.expire_at = Some((now + jittered(timing, timing.ttl, random)).min(limit));
    }
    if room(status.expires_at) {
        status.due_at = due_before(status.expires_at, timing.refresh_ahead);
    }
    let ages = limit < NEVER && seen.expiry.at < NEVER;
    status.fresh_until = status.expires_at.min(if ages { first_seen.loaded_at + timing.ttl } else { NEVER });
    status.state = if now < status.fresh_until { State::Fresh } else { State::Stale };
}
