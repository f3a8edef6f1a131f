//! From the body of a reply to values, which keep the origin's own bytes.

use serde_json::Value;

use super::{
    error_form::{Asked, reported_by},
    item,
};
use crate::{
    daemon::{
        config::{HttpRequest, LoadConfig},
        json::Level,
        origin::{
            OriginError,
            batch::{Batch, Owner},
            row::Row,
        },
    },
    model::{Loaded, RedisType},
};

pub struct Reply<'a> {
    text: &'a str,
    top: Level<'a>,
    source: &'a LoadConfig,
    request: &'a HttpRequest,
}

impl<'a> Reply<'a> {
    pub fn parse(body: &'a [u8], source: &'a LoadConfig, request: &'a HttpRequest) -> Result<Self, OriginError> {
        let text = std::str::from_utf8(body).map_err(|_| OriginError::rejected("the reply is not UTF-8"))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii();
        let top = Level::parse(text).ok_or_else(|| {
            OriginError::rejected(match text.as_bytes() {
                [] => "the reply is empty",
                [b'<', ..] => "the reply is HTML or XML, not JSON",
                _ => "the reply is not valid JSON, or is cut off",
            })
        })?;
        Ok(Self { text, top, source, request })
    }

    fn at(&self, pointer: &str) -> Option<&'a str> {
        if pointer.is_empty() { Some(self.text) } else { self.top.pointer(pointer) }
    }

    fn holds(&self, (pointer, wanted): &(String, Value)) -> bool {
        self.at(pointer).and_then(|json| serde_json::from_str::<Value>(json).ok()).as_ref() == Some(wanted)
    }

    pub fn says_not_found(&self) -> bool {
        !self.request.not_found.is_empty() && self.request.not_found.iter().all(|rule| self.holds(rule))
    }

    /// Refuses what has the form of an error, unless `expect` says how to tell.
    fn check_form(&self, level: &Level<'_>, ids: &[&str], selected: Option<&str>) -> Result<(), String> {
        let ids = &ids.iter().map(|id| self.source.parts.part(0, id)).collect::<Vec<_>>();
        let asked = Asked { ids, id_column: &self.source.id_columns[0], selected };
        match self.request.expect.is_empty().then(|| reported_by(level, &asked)).flatten() {
            None => Ok(()),
            Some(member) => Err(format!(
                "the reply looks like an error, by its member {member:?}; if it is a value, set expect to what every \
                 good reply has, such as {{/code: 0}}"
            )),
        }
    }

    /// What `select` leads to, in a reply that meets `expect`.
    fn selected(&self, ids: &[&str]) -> Result<&'a str, OriginError> {
        let HttpRequest { select, expect, .. } = self.request;
        self.check_form(&self.top, ids, select.split('/').nth(1)).map_err(OriginError::rejected)?;
        if let Some((pointer, wanted)) = expect.iter().find(|rule| !self.holds(rule)) {
            // A short number is an error code. Anything else could be data.
            let found = match self.at(pointer) {
                None => "missing",
                Some(json) if json.len() <= 10 && !json.starts_with(['"', '{', '[']) => json,
                Some(json) if json.starts_with('"') && !wanted.is_string() => "a string",
                Some(_) => "something else",
            };
            return Err(OriginError::rejected(format!("expect wants {wanted} at {pointer}, but it is {found}")));
        }
        match self.at(select) {
            None => Err(OriginError::rejected(format!("the reply has nothing at {select}"))),
            Some("null") if !select.is_empty() && expect.is_empty() => Err(OriginError::rejected(format!(
                "the reply has null at {select}, which may be an error or no such id; tell them apart with expect or not_found"
            ))),
            Some(json) => Ok(json),
        }
    }

    /// The reply to a request for one id.
    pub fn one(&self, ids: &[&str]) -> Result<Loaded, OriginError> {
        let json = self.selected(ids)?;
        if !self.request.select.is_empty() {
            self.check_item(json, ids).map_err(OriginError::rejected)?;
        }
        let source = self.source;
        if source.takes_many_rows() && json != "null" && !json.starts_with('[') {
            return Err(OriginError::rejected(match source.kind {
                RedisType::String => "`value: rows` needs an array; check select".into(),
                kind => format!("this {} needs an array, with an item for each element; check select", kind.name()),
            }));
        }
        if source.kind == RedisType::String {
            let mut row = Row::default();
            let found = item::write(json, source, &mut row).map_err(OriginError::rejected)?;
            return Ok(if found { Loaded::Found(row.into_bytes().into()) } else { Loaded::NotFound });
        }
        let items = match source.takes_many_rows().then(|| Level::parse(json)).flatten() {
            Some(Level::Array(items)) => items,
            _ => vec![json],
        };
        let mut batch = Batch::new(ids, source);
        items.into_iter().for_each(|item| batch.add(0, |row| item::write(item, source, row)));
        Ok(batch.finish(None).pop().unwrap_or(Loaded::NotFound))
    }

    /// The reply to a request for a batch: an array of items that have `id_column`, or an object keyed by id.
    pub fn many(&self, ids: &[&str]) -> Result<Vec<Loaded>, OriginError> {
        let id_column = self.source.id_columns.join("` and `");
        let mut batch = Batch::new(ids, self.source);
        let (mut matched, mut strays) = (false, false);
        let mut add = |id: Option<&str>, items: &[&str]| match id.map(|id| batch.owner(id.as_bytes())) {
            Some(Owner::Id(slot)) => {
                matched = true;
                for item in items.iter().filter(|&&item| item != "null") {
                    batch.add(slot, |out| {
                        self.check_item(item, &ids[slot..=slot]).and_then(|()| item::write(item, self.source, out))
                    });
                }
            }
            Some(Owner::Lookalike) => {}
            Some(Owner::Stray) | None => strays = true,
        };
        let selected = self.selected(ids)?;
        let inner = (!self.request.select.is_empty()).then(|| Level::parse(selected)).flatten();
        match inner.as_ref().unwrap_or(&self.top) {
            _ if selected == "null" => {}
            Level::Array(items) => {
                for &item in items.iter().filter(|&&item| item != "null") {
                    add(item::id_of(item, self.source).as_deref(), &[item]);
                }
            }
            Level::Object(members) => {
                for (id, json) in members {
                    match self.source.takes_many_rows().then(|| Level::parse(json)).flatten() {
                        Some(Level::Array(rows)) => add(Some(id), &rows),
                        _ => add(Some(id), &[json]),
                    }
                }
            }
            Level::Scalar => return Err(OriginError::rejected("a batch needs an array of items; check select")),
        }
        // The origin may have ignored the ids, so its silence about one does not show that there is none.
        let failure = format!("the reply has items whose `{id_column}` was not asked for; check select and id_column");
        if strays && !matched {
            return Err(OriginError::rejected(failure));
        }
        Ok(batch.finish(strays.then_some(&failure)))
    }

    fn check_item(&self, item: &str, ids: &[&str]) -> Result<(), String> {
        let level = (self.request.expect.is_empty() && item.starts_with('{')).then(|| Level::parse(item)).flatten();
        level.map_or(Ok(()), |level| self.check_form(&level, ids, None))
    }
}
