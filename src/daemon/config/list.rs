//! Checks a group's `lists` and `exclude`.

use std::time::Duration;

use url::Url;

use super::{
    Backend, ListConfig, ListSource, NacosSource,
    connections::{given, pem, site, within},
    error::{Field, Problem},
    parse_instant, raw,
    scalar::{Names, Text},
    scope::Scope,
};
use crate::model::{KeyTemplate, Millis, duration};

const MOST_LISTS: usize = 1000;
const SHORTEST_WINDOW: Millis = 3000;

/// `at` is the group.
pub(super) fn resolve_all(
    at: &Field,
    listed: Vec<raw::List>,
    excluded: Vec<raw::List>,
    key: &KeyTemplate,
    scope: &Scope<'_>,
) -> Result<Vec<ListConfig>, Problem> {
    let mut lists: Vec<ListConfig> = Vec::new();
    for (at, raw, excludes) in [(at.child("lists"), listed, false), (at.child("exclude"), excluded, true)] {
        if raw.len() > MOST_LISTS {
            return Err(at.problem(format!("has more than {MOST_LISTS} entries; join some of them")));
        }
        for (index, raw) in raw.into_iter().enumerate() {
            let at = at.item(index);
            at.forbid(
                &[("discover", excludes && raw.discover.is_some())],
                "would exclude the keys that the app reads; move it to lists",
            )?;
            let mut list = ListConfig { excludes, ..resolve(&at, raw, key, scope)? };
            let discovers = |list: &ListConfig| matches!(list.source, ListSource::Discover { .. });
            if discovers(&list) && lists.iter().any(discovers) {
                return Err(at.problem("is a second discover list; keep one"));
            }
            if excludes {
                list.label = format!("exclude:{}", list.label);
            }
            if lists.iter().any(|other| other.label == list.label) {
                list.label = format!("{} #{}", list.label, index + 1);
            }
            lists.push(list);
        }
    }
    Ok(lists)
}

fn resolve(at: &Field, mut raw: raw::List, key: &KeyTemplate, scope: &Scope<'_>) -> Result<ListConfig, Problem> {
    at.forbid(&[("ca", raw.ca.is_some() && raw.http.is_none() && raw.nacos.is_none())], "is for http and nacos lists")?;
    let ca = match raw.nacos.as_mut().and_then(|nacos| nacos.ca.take()) {
        Some(_) if raw.ca.is_some() => return Err(at.child("ca").problem("is also under nacos; keep one")),
        Some(path) => pem(&at.child("nacos").child("ca"), Some(path), scope)?,
        None => pem(&at.child("ca"), raw.ca, scope)?,
    };
    let (label, source, every) = match (raw.file, raw.nacos, raw.http, raw.sql, raw.redis, raw.discover) {
        (Some(file), ..) if file.0.contains("://") => {
            return Err(at.child("file").problem("is a URL; write http in place of file"));
        }
        (Some(file), None, None, None, None, None) => (file.0.clone(), ListSource::File(scope.path(&file.0)), 200),
        (None, Some(raw), None, None, None, None) => {
            let nacos = nacos(&at.child("nacos"), raw)?;
            (format!("nacos:{}", nacos.data_id), ListSource::Nacos(nacos), 500)
        }
        (None, None, Some(url), None, None, None) => {
            (site(&http_url(&at.child("http"), &url.0)?), ListSource::Http(url.0.into()), 5000)
        }
        (None, None, None, Some(sql), None, None) => {
            let at = at.child("sql").child("origin");
            let origin = scope.origin(&at, &sql.origin.0)?;
            if origin.backend == Backend::Http {
                return Err(at.problem("is an HTTP origin; name a database, or use an http list"));
            }
            (format!("sql:{}", origin.name), ListSource::Sql { origin, query: sql.query.0 }, 30_000)
        }
        (None, None, None, None, Some(set), None) => {
            let top = set.top.map(|top| within(&at.child("redis").child("top"), top.0, 1..=1_000_000)).transpose()?;
            let decay = set.decay.is_some_and(|decay| decay.0);
            at.child("redis").forbid(&[("decay", decay && top.is_none())], "needs top, such as top: 1000")?;
            (format!("redis:{}", set.key.0), ListSource::Redis { key: set.key.0, top, decay }, 5000)
        }
        (None, None, None, None, None, Some(raw)) => {
            ("discover".into(), discover(&at.child("discover"), raw, key)?, 1000)
        }
        _ => return Err(at.problem("needs exactly one of file, nacos, http, sql, redis and discover")),
    };
    let parts = key.parts();
    let mut columns = raw.column.map(Names::into_texts).unwrap_or_default();
    columns.retain(|name| !name.is_empty());
    let (is_sql, is_redis) = (
        matches!(source, ListSource::Sql { .. }),
        matches!(source, ListSource::Redis { .. } | ListSource::Discover { .. }),
    );
    let misplaced =
        [("column", is_redis && !columns.is_empty()), ("sheet", (is_sql || is_redis) && raw.sheet.is_some())];
    at.forbid(&misplaced, "is for lists that are tables")?;
    if columns.len() > 1 && columns.len() != parts.listed_names().count() {
        let names = parts.listed_names().collect::<Vec<_>>().join(", ");
        return Err(at.child("column").problem(format!("must name one column for each listed part: {names}")));
    }
    let instant = |field, text: Option<Text>| {
        text.map(|text| parse_instant(&text.0, scope.timezone).map_err(|problem| at.child(field).problem(problem)))
            .transpose()
    };
    let (from, until) = (instant("from", raw.from)?, instant("until", raw.until)?);
    if from.zip(until).is_some_and(|(from, until)| from >= until) {
        return Err(at.child("until").problem("must be later than from"));
    }
    let every = duration(raw.every.map_or(every, |span| span.0.0));
    Ok(ListConfig {
        label: given(raw.name).unwrap_or(label),
        source,
        columns,
        ca: ca.map(String::into_bytes),
        sheet: given(raw.sheet),
        every: within(&at.child("every"), every, Duration::from_millis(50)..=Duration::from_secs(86_400))?,
        from,
        until,
        excludes: false,
    })
}

fn discover(at: &Field, raw: raw::Discover, key: &KeyTemplate) -> Result<ListSource, Problem> {
    if key.prefix().is_empty() && key.as_str().ends_with('}') && key.placeholders().count() == 1 {
        return Err(at.problem("would take every key in Redis for this group's; it needs a key with some fixed text"));
    }
    let top = within(&at.child("top"), raw.top.map_or(1000, |top| top.0), 1..=100_000)?;
    let window = raw.window.map_or(600_000, |span| span.0.0);
    within(&at.child("window"), duration(window), Duration::from_secs(1)..=Duration::from_secs(86_400))?;
    // Redis notes an access to the second, and our own hide some of the app's.
    Ok(ListSource::Discover { template: key.as_str().into(), top, window: window.max(SHORTEST_WINDOW) })
}

fn http_url(at: &Field, text: &str) -> Result<Url, Problem> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| at.problem("must be a URL that starts with http:// or https://"))
}

fn nacos(at: &Field, raw: raw::Nacos) -> Result<NacosSource, Problem> {
    let (url_at, urls) = (at.child("url"), raw.url.into_vec());
    at.require("url", urls.first(), "such as http://nacos:8848")?;
    for url in &urls {
        if http_url(&url_at, url)?.password().is_some() {
            return Err(url_at.problem("must not hold a login; use the username and password fields"));
        }
    }
    let (username, password) = (given(raw.username), given(raw.password));
    if username.is_some() != password.is_some() {
        return Err(at.problem("needs both username and password, or neither"));
    }
    let access_key = match (given(raw.access_key), given(raw.secret_key)) {
        (Some(id), Some(secret)) => Some((id, secret)),
        (None, None) => None,
        _ => return Err(at.problem("needs both access_key and secret_key, or neither")),
    };
    let group = given(raw.group).unwrap_or_else(|| "DEFAULT_GROUP".into());
    Ok(NacosSource {
        urls,
        data_id: raw.data_id.0,
        group,
        namespace: given(raw.namespace),
        username,
        password,
        access_key,
    })
}
