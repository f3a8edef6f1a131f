//! Checks how a group's values are loaded.

use super::{
    Backend, Field, HttpRequest, LoadConfig, Problem, Request, Scope, Shape, SqlRequest,
    connections::within,
    raw,
    scalar::{Named, TextOr},
};
use crate::model::TimeFormat;

/// Takes the fields about loading out of `raw`.
pub(super) fn resolve(
    at: &Field,
    raw: &mut raw::Group,
    single: bool,
    enveloped: bool,
    scope: &Scope<'_>,
) -> Result<LoadConfig, Problem> {
    let name = at.require("origin", raw.origin.take(), "the name of an entry under origins")?;
    let origin = scope.origin(&at.child("origin"), &name.0)?;
    let request = match origin.backend {
        Backend::Http => Request::Http(http(at, raw, single)?),
        _ => Request::Sql(sql(at, raw, single, scope)?),
    };
    let value = match raw.value.take() {
        None => Shape::Row,
        Some(TextOr::Text(word)) if word.eq_ignore_ascii_case("row") => Shape::Row,
        Some(TextOr::Text(word)) if word.eq_ignore_ascii_case("rows") => Shape::Rows,
        Some(TextOr::Text(word)) => {
            return Err(at.child("value").problem(format!("({word}) must be row, rows or {{column: NAME}}")));
        }
        Some(TextOr::Other(column)) => Shape::Column(column.column.0),
    };
    Ok(LoadConfig {
        origin,
        request,
        id_column: raw.id_column.take().map_or("id".into(), |name| name.0),
        value,
        batch_size: within(&at.child("batch_size"), raw.batch_size.take().map_or(500, |size| size.0), 1..=5000)?,
        enveloped,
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

fn sql(at: &Field, raw: &mut raw::Group, single: bool, scope: &Scope<'_>) -> Result<SqlRequest, Problem> {
    at.forbid(&http_fields(raw), "is for HTTP origins, and this one is a database")?;
    let query = at.require("query", raw.query.take(), "such as SELECT id, name FROM products WHERE id IN ({ids})")?.0;
    match (single, query.contains("{ids}")) {
        (false, false) => return Err(at.child("query").problem("needs {ids}, as in WHERE id IN ({ids})")),
        (true, true) => return Err(at.child("query").problem("has {ids}, but key has no {id}; add {id} to key")),
        _ => {}
    }
    let time_format = raw.time_format.take().map_or(TimeFormat::default(), |format| format.0);
    if time_format.is_local() && scope.timezone.is_none() {
        return Err(at.child("time_format").problem(NEEDS_ZONE));
    }
    Ok(SqlRequest { query, time_format })
}

pub(super) const NEEDS_ZONE: &str =
    "is a local time, so it needs the app's zone; add timezone, such as Asia/Shanghai, at the top of the file";

fn http(at: &Field, raw: &mut raw::Group, single: bool) -> Result<HttpRequest, Problem> {
    at.forbid(&sql_fields(raw), "is for databases, and this origin is HTTP")?;
    let path = at.require("path", raw.path.take(), "such as /products/{id} or /products?ids={ids}")?.0;
    match (single, path.contains("{id}"), path.contains("{ids}")) {
        (false, one, many) if one == many => return Err(at.child("path").problem("needs either {id} or {ids}")),
        (true, one, many) if one || many => {
            return Err(at.child("path").problem("has an id, but key has no {id}; add {id} to key"));
        }
        _ => {}
    }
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
