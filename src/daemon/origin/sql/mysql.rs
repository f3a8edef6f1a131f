//! MySQL and MariaDB. Each id is a parameter of a prepared statement.

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use chrono::{FixedOffset, NaiveDateTime, Offset as _, Utc};
use chrono_tz::Tz;
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions as _, Connection as _, Decode, Either, Executor as _, MySql,
    MySqlConnection, Row as _, SqlSafeStr as _, Statement as _, Type, TypeInfo as _, ValueRef as _,
    mysql::{MySqlColumn, MySqlConnectOptions, MySqlRow, MySqlSslMode, MySqlTypeInfo, MySqlValueRef, types::MySqlTime},
};

use super::{
    decoder::{Decoder, drain},
    query::{Bound, Query},
    sink::{Column, Kind, Sink},
};
use crate::{
    daemon::{
        config::OriginConfig,
        origin::{
            OriginError,
            cell::{BAD_TIME, Cell, Flaw, MALFORMED, is_document, utf8},
        },
    },
    format::in_zone,
};

pub fn options(config: &OriginConfig) -> sqlx::Result<MySqlConnectOptions> {
    let mut options: MySqlConnectOptions = config.url.expose().parse()?;
    if let Some(username) = &config.username {
        options = options.username(username);
    }
    if let Some(password) = &config.password {
        options = options.password(password.expose());
    }
    if let Some(ca) = &config.ca {
        options = options.ssl_ca_from_pem(ca.clone());
        if !matches!(options.get_ssl_mode(), MySqlSslMode::VerifyCa | MySqlSslMode::Disabled) {
            options = options.ssl_mode(MySqlSslMode::VerifyIdentity);
        }
    }
    // A query must mean what it means to the application, so sqlx may change neither the zone nor the SQL mode.
    Ok(options.timezone(None).pipes_as_concat(false).no_engine_substitution(false).disable_statement_logging())
}

pub struct MySqlSession {
    connection: MySqlConnection,
    dialect: Dialect,
    /// The zone that the server did not know by name, and was given the offset of.
    followed: Option<Tz>,
    columns: HashMap<Arc<str>, Vec<Column>>,
}

struct Dialect {
    mariadb: bool,
    /// The zone in which the session shows a TIMESTAMP.
    zone: Zone,
}

#[derive(Clone, Copy, PartialEq)]
enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
    /// The server's system zone, of which it tells only an abbreviation such as CST.
    Unknown,
}

fn offset_now(zone: Tz) -> FixedOffset {
    Utc::now().with_timezone(&zone).offset().fix()
}

impl MySqlSession {
    pub async fn open(options: &MySqlConnectOptions, config: &OriginConfig) -> sqlx::Result<Self> {
        let mut connection = options.connect().await?;
        let server = connection.fetch_one("SELECT VERSION(), @@time_zone, @@system_time_zone").await?;
        let text = |at| server.try_get_unchecked::<&str, _>(at);
        let mariadb = text(0)?.contains("MariaDB");
        let mut zone = match (text(1)?, text(2)?) {
            ("SYSTEM", "UTC") => Zone::Named(Tz::UTC),
            (name, _) => name.parse().map(Zone::Named).or(name.parse().map(Zone::Fixed)).unwrap_or(Zone::Unknown),
        };
        let mut followed = None;
        if let Some(wanted) = config.timezone {
            zone = Zone::Named(wanted);
            // Names need tables that many servers have not loaded.
            if connection.execute(AssertSqlSafe(format!("SET time_zone = '{}'", wanted.name()))).await.is_err() {
                let offset = offset_now(wanted);
                connection.execute(AssertSqlSafe(format!("SET time_zone = '{offset}'"))).await?;
                (zone, followed) = (Zone::Fixed(offset), Some(wanted));
            }
        }
        let timeout = match config.timeout.as_millis().max(1) {
            millis if mariadb => format!("max_statement_time = {}", millis as f64 / 1000.0),
            millis => format!("max_execution_time = {millis}"),
        };
        // Without autocommit, the session would keep reading its first snapshot.
        connection.execute(AssertSqlSafe(format!("SET autocommit = 1, {timeout}"))).await?;
        connection.execute("SET SESSION TRANSACTION READ ONLY").await?;
        Ok(Self { connection, dialect: Dialect { mariadb, zone }, followed, columns: HashMap::new() })
    }

    /// False once the clocks have changed since the session was given its offset.
    pub fn is_current(&self) -> bool {
        self.followed.is_none_or(|zone| self.dialect.zone == Zone::Fixed(offset_now(zone)))
    }

    pub async fn ping(&mut self) -> bool {
        self.connection.ping().await.is_ok()
    }

    pub async fn run(
        &mut self,
        query: &Query,
        ids: &[&str],
        sink: &mut impl Sink,
    ) -> Result<ControlFlow<()>, OriginError> {
        let columns = match self.columns.remove(&query.key) {
            Some(columns) if query.id_kind(&columns)?.admits_all(ids) => columns,
            // An id is only called malformed by the type that its column has now.
            Some(_) => {
                self.connection.clear_cached_statements().await?;
                self.describe(query).await?
            }
            None => self.describe(query).await?,
        };
        let list = query.list(query.id_kind(&columns)?, ids);
        let mut statement = sqlx::query(AssertSqlSafe(query.with_marks(list.len())));
        for &value in std::iter::repeat_n(&list, query.placeholders()).flatten() {
            statement = match value {
                Bound::Null => statement.bind(None::<i64>),
                Bound::Int(id) => statement.bind(id),
                Bound::UInt(id) => statement.bind(id),
                Bound::Text(id) => statement.bind(id),
                Bound::Bytes(id) => statement.bind(id.as_bytes()),
                Bound::Uuid(id) => statement.bind(id),
            };
        }
        let ended = drain(&self.dialect, statement.fetch(&mut self.connection), &columns, sink).await;
        self.columns.insert(query.key.clone(), columns);
        ended
    }

    async fn describe(&mut self, query: &Query) -> Result<Vec<Column>, OriginError> {
        let statement = self.connection.prepare(AssertSqlSafe(query.with_marks(1)).into_sql_str()).await?;
        query.check_parameters(statement.parameters().and_then(Either::right).unwrap_or(0))?;
        Ok(self.dialect.describe(statement.columns()).0)
    }
}

#[derive(Clone, Copy)]
enum Codec {
    Bool,
    Bit,
    Int,
    UInt,
    Float,
    Double,
    Decimal,
    Text,
    Json,
    /// MariaDB's JSON, which to a client is a LONGTEXT with a binary collation.
    LikelyJson,
    Bytes,
    Date,
    Time,
    DateTime,
    Timestamp,
}

/// Whether a column was declared with this size, which sqlx shows only in its `Debug` form.
fn has_size(info: &MySqlTypeInfo, size: u32) -> bool {
    format!("{info:?}").contains(&format!("max_size: Some({size})"))
}

impl Decoder for Dialect {
    type Row = MySqlRow;
    type Codec = Codec;

    fn codec(&self, column: &MySqlColumn) -> (Kind, Codec) {
        let info = column.type_info();
        // Text with a binary collation has the name of a binary type.
        let is_text = <str as Type<MySql>>::compatible(info);
        match info.name() {
            "BOOLEAN" => (Kind::Integer, Codec::Bool),
            "BIT" => (Kind::Integer, if has_size(info, 1) { Codec::Bit } else { Codec::UInt }),
            "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" => (Kind::Integer, Codec::Int),
            name if name == "YEAR" || name.ends_with("INT UNSIGNED") => (Kind::Integer, Codec::UInt),
            "FLOAT" => (Kind::Other, Codec::Float),
            "DOUBLE" => (Kind::Other, Codec::Double),
            "DECIMAL" => (Kind::Decimal, Codec::Decimal),
            "JSON" => (Kind::Other, Codec::Json),
            "DATE" => (Kind::Date, Codec::Date),
            "TIME" => (Kind::Other, Codec::Time),
            "DATETIME" => (Kind::Local, Codec::DateTime),
            "TIMESTAMP" if self.zone == Zone::Unknown => (Kind::Local, Codec::DateTime),
            "TIMESTAMP" => (Kind::Other, Codec::Timestamp),
            "BLOB" | "LONGBLOB" if is_text && self.mariadb && has_size(info, u32::MAX) => {
                (Kind::Other, Codec::LikelyJson)
            }
            name if is_text || matches!(name, "SET" | "NULL") => (Kind::Other, Codec::Text),
            name @ ("GEOMETRY" | "VECTOR") => (Kind::Unsupported(name.to_lowercase()), Codec::Bytes),
            _ => (Kind::Bytes, Codec::Bytes),
        }
    }

    fn cell<'r>(&self, codec: &Codec, row: &'r MySqlRow, at: usize) -> Result<Cell<'r>, Flaw> {
        fn read<'r, T: Decode<'r, MySql>>(value: MySqlValueRef<'r>) -> Result<T, Flaw> {
            T::decode(value).map_err(|_| MALFORMED)
        }
        let value = row.try_get_raw(at).map_err(|_| MALFORMED)?;
        // A zero date counts as NULL too.
        if value.is_null() {
            return Ok(Cell::Null);
        }
        Ok(match codec {
            Codec::Bool => match read(value)? {
                flag @ (0 | 1) => Cell::Bool(flag == 1),
                other => Cell::Int(other),
            },
            Codec::Bit => Cell::Bool(read::<u64>(value)? != 0),
            Codec::Int => Cell::Int(read(value)?),
            Codec::UInt => Cell::UInt(read(value)?),
            Codec::Float => Cell::Float(read(value)?),
            Codec::Double => Cell::Double(read(value)?),
            Codec::Decimal => Cell::Decimal(without_zerofill(read(value)?).into()),
            Codec::Text => Cell::text(read(value)?)?,
            Codec::Json => Cell::Json(utf8(read(value)?)?),
            Codec::LikelyJson => match utf8(read(value)?)? {
                text if is_document(text) => Cell::Json(text),
                text => Cell::Text(text.into()),
            },
            Codec::Bytes => Cell::Bytes(read(value)?),
            Codec::Date => Cell::Date(read(value).or(Err(BAD_TIME))?),
            Codec::Time => Cell::Text(time(read(value)?).into()),
            Codec::DateTime | Codec::Timestamp => {
                let shown: NaiveDateTime = read(value).or(Err(BAD_TIME))?;
                match (codec, self.zone) {
                    (Codec::Timestamp, Zone::Named(zone)) => Cell::Instant(in_zone(shown, zone).ok_or(BAD_TIME)?),
                    (Codec::Timestamp, Zone::Fixed(offset)) => Cell::Instant((shown - offset).and_utc()),
                    _ => Cell::Local(shown),
                }
            }
        })
    }
}

/// JSON allows no leading zero but the one before a point.
fn without_zerofill(digits: &str) -> &str {
    let zeros = digits.as_bytes().windows(2).take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count();
    &digits[zeros..]
}

/// A TIME is also a span: it may be negative, or longer than a day.
fn time(time: MySqlTime) -> String {
    let fraction = match time.microseconds() {
        0 => String::new(),
        micros if micros % 1000 == 0 => format!(".{:03}", micros / 1000),
        micros => format!(".{micros:06}"),
    };
    let sign = if time.sign().is_negative() { "-" } else { "" };
    format!("{sign}{:02}:{:02}:{:02}{fraction}", time.hours(), time.minutes(), time.seconds())
}
