//! hotkeys.yaml as it is written. The comments on the fields are shown in editors.

use std::net::SocketAddr;

use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::scalar::{
    Addresses, FormatName, Named, Names, Percent, Scalar, Size, Span, SpanOrForever, Text, TextOr, TextOrMap,
};
use crate::model::{LockKind, Mode, RedisType, TimeFormat};

/// The configuration of keepwarm.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with redis, origins and groups")]
pub struct File {
    pub redis: Redis,
    /// The address of the metrics, the health checks and the status page. Default: 127.0.0.1:9464.
    pub listen: Option<Scalar<SocketAddr>>,
    /// The zone of times that name none, of cron, of SQL sessions and of local time formats.
    pub timezone: Option<Scalar<Tz>>,
    /// The databases and APIs that values come from, by name.
    #[serde(default)]
    pub origins: Named<Origin>,
    /// The keys to keep warm, by name.
    pub groups: Named<Group>,
}

/// How to reach Redis: one of url, cluster and sentinel.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with url, cluster or sentinel")]
pub struct Redis {
    /// redis://host:6379/0, or rediss:// for TLS.
    pub url: Option<Text>,
    /// The URLs of some nodes of a Redis Cluster.
    pub cluster: Option<Addresses>,
    pub sentinel: Option<Sentinel>,
    pub username: Option<Text>,
    pub password: Option<Text>,
    pub tls: Option<Tls>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with master and nodes")]
pub struct Sentinel {
    /// The name under which the sentinels know the primary.
    pub master: Text,
    /// The sentinels' URLs.
    pub nodes: Addresses,
    /// The login of the sentinels themselves.
    pub username: Option<Text>,
    pub password: Option<Text>,
}

/// Certificates for rediss://, as PEM files.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with ca, cert, key or server_name")]
pub struct Tls {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<Text>,
    /// A client certificate.
    pub cert: Option<Text>,
    /// The client certificate's key.
    pub key: Option<Text>,
    /// The name that every node's certificate must have, for a Cluster that announces IP addresses.
    pub server_name: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with url")]
pub struct Origin {
    /// postgres://, mysql://, sqlite: or http(s)://.
    pub url: Text,
    pub username: Option<Text>,
    pub password: Option<Text>,
    /// How long one request may take. Default: 5s.
    pub timeout: Option<Scalar<Span>>,
    /// Requests at once, from each replica. Default: 4.
    pub concurrency: Option<Scalar<usize>>,
    /// From all replicas together; one batch is one request. Default: 200.
    pub max_requests_per_second: Option<Scalar<f64>>,
    /// HTTP: sent with every request.
    pub headers: Option<Named<Text>>,
    /// A PEM file of authorities: for a database the only ones to trust, and for HTTP more than the system's.
    pub ca: Option<Text>,
    /// HTTP: the largest reply. Default: 16MB.
    pub max_body: Option<Scalar<Size>>,
    /// PostgreSQL: the publication that has the tables under changes. Default: keepwarm.
    pub publication: Option<Text>,
    /// For format: app. The address, such as 127.0.0.1:6380, that this instance of the app uses as its Redis.
    pub capture: Option<Scalar<SocketAddr>>,
}

macro_rules! group {
    ($($(#[$about:meta])* $field:ident: $kind:ty,)*) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a map with key, format, origin and ttl")]
        pub struct Group {
            $($(#[$about])* pub $field: Option<$kind>,)*
            /// Another group's anchor, whose fields fill the gaps in this one's.
            #[serde(rename = "<<")]
            pub base: Option<Box<Group>>,
        }

        impl Group {
            pub fn merged(mut self) -> Self {
                let Some(base) = self.base.take().map(|base| base.merged()) else { return self };
                Self { $($field: self.$field.or(base.$field),)* base: None }
            }
        }
    };
}

group! {
    /// The Redis key, with {id} for the id. Without {id} the group is one key.
    key: Text,
    /// The names of the key's placeholders, in place of id. Each is listed, or has an array of fixed values.
    parts: Named<TextOr<Vec<Text>>>,
    /// The Redis type: string (the default), hash, list, set or zset.
    r#type: Scalar<RedisType>,
    /// envelope (a logical expiry), plain (the bare value) or app (the app builds it). It must be what the app reads.
    format: Scalar<FormatName>,
    /// An envelope that the app already reads. Needs max_stale.
    envelope: Envelope,
    /// reload (the default), or extend, which only resets TTLs. extend needs max_stale.
    mode: Scalar<Mode>,
    /// A name under origins.
    origin: Text,
    /// SQL: a query with IN ({ids}) for a batch, or with {id} or the parts' names for each key.
    query: Text,
    /// The column or member that holds the id, or one for each part. Default: id, or the parts' names.
    id_column: Names,
    /// HTTP: a path with {id} or the parts' names (a request each), or {ids} (comma-separated).
    path: Text,
    /// HTTP: a JSON pointer to the part of the reply to store.
    select: Text,
    /// HTTP: JSON pointers and the values that they must have, such as {/code: 0}.
    expect: Named<serde_json::Value>,
    /// HTTP: JSON pointers and values that mean "no such id", as 404 does.
    not_found: Named<serde_json::Value>,
    /// row (the default), rows, or {column: NAME}. With a column, a hash needs field and a zset needs score.
    value: TextOr<Column>,
    /// Columns or members to leave out of the value.
    omit: Names,
    /// SQL: how dates and times are written. Default: rfc3339.
    time_format: Scalar<TimeFormat>,
    /// Ids in one request. Default: 500.
    batch_size: Scalar<usize>,
    /// How long a value counts as fresh. With format: app, it is only for values to which the app gives no TTL.
    ttl: Scalar<Span>,
    /// Reload when less than this remains. Default: a third of ttl.
    refresh_ahead: Scalar<Span>,
    /// Each write is fresh for up to this much less than ttl. Default: 10%.
    jitter: Scalar<Percent>,
    /// How long past ttl a value may live when it cannot be reloaded, or forever. Default: 24h in an envelope, ttl when plain.
    max_stale: Scalar<SpanOrForever>,
    /// A fill is loaded again after this. Default: 2s, or ttl less refresh_ahead if that is shorter.
    confirm_after: Scalar<Span>,
    /// How long "no such id" counts as fresh. Default: 2m, or ttl if that is shorter.
    null_ttl: Scalar<Span>,
    /// What to store for an id that does not exist: text, or {hex: DIGITS}. Without it the key is deleted, or in keepwarm's envelope gets "data":null.
    #[serde(default, deserialize_with = "even_null")]
    null_value: TextOrMap<Hex>,
    /// If more of a batch's ids vanish at once, the load failed. Default: 50%.
    max_not_found: Scalar<Percent>,
    /// The app's own rebuild lock, to be taken too.
    lock: Lock,
    /// The life of a lock between renewals. Default: 10s, or half of refresh_ahead if that is shorter.
    lease: Scalar<Span>,
    /// Bare integers here are cached values, not counters. Default: false.
    integers: Scalar<bool>,
    /// Instants or cron expressions at which the origin's answers change.
    cutovers: TextOr<Vec<Text>>,
    /// A regular expression for ids. Default: letters, digits and _ - . @
    id_pattern: Text,
    /// Ids to keep warm.
    ids: Vec<Text>,
    /// Where more ids come from.
    lists: Vec<List>,
    /// Ids that are never loaded, and whose keys are deleted once. It takes the same sources as lists.
    exclude: Vec<List>,
    /// The tables or queries whose changes reload this group's keys at once.
    changes: Vec<Change>,
    /// A Bloom filter of all valid ids, for readers to ask on a miss.
    bloom: Bloom,
}

/// `null_value: null` means the text `null`.
fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TextOrMap<Hex>>, D::Error> {
    TextOrMap::deserialize(deserializer).map(Some)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "text, or {hex: DIGITS}")]
pub struct Hex {
    /// Two hex digits for each byte.
    pub hex: Text,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "row, rows or {column: NAME}")]
pub struct Column {
    /// The column whose bytes are the value, or an element of it.
    pub column: Text,
    /// For a hash: the column that names each row's field.
    pub field: Option<Text>,
    /// For a sorted set: the column with each row's score.
    pub score: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with data_field, expiry_field and time")]
pub struct Envelope {
    pub data_field: Text,
    pub expiry_field: Text,
    /// How the app reads the expiry.
    pub time: Scalar<TimeFormat>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with key and kind")]
pub struct Lock {
    /// The lock's key, with {id} or the parts' names.
    pub key: Text,
    pub kind: Scalar<LockKind>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with query")]
pub struct Bloom {
    /// Its first column gives every id that exists.
    pub query: Text,
    /// A database under origins. Default: the group's.
    pub origin: Option<Text>,
    /// The most that may pass of ids that do not exist. Default: 1%.
    pub false_positive_rate: Option<Scalar<Percent>>,
    /// When to rebuild, as cron. Default: hourly.
    pub schedule: Option<Text>,
    /// Of the query. Default: 1m, or the origin's timeout if that is longer.
    pub timeout: Option<Scalar<Span>>,
}

/// One of table and query.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with table or query, such as {table: products}")]
pub struct Change {
    /// A table of PostgreSQL or MySQL, followed through replication.
    pub table: Option<Text>,
    /// A query that is polled for the ids of the rows that have changed at {since} or later.
    pub query: Option<Text>,
    /// How often the query runs. Default: 1s.
    pub every: Option<Scalar<Span>>,
    /// The column that holds the key's id, or one for each part. Default: the group's id_column.
    pub id_column: Option<Names>,
    /// A database under origins. Default: the group's.
    pub origin: Option<Text>,
}

/// One of file, nacos, http, sql, redis and discover.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with file, nacos, http, sql, redis or discover")]
pub struct List {
    /// What to call the list in messages and metrics.
    pub name: Option<Text>,
    /// A path, relative to this file.
    pub file: Option<Text>,
    pub nacos: Option<Nacos>,
    /// A URL.
    pub http: Option<Text>,
    pub sql: Option<SqlList>,
    pub redis: Option<RedisList>,
    /// The keys of this group's template that the app is reading.
    pub discover: Option<Discover>,
    /// http and nacos: a PEM file with more authorities to trust.
    pub ca: Option<Text>,
    /// The column of a table or a query that holds the ids, or one for each listed part.
    pub column: Option<Names>,
    /// The sheet of an xlsx workbook.
    pub sheet: Option<Text>,
    /// How often the list is read.
    pub every: Option<Scalar<Span>>,
    /// The ids count from this time, such as 2027-11-10 23:30.
    pub from: Option<Text>,
    /// The ids count until this time.
    pub until: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with url and data_id")]
pub struct Nacos {
    /// The URL of each server.
    pub url: Addresses,
    pub data_id: Text,
    /// Default: DEFAULT_GROUP.
    pub group: Option<Text>,
    /// The namespace's id.
    pub namespace: Option<Text>,
    pub username: Option<Text>,
    pub password: Option<Text>,
    /// Alibaba Cloud MSE: the AccessKey's id.
    pub access_key: Option<Text>,
    /// Alibaba Cloud MSE: the AccessKey's secret.
    pub secret_key: Option<Text>,
    /// A PEM file with more authorities to trust.
    pub ca: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with origin and query")]
pub struct SqlList {
    pub origin: Text,
    /// Its first column gives the ids.
    pub query: Text,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map with key")]
pub struct RedisList {
    /// A set or a sorted set.
    pub key: Text,
    /// How many of the highest scores count.
    pub top: Option<Scalar<usize>>,
    /// The scores are read counts: halve them every 5s. Default: false.
    pub decay: Option<Scalar<bool>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map such as {top: 1000, window: 10m}")]
pub struct Discover {
    /// The most keys to keep, the hottest first. Default: 1000.
    pub top: Option<Scalar<usize>>,
    /// A key is let go when the app has not read it for this long. Default: 10m.
    pub window: Option<Scalar<Span>>,
}
