//! What is known of a key, and how that follows from our own record of it.

use std::sync::Arc;

use super::{
    foreign::ForeignKind,
    timing::{due_before, last_moment, life},
};
use crate::{
    format::Foreign,
    model::{AppEncoding, Cutovers, Expiry, GroupSpec, Held, Millis, NEVER, Record, State},
};

/// Every running replica has heard of another's settings within this long of its first write.
pub const ANNOUNCED_WITHIN: Millis = 4000;

/// The moment of a decision.
#[derive(Clone, Debug)]
pub struct Moment {
    pub now: Millis,
    pub cutovers: Cutovers,
    /// When this process took up the group's settings. What other settings loaded before then is outdated.
    pub settings_since: Millis,
    /// The fingerprints with which running replicas keep these keys. What they write is outdated only
    /// once they have stopped, so that replicas do not undo each other during a rollout.
    pub live_settings: Arc<[u32]>,
}

/// A key's state, and when that will change if nobody touches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyStatus {
    pub state: State,
    /// Why the state is foreign.
    pub foreign: Option<ForeignKind>,
    /// When the load of our own value began. `None` if the key does not hold one.
    pub loaded_at: Option<Millis>,
    pub due_at: Millis,
    pub fresh_until: Millis,
    /// When Redis drops the key; 0 if there is none.
    pub expires_at: Millis,
    /// When a load counts as late, and the key needs a top-up.
    pub late_at: Millis,
    /// A fill that is still to be loaded again.
    pub unconfirmed: bool,
    /// The next load is a confirmation: the first, or one of those that follow the app's delete or a cutover.
    pub confirming: bool,
    /// The key is exactly as we left it.
    pub untouched: bool,
    /// The id is known to have existed.
    pub found: bool,
    /// A replica with other settings wrote it.
    pub other_settings: bool,
    /// `fresh_until` is an expiry inside the value, which no TTL can put off.
    pub expires_inside: bool,
}

impl KeyStatus {
    pub const MISSING: Self = Self {
        state: State::Missing,
        foreign: None,
        loaded_at: None,
        due_at: 0,
        fresh_until: 0,
        expires_at: 0,
        late_at: NEVER,
        unconfirmed: false,
        confirming: false,
        untouched: false,
        found: false,
        other_settings: false,
        expires_inside: false,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assessment {
    pub status: KeyStatus,
    /// The key's record, if the key holds what we last put there.
    pub ours: Option<Record>,
    /// Why the key is left alone, where that is known without a load.
    pub foreign: Option<Foreign>,
    /// What the app keeps at this key, or kept last.
    pub app_encoding: Option<AppEncoding>,
    /// The key is gone before its time.
    pub deleted: bool,
    /// A record to store, so that every replica agrees on what was seen and when.
    pub note: Option<Record>,
    /// A new Redis expiry.
    pub expire_at: Option<Millis>,
}

impl Assessment {
    pub fn of(status: KeyStatus) -> Self {
        Self { status, ours: None, foreign: None, app_encoding: None, deleted: false, note: None, expire_at: None }
    }
}

/// The status of a key that holds what `record` says we put there.
pub fn status_of_ours(spec: &GroupSpec, record: &Record, expiry: Expiry, moment: &Moment) -> KeyStatus {
    let timing = &spec.timing;
    let ahead = timing.ahead_of(life(spec, record));
    let other_settings = record.settings != spec.fingerprint && record.settings != 0 && spec.fingerprint != 0;
    let end = match record.loaded_at {
        loaded_at if loaded_at < moment.cutovers.last => moment.cutovers.last,
        loaded_at if other_settings && loaded_at <= moment.settings_since => moment.settings_since.min(moment.now),
        loaded_at if other_settings && !moment.live_settings.contains(&record.settings) => {
            moment.cutovers.next.min(loaded_at + ANNOUNCED_WITHIN)
        }
        _ => moment.cutovers.next,
    };
    let (mut due_at, mut fresh_until) = (record.due_at.min(end), record.fresh_until.min(end));
    let mut late_at = NEVER;
    if matches!(record.held, Held::Value | Held::NullMarker) {
        let limit = last_moment(spec, record);
        if expiry.at + expiry.slack < record.expires_at && !expiry.may_be(limit) {
            // Somebody cut its life short, so it is never topped up. An app that does this on
            // every read must not cause a load on every read.
            let calm = (record.loaded_at + timing.confirm_after).min(record.loaded_at.midpoint(expiry.at));
            due_at = due_at.min(due_before(expiry.at, ahead).max(calm));
            fresh_until = fresh_until.min(expiry.at);
        } else if !expiry.may_be(limit) {
            late_at = record.expires_at.min(limit) - ahead / 2;
        }
    } else if record.held == Held::Withheld && expiry.at > 0 {
        due_at = due_at.min(after_expiry(expiry));
    }
    let state = match (record.held, moment.now < fresh_until) {
        (Held::Withheld, _) => State::Foreign,
        (Held::Value | Held::Theirs, true) => State::Fresh,
        (Held::NullMarker | Held::Absence, true) => State::NotFound,
        (Held::Absence, false) => State::Missing,
        (_, false) => State::Stale,
    };
    let foreign = (record.held == Held::Withheld).then_some(match record.app_encoding {
        None => ForeignKind::LoadedInteger,
        Some(_) if expiry.at == 0 => ForeignKind::Expected,
        Some(_) => ForeignKind::Mismatch,
    });
    KeyStatus {
        state,
        foreign,
        loaded_at: (record.held != Held::Withheld).then_some(record.loaded_at),
        due_at,
        fresh_until,
        expires_at: expiry.at,
        late_at,
        unconfirmed: record.unconfirmed,
        confirming: record.unconfirmed || record.confirmations > 0,
        untouched: expiry.may_be(record.expires_at) && !other_settings,
        found: record.found,
        other_settings,
        expires_inside: false,
    }
}

/// The first moment at which the key is surely gone.
pub(super) fn after_expiry(expiry: Expiry) -> Millis {
    (expiry.at + expiry.slack + 1).min(NEVER)
}
