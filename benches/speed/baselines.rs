//! What keepwarm is compared with. None of it uses keepwarm's code.

use std::{io::Write as _, ops::Range};

use futures_util::{StreamExt as _, stream};
use redis::aio::MultiplexedConnection;
use sqlx::{AssertSqlSafe, MySqlPool, PgPool, Row as _, SqlitePool, pool::PoolOptions};

use crate::{
    rig::{FIRST_ID, Rate, Shop, key, rest},
    support::{Engine, Redis},
};

const BATCH: usize = 500;
pub const TTL_MS: usize = 1_800_000;

#[derive(Clone)]
pub enum Rows {
    Postgres(PgPool),
    MySql(MySqlPool),
    Sqlite(SqlitePool),
}

macro_rules! as_json {
    ($query:expr, $pool:expr) => {
        $query
            .fetch_all($pool)
            .await
            .unwrap()
            .iter()
            .map(|row| {
                let (id, mut json) = (row.get_unchecked::<i64, _>(0), Vec::with_capacity(540));
                let text = |column: usize| row.get_unchecked::<&str, _>(column);
                write!(json, "{{\"id\":{id},\"name\":").unwrap();
                serde_json::to_writer(&mut json, text(1)).unwrap();
                write!(json, ",\"price\":{},\"stock\":{},\"description\":", text(2), row.get_unchecked::<i32, _>(3))
                    .unwrap();
                serde_json::to_writer(&mut json, text(4)).unwrap();
                json.push(b'}');
                (key(id as usize - FIRST_ID), json)
            })
            .collect()
    };
}

impl Rows {
    async fn connect(shop: &Shop, connections: u32) -> Self {
        fn options<D: sqlx::Database>(connections: u32) -> PoolOptions<D> {
            PoolOptions::new().max_connections(connections).test_before_acquire(false)
        }
        let url = shop.database.url();
        match shop.database.engine {
            Engine::Postgres => Self::Postgres(options(connections).connect(&url).await.unwrap()),
            Engine::MySql => Self::MySql(options(connections).connect(&url).await.unwrap()),
            Engine::Sqlite => Self::Sqlite(options(connections).connect(&url).await.unwrap()),
        }
    }

    /// Each row's key and JSON.
    pub async fn select(&self, indexes: Range<usize>) -> Vec<(String, Vec<u8>)> {
        let ids: Vec<i64> = indexes.map(|index| (FIRST_ID + index) as i64).collect();
        let select = |text, test: &str| {
            AssertSqlSafe(format!(
                "SELECT id, name, CAST(price AS {text}), stock, description FROM products WHERE id {test}"
            ))
        };
        let list = || format!("IN ({})", vec!["?"; ids.len()].join(","));
        match self {
            Self::Postgres(pool) => as_json!(sqlx::query(select("TEXT", "= ANY($1)")).bind(&ids), pool),
            Self::MySql(pool) => {
                as_json!(ids.iter().fold(sqlx::query(select("CHAR", &list())), |query, id| query.bind(id)), pool)
            }
            Self::Sqlite(pool) => {
                as_json!(ids.iter().fold(sqlx::query(select("TEXT", &list())), |query, id| query.bind(id)), pool)
            }
        }
    }
}

/// Times `step` over every row, `size` rows to a step and `at_once` steps at a time. The
/// connections are made before the clock starts.
pub fn timed<F: Future<Output = ()> + Send + 'static>(
    shop: &Shop,
    redis: &Redis,
    (size, at_once): (usize, usize),
    step: impl Fn(Rows, MultiplexedConnection, Range<usize>) -> F,
) -> Rate {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (rows, cache) = runtime.block_on(async {
        let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
        let info = redis::IntoConnectionInfo::into_connection_info(redis.url()).unwrap();
        let client =
            redis::Client::open(info.set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true)));
        let rows = Rows::connect(shop, at_once.min(16) as u32).await;
        futures_util::future::join_all((0..at_once.min(16)).map(|_| rows.select(0..size))).await;
        (rows, client.unwrap().get_multiplexed_async_connection_with_config(&config).await.unwrap())
    });
    rest();
    let steps = stream::iter((0..shop.rows).step_by(size))
        .map(|first| runtime.spawn(step(rows.clone(), cache.clone(), first..shop.rows.min(first + size))));
    let rate = Rate::of(shop.rows, &[redis], || {
        runtime.block_on(steps.buffer_unordered(at_once).for_each(async |done| done.unwrap()))
    });
    runtime.block_on(async { drop(rows) });
    rate
}

/// Batches of 500, four at a time, as keepwarm's defaults are.
pub const IN_BATCHES: (usize, usize) = (BATCH, 4);

/// A batched SELECT and pipelined SETs, with no lock and no guard.
pub fn floor(shop: &Shop, redis: &Redis) -> Rate {
    timed(shop, redis, IN_BATCHES, async |rows, mut cache, indexes| {
        let mut sets = redis::pipe();
        for (key, json) in rows.select(indexes).await {
            sets.cmd("SET").arg(key).arg(json).arg("PX").arg(TTL_MS).ignore();
        }
        sets.exec_async(&mut cache).await.unwrap();
    })
}

/// The usual recipe for one key, 64 at a time: PTTL, SET NX, PTTL, SELECT, SET and an unlock script.
pub fn recipe(shop: &Shop, redis: &Redis) -> Rate {
    let unlock = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end";
    let unlock: String = redis.call(&["SCRIPT", "LOAD", unlock]);
    timed(shop, redis, (1, 64), |rows, mut cache, indexes| {
        let unlock = unlock.clone();
        async move {
            let (key, token) = (key(indexes.start), fastrand::u64(..));
            let lock = format!("lock:{key}");
            redis::cmd("PTTL").arg(&key).exec_async(&mut cache).await.unwrap();
            redis::cmd("SET").arg(&lock).arg(token).arg(&["NX", "PX", "10000"]).exec_async(&mut cache).await.unwrap();
            redis::cmd("PTTL").arg(&key).exec_async(&mut cache).await.unwrap();
            let (_, json) = rows.select(indexes).await.remove(0);
            redis::cmd("SET").arg(&key).arg(json).arg("PX").arg(TTL_MS).exec_async(&mut cache).await.unwrap();
            redis::cmd("EVALSHA").arg(unlock).arg(1).arg(lock).arg(token).exec_async(&mut cache).await.unwrap();
        }
    })
}
