//! What to write, from what the origin said.

use super::{
    status::Assessment,
    timing::{due_before, grain, jittered, last_moment, record_life, round_up, unlisted_marker_life},
};
use crate::{
    format::{self, SPRING_NULL},
    model::{
        AppEncoding, Content, Cutovers, Encoding, Format, GroupSpec, Held, Millis, NEVER, Record, TimeFormat, Value,
        digest, has_rows,
    },
};

/// For about this long after the app's delete or a cutover, the origin may still give the old row:
/// a transaction commits late, or a database replica lags.
const SETTLING: Millis = 120_000;
/// A time inside a new value that leaves it less than this is not its expiry.
const SHORTEST_INNER_LIFE: Millis = 100;

/// One request to an origin.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub began: Millis,
    pub ended: Millis,
    /// Around `began`, so that a load that straddles a cutover counts as before it.
    pub cutovers: Cutovers,
    /// Foreign values are to be overwritten.
    pub takeover: bool,
    /// What most of the group's keys hold, if that is not what was loaded.
    pub expected: Option<Encoding>,
}

/// What was loaded for one id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    /// `None` if there is no such id.
    pub value: Option<Value>,
    /// The TTL that the app gave a value that it built.
    pub ttl: Option<Millis>,
}

/// The key as it was before the load.
#[derive(Clone, Copy, Debug)]
pub struct Before<'a> {
    pub content: &'a Content,
    pub assessment: &'a Assessment,
    pub listed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What the key is to hold; `None` is no key. Under [`Held::Withheld`] it stays as it is.
    pub value: Option<Value>,
    pub record: Record,
}

/// Plans the write of `data`. `random`, from 0 to 1, is the jitter. `None` means that the load took
/// longer than the value may live.
pub fn plan(spec: &GroupSpec, data: Data, before: Before<'_>, load: &Load, random: f64) -> Option<Plan> {
    let timing = &spec.timing;
    // Spring would only ask its database and put its marker back.
    let keeps_marker =
        spec.null_value.is_none() && spec.format != Format::Envelope && before.content.bytes() == Some(SPRING_NULL);
    let refusal = refusal(spec, data.value.as_ref(), before, load);
    let held = match &data.value {
        _ if refusal.is_some() => Held::Withheld,
        Some(_) => Held::Value,
        None if spec.format == Format::Envelope || spec.null_value.is_some() || keeps_marker => Held::NullMarker,
        None => Held::Absence,
    };
    let (found, is_no_row) =
        (has_rows(data.value.as_ref().map(Value::bytes)), matches!(held, Held::NullMarker | Held::Absence));
    // A made-up id gets `[]` where the value is an array of rows.
    let is_short_lived = !before.listed && (is_no_row || (held == Held::Value && !found && !spec.is_built_by_app));
    let life = match is_no_row {
        true => timing.null_ttl,
        false if is_short_lived => timing.null_ttl.min(timing.ttl),
        false => timing.ttl,
    };

    let mut end = match data.ttl {
        Some(ttl) => load.ended + ttl,
        None => load.began + jittered(timing, life, random),
    };
    if held == Held::Value && in_whole_seconds(&spec.format) {
        end -= end % 1000;
    }
    let fresh_until = if spec.format == Format::App { fresh_for_the_app(spec, &data, end, load) } else { end };
    let ahead = timing.ahead_of(fresh_until - load.began);
    let mut record = Record {
        keep_until: if is_short_lived {
            load.began + unlisted_marker_life(timing)
        } else {
            end.max(load.began + record_life(timing))
        },
        loaded_at: load.began,
        due_at: due_before(fresh_until, ahead).min(load.cutovers.next),
        fresh_until: fresh_until.min(load.cutovers.next),
        expires_at: data.ttl.map_or(0, |_| end),
        digest: Content::ABSENT,
        settings: spec.fingerprint,
        held,
        found,
        unconfirmed: false,
        confirmations: 0,
        app_encoding: None,
    };
    if let Some(app_encoding) = refusal {
        return Some(Plan { value: None, record: Record { digest: before.content.digest(), app_encoding, ..record } });
    }
    plan_confirmation(spec, &mut record, before.assessment, load);

    let limit = last_moment(spec, &record);
    let has_logical_expiry = spec.format == Format::Envelope || (spec.format.is_envelope() && held == Held::Value);
    let value = match data.value {
        None if keeps_marker => before.content.value().cloned(),
        value => format::encode(spec, value, load.began, record.fresh_until),
    };
    record.digest = digest(value.as_ref());
    record.expires_at = match value {
        None => 0,
        Some(_) if has_logical_expiry || (limit == NEVER && data.ttl.is_none()) => limit,
        // Nothing in a bare value says that it is from before a cutover, and it may not be listed by then.
        Some(_) => {
            let born_late = end - ahead / 2 <= load.ended;
            let reloaded_by = load.cutovers.next.max(load.ended) + ahead;
            reloaded_by.min(if born_late && data.ttl.is_none() { limit } else { end })
        }
    };
    (limit > load.ended).then_some(Plan { value, record })
}

/// An app may give a key a long TTL, and stop using the value sooner, by an expiry inside it.
fn fresh_for_the_app(spec: &GroupSpec, data: &Data, end: Millis, load: &Load) -> Millis {
    let inner = data.value.as_ref().and_then(|value| format::inner_expiry(value.bytes()));
    let inner = inner.filter(|&inner| inner > load.ended + SHORTEST_INNER_LIFE).unwrap_or(NEVER);
    inner.min(load.ended + spec.timing.within_ttl(end - load.ended))
}

/// `Some` if the key must stay as it is, with what to remember of the app's serialisation.
fn refusal(spec: &GroupSpec, loaded: Option<&Value>, before: Before<'_>, load: &Load) -> Option<Option<AppEncoding>> {
    let foreign = |encoding: Option<Encoding>| Some(encoding.map(|encoding| AppEncoding { encoding, foreign: true }));
    let is_bare = !spec.format.is_envelope();
    if is_bare && loaded.is_some_and(|value| format::is_counter(spec, value)) {
        return Some(None);
    }
    if load.takeover || spec.is_built_by_app || before.assessment.ours.is_some_and(|ours| ours.held == Held::Value) {
        return None;
    }
    let theirs = before.content.value().filter(|value| format::decode(spec, value).is_ok_and(|it| it.data.is_some()));
    if let Some(theirs) = theirs {
        return format::mismatch(spec, theirs, loaded)
            .filter(|_| is_bare)
            .and_then(|_| foreign(format::evidence(before.content)));
    }
    let encoding = || loaded.filter(|_| is_bare).map(format::encoding_of);
    let at_this_key = before.assessment.app_encoding.filter(|app| app.conflicts_with(encoding()));
    foreign(Some(at_this_key.map(|app| app.encoding).or(load.expected)?))
}

/// Brings `due_at` forward if the value is to be loaded again before its period is over.
fn plan_confirmation(spec: &GroupSpec, record: &mut Record, before: &Assessment, load: &Load) {
    let (ours, cutover) = (before.ours.as_ref(), load.cutovers.last);
    let so_far = ours.filter(|ours| ours.loaded_at >= cutover).map_or(0, |ours| ours.confirmations);
    if !earns_full_period(ours, record.held, load) {
        let may_be_outdated = before.deleted || so_far > 0 || load.began < cutover + SETTLING;
        record.confirmations = may_be_outdated.into();
        return make_fill(spec, record, load);
    }
    let Some(ours) = ours.filter(|_| so_far > 0) else { return };
    let (confirmations, due_at) = if load.began < ours.due_at {
        (so_far, ours.due_at)
    } else {
        // The gaps double, so those so far add up to about the next one.
        let gap = spec.timing.confirm_after.saturating_mul(1 << so_far.min(20));
        (so_far + 1, if gap <= SETTLING { round_up(load.ended + gap, grain(gap)) } else { NEVER })
    };
    if due_at < record.due_at {
        (record.confirmations, record.due_at) = (confirmations, due_at);
    }
}

fn make_fill(spec: &GroupSpec, record: &mut Record, load: &Load) {
    let step = grain(spec.timing.ahead_of(record.fresh_until - record.loaded_at)).min(50);
    record.due_at = record.due_at.min(round_up(load.ended + spec.timing.confirm_after, step));
    record.unconfirmed = true;
}

/// Changes a plan for a key whose expiry moved during the load while its value did not. That is usually an
/// app that resets the TTL as it reads, but may be a delete and a refill, so the write is a fill. A confirmation
/// that finds nothing new is not, or such an app would be confirmed without end.
pub fn after_moved_expiry(spec: &GroupSpec, record: &mut Record, ours: Option<&Record>, is_new: bool, load: &Load) {
    if record.held != Held::Withheld && (is_new || ours.is_none_or(|ours| !ours.unconfirmed)) {
        make_fill(spec, record, load);
    }
}

/// Only a write over our own value, with no confirmation pending, can be sure that the app has
/// not invalidated the key meanwhile: deleting an absent key leaves no trace.
fn earns_full_period(ours: Option<&Record>, held: Held, load: &Load) -> bool {
    ours.is_some_and(|before| {
        let traceable =
            matches!((before.held, held), (Held::Value | Held::NullMarker, _) | (Held::Absence, Held::Absence));
        let pending = before.unconfirmed && load.began < before.due_at;
        traceable && !pending && before.loaded_at >= load.cutovers.last
    })
}

/// Whether the format cuts its expiry down to a second.
pub fn in_whole_seconds(format: &Format) -> bool {
    matches!(format, Format::Custom(envelope) if matches!(envelope.time, TimeFormat::EpochS | TimeFormat::DatetimeLocal))
}
