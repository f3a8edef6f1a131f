//! How long a commit takes to reach Redis.

use std::{
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::{Duration, Instant},
};

use sqlx::{AssertSqlSafe, Connection as _, Executor as _};

use crate::{
    rig::{FIRST_ID, KEYS, Shop, at, key, memory, quantile, seconds, wait_until_confirmed},
    support::{Engine, Redis, Service, wait_until},
};

const LENGTH: Duration = Duration::from_secs(15);
/// So many commits a second have one of their keys watched.
const SAMPLES: usize = 100;
const FOLLOWED: &str = "format: plain, ttl: 30m, changes: [{table: products}]";

/// A row by its index, the stock that it was given, and when its commit was sent.
type Sample = (usize, u64, Instant);

pub fn latency() {
    for (name, engine) in [("PostgreSQL", Engine::Postgres), ("MariaDB", Engine::MySql)] {
        let (mut shop, redis) = (Shop::new(engine, KEYS), Redis::start());
        if engine == Engine::Postgres {
            shop.database.options.push("--wal_level=logical".into());
            shop.database.execute("CREATE PUBLICATION keepwarm FOR TABLE products");
        } else {
            shop.database.options.extend(["--log-bin=binlog", "--binlog-format=ROW"].map(String::from));
        }
        shop.database.restart();
        if engine == Engine::MySql {
            // It would still take the table for empty, and scan it for every statement.
            shop.database.execute("ANALYZE TABLE products");
        }
        let project = shop.project(&at(&redis), "", FOLLOWED);
        let service = project.run();
        let mut stock = 1000;
        for (commits, rows) in [(100, 1), (1000, 10)] {
            wait_until_caught_up(&service);
            let (rate, times) = measure(&shop, &redis, commits, rows, &mut stock);
            let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| quantile(times.clone(), share));
            println!(
                "{name:<10} {rate:>6.0} changes/s in commits of {rows:>2}, {KEYS} keys: median {median:.0} ms, \
                 p99 {p99:.0} ms, worst {worst:.0} ms ({} samples)",
                times.len()
            );
        }
        shop.database.execute("UPDATE products SET stock = 0");
        let took = seconds(|| {
            wait_until("the last row", || stock_of(redis.get(&key(KEYS - 1))) == 0);
            wait_until_caught_up(&service);
        });
        println!(
            "{name:<10} one UPDATE of every row: loaded in {took:.1} s, with at most {:.0} MB",
            memory(&service, "VmHWM")
        );
    }
}

fn wait_until_caught_up(service: &Service) {
    wait_until("the stream", || service.metric("keepwarm_changes_up", &[]) == 1.0);
    wait_until_confirmed(service, KEYS);
    wait_until("the lag to end", || service.metric("keepwarm_changes_lag_seconds", &[]) == 0.0);
}

fn stock_of(cached: Option<String>) -> u64 {
    serde_json::from_str::<serde_json::Value>(&cached.unwrap()).unwrap()["stock"].as_u64().unwrap()
}

/// The changes a second that the database took, and the milliseconds that each sample took.
fn measure(shop: &Shop, redis: &Redis, commits: usize, rows: usize, stock: &mut u64) -> (f64, Vec<f64>) {
    let ((sender, samples), is_over) = (mpsc::channel(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let (is_over, connection) = (&is_over, redis.connect());
        let watcher = scope.spawn(move || watch(connection, &samples, is_over));
        let rate = write(shop, commits, rows, stock, &sender);
        is_over.store(true, Relaxed);
        (rate, watcher.join().unwrap())
    })
}

fn write(shop: &Shop, commits: usize, rows: usize, stock: &mut u64, samples: &mpsc::Sender<Sample>) -> f64 {
    let (url, mut random) = (shop.database.url(), fastrand::Rng::with_seed(*stock));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (mut postgres, mut mysql) = match shop.database.engine {
            Engine::Postgres => (Some(sqlx::PgConnection::connect(&url).await.unwrap()), None),
            _ => (None, Some(sqlx::MySqlConnection::connect(&url).await.unwrap())),
        };
        let (start, mut done) = (Instant::now(), 0);
        while start.elapsed() < LENGTH {
            std::thread::sleep((start + Duration::from_secs(1) * done as u32 / commits as u32) - Instant::now());
            *stock += 1;
            let indexes: Vec<usize> = (0..rows).map(|_| random.usize(..shop.rows)).collect();
            let ids = indexes.iter().map(|index| (FIRST_ID + index).to_string()).collect::<Vec<_>>().join(",");
            let (update, sent) = (format!("UPDATE products SET stock = {stock} WHERE id IN ({ids})"), Instant::now());
            match (&mut postgres, &mut mysql) {
                (Some(connection), _) => drop(connection.execute(AssertSqlSafe(update)).await.unwrap()),
                (_, connection) => drop(connection.as_mut().unwrap().execute(AssertSqlSafe(update)).await.unwrap()),
            }
            if random.usize(..commits) < SAMPLES {
                samples.send((indexes[0], *stock, sent)).unwrap();
            }
            done += 1;
        }
        (done * rows) as f64 / start.elapsed().as_secs_f64()
    })
}

/// Reads the keys of the open samples every two milliseconds.
fn watch(mut connection: redis::Connection, samples: &mpsc::Receiver<Sample>, is_over: &AtomicBool) -> Vec<f64> {
    let (mut open, mut times) = (Vec::<Sample>::new(), Vec::new());
    loop {
        let is_last = is_over.load(Relaxed);
        open.extend(samples.try_iter());
        if open.is_empty() && is_last {
            return times;
        } else if let Some(&(index, _, sent)) = open.first() {
            assert!(sent.elapsed() < LENGTH, "{} never got its change", key(index));
            let keys: Vec<String> = open.iter().map(|&(index, ..)| key(index)).collect();
            let values: Vec<Option<String>> = redis::cmd("MGET").arg(keys).query(&mut connection).unwrap();
            let mut stocks = values.into_iter().map(stock_of);
            let arrived = open.extract_if(.., |(_, wanted, _)| stocks.next().unwrap() >= *wanted);
            times.extend(arrived.map(|(.., sent)| sent.elapsed().as_secs_f64() * 1e3));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
