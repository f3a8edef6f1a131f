//! Checks how a group's values are loaded.

use super::{
    Backend, HttpRequest, LoadConfig, Request, SqlRequest, app,
    connections::within,
    error::{Field, Problem},
    key::{braced, check_request},
    raw,
    scalar::{Named, Names},
    scope::Scope,
    sql_text::{Token, is_limited, tokens},
    value,
};
use crate::model::{Format, KeyTemplate, RedisType, TimeFormat};

/// Takes the fields about loading out of `raw`.
pub(super) fn resolve(
    at: &Field,
    raw: &mut raw::Group,
    key: &KeyTemplate,
    kind: RedisType,
    format: &Format,
    scope: &Scope<'_>,
    warnings: &mut Vec<Problem>,
) -> Result<LoadConfig, Problem> {
    let name = at.require("origin", raw.origin.take(), "the name of an entry under origins")?;
    let origin = scope.origin(&at.child("origin"), &name.0)?;
    let request = match &origin.backend {
        _ if *format == Format::App => Request::App(app::request(at, raw, key, &origin, warnings)?),
        Backend::Http => Request::Http(http(at, raw, key, warnings)?),
        backend => Request::Sql(sql(at, raw, key, backend, scope, warnings)?),
    };
    let parts = key.parts().clone();
    let names: Vec<String> = parts.names().map(String::from).collect();
    let id_columns = raw.id_column.take().map_or(names.clone(), Names::into_texts);
    if id_columns.len() != names.len() {
        return Err(at.child("id_column").problem(format!("must name one column for each part: {}", names.join(", "))));
    }
    let value = value::shape(at, raw, kind)?;
    Ok(LoadConfig {
        origin,
        request,
        parts,
        id_columns,
        kind,
        omit: value::omitted(at, raw, &value)?,
        value,
        batch_size: within(&at.child("batch_size"), raw.batch_size.take().map_or(500, |size| size.0), 1..=5000)?,
        enveloped: format.is_envelope(),
    })
}

pub(super) fn sql_fields(raw: &raw::Group) -> [(&'static str, bool); 2] {
    [("query", raw.query.is_some()), ("time_format", raw.time_format.is_some())]
}

pub(super) fn http_fields(raw: &raw::Group) -> [(&'static str, bool); 4] {
    [
        ("path", raw.path.is_some()),
        ("select", raw.select.is_some()),
        ("expect", raw.expect.is_some()),
        ("not_found", raw.not_found.is_some()),
    ]
}

fn sql(
    at: &Field,
    raw: &mut raw::Group,
    key: &KeyTemplate,
    backend: &Backend,
    scope: &Scope<'_>,
    warnings: &mut Vec<Problem>,
) -> Result<SqlRequest, Problem> {
    at.forbid(&http_fields(raw), "is for HTTP origins, and this one is a database")?;
    let query = at.require("query", raw.query.take(), "such as SELECT id, name FROM products WHERE id IN ({ids})")?.0;
    check_query(&at.child("query"), &query, key, backend, warnings)?;
    let tokens = tokens(&query, backend);
    let is_batched =
        tokens.iter().any(|token| token.is("{ids}")) && raw.batch_size.as_ref().is_none_or(|size| size.0 > 1);
    if is_batched && is_limited(&tokens) {
        let problem = "has a LIMIT for the whole batch, so some ids may get no rows; for a limit for each id, \
                       compare with {id} or the parts' names in place of {ids}";
        warnings.push(at.child("query").problem(problem));
    }
    let time_format = raw.time_format.take().map_or(TimeFormat::default(), |format| format.0);
    if time_format.is_local() && scope.timezone.is_none() {
        return Err(at.child("time_format").problem(NEEDS_ZONE));
    }
    Ok(SqlRequest { query, time_format })
}

fn check_query(
    at: &Field,
    query: &str,
    key: &KeyTemplate,
    backend: &Backend,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let parts = key.parts();
    let bare: Vec<&str> = tokens(query, backend).into_iter().filter_map(Token::braced).collect();
    let is_known = |name: &str| name == "ids" || parts.placeholder(name).is_some();
    let is_lost = |name: &&str| is_known(name) && !bare.contains(name) && (*name == "ids" || !key.is_single());
    // Beside `{ids}` a quoted `{id}` is text, such as a PostgreSQL array. And the other way round.
    let is_batched = bare.contains(&"ids");
    let fits = |name: &&str| !is_batched && (*name != "ids" || bare.is_empty());
    if let Some(name) = braced(query).filter(is_lost).find(fits) {
        return Err(at.problem(format!("has {{{name}}} only in quotes or in a comment; write it bare, as it is bound")));
    }
    let names = parts.names().collect::<Vec<_>>().join(", ");
    // A name that the key has too gets its own warning.
    if let Some(name) = bare.iter().find(|name| !is_known(name) && !braced(key.as_str()).any(|own| own == **name)) {
        return Err(at.problem(format!("has {{{name}}}, which is no part of the key; its parts are {names}")));
    }
    let example = match parts.count() {
        1 => format!("{{ids}}, as in WHERE {names} IN ({{ids}}), or {{{names}}} for a query for each key"),
        _ => format!("{{ids}}, as in WHERE ({names}) IN ({{ids}}), or the parts' names for a query for each key"),
    };
    check_request(at, &bare, key, &example, warnings)
}

pub(super) const NEEDS_ZONE: &str =
    "is a local time, so it needs the app's zone; add timezone, such as Asia/Shanghai, at the top of the file";

fn http(
    at: &Field,
    raw: &mut raw::Group,
    key: &KeyTemplate,
    warnings: &mut Vec<Problem>,
) -> Result<HttpRequest, Problem> {
    at.forbid(&sql_fields(raw), "is for databases, and this origin is HTTP")?;
    let path = at.require("path", raw.path.take(), "such as /products/{id} or /products?ids={ids}")?.0;
    let example = "either {ids} for a batch, or {id} or the parts' names for a request for each key";
    check_request(&at.child("path"), &braced(&path).collect::<Vec<_>>(), key, example, warnings)?;
    let pointer = |at: Field, pointer: String| match pointer.chars().next() {
        None | Some('/') => Ok(pointer),
        _ => Err(at.problem(format!("({pointer}) must be a JSON pointer, such as /data/items"))),
    };
    let conditions = |field, conditions: Option<Named<serde_json::Value>>| {
        let conditions = conditions.unwrap_or_default().0.into_iter();
        conditions.map(|(key, value)| Ok((pointer(at.child(field), key)?, value))).collect::<Result<Vec<_>, Problem>>()
    };
    Ok(HttpRequest {
        path,
        select: pointer(at.child("select"), raw.select.take().map(|select| select.0).unwrap_or_default())?,
        expect: conditions("expect", raw.expect.take())?,
        not_found: conditions("not_found", raw.not_found.take())?,
    })
}
