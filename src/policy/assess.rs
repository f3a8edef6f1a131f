//! What a key needs, from what Redis holds.

use super::{
    extend,
    foreign::ForeignKind,
    status::{Assessment, KeyStatus, Moment, after_expiry, status_of_ours},
    timing::{due_before, is_short_lived, last_moment, life, record_life},
};
use crate::{
    format::{self, Decoded, Foreign},
    model::{
        AppEncoding, Content, Encoding, Format, GroupSpec, Held, Mode, NEVER, Observed, Record, RedisType, State,
        has_rows,
    },
};

/// Decides what a key needs. `random`, from 0 to 1, is the jitter of an extension.
pub fn assess(spec: &GroupSpec, seen: &Observed, moment: &Moment, random: f64) -> Assessment {
    let seen_now = Record {
        keep_until: moment.now + record_life(&spec.timing),
        loaded_at: moment.now,
        due_at: NEVER,
        fresh_until: NEVER,
        expires_at: seen.expiry.at,
        digest: seen.content.digest(),
        settings: spec.fingerprint,
        held: Held::Theirs,
        found: false,
        unconfirmed: false,
        confirmations: 0,
        app_encoding: None,
    };
    if spec.mode == Mode::Extend {
        return extend::assess(spec, seen, seen_now, random);
    }
    let describing = seen.record.filter(|record| record.digest == seen_now.digest);
    let record = describing.or(seen.record.filter(|record| record.keep_until > moment.now));
    let key = Key { spec, seen, moment, seen_now, describing, record };

    // A counter can pass through a number that we once wrote.
    let is_counter = seen.content.value().is_some_and(|value| format::is_counter(spec, value))
        && spec.null_value.as_deref() != seen.content.bytes();
    let is_awaited = seen.content == Content::Absent && key.remembered().is_some_and(|app| app.foreign);
    if let Some(record) = describing.filter(|record| record.held != Held::Theirs && !is_counter && !is_awaited) {
        return key.ours(record);
    }
    match &seen.content {
        Content::Absent => key.absent(),
        Content::Unread(name) if RedisType::named(name) == Some(spec.kind) || spec.format == Format::App => {
            key.foreign(Foreign::TooLarge)
        }
        Content::Unread(_) => {
            key.foreign(Foreign::Encoding(format::evidence(&seen.content).unwrap_or(Encoding::OtherType)))
        }
        Content::Value(value) => {
            format::decode(spec, value).map_or_else(|why| key.foreign(why), |decoded| key.theirs(decoded))
        }
    }
}

struct Key<'a> {
    spec: &'a GroupSpec,
    seen: &'a Observed,
    moment: &'a Moment,
    /// The record of somebody else's value that is seen for the first time.
    seen_now: Record,
    /// The key's record, if it is of what the key holds now.
    describing: Option<Record>,
    /// The key's record, whatever the key holds.
    record: Option<Record>,
}

impl Key<'_> {
    /// What the app was last seen to keep here. A change of the settings forgets it.
    fn remembered(&self) -> Option<AppEncoding> {
        self.record
            .filter(|record| record.settings == self.spec.fingerprint && !self.spec.is_built_by_app)?
            .app_encoding
    }

    fn evidence(&self) -> Option<Encoding> {
        (!self.spec.is_built_by_app).then(|| format::evidence(&self.seen.content))?
    }

    /// `record` with a longer life, if it needs one. A value can outlast its record in a long outage, and
    /// would then pass for new.
    fn prolonged(&self, record: Option<Record>) -> Option<Record> {
        let (timing, now) = (&self.spec.timing, self.moment.now);
        let record = record
            .filter(|record| record.keep_until < now + record_life(timing) / 2 && !is_short_lived(timing, record))?;
        Some(Record { keep_until: self.seen_now.keep_until, ..record })
    }

    fn ours(&self, record: Record) -> Assessment {
        let status = status_of_ours(self.spec, &record, self.seen.expiry, self.moment);
        Assessment {
            ours: Some(record),
            app_encoding: self.remembered(),
            note: self.prolonged(Some(record).filter(|_| self.seen.content != Content::Absent)),
            expire_at: (status.late_at <= self.moment.now).then(|| last_moment(self.spec, &record)),
            ..Assessment::of(status)
        }
    }

    fn absent(&self) -> Assessment {
        let app_encoding = self.remembered();
        if let Some(app) = app_encoding.filter(|app| app.foreign) {
            let foreign = Some(ForeignKind::Expected);
            let status = KeyStatus { state: State::Foreign, foreign, due_at: NEVER, ..KeyStatus::MISSING };
            let (foreign, note) = (Some(Foreign::Expected(app.encoding)), self.prolonged(self.record));
            return Assessment { foreign, app_encoding, note, ..Assessment::of(status) };
        }
        let status = KeyStatus { found: self.record.is_some_and(|record| record.found), ..KeyStatus::MISSING };
        let deleted = self.record.is_some_and(|record| record.expires_at > self.moment.now);
        Assessment { app_encoding, deleted, ..Assessment::of(status) }
    }

    fn foreign(&self, why: Foreign) -> Assessment {
        let evidence = self.evidence().filter(|_| why != Foreign::Integer);
        let app_encoding = evidence.map(|encoding| AppEncoding { encoding, foreign: true });
        let is_news = app_encoding.is_some() && app_encoding != self.remembered();
        let (due_at, expires_at) = (after_expiry(self.seen.expiry), self.seen.expiry.at);
        Assessment {
            foreign: Some(why),
            app_encoding: app_encoding.or(self.remembered()),
            note: if is_news {
                Some(Record { app_encoding, ..self.seen_now })
            } else {
                self.prolonged(app_encoding.and(self.record))
            },
            ..Assessment::of(KeyStatus {
                state: State::Foreign,
                foreign: Some(why.into()),
                due_at,
                expires_at,
                ..KeyStatus::MISSING
            })
        }
    }

    /// The app's value, in a form that the group may well write.
    fn theirs(&self, decoded: Decoded<'_>) -> Assessment {
        let (spec, cutovers, now) = (self.spec, self.moment.cutovers, self.moment.now);
        let evidence = decoded.data.and_then(|_| self.evidence());
        // A load has shown such a value to be foreign, and only another load can show that this one is not.
        let refusal = self.record.filter(|record| record.held == Held::Withheld);
        if let Some(refusal) =
            refusal.filter(|_| evidence.is_some() && evidence == self.remembered().map(|app| app.encoding))
        {
            return self.ours(refusal);
        }

        let found = has_rows(decoded.data);
        let app_encoding = evidence.map(|encoding| AppEncoding { encoding, foreign: false }).or(self.remembered());
        let seen_now = Record { found, app_encoding, ..self.seen_now };
        let first_seen = self.describing.unwrap_or(seen_now);
        let life = if decoded.data.is_some() { life(spec, &first_seen) } else { spec.timing.null_ttl };
        // Their value is past a cutover only if it replaced one that was.
        let behind = self.record.map_or(0, |record| record.loaded_at) < cutovers.last;
        let cutover = if behind { cutovers.last } else { cutovers.next };
        let end = (first_seen.loaded_at + life).min(decoded.expire_at).min(self.seen.expiry.at);
        let status = KeyStatus {
            state: match decoded.data {
                _ if end.min(cutover) <= now => State::Stale,
                Some(_) => State::Fresh,
                None => State::NotFound,
            },
            due_at: due_before(end, spec.timing.ahead_of(life)).min(cutover),
            fresh_until: end.min(cutover),
            expires_at: self.seen.expiry.at,
            found,
            ..KeyStatus::MISSING
        };
        let note = (self.describing.is_none() && !behind).then_some(seen_now).or(self.prolonged(self.describing));
        Assessment { app_encoding, note, ..Assessment::of(status) }
    }
}
