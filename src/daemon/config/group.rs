//! Checks one entry of `groups`.

use std::sync::Arc;

use super::{
    GroupConfig, IdPattern, Schedule, Shape, app, bloom, changes,
    error::{Field, Problem},
    fingerprint, key, list, null_value, raw,
    scalar::{FormatName, Scalar, TextOr},
    scope::Scope,
    source,
};
use crate::{
    model::{CustomEnvelope, Format, GroupSpec, IdSet, Mode, RedisType, Timing, TimingOptions},
    policy,
};

pub(super) fn resolve(
    at: &Field,
    name: &str,
    mut raw: raw::Group,
    scope: &Scope<'_>,
    warnings: &mut Vec<Problem>,
) -> Result<GroupConfig, Problem> {
    let key = key::resolve(at, &mut raw, scope.is_cluster, warnings)?;
    if raw.format.as_ref().is_some_and(|format| format.0 == FormatName::App) {
        app::forbid_others(at, &raw)?;
    }
    let kind = raw.r#type.take().map_or(RedisType::String, |kind| kind.0);
    let mode = raw.mode.take().map_or(Mode::Reload, |mode| mode.0);
    let (format, source) = match mode {
        Mode::Extend => (extend_only(at, &raw)?, None),
        Mode::Reload => {
            let format = format(at, &mut raw, kind, scope)?;
            let source = source::resolve(at, &mut raw, &key, kind, &format, scope, warnings)?;
            let any_bytes = !format.is_envelope() && matches!(source.value, Shape::Column(_));
            (if any_bytes { Format::Plain { json: false } } else { format }, Some(source))
        }
    };
    let mut cutovers = Schedule::new(scope.timezone);
    let entries = match raw.cutovers.take() {
        None => Vec::new(),
        Some(TextOr::Text(entry)) => vec![Scalar(entry)],
        Some(TextOr::Other(entries)) => entries,
    };
    for (index, entry) in entries.iter().enumerate() {
        cutovers.add(&entry.0).map_err(|problem| at.child("cutovers").item(index).problem(problem))?;
    }
    let mut spec = GroupSpec {
        mode,
        key: key.clone(),
        kind,
        null_value: raw.null_value.take().map(|raw| null_value::bytes(&at.child("null_value"), raw)).transpose()?,
        integers: raw.integers.take().is_some_and(|integers| integers.0),
        app_lock: raw.lock.take().map(|lock| key::app_lock(&at.child("lock").child("key"), lock, &key)).transpose()?,
        ..GroupSpec::new(key.as_str(), format.clone(), timing(at, &raw, &format)?)
    };
    spec.max_not_found = raw.max_not_found.map_or(spec.max_not_found, |share| share.0.0);
    spec.fingerprint = fingerprint::of(&spec, source.as_ref(), &cutovers);

    let id_pattern = match &raw.id_pattern {
        Some(pattern) => IdPattern::new(&pattern.0)
            .map_err(|error| at.child("id_pattern").problem(format!("is not a regular expression: {error}")))?,
        None => IdPattern::default(),
    };
    let id_pattern = id_pattern.for_key(&key);
    let ids = if !key.is_listed() {
        let by_id = [
            ("ids", raw.ids.is_some()),
            ("lists", raw.lists.is_some()),
            ("exclude", raw.exclude.is_some()),
            ("bloom", raw.bloom.is_some()),
        ];
        let why = if key.is_single() { "key has no {id}" } else { "no part is listed" };
        at.forbid(&by_id, &format!("has no use while {why}"))?;
        IdSet::from_iter([""])
    } else {
        let ids = raw.ids.unwrap_or_default();
        for (index, Scalar(id)) in ids.iter().enumerate() {
            id_pattern
                .check(id)
                .map_err(|problem| at.child("ids").item(index).problem(format!("({id:?}) {problem}")))?;
        }
        ids.into_iter().map(|id| id.0).collect()
    };
    let lists = list::resolve_all(at, raw.lists.unwrap_or_default(), raw.exclude.unwrap_or_default(), &key, scope)?;
    let bloom = raw.bloom.map(|raw| bloom::resolve(&at.child("bloom"), raw, source.as_ref(), scope)).transpose()?;
    let changes =
        changes::resolve_all(&at.child("changes"), raw.changes.unwrap_or_default(), &key, source.as_ref(), scope)?;
    let (spec, ids, cutovers) = (Arc::new(spec), Arc::new(ids), Arc::new(cutovers));
    Ok(GroupConfig { name: name.to_owned(), spec, source, id_pattern, ids, lists, changes, cutovers, bloom })
}

fn format(at: &Field, raw: &mut raw::Group, kind: RedisType, scope: &Scope<'_>) -> Result<Format, Problem> {
    if kind != RedisType::String {
        let in_envelope = raw.format.as_ref().is_some_and(|format| format.0 == FormatName::Envelope);
        at.forbid(
            &[("format", in_envelope), ("envelope", raw.envelope.is_some()), ("null_value", raw.null_value.is_some())],
            &format!("is for strings: a {} is always plain, and has no key while it has no rows", kind.name()),
        )?;
        return Ok(Format::Plain { json: false });
    }
    let hint = "envelope if the app reads a logical-expiry envelope, plain if it reads the bare value, app to have the app build it";
    match (at.require("format", raw.format.take(), hint)?.0, raw.envelope.take()) {
        (FormatName::App, _) => Ok(Format::App),
        (FormatName::Plain, None) => Ok(Format::Plain { json: true }),
        (FormatName::Plain, Some(_)) => Err(at.child("envelope").problem("needs format: envelope")),
        (FormatName::Envelope, None) => {
            at.forbid(
                &[("null_value", raw.null_value.is_some())],
                "has no use in keepwarm's envelope, which gets \"data\":null",
            )?;
            Ok(Format::Envelope)
        }
        (FormatName::Envelope, Some(envelope)) => {
            at.require("max_stale", raw.max_stale.as_ref(), "with the app's own envelope, write forever if the app needs keys that never expire, or a duration such as 24h")?;
            let (at, time) = (at.child("envelope"), envelope.time.0);
            if time.is_local() && scope.timezone.is_none() {
                return Err(at.child("time").problem(source::NEEDS_ZONE));
            }
            let (data_field, expiry_field) = (envelope.data_field.0, envelope.expiry_field.0);
            if data_field == expiry_field {
                return Err(at.child("expiry_field").problem("must differ from data_field"));
            }
            Ok(Format::Custom(CustomEnvelope {
                data_field,
                expiry_field,
                time,
                zone: scope.timezone.unwrap_or_default(),
            }))
        }
    }
}

fn extend_only(at: &Field, raw: &raw::Group) -> Result<Format, Problem> {
    let others = [
        ("origin", raw.origin.is_some()),
        ("format", raw.format.is_some()),
        ("envelope", raw.envelope.is_some()),
        ("id_column", raw.id_column.is_some()),
        ("value", raw.value.is_some()),
        ("omit", raw.omit.is_some()),
        ("batch_size", raw.batch_size.is_some()),
        ("confirm_after", raw.confirm_after.is_some()),
        ("null_ttl", raw.null_ttl.is_some()),
        ("null_value", raw.null_value.is_some()),
        ("max_not_found", raw.max_not_found.is_some()),
        ("lock", raw.lock.is_some()),
        ("lease", raw.lease.is_some()),
        ("cutovers", raw.cutovers.is_some()),
    ];
    at.forbid(
        &[&others[..], &source::sql_fields(raw), &source::http_fields(raw)].concat(),
        "has no use in mode: extend, which loads nothing",
    )?;
    at.require(
        "max_stale",
        raw.max_stale.as_ref(),
        "in mode: extend, write how long past ttl a value may be kept alive, or forever",
    )?;
    Ok(Format::Plain { json: false })
}

fn timing(at: &Field, raw: &raw::Group, format: &Format) -> Result<Timing, Problem> {
    let span = |span: &Option<Scalar<super::scalar::Span>>| span.as_ref().map(|span| span.0.0);
    let is_left_to_app = *format == Format::App && raw.ttl.is_none();
    let options = TimingOptions {
        ttl: at.require(
            "ttl",
            span(&raw.ttl).or(is_left_to_app.then_some(0)),
            "how long a value counts as fresh, such as 30m",
        )?,
        refresh_ahead: span(&raw.refresh_ahead),
        jitter: raw.jitter.as_ref().map(|share| share.0.0),
        max_stale: raw.max_stale.as_ref().map(|span| span.0.0),
        confirm_after: span(&raw.confirm_after),
        null_ttl: span(&raw.null_ttl),
        lease: span(&raw.lease),
    };
    let timing = if is_left_to_app { options.resolve_without_ttl() } else { options.resolve(format.is_envelope()) };
    let timing = timing.map_err(|error| at.child(error.field).problem(error.problem))?;
    if policy::in_whole_seconds(format) && (timing.ttl as f64 * (1.0 - timing.jitter)) < 1500.0 {
        return Err(at
            .child("ttl")
            .problem("must leave at least 1.5s after jitter, because the envelope's time is in whole seconds"));
    }
    Ok(timing)
}
