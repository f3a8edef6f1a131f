//! What to write, from what the origin said.

use super::{due_before, full_life, grain, jittered, last_moment, record_life, round_up};
use crate::{
    format,
    model::{Cutovers, Format, GroupSpec, Held, Millis, NEVER, Record, TimeFormat, digest, has_rows},
};

/// One request to an origin.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub began: Millis,
    pub ended: Millis,
    /// Around `began`, so that a load that straddles a cutover counts as before it.
    pub cutovers: Cutovers,
    /// Foreign values are to be overwritten.
    pub takeover: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What the key is to hold; `None` is no key. Under [`Held::Withheld`] it stays as it is.
    pub value: Option<Vec<u8>>,
    pub record: Record,
}

/// Plans the write of `data`, or of "no such id", over `current`. `ours` is the key's record if
/// we wrote `current`, and `random`, from 0 to 1, is the jitter. `None` means that the load took
/// longer than the value may live.
pub fn plan(
    spec: &GroupSpec,
    data: Option<Vec<u8>>,
    (current, ours): (Option<&[u8]>, Option<&Record>),
    load: &Load,
    random: f64,
) -> Option<Plan> {
    let timing = &spec.timing;
    let held = match data.as_deref() {
        Some(data) if !spec.format.is_envelope() && format::is_counter(spec, data) => Held::Withheld,
        Some(_) => Held::Value,
        None if spec.format == Format::Envelope || spec.null_value.is_some() => Held::NullMarker,
        None => Held::Absence,
    };
    let held = if held == Held::Value && !load.takeover && replaces_other_text(spec, current, ours, data.as_deref()) {
        Held::Withheld
    } else {
        held
    };

    let mut end = load.began + jittered(timing, full_life(timing, held), random);
    if held == Held::Value && in_whole_seconds(&spec.format) {
        end -= end % 1000;
    }
    let ahead = timing.ahead_of(end - load.began);
    let unconfirmed = held != Held::Withheld && !earns_full_period(ours, held, load);
    let confirm_at = round_up(load.ended + timing.confirm_after, grain(ahead).min(50));
    let mut record = Record {
        keep_until: load.began + record_life(timing),
        loaded_at: load.began,
        due_at: due_before(end, ahead).min(load.cutovers.next).min(if unconfirmed { confirm_at } else { NEVER }),
        fresh_until: end.min(load.cutovers.next),
        expires_at: 0,
        digest: digest(current),
        settings: spec.fingerprint,
        held,
        found: has_rows(data.as_deref()),
        unconfirmed,
    };
    if held == Held::Withheld {
        return Some(Plan { value: None, record });
    }

    let limit = last_moment(timing, &record);
    if held == Held::NullMarker && timing.null_stale < timing.max_stale {
        record.keep_until = limit;
    }
    let has_logical_expiry = spec.format == Format::Envelope || (spec.format.is_envelope() && held == Held::Value);
    let born_late = end - ahead / 2 <= load.ended;
    let value = format::encode(spec, data, load.began, record.fresh_until);
    record.digest = digest(value.as_deref());
    if value.is_some() {
        record.expires_at = if has_logical_expiry || born_late || limit == NEVER { limit } else { end };
    }
    (limit > load.ended).then_some(Plan { value, record })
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

/// A column may hold any bytes, so only its value tells whether the group writes JSON.
fn replaces_other_text(spec: &GroupSpec, current: Option<&[u8]>, ours: Option<&Record>, data: Option<&[u8]>) -> bool {
    let (Some(current), Some(data), Format::Plain { json: false }) = (current, data, &spec.format) else {
        return false;
    };
    ours.is_none_or(|record| record.held == Held::Withheld)
        && matches!(data.first(), Some(b'{' | b'['))
        && format::decode(spec, current).is_ok_and(|decoded| decoded.data.is_some())
        && !format::is_json(current)
        && format::is_json(data)
}

/// Whether the format cuts its expiry down to a second.
pub fn in_whole_seconds(format: &Format) -> bool {
    matches!(format, Format::Custom(envelope) if matches!(envelope.time, TimeFormat::EpochS | TimeFormat::DatetimeLocal))
}
