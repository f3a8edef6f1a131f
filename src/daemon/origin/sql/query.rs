//! A user's query, with holes for the ids.

use std::sync::Arc;

use super::{
    holes::{Hole, cut},
    sink::{Column, Kind, position},
};
use crate::{
    daemon::{config::Backend, origin::OriginError},
    model::Parts,
};

/// SQLite takes 32,766.
const MOST_PARAMETERS: usize = 32_000;

pub struct Query {
    /// Identifies the query to a session that remembers how to run it.
    pub key: Arc<str>,
    pub backend: Backend,
    pub parts: Parts,
    /// Each with the text before it.
    holes: Vec<(String, Hole)>,
    end: String,
    id_columns: Vec<String>,
}

impl Query {
    /// A query that takes no ids.
    pub fn fixed(text: &str) -> Self {
        // Only holes depend on the database.
        let (backend, parts) = (Backend::Postgres, Parts::default());
        Self { key: text.into(), backend, parts, holes: Vec::new(), end: text.into(), id_columns: Vec::new() }
    }

    pub fn parse(text: &str, backend: &Backend, parts: &Parts, id_columns: &[String]) -> Result<Self, String> {
        let (holes, end) = cut(text, backend, parts, id_columns)?;
        let key = format!("{parts:?}{id_columns:?}{text}").into();
        Ok(Self { key, backend: backend.clone(), parts: parts.clone(), holes, end, id_columns: id_columns.into() })
    }

    pub fn holes(&self) -> impl Iterator<Item = &Hole> {
        self.holes.iter().map(|(_, hole)| hole)
    }

    pub fn takes_ids(&self) -> bool {
        !self.holes.is_empty()
    }

    /// Whether it has `{ids}`. Otherwise all its rows belong to one key.
    pub fn is_batched(&self) -> bool {
        self.holes().any(|hole| matches!(hole, Hole::Batch(_)))
    }

    pub fn max_ids(&self) -> usize {
        let width = self.parts.count();
        match self.backend {
            _ if !self.is_batched() => 1,
            Backend::Postgres => usize::MAX,
            // Each part may be bound in two forms, and the list is padded to up to twice its length.
            _ => (MOST_PARAMETERS / (self.holes.len() * width * (2 << width))).max(1),
        }
    }

    /// The text, with what `fill` gives for each hole in turn.
    pub fn render(&self, mut fill: impl FnMut(&Hole) -> String) -> String {
        self.holes.iter().map(|(before, hole)| before.clone() + &fill(hole)).collect::<String>() + &self.end
    }

    /// The text with question marks, for `count` ids at each `{ids}`.
    pub fn with_marks(&self, count: usize) -> String {
        let repeat = |text: &str, count| vec![text; count].join(",");
        self.render(|hole| match hole {
            Hole::Batch(order) if order.len() == 1 => repeat("?", count),
            Hole::Batch(order) => match repeat(&format!("({})", repeat("?", order.len())), count) {
                tuples if self.backend == Backend::MySql => tuples,
                tuples => format!("VALUES {tuples}"),
            },
            _ => "?".into(),
        })
    }

    /// How many parameters it has for one id.
    pub fn parameters(&self) -> usize {
        self.holes().map(|hole| if let Hole::Batch(order) = hole { order.len() } else { 1 }).sum()
    }

    /// Refuses a query in which the server found other parameters than those for one id.
    pub fn check_parameters(&self, found: usize) -> Result<(), OriginError> {
        if found == self.parameters() {
            return Ok(());
        }
        Err(OriginError::rejected(
            "the query has a parameter such as ? or $1; only {ids}, {id} and parts are filled in",
        ))
    }

    /// The kind of each column that rows are matched by. It is for the sink to report one that is missing.
    pub fn id_kinds<'a>(&self, columns: &'a [Column]) -> Vec<&'a Kind> {
        let kind = |name: &String| position(columns, name).map_or(&Kind::Other, |at| &columns[at].kind);
        if self.is_batched() { self.id_columns.iter().map(kind).collect() } else { Vec::new() }
    }

    pub fn admits_all(&self, columns: &[Column], ids: &[&str]) -> bool {
        let kinds = self.id_kinds(columns);
        ids.iter().all(|id| self.admits(&kinds, id))
    }

    /// Whether columns of these `kinds` could give every part of `id` back.
    pub fn admits(&self, kinds: &[&Kind], id: &str) -> bool {
        kinds.iter().zip(self.parts.split(id)).all(|(kind, value)| kind.admits(value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::model::Part;

    fn parse(text: &str, backend: &Backend, names: &[&str]) -> Result<Query, String> {
        let names: Vec<String> = names.iter().map(|&name| name.into()).collect();
        let parts = Parts::new(names.iter().map(|name| Part { name: name.clone(), fixed: None }).collect());
        Query::parse(text, backend, &parts, &names)
    }

    #[test]
    fn only_bare_placeholders_become_parameters() {
        let sqlite = || Backend::Sqlite("".into());
        for (backend, text, sql) in [
            (Backend::Postgres, "id in( {ids} ) -- {ids}", "id  = ANY(? ) -- {ids}"),
            (Backend::Postgres, "a NOT IN ({ids}) OR b IN ({ids})", "a  <> ALL(?) OR b  = ANY(?)"),
            (Backend::Postgres, "a = ANY(ARRAY[{ids}]) OR min({ids})", "a = ANY(?) OR min(?)"),
            (Backend::Postgres, r"'\' E'\'{ids}' /* it's */ {ids}", r"'\' E'\'{ids}' /* it's */ ?"),
            (Backend::Postgres, "$${id}'$$ $a$ $$ {id} $a$ {id}", "$${id}'$$ $a$ $$ {id} $a$ ?"),
            (Backend::MySql, "'it\\'s' # it's\n id IN ({ids})", "'it\\'s' # it's\n id IN (?)"),
            (Backend::Postgres, "WHERE a = {id} AND b = '{id}'", "WHERE a = ? AND b = '{id}'"),
            (sqlite(), "WHERE t.a = {id} LIMIT 1", "WHERE (t.a = ? AND INSTR(t.a, ?) > 0) LIMIT 1"),
            (sqlite(), "WHERE 1 + a = {id} OR a = {id} + 1", "WHERE 1 + a = ? OR a = ? + 1"),
            (Backend::MySql, "LIMIT {id}*9, 9 OFFSET {id} / 2", "LIMIT  ? , 9 OFFSET ? / 2"),
        ] {
            assert_eq!(parse(text, &backend, &["id"]).unwrap().with_marks(1), sql);
        }
    }

    #[tokio::test]
    async fn sqlite_explains_a_search_by_both_columns_of_a_tuple() {
        use sqlx::{Connection as _, Executor as _, Row as _};
        let mut database = sqlx::SqliteConnection::connect("sqlite::memory:").await.unwrap();
        database.execute("CREATE TABLE t (a TEXT, b INT, c TEXT, PRIMARY KEY (a, b))").await.unwrap();
        let text = "EXPLAIN QUERY PLAN SELECT * FROM t WHERE (a, b) IN ({ids})";
        let query = parse(text, &Backend::Sqlite("".into()), &["a", "b"]).unwrap();
        for count in [1, 2, 512] {
            let plan = database.fetch_all(sqlx::AssertSqlSafe(query.with_marks(count))).await.unwrap();
            assert_eq!(plan[0].get::<&str, _>("detail"), "SEARCH t USING INDEX sqlite_autoindex_t_1 (a=? AND b=?)");
        }
    }

    #[test]
    fn a_count_is_worked_out_as_sql_would() {
        let query = parse("OFFSET 20 * ({b} - 1) - {a} - 2 * 3 + 1", &Backend::MySql, &["a", "b"]).unwrap();
        let Some(Hole::Count(expression)) = query.holes().next() else { panic!() };
        let counts =
            ["1:3", "1:1", "1:03", "x:3", "1:9223372036854775807"].map(|id| expression.count(&query.parts, id));
        assert_eq!(counts, [Some(34), None, None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn cutting_loses_no_text_and_never_panics(
            text in r#"(\{ids\}|\{a\}|['"`\\#é e\n()\[\]{.,=*1$]|--|/\*|\*/| IN| NOT |ARRAY| LIMIT | AND a=){0,24}"#
        ) {
            for backend in [Backend::Postgres, Backend::MySql] {
                let _ = (parse(&text, &backend, &["a"]), parse(&text, &backend, &["a", "b"]));
            }
            prop_assert_eq!(parse(&text, &Backend::MySql, &["id"]).unwrap().render(|_| "{ids}".into()), text);
        }
    }
}
