//! `make stampede`: a crowd reads one product from three shop processes, through several expiries,
//! while its query is slow.

mod crowd;
mod shop;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::{env, net::TcpStream, process::Command, time::Duration};

use support::{Database, Process, Project, Redis, Service, free_port, now_ms, stamp, wait_until};

const TTL: Duration = Duration::from_secs(3);
const QUERY: Duration = Duration::from_millis(200);
const EXPIRIES: u32 = 4;
/// For each round, how many ttls with the service are set beside one with no expiry.
const PAIRS: u32 = 10;
/// Set in a copy of this program that is to be a shop.
const SHOP: &str = "STAMPEDE_SHOP";

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    CacheAside,
    Reader,
    WithService,
    NeverExpires,
}

const CONTENDERS: [(Contender, &str); 4] = [
    (Contender::CacheAside, "Plain cache-aside"),
    (Contender::Reader, "Reader alone"),
    (Contender::WithService, "Reader with the service"),
    (Contender::NeverExpires, "Reader, key never expires"),
];

struct Run {
    queries: usize,
    /// For each ttl, shortest first.
    latencies: Vec<Vec<Duration>>,
}

impl Run {
    /// The quantile of each ttl. Each has an expiry, while a stall of the machine spoils only the one that it falls in.
    fn millis(&self, quantile: f64) -> impl Iterator<Item = f64> {
        self.latencies.iter().map(move |ttl| ttl[((ttl.len() - 1) as f64 * quantile) as usize].as_secs_f64() * 1000.0)
    }
}

/// The example's shop, in which every query of `products` is slow and leaves a line in the log.
fn slow_shop() -> Database {
    let database = Database::postgres();
    database.execute(include_str!("../../examples/shop/schema.sql"));
    database.execute(&format!(
        "ALTER TABLE products RENAME TO product_rows;
         CREATE FUNCTION slowly() RETURNS int LANGUAGE plpgsql
           AS $$ BEGIN RAISE LOG 'a slow query'; PERFORM pg_sleep({}); RETURN 1; END $$;
         CREATE VIEW products AS SELECT product_rows.* FROM product_rows, slowly()",
        QUERY.as_secs_f64()
    ));
    database
}

fn queries(database: &Database) -> usize {
    database.log().matches("LOG:  a slow query").count()
}

struct Site {
    ports: [u16; 3],
    service: Option<Service>,
    _shops: [Process; 3],
    redis: Redis,
    _project: Project,
}

fn open(contender: Contender, database: &Database) -> Site {
    let redis = Redis::start();
    let project = Project::new(&format!(
        "{}\norigins: {{shop: {{url: {:?}}}}}\n\
         groups: {{product: {{key: 'product:detail:{{id}}', format: envelope, origin: shop, ttl: {}s, ids: [1], \
         query: 'SELECT id, name, price_cents FROM products WHERE id IN ({{ids}})'}}}}",
        redis.config(),
        database.url(),
        TTL.as_secs()
    ));
    let service = (contender == Contender::WithService).then(|| project.run());
    let ports = [free_port(), free_port(), free_port()];
    let shops = ports.map(|port| {
        let ttl = if contender == Contender::NeverExpires { Duration::from_secs(86_400) } else { TTL };
        let cache_aside = contender == Contender::CacheAside;
        let shop = shop::Shop { port, redis: redis.url(), database: database.url(), ttl, cache_aside };
        let mut command = Command::new(env::current_exe().unwrap());
        let shop = Process::spawn(command.env(SHOP, serde_json::to_string(&shop).unwrap()), &project.path("shop.log"));
        wait_until("a shop to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        shop
    });

    // The first fill and its confirmation are no expiry, and are left out.
    crowd::run(&ports, TTL * 5 / 6, 1);
    Site { ports, service, _shops: shops, redis, _project: project }
}

fn run(site: &Site, database: &Database, ttls: u32) -> Run {
    let before = queries(database);
    let latencies = crowd::run(&site.ports, TTL, ttls);
    Run { queries: queries(database) - before, latencies }
}

/// The p99 with the service over the p99 with no expiry, for each of `count` pairs of neighbouring ttls. A shared
/// machine's p99 drifts by far more than these differ. The service is frozen while it is not its turn.
fn paired_ratios(database: &Database, count: u32) -> Vec<f64> {
    let [served, endless] = [Contender::WithService, Contender::NeverExpires].map(|site| open(site, database));
    let service = &served.service.as_ref().unwrap().process;
    let p99 = |site| median(run(site, database, 1).millis(0.99));
    let pair = |_| {
        service.signal("STOP");
        let without = p99(&endless);
        service.signal("CONT");
        let expiry = || stamp(&served.redis.get("product:detail:1")?, "expire_at");
        wait_until("the service to catch up", || expiry() > Some(now_ms() + TTL.as_millis() as i64 / 2));
        p99(&served) / without
    };
    (0..count).map(pair).collect()
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn main() {
    if let Ok(shop) = env::var(SHOP) {
        return serde_json::from_str::<shop::Shop>(&shop).unwrap().serve();
    }
    let rounds = env::var("STAMPEDE_ROUNDS").map_or(Ok(3), |rounds| rounds.parse()).ok().filter(|&rounds| rounds > 0);
    let rounds: u32 = rounds.expect("ROUNDS must be a whole number above zero");
    let database = slow_shop();
    let mut runs = CONTENDERS.map(|_| Vec::new());
    for round in 1..=rounds {
        for ((contender, name), runs) in CONTENDERS.into_iter().zip(&mut runs) {
            let run = run(&open(contender, &database), &database, EXPIRIES);
            let p99: Vec<f64> = run.millis(0.99).collect();
            eprintln!("round {round} of {rounds}: {name}: {} queries, p99 {p99:.2?} ms", run.queries);
            runs.push(run);
        }
    }

    println!(
        "\n{} connections to 3 processes, a request every {:?} on each; ttl {TTL:?}; the query takes {QUERY:?}.\n\
         Medians over the ttls of {rounds} rounds of {EXPIRIES}; the worst is of them all.\n",
        crowd::CONNECTIONS,
        crowd::PACE
    );
    println!("| | Queries per ttl | p50 (ms) | p99 (ms) | Worst (ms) |\n|---|---|---|---|---|");
    for ((_, name), runs) in CONTENDERS.iter().zip(&runs) {
        let queries = median(runs.iter().map(|run| run.queries as f64)) / f64::from(EXPIRIES);
        let [p50, p99] = [0.5, 0.99].map(|quantile| median(runs.iter().flat_map(|run| run.millis(quantile))));
        let worst = runs.iter().flat_map(|run| run.millis(1.0)).fold(0.0, f64::max);
        println!("| {name} | {queries:.1} | {p50:.2} | {p99:.2} | {worst:.1} |");
    }
    let mut ratios = paired_ratios(&database, rounds * PAIRS);
    ratios.sort_by(f64::total_cmp);
    let [low, middle, high] = [1, 2, 3].map(|quarter| ratios[ratios.len() * quarter / 4]);
    println!(
        "\np99 with the service / p99 with no expiry, in {} pairs: median {middle:.2}, quartiles {low:.2} and {high:.2}",
        ratios.len()
    );
}
