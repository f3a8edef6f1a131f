//! What one JSON item of a reply adds to a value.

use std::borrow::Cow;

use crate::{
    daemon::{
        config::LoadConfig,
        json::{Level, string},
        origin::{
            cell::{Cell, Clock, quote},
            row::Row,
        },
    },
    model::RedisType,
};

/// The members that hold the parts of its id, joined by `:`.
pub fn id_of<'a>(item: &'a str, source: &LoadConfig) -> Option<Cow<'a, str>> {
    let item = Level::parse(item)?;
    let mut parts = source.id_columns.iter().map(|name| item.get(name).map(|json| string(json).unwrap_or(json.into())));
    let first = parts.next()??;
    parts.try_fold(first, |id, part| Some(id + ":" + part?))
}

/// False if it adds nothing, since it is null.
pub fn write(item: &str, source: &LoadConfig, row: &mut Row) -> Result<bool, String> {
    let (clock, named) = (Clock::default(), source.value.named_columns());
    if item == "null" {
        return Ok(false);
    }
    if !named.is_empty() {
        let members = Level::parse(item);
        for (_, name) in named {
            let member = members.as_ref().and_then(|members| members.get(name));
            let member = member.ok_or_else(|| format!("the item has no member `{name}`"))?;
            if !row.cell(&unquoted(member), clock, source).map_err(|flaw| format!("member `{name}` {flaw}"))? {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    let item = without(&source.omit, item, true);
    Ok(match source.kind {
        RedisType::String => row.cell(&Cell::Json(&item), clock, source)?,
        RedisType::Hash => {
            let Some(Level::Object(members)) = Level::parse(&item) else {
                return Err("a hash needs an object; check select, or set `value: {field: A, column: B}`".into());
            };
            members.iter().try_for_each(|(name, json)| row.field(name, &unquoted(json), clock))?;
            true
        }
        _ => row.cell(&unquoted(&item), clock, source)?,
    })
}

fn unquoted(json: &str) -> Cell<'_> {
    string(json).map_or(Cell::Json(json), Cell::Text)
}

/// An object without the members in `omit`, or with `in_items` an array of such objects. The others keep their bytes.
fn without<'a>(omit: &[String], json: &'a str, in_items: bool) -> Cow<'a, str> {
    match (!omit.is_empty()).then(|| Level::parse(json)).flatten() {
        Some(Level::Object(members)) => {
            let kept =
                members.iter().filter(|(name, _)| !omit.iter().any(|omitted| omitted.eq_ignore_ascii_case(name)));
            let member = |(name, json): &(Cow<'_, str>, &str)| {
                let mut quoted = Vec::new();
                quote(name, &mut quoted);
                format!("{}:{json}", String::from_utf8_lossy(&quoted))
            };
            format!("{{{}}}", kept.map(member).collect::<Vec<_>>().join(",")).into()
        }
        Some(Level::Array(items)) if in_items => {
            format!("[{}]", items.iter().map(|item| without(omit, item, false)).collect::<Vec<_>>().join(",")).into()
        }
        _ => json.into(),
    }
}
