//! MySQL and MariaDB. Each id is a parameter of a prepared statement.

mod dial;

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use chrono::{FixedOffset, NaiveDateTime, Offset as _, Utc};
use chrono_tz::Tz;
use sqlx::{
    AssertSqlSafe, Column as _, Connection as _, Decode, Either, Executor as _, MySql, MySqlConnection, Row as _,
    SqlSafeStr as _, Statement as _, Type, TypeInfo as _, ValueRef as _,
    mysql::{MySqlColumn, MySqlDatabaseError, MySqlRow, MySqlTypeInfo, MySqlValueRef, types::MySqlTime},
};

pub use self::dial::Dialer;
use super::{
    bind,
    decoder::{Decoder, drain},
    query::Query,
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
    format::{in_zone, is_json},
};

/// The error with which TiDB refuses a read-only session.
const NOT_SUPPORTED: u16 = 1235;

pub struct MySqlSession {
    connection: MySqlConnection,
    dialect: Dialect,
    /// The zone that the server did not know by name, and was given the offset of.
    followed: Option<Tz>,
    /// False on TiDB, which has no read-only sessions.
    read_only: bool,
    plans: HashMap<Arc<str>, Plan>,
}

/// How to read a query's rows.
struct Plan {
    columns: Vec<Column>,
    dialect: Dialect,
}

#[derive(Clone)]
struct Dialect {
    mariadb: bool,
    /// The zone in which the session shows a TIMESTAMP.
    zone: Zone,
    /// The text columns that MariaDB knows to be JSON.
    json: Vec<String>,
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
    pub async fn open(dialer: &Dialer, config: &OriginConfig) -> sqlx::Result<Self> {
        let mut connection = dialer.connect().await?;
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
        // Past `group_concat_max_len`, GROUP_CONCAT and MariaDB's JSON_ARRAYAGG drop the rest with only a warning.
        let settings = format!("SET autocommit = 1, {timeout}, group_concat_max_len = {}", 1 << 30);
        connection.execute(AssertSqlSafe(settings)).await?;
        let read_only = match connection.execute("SET SESSION TRANSACTION READ ONLY").await {
            // With `tidb_enable_noop_functions` it agrees, and does nothing.
            Ok(_) => !text(0)?.contains("TiDB"),
            Err(error) if number(&error) == Some(NOT_SUPPORTED) => false,
            Err(error) => return Err(error),
        };
        let dialect = Dialect { mariadb, zone, json: Vec::new() };
        Ok(Self { connection, dialect, followed, read_only, plans: HashMap::new() })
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
        let plan = match self.plans.remove(&query.key) {
            Some(plan) if query.admits_all(&plan.columns, ids) => plan,
            // An id is only called malformed by the type that its column has now.
            Some(_) => {
                self.connection.clear_cached_statements().await?;
                self.plan(query).await?
            }
            None => self.plan(query).await?,
        };
        let ended = match bind::statement::<MySql>(query, &plan.columns, ids, |it, large| it.bind(large)) {
            Some(statement) => drain(&plan.dialect, statement.fetch(&mut self.connection), &plan.columns, sink).await,
            None => sink.start(&plan.columns).map(ControlFlow::Continue),
        };
        self.plans.insert(query.key.clone(), plan);
        ended
    }

    async fn plan(&mut self, query: &Query) -> Result<Plan, OriginError> {
        let statement = self.connection.prepare(AssertSqlSafe(query.with_marks(1)).into_sql_str()).await?;
        query.check_parameters(statement.parameters().and_then(Either::right).unwrap_or(0))?;
        // A write has no columns, and cannot stand in a subquery.
        if !self.read_only && (statement.columns().is_empty() || !self.is_select(query).await?) {
            return Err(OriginError::rejected("the query must be a SELECT, since keepwarm's sessions are read-only"));
        }
        let (columns, codecs) = self.dialect.describe(statement.columns());
        let mut dialect = self.dialect.clone();
        if dialect.mariadb {
            dialect.json = self.json_columns(query, &columns, &codecs).await?;
        }
        Ok(Plan { columns, dialect })
    }

    async fn is_select(&mut self, query: &Query) -> sqlx::Result<bool> {
        let nested = format!("SELECT EXISTS ({}\n)", nestable(query));
        Ok(unless_refused(self.connection.prepare(AssertSqlSafe(nested).into_sql_str()).await)?.is_some())
    }

    /// MariaDB marks JSON only for clients that ask, which sqlx does not. But it embeds JSON in an array where it
    /// quotes text, and an expression keeps that mark even when there are no rows. So this reads nothing.
    async fn json_columns(&mut self, query: &Query, columns: &[Column], codecs: &[Codec]) -> sqlx::Result<Vec<String>> {
        let texts: Vec<_> =
            (0..codecs.len()).filter(|&at| matches!(codecs[at], Codec::Text | Codec::LikelyJson)).collect();
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        let names = (0..columns.len()).map(|at| format!("c{at}")).collect::<Vec<_>>().join(",");
        let test = |at| format!("JSON_ARRAY(IF(FALSE, c{at}, JSON_ARRAY())) = '[[]]'");
        let tests = texts.iter().map(test).collect::<Vec<_>>().join(",");
        let text = format!(
            "WITH keepwarm({names}) AS ({}\n) SELECT {tests} FROM (SELECT 1) one \
             LEFT JOIN (SELECT * FROM keepwarm WHERE FALSE LIMIT 0) nothing ON FALSE",
            nestable(query)
        );
        let statement = sqlx::query(AssertSqlSafe(text)).persistent(false);
        let statement = (0..query.parameters()).fold(statement, |statement, _| statement.bind(None::<&str>));
        // A CALL cannot be nested.
        let Some(row) = unless_refused(statement.fetch_one(&mut self.connection).await)? else { return Ok(Vec::new()) };
        let marked =
            texts.iter().enumerate().filter(|(n, _)| row.try_get_unchecked::<i64, _>(*n).is_ok_and(|is| is == 1));
        Ok(marked.map(|(_, &at)| columns[at].name.clone()).collect())
    }
}

fn nestable(query: &Query) -> String {
    query.with_marks(1).trim_end_matches(|c: char| c == ';' || c.is_whitespace()).into()
}

fn number(error: &sqlx::Error) -> Option<u16> {
    Some(error.as_database_error()?.try_downcast_ref::<MySqlDatabaseError>()?.number())
}

/// `None` if the server does not take the statement as it is written.
fn unless_refused<T>(ended: sqlx::Result<T>) -> sqlx::Result<Option<T>> {
    let is_about_syntax = |code: &str| code.starts_with("42");
    match ended {
        Err(sqlx::Error::Database(error)) if error.code().is_some_and(|code| is_about_syntax(&code)) => Ok(None),
        ended => ended.map(Some),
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
    /// Text that MariaDB knows to be JSON, though it may not have checked it.
    MarkedJson,
    /// A LONGTEXT with a binary collation, which is all that older MariaDB keeps of a JSON column.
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
            _ if is_text && self.json.iter().any(|name| name == column.name()) => (Kind::Other, Codec::MarkedJson),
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
            Codec::MarkedJson => match utf8(read(value)?)? {
                text if is_json(text.as_bytes()) => Cell::Json(text),
                _ => return Err("has JSON that is not valid, or is cut off"),
            },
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
