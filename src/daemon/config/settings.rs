//! The settings, checked and with every default filled in.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use chrono_tz::Tz;

use super::{IdPattern, Schedule};
use crate::model::{GroupSpec, IdSet, KeyTemplate, Millis, Parts, RedisType, Secret, TimeFormat};

#[derive(Clone, Debug, PartialEq)]
pub struct OriginConfig {
    pub name: String,
    pub backend: Backend,
    /// The URL without credentials or parameters, and with an HTTP path hashed. Safe to show, and the key of the budget.
    pub address: String,
    /// The URL as written.
    pub url: Secret,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub timeout: Duration,
    pub concurrency: usize,
    pub max_requests_per_second: f64,
    pub timezone: Option<Tz>,
    pub headers: Vec<(String, Secret)>,
    /// Certificate authorities, as PEM: a database's only ones, or more for HTTP.
    pub ca: Option<Vec<u8>>,
    /// The largest HTTP reply, in bytes.
    pub max_body: usize,
    /// The PostgreSQL publication whose changes are followed.
    pub publication: String,
    /// Where this instance of the app finds its Redis.
    pub capture: Option<SocketAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Backend {
    Postgres,
    MySql,
    /// With the path of the database file.
    Sqlite(PathBuf),
    Http,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupConfig {
    pub name: String,
    pub spec: Arc<GroupSpec>,
    /// `None` in `mode: extend`.
    pub source: Option<LoadConfig>,
    pub id_pattern: IdPattern,
    /// The inline ids, as listed. A group that takes no list has the one id `""`.
    pub ids: Arc<IdSet>,
    /// Those under `lists`, and then those under `exclude`.
    pub lists: Vec<ListConfig>,
    pub changes: Vec<ChangesConfig>,
    pub bloom: Option<super::BloomConfig>,
    pub cutovers: Arc<Schedule>,
}

/// One entry of a group's `changes`.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangesConfig {
    pub origin: Arc<OriginConfig>,
    pub source: ChangeSource,
    /// The group's.
    pub key: KeyTemplate,
    /// For each part, the column that has its value. A part with none may have any value.
    pub columns: Vec<Option<String>>,
    /// False if the names are the group's own, of which a table may have only some.
    pub needs_every_column: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeSource {
    Table(TableName),
    Query { text: String, every: Duration },
}

/// Without quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

/// How a group's values are loaded.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadConfig {
    pub origin: Arc<OriginConfig>,
    pub request: Request,
    pub parts: Parts,
    /// One for each part.
    pub id_columns: Vec<String>,
    pub kind: RedisType,
    pub value: Shape,
    /// Columns or members that stay out of the value.
    pub omit: Vec<String>,
    pub batch_size: usize,
    /// The value goes into an envelope, so it must be JSON.
    pub enveloped: bool,
}

impl LoadConfig {
    /// Whether a request changes the real key, so that a command that only reads must not make one.
    pub fn rewrites_key(&self) -> bool {
        matches!(self.request, Request::App(_)) && self.origin.capture.is_none()
    }

    /// Whether an id may have more than one row.
    pub fn takes_many_rows(&self) -> bool {
        self.value == Shape::Rows || (self.value != Shape::Row && self.kind != RedisType::String)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Sql(SqlRequest),
    Http(HttpRequest),
    App(AppRequest),
}

/// A page that makes the app write the key.
#[derive(Clone, Debug, PartialEq)]
pub struct AppRequest {
    pub path: String,
    pub key: KeyTemplate,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SqlRequest {
    /// Has `{ids}`, `{id}` or the parts' names, unless the group is a single key.
    pub query: String,
    pub time_format: TimeFormat,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HttpRequest {
    /// Has `{ids}`, `{id}` or the parts' names, unless the group is a single key.
    pub path: String,
    /// A JSON pointer. Empty for the whole reply.
    pub select: String,
    /// JSON pointers and their values, all of which must hold.
    pub expect: Vec<(String, serde_json::Value)>,
    /// JSON pointers and their values which, if all hold, say that there is no such id.
    pub not_found: Vec<(String, serde_json::Value)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    Row,
    Rows,
    Column(String),
    /// A hash with a field for each row.
    Fields {
        field: String,
        column: String,
    },
    Scored {
        column: String,
        score: String,
    },
}

impl Shape {
    /// The columns that make up an element, in Redis's order, each after the setting that names it.
    pub fn named_columns(&self) -> Vec<(&'static str, &str)> {
        match self {
            Self::Row | Self::Rows => Vec::new(),
            Self::Column(column) => vec![("column", column)],
            Self::Fields { field, column } => vec![("field", field), ("column", column)],
            Self::Scored { column, score } => vec![("column", column), ("score", score)],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListConfig {
    /// Names the list in messages and metrics. Unique in its group, with no secret in it.
    pub label: String,
    pub source: ListSource,
    /// None, one with whole ids, or one for each listed part.
    pub columns: Vec<String>,
    pub sheet: Option<String>,
    /// More certificate authorities to trust, as PEM.
    pub ca: Option<Vec<u8>>,
    /// How often the source is read.
    pub every: Duration,
    pub from: Option<Millis>,
    pub until: Option<Millis>,
    /// It is under `exclude`, so its ids are never to be loaded.
    pub excludes: bool,
}

impl GroupConfig {
    /// That of its `discover` list, if it has one.
    pub fn discovery_window(&self) -> Option<Millis> {
        self.lists.iter().find_map(|list| match list.source {
            ListSource::Discover { window, .. } => Some(window),
            _ => None,
        })
    }
}

impl ListConfig {
    pub fn is_open(&self, now: Millis) -> bool {
        self.from.is_none_or(|from| from <= now) && self.until.is_none_or(|until| now < until)
    }

    /// When it opens, if it has ids to keep warm and that is after `now`.
    pub fn opens_after(&self, now: Millis) -> Option<Millis> {
        self.from.filter(|&from| from > now && !self.excludes)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ListSource {
    File(PathBuf),
    Nacos(NacosSource),
    Http(Secret),
    Sql {
        origin: Arc<OriginConfig>,
        query: String,
    },
    Redis {
        key: String,
        top: Option<usize>,
        decay: bool,
    },
    /// The keys of `template` that the app has read within `window`.
    Discover {
        template: String,
        top: usize,
        window: Millis,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct NacosSource {
    /// One base URL for each server.
    pub urls: Vec<String>,
    pub data_id: String,
    pub group: String,
    pub namespace: Option<String>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// Its id and its secret.
    pub access_key: Option<(Secret, Secret)>,
}
