//! What PostgreSQL needs before its changes can be followed, and where the ids of its tables are.
//!
//! Publishing a table that has no replica identity makes the app's updates of it fail. So no advice here publishes a
//! table without first giving it one.

use std::collections::BTreeSet;

use serde::{Deserialize, de::DeserializeOwned};
use sqlx::{AssertSqlSafe, Executor as _, PgConnection, Row as _};

use crate::daemon::changes::{
    error::{FollowError, Missing},
    hints::id_positions,
    stream::{Review, Table, TableReview},
};

#[derive(Debug, Hash)]
pub struct Layout {
    /// The table and its partitions.
    pub relations: BTreeSet<u32>,
    /// For each part.
    pub id_columns: Vec<Option<String>>,
    /// A new or altered column can change values with no change to a row.
    columns: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Settings {
    wal_level: String,
    standbys: String,
    /// These two are quoted where SQL needs it.
    role: String,
    publication: String,
    may_replicate: bool,
    /// `None` if there is no publication.
    publishes_everything: Option<bool>,
}

#[derive(Deserialize)]
struct Relation {
    oid: u32,
    name: String,
    kind: char,
    is_logged: bool,
    is_published: bool,
    columns: Vec<Column>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
    type_name: String,
    is_identity: bool,
    is_sent: bool,
}

const SETTINGS: &str = "
    SELECT json_build_object(
        'wal_level', current_setting('wal_level'),
        'standbys', current_setting('synchronous_standby_names'),
        'role', quote_ident(session_user),
        'publication', quote_ident(:publication),
        'may_replicate', EXISTS (SELECT FROM pg_roles WHERE CASE WHEN rolname = session_user
            THEN rolsuper OR rolreplication ELSE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER') END),
        'publishes_everything', (SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate
            FROM pg_publication WHERE pubname = :publication))";

/// The table first, and then its partitions. `to_jsonb` reads columns that older versions lack.
const RELATIONS: &str = "
    WITH RECURSIVE tree(oid, depth) AS (
        SELECT coalesce(to_regclass(:table), to_regclass(lower(:table)))::oid, 0
        UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN tree ON inhparent = tree.oid
    ), published AS MATERIALIZED (SELECT * FROM pg_publication_tables WHERE pubname = :publication)
    SELECT coalesce(json_agg(json_build_object(
        'oid', c.oid::int8, 'name', c.oid::regclass::text, 'kind', relkind, 'is_logged', relpersistence = 'p',
        'is_published', p.pubname IS NOT NULL,
        'columns', (SELECT coalesce(json_agg(json_build_object(
            'name', attname, 'type_name', format_type(atttypid, atttypmod),
            'is_identity', relreplident = 'f' OR EXISTS (SELECT FROM pg_index
                WHERE indrelid = c.oid AND indimmediate AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END),
            'is_sent', attgenerated = '' AND coalesce(to_jsonb(p) -> 'attnames' ? attname, true)
        ) ORDER BY attnum), '[]') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    ) ORDER BY depth, c.oid), '[]')
    FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN published p ON (p.schemaname, p.tablename) = (nspname, relname)";

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Names go in as hex digits, since a pooler may not keep a prepared statement.
async fn ask<T: DeserializeOwned>(
    connection: &mut PgConnection,
    query: &str,
    texts: &[(&str, &str)],
) -> Result<T, FollowError> {
    let query = texts.iter().fold(query.to_owned(), |query, (name, text)| {
        let digits: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        query.replace(name, &format!("convert_from(decode('{digits}', 'hex'), 'UTF8')"))
    });
    let row = connection.fetch_one(AssertSqlSafe(query)).await?;
    serde_json::from_str(row.try_get_unchecked(0)?).or(Err(FollowError::Unreadable))
}

pub async fn check_free_slot(connection: &mut PgConnection) -> Result<(), FollowError> {
    let query =
        "SELECT json_build_array(count(*), current_setting('max_replication_slots')::int) FROM pg_replication_slots";
    match ask::<(u32, u32)>(connection, query, &[]).await? {
        (used, most) if used < most => Ok(()),
        (_, most) => Err(Missing::new(
            "no replication slot is free, and each replica needs one",
            format!("run `ALTER SYSTEM SET max_replication_slots = {};` and restart PostgreSQL", most + 10),
        )
        .into()),
    }
}

pub async fn review(
    connection: &mut PgConnection,
    publication: &str,
    tables: &[Table],
) -> Result<Review<Layout>, FollowError> {
    let settings: Settings = ask(connection, SETTINGS, &[(":publication", publication)]).await?;
    let (mut reviews, mut statements, mut names) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for table in tables {
        let name =
            table.name.schema.iter().chain([&table.name.name]).map(|it| quoted(it)).collect::<Vec<_>>().join(".");
        let relations: Vec<Relation> =
            ask(connection, RELATIONS, &[(":publication", publication), (":table", &name)]).await?;
        let review = review_table(table, &relations, &settings);
        if let Some((layout, root)) = review.layout.as_ref().zip(relations.first()) {
            statements.extend(identity_statements(&relations, layout));
            names.insert(root.name.clone());
        }
        reviews.push(review);
    }

    let Settings { wal_level, standbys, role, publication, .. } = &settings;
    let mut missing = Vec::new();
    if wal_level != "logical" {
        let fix = "run `ALTER SYSTEM SET wal_level = logical;` and restart PostgreSQL";
        missing.push(Missing::new(format!("wal_level is {wal_level}"), fix));
    }
    if !settings.may_replicate {
        missing.push(Missing::new("the user may not replicate", format!("run `ALTER ROLE {role} REPLICATION;`")));
    }
    if standbys.contains('*') {
        missing.push(Missing::new(
            "synchronous_standby_names has *, so commits could count on keepwarm in place of a standby",
            "name the standbys, as in `ALTER SYSTEM SET synchronous_standby_names = 'standby1'; SELECT pg_reload_conf();`",
        ));
    }
    let identities: String = statements.into_iter().collect();
    match settings.publishes_everything {
        // Each table says what is wrong with it.
        None if names.is_empty() => {}
        None => {
            let names = names.into_iter().collect::<Vec<_>>().join(", ");
            let fix = format!("run `{identities}CREATE PUBLICATION {publication} FOR TABLE {names};`");
            missing.push(Missing::new(format!("there is no publication {publication}"), fix));
        }
        // Its other tables may have no replica identity.
        Some(false) => missing.push(Missing::new(
            format!("the publication {publication} leaves out inserts, updates, deletes or truncates"),
            "give the origin a publication of its own, under `publication`",
        )),
        Some(true) => {}
    }
    Ok(Review { missing, tables: reviews })
}

fn review_table(table: &Table, relations: &[Relation], settings: &Settings) -> TableReview<Layout> {
    let root = match relations.first() {
        Some(root) if matches!(root.kind, 'r' | 'p') => root,
        Some(_) => return Missing::new("it is a view or a foreign table", "follow the tables that it reads").into(),
        None => return Missing::new("there is no such table", "correct its name, or write it as schema.table").into(),
    };
    if !root.is_logged {
        return Missing::new("it is unlogged", format!("run `ALTER TABLE {} SET LOGGED;`", root.name)).into();
    }
    let names: Vec<&str> = root.columns.iter().map(|column| &*column.name).collect();
    let ids: Vec<Option<&Column>> = match id_positions(&table.entry, &names) {
        Ok(positions) => positions.into_iter().map(|at| Some(&root.columns[at?])).collect(),
        Err(missing) => return missing.into(),
    };
    let is_unfit = |column: &&&Column| ["time", "real", "double"].iter().any(|it| column.type_name.starts_with(it));
    if let Some(column) = ids.iter().flatten().find(is_unfit) {
        let what =
            format!("its column `{}` is of type {}, which cannot be followed as an id", column.name, column.type_name);
        return Missing::new(what, "poll with a query").into();
    }
    let layout = Layout {
        relations: relations.iter().map(|relation| relation.oid).collect(),
        id_columns: ids.iter().map(|column| column.map(|column| column.name.clone())).collect(),
        columns: root.columns.iter().map(|column| (column.name.clone(), column.type_name.clone())).collect(),
    };

    let (mut missing, publication) = (Vec::new(), &settings.publication);
    let identities: String = identity_statements(relations, &layout).collect();
    if !identities.is_empty() {
        let what = "its replica identity lacks the id column, so a DELETE does not say which key it concerns";
        missing.push(Missing::new(what, format!("run `{}`", identities.trim_end())));
    }
    let is_published_as_one = root.kind == 'p' && root.is_published;
    let unpublished = relations.iter().find(|it| it.kind == 'r' && !it.is_published && !is_published_as_one);
    if let Some(unpublished) = unpublished.filter(|_| settings.publishes_everything == Some(true)) {
        let name = if root.is_published { &unpublished.name } else { &root.name };
        let fix = format!("run `{identities}ALTER PUBLICATION {publication} ADD TABLE {name};`");
        missing.push(Missing::new(format!("it is not in the publication {publication}"), fix));
    }
    let mut columns = relations.iter().flat_map(|relation| &relation.columns);
    if let Some(column) = columns.find(|it| !it.is_sent && layout.id_columns.iter().flatten().any(|id| *id == it.name))
    {
        let what = format!("its column `{}` is generated, or left out of the publication", column.name);
        missing.push(Missing::new(what, "publish the whole table, or name another id_column"));
    }
    TableReview { layout: Some(layout), missing }
}

/// For each relation whose replica identity is empty, or lacks an id column.
fn identity_statements(relations: &[Relation], layout: &Layout) -> impl Iterator<Item = String> {
    let is_enough = |relation: &Relation| {
        let identity = || relation.columns.iter().filter(|column| column.is_identity);
        identity().next().is_some() && layout.id_columns.iter().flatten().all(|id| identity().any(|it| it.name == *id))
    };
    let lacking = relations.iter().filter(move |relation| relation.kind == 'r' && !is_enough(relation));
    lacking.map(|relation| format!("ALTER TABLE {} REPLICA IDENTITY FULL; ", relation.name))
}
