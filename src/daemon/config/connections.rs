//! Checks `redis` and `origins`.

use std::{ops::RangeInclusive, time::Duration};

use percent_encoding::percent_decode_str;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Backend, OriginConfig,
    error::{Field, Problem},
    raw,
    scalar::{Addresses, Scalar, Text},
    scope::Scope,
};
use crate::{
    model::{Secret, duration},
    store::{RedisSettings, Store, Tls, Topology},
};

/// Text that is not empty, so that `${PASSWORD:-}` can mean none.
pub(super) fn given<T: From<String>>(text: Option<Text>) -> Option<T> {
    text.map(|text| text.0).filter(|text| !text.is_empty()).map(T::from)
}

pub(super) fn within<T: PartialOrd + std::fmt::Debug>(
    at: &Field,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T, Problem> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(at.problem(format!("({value:?}) must be from {:?} to {:?}", range.start(), range.end())))
}

/// The scheme, host and port of `url`. Any other part may hold a token.
pub(super) fn site(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default())
}

pub(super) fn pem(at: &Field, path: Option<Text>, scope: &Scope<'_>) -> Result<Option<String>, Problem> {
    let Some(path) = given::<String>(path) else { return Ok(None) };
    if path.contains("-----BEGIN") {
        return Err(at.problem("must be the path of a PEM file, not its content"));
    }
    match std::fs::read_to_string(scope.path(&path)) {
        Ok(text) if text.contains("-----BEGIN") => {
            scope.pem_files.borrow_mut().0.insert(scope.path(&path), text.as_str().into());
            Ok(Some(text))
        }
        Ok(_) => Err(at.problem(format!("({path}) is not a PEM file"))),
        Err(error) => Err(at.problem(format!("({path}) cannot be read: {error}"))),
    }
}

pub(super) fn redis(at: &Field, raw: raw::Redis, scope: &Scope<'_>) -> Result<RedisSettings, Problem> {
    let urls = |at: &Field, urls: Addresses| match urls.into_vec() {
        urls if urls.is_empty() => Err(at.problem("needs at least one URL")),
        urls => Ok(urls.into_iter().map(Secret::from).collect::<Vec<_>>()),
    };
    let (field, topology) = match (raw.url, raw.cluster, raw.sentinel) {
        (Some(url), None, None) => ("url", Topology::Single(url.0.into())),
        (None, Some(nodes), None) => ("cluster", Topology::Cluster(urls(&at.child("cluster"), nodes)?)),
        (None, None, Some(sentinel)) => {
            let nodes = urls(&at.child("sentinel").child("nodes"), sentinel.nodes)?;
            let (username, password) = (given(sentinel.username), given(sentinel.password));
            ("sentinel", Topology::Sentinel { master: sentinel.master.0, nodes, username, password })
        }
        _ => return Err(at.problem("needs exactly one of url, cluster and sentinel")),
    };
    let (files, tls_at) = (raw.tls.unwrap_or_default(), at.child("tls"));
    let identity = match (pem(&tls_at.child("cert"), files.cert, scope)?, pem(&tls_at.child("key"), files.key, scope)?)
    {
        (Some(certificate), Some(key)) => Some((certificate, key.into())),
        (None, None) => None,
        _ => return Err(tls_at.problem("needs both cert and key, or neither")),
    };
    let tls = Tls { ca: pem(&tls_at.child("ca"), files.ca, scope)?, identity, server_name: given(files.server_name) };
    if tls != Tls::default() && !topology.urls().iter().all(|url| url.expose().starts_with("rediss://")) {
        return Err(tls_at.problem("needs URLs that start with rediss://"));
    }
    let settings = RedisSettings { topology, username: given(raw.username), password: given(raw.password), tls };
    Store::new(&settings).map_err(|error| at.child(field).problem(format!("is not usable. {error}")))?;
    Ok(settings)
}

pub(super) fn origin(at: &Field, name: &str, raw: raw::Origin, scope: &Scope<'_>) -> Result<OriginConfig, Problem> {
    let (backend, address) = backend(&raw.url.0, scope).ok_or_else(|| {
        at.child("url").problem(
            "must look like postgres://host/db, mysql://host/db, sqlite:shop.db or https://host, with no jdbc: in \
             front; put a password with special characters in the password field",
        )
    })?;
    if backend != Backend::Http {
        at.forbid(
            &[
                ("headers", raw.headers.is_some()),
                ("max_body", raw.max_body.is_some()),
                ("capture", raw.capture.is_some()),
            ],
            "is for HTTP origins",
        )?;
    }
    at.forbid(&[("publication", raw.publication.is_some() && backend != Backend::Postgres)], "is for PostgreSQL")?;
    let mut headers = Vec::new();
    for (name, Scalar(value)) in raw.headers.unwrap_or_default().0 {
        if reqwest::header::HeaderName::try_from(&name).is_err()
            || reqwest::header::HeaderValue::try_from(&value).is_err()
        {
            // With no space after its colon, the name runs on into the value.
            let name = name.split([':', '=', ' ']).next().unwrap_or_default();
            return Err(at.child("headers").child(name).problem(
                "is not a valid header; write `Name: value`, with no space in the name or line break in the value",
            ));
        }
        headers.push((name, value.into()));
    }
    let timeout = raw.timeout.map_or(Duration::from_secs(5), |span| duration(span.0.0));
    let rate = raw.max_requests_per_second.map_or(200.0, |rate| rate.0);
    Ok(OriginConfig {
        name: name.to_owned(),
        backend,
        address,
        url: raw.url.0.into(),
        username: given(raw.username),
        password: given(raw.password),
        timeout: within(&at.child("timeout"), timeout, Duration::from_millis(10)..=Duration::from_secs(3600))?,
        concurrency: within(&at.child("concurrency"), raw.concurrency.map_or(4, |n| n.0), 1..=1000)?,
        max_requests_per_second: within(&at.child("max_requests_per_second"), rate, 0.001..=1_000_000.0)?,
        timezone: scope.timezone,
        capture: raw.capture.map(|address| address.0),
        headers,
        publication: given(raw.publication).unwrap_or_else(|| "keepwarm".into()),
        ca: pem(&at.child("ca"), raw.ca, scope)?.map(String::into_bytes),
        max_body: within(&at.child("max_body"), raw.max_body.map_or(16 << 20, |size| size.0.0), 1..=512 << 20)?,
    })
}

fn backend(url: &str, scope: &Scope<'_>) -> Option<(Backend, String)> {
    if let Some(rest) = url.strip_prefix("sqlite:") {
        let file = rest.strip_prefix("//").unwrap_or(rest).split('?').next().filter(|file| !file.is_empty())?;
        let path = std::path::absolute(scope.path(&percent_decode_str(file).decode_utf8().ok()?)).ok()?;
        return Some((Backend::Sqlite(path.clone()), format!("sqlite:{}", path.display())));
    }
    // An unescaped / or # in a password would leave a part of it in the address.
    let url = Url::parse(url).ok().filter(|url| !url.path().contains('@') && url.fragment().is_none())?;
    let backend = match url.scheme() {
        "postgres" | "postgresql" => Backend::Postgres,
        "mysql" | "mariadb" => Backend::MySql,
        "http" | "https" => Backend::Http,
        _ => return None,
    };
    let path = match url.path().trim_end_matches('/') {
        path if backend == Backend::Http && !path.is_empty() => format!("/{:016x}", xxh3_64(path.as_bytes())),
        database => database.to_owned(),
    };
    Some((backend, site(&url) + &path))
}
