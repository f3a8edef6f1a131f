use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::model::{Cutovers, Encoding, GroupSpec, Held, Millis, NEVER, Value};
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
    Moment { now, cutovers: Cutovers::NONE, settings_since: 0, live_settings: [].into() }
}

fn theirs(bytes: &[u8], expires_at: Millis) -> Observed {
    Observed { content: Content::Value(bytes.into()), expiry: Expiry::exactly(expires_at), record: None }
}

const ABSENT: Observed = Observed::NOTHING;

fn instant(now: Millis) -> Load {
    Load { began: now, ended: now, cutovers: Cutovers::NONE, takeover: false, expected: None }
}

/// What Redis holds after an instant load of `data` over `before`.
fn load(spec: &GroupSpec, before: &Observed, data: Option<&[u8]>, moment: Moment, random: f64) -> Observed {
    let (assessment, load) =
        (assess(spec, before, &moment, 0.0), Load { cutovers: moment.cutovers, ..instant(moment.now) });
    let before_it = Before { content: &before.content, assessment: &assessment, listed: true };
    let plan = plan(spec, Data { value: data.map(Into::into), ttl: None }, before_it, &load, random).unwrap();
    if plan.record.held == Held::Withheld {
        return Observed { record: Some(plan.record), ..before.clone() };
    }
    let content = plan.value.map_or(Content::Absent, Content::Value);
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
fn what_is_not_recognised_is_foreign_and_due_only_once_it_has_expired() {
    let envelope = br#"{"data":{"id":7},"expireTime":1}"#;
    for (format, bytes, why) in [
        (PLAIN, &b"-12"[..], Foreign::Integer),
        (PLAIN, b"hello", Foreign::NotJson),
        (PLAIN, envelope, Foreign::Envelope),
        (PLAIN, b"\xAC\xED\x00\x05sr", Foreign::Encoding(Encoding::Java)),
        (Format::Plain { json: false }, b"\x80\x04K\x01.", Foreign::Encoding(Encoding::Pickle)),
        (Format::Envelope, ROW, Foreign::NotEnvelope),
        (Format::Envelope, b"[1,{}]", Foreign::NotEnvelope),
    ] {
        let verdict = assess(&spec(format), &theirs(bytes, START + 1), &at(START), 0.0);
        assert_eq!((verdict.foreign, verdict.status.due_at), (Some(why), START + 2));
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
    let php = theirs(b"a:1:{}", NEVER);
    let before = Before { content: &php.content, assessment: &assess(&spec, &php, &at(START), 0.0), listed: true };
    let taken = plan(
        &spec,
        Data { value: Some(ROW.into()), ttl: None },
        before,
        &Load { takeover: true, ..instant(START) },
        0.0,
    );
    assert_eq!(taken.unwrap().value, Some(Value::from(ROW)));
    let counted = GroupSpec { integers: true, ..spec };
    assert_eq!(load(&counted, &ABSENT, Some(b"5"), at(START), 0.0).content, Content::Value("5".into()));
}

#[test]
fn a_cutover_makes_a_key_due_then_and_no_earlier_and_the_reload_is_a_fill() {
    let (spec, cutover) = (spec(Format::Envelope), START + MINUTE);
    let before = |now| Moment { cutovers: Cutovers { last: 0, next: cutover }, ..at(now) };
    let after = |now| Moment { cutovers: Cutovers { last: cutover, next: NEVER }, ..at(now) };
    let seen = load(&spec, &confirmed(&spec, Some(ROW)), Some(ROW), before(START), 0.0);
    assert_eq!(format::decode(&spec, seen.content.value().unwrap()).unwrap().expire_at, cutover);
    assert_eq!(assess(&spec, &seen, &before(cutover - 1), 0.0).status.due_at, cutover);
    assert_eq!(assess(&spec, &seen, &after(cutover), 0.0).status.state, State::Stale);
    assert!(load(&spec, &seen, Some(ROW), after(cutover), 0.0).record.unwrap().unconfirmed);
    let unknown_age = theirs(br#"{"expire_at":1900000000000,"data":{}}"#, NEVER);
    assert_eq!(assess(&spec, &unknown_age, &after(cutover + 1), 0.0).status.due_at, cutover);
}

#[test]
fn new_settings_outdate_what_was_loaded_before_them_or_by_a_replica_that_has_stopped() {
    let seen = confirmed(&spec(PLAIN), Some(ROW));
    let changed = GroupSpec { fingerprint: 2, ..spec(Format::Envelope) };
    let since = |settings_since| {
        assess(&changed, &seen, &Moment { settings_since, live_settings: [1].into(), ..at(START + 10) }, 0.0)
    };
    assert_eq!((since(START + 5).foreign, since(START + 5).status.due_at), (None, START + 5));
    assert!(since(START - 5).status.due_at > START + MINUTE);
    let once_the_writer_has_stopped = assess(&changed, &seen, &at(START + 10), 0.0);
    assert_eq!(once_the_writer_has_stopped.status.due_at, START + ANNOUNCED_WITHIN);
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

/// The times of the loads that follow `first`, in seconds after `START`, until one earns a full period.
fn confirmations(spec: &GroupSpec, mut seen: Observed, moment: impl Fn(Millis) -> Moment) -> Vec<Millis> {
    let mut times = Vec::new();
    while let Some(record) = seen.record.filter(|record| record.unconfirmed || record.confirmations > 0) {
        times.push((record.due_at - START) / 1000);
        seen = load(spec, &seen, Some(ROW), moment(record.due_at), 0.0);
    }
    times
}

#[test]
fn a_delete_or_a_cutover_is_confirmed_at_growing_gaps_and_a_cold_fill_once() {
    let spec = spec(PLAIN);
    let old = load(&spec, &load(&spec, &ABSENT, Some(ROW), at(START - 9000), 0.0), Some(ROW), at(START - 7000), 0.0);
    let deleted = Observed { record: old.record, ..ABSENT };
    let after = |before: &Observed, moment: &dyn Fn(Millis) -> Moment| {
        confirmations(&spec, load(&spec, before, Some(ROW), moment(START), 0.0), moment)
    };
    assert_eq!(after(&ABSENT, &at), [2]);
    assert_eq!(after(&deleted, &at), [2, 6, 14, 30, 64, 130]);
    assert_eq!(
        after(&old, &|now| Moment { cutovers: Cutovers { last: START, next: NEVER }, ..at(now) }),
        [2, 6, 14, 30, 64, 130]
    );
}

#[test]
fn a_plain_value_outlives_the_next_cutover_only_by_the_time_for_a_reload() {
    let (spec, cutover) = (spec(PLAIN), START + MINUTE);
    let moment = Moment { cutovers: Cutovers { last: 0, next: cutover }, ..at(START) };
    assert_eq!(load(&spec, &ABSENT, Some(ROW), moment, 0.0).expiry.at, cutover + spec.timing.refresh_ahead);
}

#[test]
fn a_key_at_which_another_serialisation_was_seen_stays_unfilled_until_the_settings_change() {
    let column = Format::Plain { json: false };
    for (format, bytes, is_filled) in [
        (PLAIN, &b"\x80\x04K\x01."[..], false),
        (PLAIN, br#"{"value":{"id":7},"expires":1798859045678}"#, false),
        (column.clone(), b"!\x80\x04K\x01.", false),
        (column.clone(), b"a:1:{s:2:\"id\";i:7;}", false),
        (Format::Envelope, ROW, false),
        (PLAIN, b"", true),
        (PLAIN, b"*", true),
        (column, ROW, true),
    ] {
        let spec = spec(format);
        let gone = Observed { record: assess(&spec, &theirs(bytes, START + 1), &at(START), 0.0).note, ..ABSENT };
        let fills = |spec: &GroupSpec| load(spec, &gone, Some(ROW), at(START + 5), 0.0).content != Content::Absent;
        assert_eq!(fills(&spec), is_filled, "{}", bytes.escape_ascii());
        assert!(fills(&GroupSpec { fingerprint: 2, ..spec }));
    }
}

#[test]
fn springs_null_marker_means_no_such_id_and_stays_while_that_is_so() {
    let (spec, marker) = (spec(PLAIN), theirs(format::SPRING_NULL, NEVER));
    assert_eq!(status(&spec, &marker, START).state, State::NotFound);
    assert_eq!(load(&spec, &marker, None, at(START), 0.0).content, marker.content);
    assert_eq!(load(&spec, &marker, Some(ROW), at(START), 0.0).content, Content::Value(ROW.into()));
}

#[test]
fn a_value_that_the_app_built_gets_the_apps_ttl_and_is_due_in_proportion() {
    let (spec, absent) = (spec(Format::App), Assessment::of(KeyStatus::MISSING));
    let confirmed = Assessment { ours: confirmed(&spec, Some(ROW)).record, ..absent };
    let before = Before { content: &Content::Absent, assessment: &confirmed, listed: true };
    let record =
        plan(&spec, Data { value: Some("7".into()), ttl: Some(3000) }, before, &instant(START), 0.9).unwrap().record;
    assert_eq!((record.held, record.expires_at, record.due_at), (Held::Value, START + 3000, START + 2000));
    assert_eq!(last_moment(&spec, &record), START + 6000);
}

#[test]
fn a_value_with_a_long_ttl_of_the_apps_is_due_by_the_groups_ttl_or_by_an_expiry_inside_it() {
    const DAY: Millis = 24 * 60 * MINUTE;
    let spec = spec(Format::App);
    let confirmed = Assessment { ours: confirmed(&spec, Some(ROW)).record, ..Assessment::of(KeyStatus::MISSING) };
    let before = Before { content: &Content::Absent, assessment: &confirmed, listed: true };
    for (inside, built_due, theirs_fresh) in [(DAY, 20, 30), (3 * MINUTE, 2, 3), (-MINUTE, 20, -1)] {
        let value = format!(r#"{{"value":7,"expires":{}}}"#, START + inside);
        let built = Data { value: Some(value.as_str().into()), ttl: Some(DAY) };
        let record = plan(&spec, built, before, &instant(START), 0.0).unwrap().record;
        assert_eq!((record.due_at, record.expires_at), (START + built_due * MINUTE, START + DAY));
        let theirs = status(&spec, &theirs(value.as_bytes(), START + DAY), START);
        assert_eq!(theirs.fresh_until, START + theirs_fresh * MINUTE);
    }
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
