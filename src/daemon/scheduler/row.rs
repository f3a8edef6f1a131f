//! What is known of one key.

use crate::{
    model::{Millis, NEVER, State},
    policy::{ForeignKind, KeyStatus},
};

/// Why a key is wanted. It can have several reasons at once. `reason.rs` says what each one means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Listed,
    /// An app has asked for it.
    Requested,
    /// Its list closed at a cutover, and it must not keep the value from before.
    Leaving,
    /// `keepwarm warm`.
    Warm,
    /// Its row has changed in the database.
    RowChanged,
    /// It is listed, and a change to its row may have been missed.
    Gap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Not due until `at`.
    Waiting,
    /// Due, but not to be tried until `at`.
    BackingOff,
    /// Due, with `at` as its rank.
    Ready,
    InFlight,
    /// Nothing more is to be done for it.
    Done,
}

/// Whether the next load is a confirmation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Confirmation {
    No,
    First,
    Later,
}

/// What is special about the key's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    None,
    /// It is as we left it.
    Untouched,
    OtherSettings,
    ExpiresInside,
    Foreign(ForeignKind),
}

/// What has lately kept the key from being warm, other than a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hindrance {
    None,
    /// It vanished while Redis was evicting.
    Eviction,
    AppLock,
}

/// What Redis has reported of the key since it was last inspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reported {
    Nothing,
    /// The report of our own write is still to come.
    OwnWriteAwaited,
    OwnWrite,
    Change,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub at: Millis,
    pub fresh_until: Millis,
    pub expires_at: Millis,
    pub late_at: Millis,
    /// Its place among the table's ids.
    pub id: u32,
    reasons: u8,
    /// `None` until Redis has been asked.
    pub state: Option<State>,
    pub phase: Phase,
    pub confirmation: Confirmation,
    pub mark: Mark,
    pub reported: Reported,
    pub hindrance: Hindrance,
    /// Loads in a row that failed.
    pub failures: u8,
    /// Attempts in a row that came to nothing for another reason.
    pub tries: u8,
    /// How often the key has lately vanished, or been written by `warm`.
    pub losses: u8,
    /// For about how many seconds it has been late, stale or missing.
    pub behind_for: u8,
    /// Changes with each refresh and report, so that an inspection from before can be ignored.
    pub version: u8,
}

impl Row {
    /// A key that nothing is known of. It is due at once.
    pub const UNKNOWN: Self = Self {
        at: 0,
        fresh_until: 0,
        expires_at: 0,
        late_at: NEVER,
        id: 0,
        reasons: 0,
        state: None,
        phase: Phase::Waiting,
        confirmation: Confirmation::No,
        mark: Mark::None,
        reported: Reported::Nothing,
        hindrance: Hindrance::None,
        failures: 0,
        tries: 0,
        losses: 0,
        behind_for: 0,
        version: 0,
    };

    pub fn has(&self, reason: Reason) -> bool {
        self.reasons & 1 << reason as u8 != 0
    }

    pub fn set(&mut self, reason: Reason, holds: bool) {
        self.reasons = self.reasons & !(1 << reason as u8) | u8::from(holds) << reason as u8;
    }

    /// A write is confirmed even if its key has no reason left.
    pub fn is_wanted(&self) -> bool {
        self.has_reason() || self.confirmation != Confirmation::No
    }

    pub fn has_reason(&self) -> bool {
        self.reasons != 0
    }

    /// Whether the group answers for the key: it is in the summary, and goes before keys that are not.
    pub fn is_kept(&self) -> bool {
        self.has(Reason::Listed) || self.has(Reason::Warm)
    }

    /// Whether somebody is waiting for it, so that it goes before keys that have time.
    pub fn is_awaited(&self) -> bool {
        self.has(Reason::Requested) || self.has(Reason::RowChanged)
    }

    /// A gap can wait for a load that is about to happen anyway.
    pub fn is_due_for_gap(&self) -> bool {
        self.has(Reason::Gap) && self.confirmation != Confirmation::First
    }

    /// Takes in what was seen, and says whether that is news.
    pub fn learn(&mut self, status: &KeyStatus) -> bool {
        let known = |row: &Self| (row.state, row.fresh_until, row.late_at, row.confirmation);
        let before = known(self);
        self.state = Some(status.state);
        (self.fresh_until, self.expires_at, self.late_at) = (status.fresh_until, status.expires_at, status.late_at);
        self.confirmation = match status {
            KeyStatus { unconfirmed: true, .. } => Confirmation::First,
            KeyStatus { confirming: true, .. } => Confirmation::Later,
            _ => Confirmation::No,
        };
        self.mark = match status {
            KeyStatus { other_settings: true, .. } => Mark::OtherSettings,
            KeyStatus { foreign: Some(kind), .. } => Mark::Foreign(*kind),
            KeyStatus { untouched: true, .. } => Mark::Untouched,
            KeyStatus { expires_inside: true, .. } => Mark::ExpiresInside,
            _ => Mark::None,
        };
        before != known(self)
    }

    pub fn foreign(&self) -> Option<ForeignKind> {
        if let Mark::Foreign(kind) = self.mark { Some(kind) } else { None }
    }

    /// Drops what was seen of the key.
    pub fn forget(&mut self) {
        let Self { at, id, reasons, phase, confirmation, version, .. } = *self;
        *self = Self { at, id, reasons, phase, confirmation, version: version.wrapping_add(1), ..Self::UNKNOWN };
    }

    /// The state at `now`, if nobody has touched the key. One that is not known is not claimed to be there.
    pub fn state_at(&self, now: Millis) -> State {
        match self.state {
            None => State::Missing,
            Some(_) if (1..=now).contains(&self.expires_at) => State::Missing,
            Some(state) if !state.is_warm() || now < self.fresh_until => state,
            Some(_) if self.expires_at == 0 => State::Missing,
            Some(_) => State::Stale,
        }
    }
}

const _: () = assert!(size_of::<Row>() <= 48, "the rows are most of the memory of a long list");
