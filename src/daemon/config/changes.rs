//! Checks a group's `changes`.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    connections::within,
    error::Field,
    error::Problem,
    raw,
    scalar::Names,
    scope::Scope,
    settings::{Backend, ChangeSource, ChangesConfig, LoadConfig, OriginConfig, TableName},
    sql_text::{Token, is_limited, tokens},
};
use crate::model::{KeyTemplate, duration};

const MOST_ENTRIES: usize = 100;
const EXAMPLE: &str = "SELECT id FROM products WHERE updated_at >= {since}";

pub(super) fn resolve_all(
    at: &Field,
    raw: Vec<raw::Change>,
    key: &KeyTemplate,
    source: Option<&LoadConfig>,
    scope: &Scope<'_>,
) -> Result<Vec<ChangesConfig>, Problem> {
    if raw.len() > MOST_ENTRIES {
        return Err(at.problem(format!("has more than {MOST_ENTRIES} entries")));
    }
    let each = raw.into_iter().enumerate().map(|(index, raw)| {
        let source = source.ok_or_else(|| at.problem("has no use in mode: extend, which loads nothing"))?;
        resolve(&at.item(index), raw, key, source, scope)
    });
    each.collect()
}

fn resolve(
    at: &Field,
    raw: raw::Change,
    key: &KeyTemplate,
    loading: &LoadConfig,
    scope: &Scope<'_>,
) -> Result<ChangesConfig, Problem> {
    let named = raw.origin.map(|name| scope.origin(&at.child("origin"), &name.0)).transpose()?;
    let origin: Arc<OriginConfig> = named.unwrap_or_else(|| loading.origin.clone());
    if origin.backend == Backend::Http {
        return Err(at.child("origin").problem("must name the database under origins whose changes are followed"));
    }
    let source = match (raw.table, raw.query) {
        (Some(_), None) if matches!(origin.backend, Backend::Sqlite(_)) => {
            return Err(at
                .child("table")
                .problem(format!("needs PostgreSQL or MySQL; poll SQLite with query: {EXAMPLE}")));
        }
        (Some(table), None) => {
            at.forbid(&[("every", raw.every.is_some())], "is for a query; a table's changes arrive as they happen")?;
            ChangeSource::Table(table_name(&table.0, &origin.backend).ok_or_else(|| {
                at.child("table").problem("must be one name, such as products or shop.products, quoted as in SQL")
            })?)
        }
        (None, Some(query)) => {
            check_query(&at.child("query"), &tokens(&query.0, &origin.backend))?;
            let every = raw.every.map_or(Duration::from_secs(1), |span| duration(span.0.0));
            let every = within(&at.child("every"), every, Duration::from_millis(50)..=Duration::from_secs(3600))?;
            ChangeSource::Query { text: query.0, every }
        }
        _ => return Err(at.problem("needs exactly one of table and query, as in {table: products}")),
    };
    let named = raw.id_column.map(Names::into_texts);
    let columns = match &named {
        Some(_) if key.is_single() => return Err(at.child("id_column").problem("has no use while key has no {id}")),
        Some(names) => columns(names, loading).map_err(|problem| at.child("id_column").problem(problem))?,
        None if key.is_single() => vec![None],
        None => loading.id_columns.iter().cloned().map(Some).collect(),
    };
    Ok(ChangesConfig { origin, source, key: key.clone(), columns, needs_every_column: named.is_some() })
}

fn table_name(text: &str, backend: &Backend) -> Option<TableName> {
    let name = |token: &Token<'_>| token.identifier().filter(|name| !name.is_empty()).map(String::from);
    match &tokens(text, backend)[..] {
        [table] => Some(TableName { schema: None, name: name(table)? }),
        [schema, dot, table] if dot.is(".") => Some(TableName { schema: Some(name(schema)?), name: name(table)? }),
        _ => None,
    }
}

fn check_query(at: &Field, tokens: &[Token<'_>]) -> Result<(), Problem> {
    let mut names = tokens.iter().filter_map(|token| token.braced()).peekable();
    if names.peek().is_none() || names.any(|name| name != "since") {
        return Err(
            at.problem(format!("must have {{since}}, with no quotes and no other placeholder, as in {EXAMPLE}"))
        );
    }
    if is_limited(tokens) {
        return Err(at.problem("has a LIMIT, which would hide changes; remove it"));
    }
    Ok(())
}

/// The column of each part. Fewer columns than parts stand for the parts that have their names, or else for the
/// first listed ones.
fn columns(names: &[String], loading: &LoadConfig) -> Result<Vec<Option<String>>, String> {
    let parts = loading.parts.all();
    if names.len() == parts.len() {
        return Ok(names.iter().cloned().map(Some).collect());
    }
    let own = parts.iter().zip(&loading.id_columns);
    let by_name: Vec<_> =
        own.map(|(part, column)| names.iter().find(|name| [&part.name, column].contains(name)).cloned()).collect();
    let mut rest = names.iter().cloned();
    let in_order = parts.iter().map(|part| if part.fixed.is_none() { rest.next() } else { None }).collect();
    match by_name.iter().flatten().count() {
        count if count == names.len() && count > 0 => Ok(by_name),
        _ if !names.is_empty() && rest.next().is_none() => Ok(in_order),
        _ => {
            Err(format!("must name one column for each part: {}", loading.parts.names().collect::<Vec<_>>().join(", ")))
        }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

/// Names the entry in messages.
impl fmt::Display for ChangesConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            ChangeSource::Table(table) => write!(f, "table {table} of origin {}", self.origin.name),
            ChangeSource::Query { .. } => write!(f, "the query on origin {}", self.origin.name),
        }
    }
}
