//! SQLite. A value has its own type, and the column's declared type says how it is meant.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use chrono::{DateTime, NaiveDateTime};
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions as _, Connection as _, Decode, Either, Executor as _, Row as _,
    SqlSafeStr as _, Sqlite, SqliteConnection, Statement as _, TypeInfo as _, ValueRef as _,
    sqlite::{SqliteColumn, SqliteConnectOptions, SqliteRow, SqliteValueRef},
};

use super::{
    bind,
    decoder::{Decoder, drain},
    failure::keeps_session,
    query::Query,
    sink::{Column, Kind, Sink},
};
use crate::{
    daemon::{
        config::OriginConfig,
        origin::{
            OriginError,
            cell::{BAD_TIME, Cell, Flaw, MALFORMED, utf8},
        },
    },
    format::is_json,
};

/// How many of SQLite's instructions run between two looks at the clock.
const STEPS_PER_CHECK: i32 = 10_000;

pub struct SqliteSession {
    connection: SqliteConnection,
    path: PathBuf,
    stamp: Option<(SystemTime, u64)>,
    schema_version: i64,
    plans: HashMap<Arc<str>, (Declared, Vec<Column>)>,
}

fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    std::fs::metadata(path).and_then(|file| Ok((file.modified()?, file.len()))).ok()
}

impl SqliteSession {
    pub async fn open(path: &Path, config: &OriginConfig) -> sqlx::Result<Self> {
        let stamp = stamp(path);
        let options = SqliteConnectOptions::new()
            .filename(path)
            .read_only(true)
            .pragma("query_only", "ON")
            .busy_timeout(config.timeout.min(std::time::Duration::from_secs(3600)))
            .row_buffer_size(1024)
            .disable_statement_logging();
        Ok(Self {
            connection: options.connect().await?,
            path: path.into(),
            stamp,
            schema_version: 0,
            plans: HashMap::new(),
        })
    }

    /// False if the file may have been replaced: an open connection would go on reading the old one.
    pub fn is_current(&self) -> bool {
        stamp(&self.path) == self.stamp
    }

    pub async fn run(
        &mut self,
        query: &Query,
        ids: &[&str],
        sink: &mut impl Sink,
        deadline: Instant,
    ) -> Result<ControlFlow<()>, OriginError> {
        self.connection.lock_handle().await?.set_progress_handler(STEPS_PER_CHECK, move || Instant::now() < deadline);
        // sqlx keeps a statement's columns though SQLite prepares it again. So the transaction holds the
        // schema still, reading from it brings the connection up to date, and a change drops every statement.
        let begin = "BEGIN; SELECT 1 FROM sqlite_schema WHERE 0; PRAGMA schema_version";
        let version = self.connection.fetch_all(begin).await?.first().map_or(Ok(0), |row| row.try_get(0))?;
        if version != std::mem::replace(&mut self.schema_version, version) {
            self.plans.clear();
            self.connection.clear_cached_statements().await?;
        }
        let ended = self.select(query, ids, sink).await;
        if keeps_session(&ended) {
            self.connection.execute("ROLLBACK").await?;
        }
        ended
    }

    async fn select(
        &mut self,
        query: &Query,
        ids: &[&str],
        sink: &mut impl Sink,
    ) -> Result<ControlFlow<()>, OriginError> {
        if !self.plans.contains_key(&query.key) {
            let plan = self.plan(query).await?;
            self.plans.insert(query.key.clone(), plan);
        }
        let (declared, columns) = &self.plans[&query.key];
        // No integer here is as large as a u64.
        let Some(statement) = bind::statement::<Sqlite>(query, columns, ids, |it, _| it.bind(None::<i64>)) else {
            return sink.start(columns).map(ControlFlow::Continue);
        };
        drain(declared, statement.fetch(&mut self.connection), columns, sink).await
    }

    async fn plan(&mut self, query: &Query) -> Result<(Declared, Vec<Column>), OriginError> {
        let statement = self.connection.prepare(AssertSqlSafe(query.with_marks(1)).into_sql_str()).await?;
        query.check_parameters(statement.parameters().and_then(Either::right).unwrap_or(0))?;
        let mut declared = Declared(Vec::new());
        for column in statement.columns() {
            let mut name = None;
            if let Some(origin) = column.origin().table_column() {
                let table = origin.table.strip_prefix("main.").unwrap_or(&origin.table);
                let lookup = sqlx::query_scalar("SELECT upper(type) FROM pragma_table_xinfo(?) WHERE name = ?");
                name = lookup.bind(table).bind(&*origin.name).fetch_optional(&mut self.connection).await?;
            }
            declared.0.push(name.unwrap_or_default());
        }
        let columns = declared.describe(statement.columns()).0;
        Ok((declared, columns))
    }
}

/// The declared type of each column, in capitals. An expression has none.
struct Declared(Vec<String>);

#[derive(Clone, Copy)]
enum Codec {
    AsStored,
    Bool,
    /// With its scale.
    Decimal(usize),
    Json,
    Date,
    DateTime,
}

impl Decoder for Declared {
    type Row = SqliteRow;
    type Codec = Codec;

    fn codec(&self, column: &SqliteColumn) -> (Kind, Codec) {
        let declared = self.0.get(column.ordinal()).map_or("", String::as_str);
        let (name, size) = declared.split_once('(').unwrap_or((declared, ""));
        let scale = size.split_once(',').and_then(|(_, scale)| scale.trim_matches([' ', ')']).parse::<u8>().ok());
        match (name.trim(), scale) {
            ("BOOL" | "BOOLEAN", _) => (Kind::Integer, Codec::Bool),
            ("DECIMAL" | "NUMERIC", Some(scale)) => (Kind::Decimal, Codec::Decimal(scale.into())),
            ("JSON", _) => (Kind::Other, Codec::Json),
            ("DATE", _) => (Kind::Other, Codec::Date),
            ("DATETIME" | "TIMESTAMP", _) => (Kind::Other, Codec::DateTime),
            ("BLOB", _) => (Kind::Bytes, Codec::AsStored),
            (name, _) if name.contains("INT") => (Kind::Integer, Codec::AsStored),
            (name, _) if name.contains("CHAR") || name.contains("TEXT") => (Kind::Other, Codec::AsStored),
            _ => (Kind::Untyped, Codec::AsStored),
        }
    }

    fn cell<'r>(&self, codec: &Codec, row: &'r SqliteRow, at: usize) -> Result<Cell<'r>, Flaw> {
        fn read<'r, T: Decode<'r, Sqlite>>(value: SqliteValueRef<'r>) -> Result<T, Flaw> {
            T::decode(value).map_err(|_| MALFORMED)
        }
        let value = row.try_get_raw(at).map_err(|_| MALFORMED)?;
        if value.is_null() {
            return Ok(Cell::Null);
        }
        let stored = value.type_info().into_owned();
        Ok(match (stored.name(), *codec) {
            ("INTEGER", codec) => match (read(value)?, codec) {
                (flag @ (0 | 1), Codec::Bool) => Cell::Bool(flag == 1),
                (number, Codec::Decimal(scale @ 1..)) => Cell::Decimal(format!("{number}.{:0<scale$}", "").into()),
                (number, _) => Cell::Int(number),
            },
            ("REAL", codec) => match (read::<f64>(value)?, codec) {
                // 19.90 is stored as 19.9. Its zeros are put back, but SQLite does not round, and nor does this.
                (number, Codec::Decimal(scale)) if number.is_finite() => {
                    let shortest = number.to_string();
                    let (whole, fraction) = shortest.split_once('.').unwrap_or((&shortest, "0"));
                    Cell::Decimal(format!("{whole}.{fraction:0<scale$}").into())
                }
                (number, _) => Cell::Double(number),
            },
            ("TEXT", codec) => match (utf8(read(value)?)?, codec) {
                (text, Codec::Json) if is_json(text.as_bytes()) => Cell::Json(text),
                (_, Codec::Json) => return Err("has text that is not valid JSON"),
                (text, Codec::Date | Codec::DateTime) => time(text).ok_or(BAD_TIME)?,
                (text, _) => Cell::Text(text.into()),
            },
            _ => Cell::Bytes(read(value)?),
        })
    }
}

/// Reads the forms that SQLite's own date functions read.
fn time(text: &str) -> Option<Cell<'static>> {
    let text = text.replacen(' ', "T", 1);
    let local = |form| NaiveDateTime::parse_from_str(&text, form).map(Cell::Local);
    let instant = text.parse::<DateTime<chrono::Utc>>().map(Cell::Instant);
    instant.or_else(|_| local("%FT%T%.f")).or_else(|_| local("%FT%R")).or_else(|_| text.parse().map(Cell::Date)).ok()
}
