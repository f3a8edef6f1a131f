//! Checks `format: app` and `capture`.

use url::Url;

use super::{
    error::{Field, Problem},
    key::{braced, check_request},
    raw,
    settings::{AppRequest, Backend, OriginConfig},
};
use crate::{model::KeyTemplate, store::RedisSettings};

/// Refuses the fields that say how to make a value.
pub(super) fn forbid_others(at: &Field, raw: &raw::Group) -> Result<(), Problem> {
    at.forbid(&[("lock", raw.lock.is_some())], "has no use with format: app, where the app takes its own lock")?;
    let others = [
        ("type", raw.r#type.is_some()),
        ("envelope", raw.envelope.is_some()),
        ("query", raw.query.is_some()),
        ("id_column", raw.id_column.is_some()),
        ("select", raw.select.is_some()),
        ("expect", raw.expect.is_some()),
        ("not_found", raw.not_found.is_some()),
        ("value", raw.value.is_some()),
        ("omit", raw.omit.is_some()),
        ("time_format", raw.time_format.is_some()),
        ("null_value", raw.null_value.is_some()),
        ("integers", raw.integers.is_some()),
    ];
    at.forbid(&others, "has no use with format: app, where the app builds the value")
}

pub(super) fn request(
    at: &Field,
    raw: &mut raw::Group,
    key: &KeyTemplate,
    origin: &OriginConfig,
    warnings: &mut Vec<Problem>,
) -> Result<AppRequest, Problem> {
    if origin.backend != Backend::Http {
        let problem = format!("({}) must be the app's HTTP address with format: app, and is a database", origin.name);
        return Err(at.child("origin").problem(problem));
    }
    let path = at.require("path", raw.path.take(), "a page that reads the key, such as /products/{id}")?.0;
    let names: Vec<&str> = braced(&path).collect();
    if origin.capture.is_some() && names.contains(&"ids") {
        return Err(at.child("path").problem("has {ids}, but capture loads one key at a time; use {id}"));
    }
    check_request(&at.child("path"), &names, key, "{id}, or the parts' names", warnings)?;
    Ok(AppRequest { path, key: key.clone() })
}

pub(super) fn check_capture(at: &Field, origin: &OriginConfig, redis: &RedisSettings) -> Result<(), Problem> {
    let Some(capture) = origin.capture else { return Ok(()) };
    let is_at_capture = |url: &str, usual_port| {
        let Ok(url) = Url::parse(url) else { return false };
        let host = url.host_str().unwrap_or_default().replace("localhost", "127.0.0.1");
        let reaches = |ip: std::net::IpAddr| ip == capture.ip() || (ip.is_loopback() && capture.ip().is_unspecified());
        url.port().unwrap_or(usual_port) == capture.port() && host.trim_matches(['[', ']']).parse().is_ok_and(reaches)
    };
    let problem = match capture.port() {
        0 => "needs a fixed port",
        _ if redis.topology.urls().iter().any(|url| is_at_capture(url.expose(), 6379)) => "is Redis's own address",
        _ if is_at_capture(&origin.address, 80) => "is the app's own address",
        _ => return Ok(()),
    };
    Err(at.problem(format!("({capture}) {problem}; give a free one for keepwarm to listen on, such as 127.0.0.1:6380")))
}
