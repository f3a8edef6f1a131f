//! Origins on their own, against real databases and a scripted API.

/// Declares a test for each database, from a function that takes one.
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::Database;

            #[tokio::test]
            async fn postgres() {
                super::$test(Database::postgres()).await;
            }

            #[tokio::test]
            async fn mysql() {
                super::$test(Database::mysql()).await;
            }

            #[tokio::test]
            async fn sqlite() {
                super::$test(Database::sqlite()).await;
            }
        }
    )*};
}

mod budget;
mod http;
mod matching;
mod relatives;
mod sessions;
mod tls;
mod types;

use std::sync::Arc;

use keepwarm::{
    daemon::{
        config::{Backend, LoadConfig, OriginConfig, Request, Shape, SqlRequest},
        origin::{Fetcher, Origin},
    },
    model::{Loaded, Parts, RedisType, TimeFormat},
};

use crate::support::PATIENCE;

fn origin(url: &str) -> OriginConfig {
    let backend = match url.split_once(':').unwrap() {
        ("postgres", _) => Backend::Postgres,
        ("mysql", _) => Backend::MySql,
        ("sqlite", path) => Backend::Sqlite(path.into()),
        _ => Backend::Http,
    };
    OriginConfig {
        publication: String::new(),
        capture: None,
        name: "shop".into(),
        backend,
        address: url.into(),
        url: url.into(),
        username: None,
        password: None,
        timeout: PATIENCE,
        concurrency: 4,
        max_requests_per_second: 200.0,
        timezone: None,
        headers: Vec::new(),
        ca: None,
        max_body: 1 << 20,
    }
}

fn source(origin: OriginConfig, request: Request) -> LoadConfig {
    let origin = Arc::new(origin);
    LoadConfig {
        origin,
        request,
        parts: Parts::default(),
        id_columns: vec!["id".into()],
        kind: RedisType::String,
        value: Shape::Row,
        omit: Vec::new(),
        batch_size: 500,
        enveloped: true,
    }
}

fn sql(origin: OriginConfig, query: &str) -> LoadConfig {
    source(origin, Request::Sql(SqlRequest { query: query.into(), time_format: TimeFormat::Rfc3339 }))
}

fn fetcher(source: &LoadConfig) -> Fetcher {
    Origin::new(&source.origin).unwrap().fetcher(source).unwrap()
}

/// Each id's value, or `-` if there is none, or `!` and why it failed.
async fn load(fetcher: &Fetcher, ids: &[&str]) -> Vec<String> {
    let show = |loaded| match loaded {
        Loaded::Found(bytes) => String::from_utf8(bytes.into_bytes()).unwrap(),
        Loaded::NotFound => "-".into(),
        Loaded::Failed(reason) => format!("!{reason}"),
        other => panic!("{other:?}"),
    };
    fetcher.fetch(ids).await.unwrap().into_iter().map(show).collect()
}

/// The `name` of each id in the table `items`.
fn names(origin: OriginConfig) -> Fetcher {
    let source = sql(origin, "SELECT id, name FROM items WHERE id IN ({ids})");
    fetcher(&LoadConfig { value: Shape::Column("name".into()), enveloped: false, ..source })
}
