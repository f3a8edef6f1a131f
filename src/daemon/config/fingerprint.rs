//! A hash of the settings that decide what is stored. Every record has it, and a key whose record has another is
//! reloaded. So the text that is hashed is a stored format: change none of it, and add a new setting only where it is used.

use std::fmt::Display;

use serde_json::Value;

use super::{LoadConfig, Request, Schedule, Shape};
use crate::model::{Format, GroupSpec, RedisType, TimeFormat};

/// The origin's address is left out, since one database can have several.
pub(super) fn of(spec: &GroupSpec, source: Option<&LoadConfig>, cutovers: &Schedule) -> u32 {
    let timing = &spec.timing;
    let mut text = format!(
        "({}, {}, {}, ({}, {}, {}, {}), {}, {})",
        format(&spec.format),
        option(spec.null_value.as_ref().map(list)),
        spec.integers,
        timing.ttl,
        timing.refresh_ahead,
        timing.max_stale,
        timing.null_ttl,
        option(source.map(loading)),
        list(cutovers.entries().iter().map(|entry| quoted(entry))),
    );
    let names: Vec<&str> = spec.key.parts().names().collect();
    let omit = source.map_or(&[][..], |source| &source.omit);
    if names != ["id"] || spec.kind != RedisType::String || !omit.is_empty() {
        text += &format!(" parts {} type {} omit {}", list(names), spec.kind.name(), list(omit));
    }
    (xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32).max(1)
}

fn format(format: &Format) -> String {
    match format {
        Format::Envelope => "Envelope".into(),
        Format::Plain { json } => format!("Plain {{ json: {json} }}"),
        Format::App => "App".into(),
        Format::Custom(envelope) => format!(
            "Custom(CustomEnvelope {{ data_field: {}, expiry_field: {}, time: {}, zone: {} }})",
            quoted(&envelope.data_field),
            quoted(&envelope.expiry_field),
            time(envelope.time),
            envelope.zone.name(),
        ),
    }
}

fn loading(source: &LoadConfig) -> String {
    let rules =
        |rules: &[(String, Value)]| list(rules.iter().map(|(at, value)| format!("({}, {})", quoted(at), json(value))));
    let request = match &source.request {
        Request::Sql(sql) => {
            format!("Sql(SqlRequest {{ query: {}, time_format: {} }})", quoted(&sql.query), time(sql.time_format))
        }
        Request::App(app) => format!("App({})", quoted(&app.path)),
        Request::Http(http) => format!(
            "Http(HttpRequest {{ path: {}, select: {}, expect: {}, not_found: {} }})",
            quoted(&http.path),
            quoted(&http.select),
            rules(&http.expect),
            rules(&http.not_found),
        ),
    };
    let shape = match &source.value {
        Shape::Row => "Row".into(),
        Shape::Rows => "Rows".into(),
        Shape::Column(column) => format!("Column({})", quoted(column)),
        Shape::Fields { field, column } => format!("Fields({}, {})", quoted(field), quoted(column)),
        Shape::Scored { column, score } => format!("Scored({}, {})", quoted(column), quoted(score)),
    };
    format!(
        "({request}, {}, {shape}, {})",
        quoted(&source.id_columns.join(":")),
        option(source.origin.timezone.map(|zone| zone.name()))
    )
}

fn time(format: TimeFormat) -> &'static str {
    match format {
        TimeFormat::EpochMs => "EpochMs",
        TimeFormat::EpochS => "EpochS",
        TimeFormat::Rfc3339 => "Rfc3339",
        TimeFormat::IsoLocal => "IsoLocal",
        TimeFormat::DatetimeLocal => "DatetimeLocal",
    }
}

fn json(value: &Value) -> String {
    match value {
        Value::Null => "Null".into(),
        Value::Bool(flag) => format!("Bool({flag})"),
        Value::Number(number) => format!("Number({number})"),
        Value::String(text) => format!("String({})", quoted(text)),
        Value::Array(_) | Value::Object(_) => value.to_string(),
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.split('\'').map(|piece| piece.escape_debug().to_string()).collect::<Vec<_>>().join("'"))
}

fn option(value: Option<impl Display>) -> String {
    value.map_or("None".into(), |value| format!("Some({value})"))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}
