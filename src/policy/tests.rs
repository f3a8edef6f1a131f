use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    format::{self, Foreign},
    model::{Content, Expiry, Format, Mode, Observed, State, TimingOptions},
};

const START: Millis = 1_800_000_000_000;
const MINUTE: Millis = 60_000;
const PLAIN: Format = Format::Plain { json: true };
const ROW: &[u8] = br#"{"id":7}"#;

fn spec(format: Format) -> GroupSpec {
    let timing = TimingOptions { ttl: 30 * MINUTE, ..Default::default() }.resolve(format.is_envelope()).unwrap();
    GroupSpec { fingerprint: 1, ..GroupSpec::new("p:{id}", format, timing) }
}

fn at(now: Millis) -> Moment {
    Moment { now, cutovers: Cutovers::NONE, settings_since: 0 }
}

fn theirs(bytes: &[u8], expires_at: Millis) -> Observed {
    Observed { content: Content::Bytes(bytes.into()), expiry: Expiry::exactly(expires_at), record: None }
}

const ABSENT: Observed = Observed { content: Content::Absent, expiry: Expiry::exactly(0), record: None };

/// What Redis holds after an instant load of `data` over `before`.
fn load(spec: &GroupSpec, before: &Observed, data: Option<&[u8]>, moment: Moment, random: f64) -> Observed {
    let ours = assess(spec, before, &moment, 0.0).ours;
    let load = Load { began: moment.now, ended: moment.now, cutovers: moment.cutovers, takeover: false };
    let plan = plan(spec, data.map(Into::into), (before.content.bytes(), ours.as_ref()), &load, random).unwrap();
    if plan.record.held == Held::Withheld {
        return Observed { record: Some(plan.record), ..before.clone() };
    }
    let content = plan.value.map_or(Content::Absent, Content::Bytes);
    Observed { content, expiry: Expiry::exactly(plan.record.expires_at), record: Some(plan.record) }
}

fn status(spec: &GroupSpec, seen: &Observed, now: Millis) -> KeyStatus {
    assess(spec, seen, &at(now), 0.0).status
}

/// A key that was filled, and then confirmed at `START`.
fn confirmed(spec: &GroupSpec, data: Option<&[u8]>) -> Observed {
    load(spec, &load(spec, &ABSENT, data, at(START - 2000), 0.0), data, at(START), 0.0)
}

#[test]
fn only_a_write_over_our_own_confirmed_value_earns_a_full_period() {
    let spec = spec(PLAIN);
    let fill = load(&spec, &ABSENT, Some(ROW), at(START), 0.0);
    let due = |before: &Observed, now| status(&spec, &load(&spec, before, Some(ROW), at(now), 0.0), now).due_at - now;
    assert_eq!(due(&ABSENT, START), 2000);
    assert_eq!(due(&theirs(ROW, START + 1), START), 2000);
    assert_eq!(due(&confirmed(&spec, None), START), 2000);
    assert_eq!(due(&fill, START + 1000), 2000);
    assert_eq!(due(&fill, START + 5000), 20 * MINUTE);
}

#[test]
fn a_late_plain_value_is_topped_up_once_and_never_past_its_age() {
    let spec = spec(PLAIN);
    let mut seen = confirmed(&spec, Some(ROW));
    let top_up = |seen: &Observed, minutes| assess(&spec, seen, &at(START + minutes * MINUTE), 0.0).expire_at;
    assert_eq!((top_up(&seen, 24), top_up(&seen, 25)), (None, Some(START + 60 * MINUTE)));
    seen.expiry = Expiry::exactly(START + 60 * MINUTE);
    assert_eq!(top_up(&seen, 59), None);

    seen.expiry = Expiry::exactly(NEVER);
    assert_eq!(status(&spec, &seen, START).due_at, START + 20 * MINUTE);
    assert_eq!(status(&spec, &seen, START + 30 * MINUTE).state, State::Stale);
    assert_eq!(top_up(&seen, 25), Some(START + 60 * MINUTE));

    seen.expiry = Expiry::exactly(START + 26 * MINUTE);
    assert_eq!((top_up(&seen, 25), status(&spec, &seen, START).due_at), (None, START + 16 * MINUTE));
}

#[test]
fn the_apps_value_is_due_when_it_runs_low_or_a_period_after_it_was_first_seen() {
    let spec = spec(PLAIN);
    assert_eq!(status(&spec, &theirs(ROW, START + 15 * MINUTE), START).due_at, START + 5 * MINUTE);
    let mut seen = theirs(ROW, NEVER);
    seen.record = assess(&spec, &seen, &at(START), 0.0).note;
    let later = assess(&spec, &seen, &at(START + 31 * MINUTE), 0.0);
    assert_eq!((later.status.due_at, later.status.state), (START + 20 * MINUTE, State::Stale));
    assert_eq!((later.note, later.expire_at), (None, None));
}

#[test]
fn a_value_that_outlasts_its_record_does_not_pass_for_new() {
    let mut spec = spec(PLAIN);
    spec.timing.max_stale = NEVER;
    let mut seen = confirmed(&spec, Some(ROW));
    for now in (1..100).map(|hours| START + hours * 60 * MINUTE) {
        seen.record = seen.record.filter(|record| record.keep_until > now);
        let verdict = assess(&spec, &seen, &at(now), 0.0);
        assert_eq!(verdict.status.state, State::Stale);
        seen.record = verdict.note.or(seen.record);
    }
}

#[test]
fn what_is_not_recognised_is_foreign_and_never_due() {
    let envelope = br#"{"data":{"id":7},"expireTime":1}"#;
    for (format, bytes, why) in [
        (PLAIN, &b"-12"[..], Foreign::Integer),
        (PLAIN, b"hello", Foreign::NotJson),
        (PLAIN, envelope, Foreign::Envelope),
        (PLAIN, b"\xAC\xED\x00\x05sr", Foreign::JavaSerialised),
        (Format::Plain { json: false }, b"\x80\x04K\x01.", Foreign::Pickle),
        (Format::Envelope, ROW, Foreign::NotEnvelope),
        (Format::Envelope, b"[1,{}]", Foreign::NotEnvelope),
    ] {
        let verdict = assess(&spec(format), &theirs(bytes, START + 1), &at(START), 0.0);
        assert_eq!((verdict.foreign, verdict.status.due_at), (Some(why), NEVER));
    }
}

#[test]
fn a_counter_is_not_created_and_other_text_is_not_replaced_by_json() {
    let spec = spec(Format::Plain { json: false });
    for (before, data) in [(ABSENT, &b"5"[..]), (theirs(b"a:1:{}", NEVER), ROW)] {
        let after = load(&spec, &before, Some(data), at(START), 0.0);
        let status = status(&spec, &after, START);
        assert_eq!((after.content, status.state, status.due_at), (before.content, State::Foreign, START + 20 * MINUTE));
    }
    let takeover = Load { began: START, ended: START, cutovers: Cutovers::NONE, takeover: true };
    assert_eq!(plan(&spec, Some(ROW.into()), (Some(b"a:1:{}"), None), &takeover, 0.0).unwrap().value.unwrap(), ROW);
    let counted = GroupSpec { integers: true, ..spec };
    assert_eq!(load(&counted, &ABSENT, Some(b"5"), at(START), 0.0).content, Content::Bytes(b"5".into()));
}

#[test]
fn a_cutover_makes_a_key_due_then_and_no_earlier_and_the_reload_is_a_fill() {
    let (spec, cutover) = (spec(Format::Envelope), START + MINUTE);
    let before = |now| Moment { cutovers: Cutovers { last: 0, next: cutover }, ..at(now) };
    let after = |now| Moment { cutovers: Cutovers { last: cutover, next: NEVER }, ..at(now) };
    let seen = load(&spec, &confirmed(&spec, Some(ROW)), Some(ROW), before(START), 0.0);
    assert_eq!(format::decode(&spec, seen.content.bytes().unwrap()).unwrap().expire_at, cutover);
    assert_eq!(assess(&spec, &seen, &before(cutover - 1), 0.0).status.due_at, cutover);
    assert_eq!(assess(&spec, &seen, &after(cutover), 0.0).status.state, State::Stale);
    assert!(load(&spec, &seen, Some(ROW), after(cutover), 0.0).record.unwrap().unconfirmed);
    let unknown_age = theirs(br#"{"expire_at":1900000000000,"data":{}}"#, NEVER);
    assert_eq!(assess(&spec, &unknown_age, &after(cutover + 1), 0.0).status.due_at, cutover);
}

#[test]
fn new_settings_outdate_only_what_was_loaded_before_them() {
    let seen = confirmed(&spec(PLAIN), Some(ROW));
    let changed = GroupSpec { fingerprint: 2, ..spec(Format::Envelope) };
    let since = |settings_since| assess(&changed, &seen, &Moment { settings_since, ..at(START + 10) }, 0.0);
    assert_eq!((since(START + 5).foreign, since(START + 5).status.due_at), (None, START + 5));
    assert!(since(START - 5).status.due_at > START + MINUTE);
}

#[test]
fn extending_stops_at_the_values_age_and_leaves_a_key_without_a_ttl() {
    let spec = GroupSpec { mode: Mode::Extend, ..spec(PLAIN) };
    let mut seen = theirs(b"12", START + 9 * MINUTE);
    let first = assess(&spec, &seen, &at(START), 0.0);
    assert_eq!(first.expire_at, Some(START + 30 * MINUTE));
    (seen.record, seen.expiry) = (first.note, Expiry::exactly(START + 51 * MINUTE));
    assert_eq!(assess(&spec, &seen, &at(START + 40 * MINUTE), 0.0).expire_at, None);
    assert_eq!(assess(&spec, &seen, &at(START + 45 * MINUTE), 0.0).expire_at, Some(START + 60 * MINUTE));
    assert_eq!(assess(&spec, &theirs(b"12", NEVER), &at(START), 0.0).expire_at, None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn any_accepted_timing_reloads_in_time_and_never_in_a_loop(
        ttl in prop_oneof![100..5000i64, 5000..100_000_000i64],
        ahead in 0.01..0.99f64,
        jitter in 0.0..0.9f64,
        null_ttl in proptest::option::of(100..1_000_000i64),
        (envelope, exists) in any::<(bool, bool)>(),
        random in 0.0..1.0f64,
    ) {
        let refresh_ahead = Some((ttl as f64 * ahead) as Millis);
        let options = TimingOptions { ttl, refresh_ahead, jitter: Some(jitter), null_ttl, ..Default::default() };
        let Ok(timing) = options.resolve(envelope) else { return Ok(()) };
        let spec = GroupSpec { timing, ..spec(if envelope { Format::Envelope } else { PLAIN }) };
        let life = if exists { ttl } else { timing.null_ttl };
        let (mut seen, mut now) = (ABSENT, START);
        for round in 0..4 {
            seen = load(&spec, &seen, exists.then_some(ROW), at(now), random);
            let status = status(&spec, &seen, now);
            prop_assert!(status.state.is_warm() && status.untouched);
            prop_assert_eq!(status.unconfirmed, round == 0);
            prop_assert!(now < status.due_at && status.due_at <= status.fresh_until && status.fresh_until <= now + life);
            prop_assert!(status.fresh_until >= now + (life as f64 * (1.0 - jitter)) as Millis);
            prop_assert!(status.expires_at == 0 || status.expires_at >= status.fresh_until);
            let least = life as f64 * (1.0 - jitter) * timing.period() as f64 / ttl as f64;
            prop_assert!(round == 0 || status.due_at - now >= least as Millis - 1);
            now = status.due_at;
        }
    }

    #[test]
    fn any_bytes_are_foreign_or_left_until_they_run_low(bytes in proptest::collection::vec(any::<u8>(), 0..40), envelope: bool) {
        let spec = spec(if envelope { Format::Envelope } else { PLAIN });
        let verdict = assess(&spec, &theirs(&bytes, START + 30 * MINUTE), &at(START), 0.0);
        prop_assert!(verdict.ours.is_none() && verdict.expire_at.is_none() && verdict.status.due_at >= START + 20 * MINUTE);
    }

    #[test]
    fn backoff_is_capped_and_never_under_half(failures in 1..1000u32, random in 0.0..1.0f64) {
        let full = backoff(failures, 250, 10_000, 0.0);
        prop_assert!((250..=10_000).contains(&full) && full >= backoff(failures - 1, 250, 10_000, 0.0));
        prop_assert!((full / 2..=full).contains(&backoff(failures, 250, 10_000, random)));
    }
}
