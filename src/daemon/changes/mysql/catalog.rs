//! What MySQL and MariaDB need before their changes can be followed, and where the ids of their tables are.

use std::{collections::HashMap, time::Duration};

use sqlx::{AssertSqlSafe, Executor as _, MySqlConnection, Row as _, mysql::MySqlRow};

use super::{column::IdType, visibility::Evidence};
use crate::daemon::changes::{
    error::{FollowError, Missing},
    hints::id_positions,
    stream::{Review, Table, TableReview},
};

/// A commit that waits for no replica is visible well within this time of being in the binlog.
const COMMIT_TIME: Duration = Duration::from_secs(2);
const LONGEST_COMMIT_TIME: Duration = Duration::from_secs(60);
const NOT_ALLOWED: &str = "42000";

#[derive(Debug, Hash)]
pub struct Layout {
    pub schema: String,
    pub name: String,
    /// For each part, its column's place in a row.
    pub id_columns: Vec<Option<(usize, IdType)>>,
    /// A new or altered column can change values with no change to a row.
    columns: Vec<Vec<String>>,
}

pub struct Settings {
    variables: HashMap<String, String>,
    /// As `GRANT` takes it.
    account: String,
    database: String,
    pub evidence: Evidence,
    /// How long a commit may be in the binlog before queries see it.
    pub commit_time: Duration,
    pub status_query: &'static str,
}

/// The cells of rows that have only text. NULL is empty.
pub fn texts(rows: Vec<MySqlRow>) -> sqlx::Result<Vec<Vec<String>>> {
    let cell = |row: &MySqlRow, at| Ok(row.try_get_unchecked::<Option<String>, _>(at)?.unwrap_or_default());
    rows.iter().map(|row| (0..row.len()).map(|at| cell(row, at)).collect()).collect()
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Settings {
    pub async fn read(connection: &mut MySqlConnection) -> Result<Self, FollowError> {
        let query = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'log_bin', 'log_bin_compress', \
            'binlog_format', 'binlog_row_image', 'gtid_mode', 'read_only', 'log_slave_updates', 'log_replica_updates') \
            OR Variable_name LIKE 'rpl_semi_sync_%'";
        let pairs = texts(connection.fetch_all(query).await?)?.into_iter().filter_map(|row| row.try_into().ok());
        let variables: HashMap<String, String> = pairs.map(|[name, value]: [String; 2]| (name, value)).collect();
        let session = texts(connection.fetch_all("SELECT CURRENT_USER(), DATABASE()").await?)?.concat();
        let [user, database] = session.try_into().or(Err(FollowError::Unreadable))?;
        let (user, host) = user.rsplit_once('@').unwrap_or((&user, "%"));

        let get = |name: &str| variables.get(name).map_or("", String::as_str);
        let version: Vec<u32> = get("version").split('.').map_while(|number| number.parse().ok()).collect();
        let is_mariadb = get("version").contains("MariaDB");
        let semi_sync = ["master", "source"].into_iter().find(|it| get(&format!("rpl_semi_sync_{it}_enabled")) == "ON");
        let waits = semi_sync.and_then(|it| get(&format!("rpl_semi_sync_{it}_timeout")).parse().ok());
        Ok(Self {
            account: format!("'{}'@'{host}'", user.replace('\'', "''")),
            database,
            evidence: match get("gtid_mode") {
                _ if is_mariadb => Evidence::Position,
                "ON" => Evidence::Gtid,
                _ => Evidence::None,
            },
            commit_time: COMMIT_TIME + Duration::from_millis(waits.unwrap_or(0)).min(LONGEST_COMMIT_TIME),
            status_query: if is_mariadb || version < vec![8, 2] {
                "SHOW MASTER STATUS"
            } else {
                "SHOW BINARY LOG STATUS"
            },
            variables,
        })
    }

    pub fn lacks(&self, privilege: &str) -> Missing {
        Missing::new(
            format!("the user lacks {privilege}"),
            format!("run `GRANT {privilege} ON *.* TO {};`", self.account),
        )
    }

    fn get(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    /// Sessions that are open keep the old value.
    fn must_be(&self, name: &str, wanted: &str) -> Missing {
        let fix = format!(
            "run `SET GLOBAL {name} = '{wanted}';`, put it in the server's config file, and let the app reconnect"
        );
        Missing::new(format!("{name} is {}", self.get(name)), fix)
    }

    fn missing(&self) -> Vec<Missing> {
        let at_start =
            |what, line| Missing::new(what, format!("add `{line}` to the server's config file, and restart it"));
        let logs_replicated = ["log_slave_updates", "log_replica_updates"].iter().any(|name| self.get(name) == "ON");
        let checks = [
            (self.get("log_bin") != "ON", at_start("log_bin is OFF", "log_bin = binlog")),
            (self.get("binlog_format") != "ROW", self.must_be("binlog_format", "ROW")),
            (self.get("log_bin_compress") == "ON", self.must_be("log_bin_compress", "OFF")),
            (
                self.get("read_only") == "ON" && !logs_replicated,
                at_start("the server is a replica that does not log what it replicates", "log_slave_updates = ON"),
            ),
        ];
        checks.into_iter().filter_map(|(is_missing, missing)| is_missing.then_some(missing)).collect()
    }
}

pub async fn review(connection: &mut MySqlConnection, tables: &[Table]) -> Result<Review<Layout>, FollowError> {
    let settings = Settings::read(connection).await?;
    let mut missing = settings.missing();
    let status = match connection.fetch_all(AssertSqlSafe(settings.status_query)).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(NOT_ALLOWED) => {
            missing.push(settings.lacks("REPLICATION CLIENT"));
            Vec::new()
        }
        status => texts(status?)?.concat(),
    };
    let names =
        |at: usize| status.get(at).into_iter().flat_map(|names| names.split(',')).filter(|name| !name.is_empty());
    let is_logged = |schema: &str| match names(2).next() {
        Some(_) => names(2).any(|name| name.eq_ignore_ascii_case(schema)),
        None => !names(3).any(|name| name.eq_ignore_ascii_case(schema)),
    };

    let mut reviews = Vec::new();
    for table in tables {
        let (schema, name) = (table.name.schema.as_ref().unwrap_or(&settings.database), &table.name.name);
        let mut ask = async |query: &'static str| {
            texts(sqlx::query(query).bind(schema).bind(name).fetch_all(&mut *connection).await?)
        };
        let kind =
            ask("SELECT table_type FROM information_schema.tables WHERE table_schema = ? AND table_name = ?").await?;
        let columns = ask("SELECT column_name, column_type, character_set_name, column_key, CONCAT(ordinal_position) \
            FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position")
        .await?;
        reviews.push(match kind.concat().concat() {
            kind if kind.is_empty() => {
                let grant = format!("GRANT SELECT ON {}.{} TO {};", quoted(schema), quoted(name), settings.account);
                Missing::new(
                    "there is no such table, or the user may not read it",
                    format!("correct its name, or run {grant}"),
                )
                .into()
            }
            kind if kind == "VIEW" => Missing::new("it is a view", "follow the tables that it reads").into(),
            _ if !is_logged(schema) => {
                let fix = "change binlog_do_db or binlog_ignore_db in the server's config file, and restart it";
                Missing::new(format!("the binlog leaves out the database {schema}"), fix).into()
            }
            _ => review_table(table, schema, columns, &settings).unwrap_or_else(TableReview::from),
        });
    }
    Ok(Review { missing, tables: reviews })
}

fn review_table(
    table: &Table,
    schema: &str,
    columns: Vec<Vec<String>>,
    settings: &Settings,
) -> Result<TableReview<Layout>, Missing> {
    let names: Vec<&str> = columns.iter().map(|column| &*column[0]).collect();
    let (mut id_columns, mut is_in_key) = (Vec::new(), true);
    for at in id_positions(&table.entry, &names)? {
        let Some([name, declared, charset, key, number]) = at.map(|at| &columns[at][..]) else {
            id_columns.push(None);
            continue;
        };
        let place = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let found = place.zip(IdType::of(declared, charset)).ok_or_else(|| {
            Missing::new(
                format!("its column `{name}` is of type {declared}, which cannot be followed as an id"),
                "poll with a query",
            )
        })?;
        id_columns.push(Some(found));
        is_in_key &= key == "PRI";
    }
    // A minimal row has only the primary key, and what has changed.
    let is_left_out = settings.get("binlog_row_image") == "MINIMAL" && !is_in_key;
    let missing = Vec::from_iter(is_left_out.then(|| settings.must_be("binlog_row_image", "FULL")));
    let layout = Layout { schema: schema.into(), name: table.name.name.clone(), id_columns, columns };
    Ok(TableReview { layout: Some(layout), missing })
}
