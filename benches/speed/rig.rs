//! The shop, the config and the measures that the parts share.

use std::time::{Duration, Instant};

use crate::support::{Database, Engine, Project, Redis, Service, wait_until};

pub const KEYS: usize = 100_000;
pub const FIRST_ID: usize = 1_000_000;
pub const RUNS: usize = 5;
pub const QUERY: &str = "SELECT id, name, price, stock, description FROM products WHERE id IN ({ids})";
/// For what measures keepwarm and not its default budget, which allows 100,000 keys a second.
pub const NO_BUDGET: &str = "max_requests_per_second: 1000000";

pub fn key(index: usize) -> String {
    format!("product:detail:{}", FIRST_ID + index)
}

pub fn id_lines(indexes: std::ops::Range<usize>) -> String {
    indexes.map(|index| format!("{}\n", FIRST_ID + index)).collect()
}

pub struct Shop {
    pub database: Database,
    pub rows: usize,
}

impl Shop {
    /// Rows of about 500 bytes as JSON.
    pub fn new(engine: Engine, rows: usize) -> Self {
        Self::with_text(engine, rows, 416)
    }

    pub fn with_text(engine: Engine, rows: usize, text: usize) -> Self {
        let options: &[&str] = match engine {
            Engine::Postgres => &["--shared_buffers=1GB", "--autovacuum=off", "--max_wal_size=4GB"],
            Engine::MySql => &["--innodb-buffer-pool-size=512M"],
            Engine::Sqlite => &[],
        };
        let database = Database::start_with(engine, options);
        let id = if engine == Engine::Sqlite { "INTEGER" } else { "BIGINT" };
        database.execute(&format!(
            "CREATE TABLE products (id {id} PRIMARY KEY, name TEXT, price DECIMAL(10, 2), stock INT, description TEXT)"
        ));
        let mut random = fastrand::Rng::with_seed(1);
        let indexes: Vec<usize> = (0..rows).collect();
        for chunk in indexes.chunks((4_000_000 / (text + 50)).max(1)) {
            let row = |index: &usize| {
                let words: String = (0..text).map(|_| random.alphanumeric()).collect();
                format!("({}, 'Product {index}', {}.95, 1000, '{words}')", FIRST_ID + index, 10 + index % 90)
            };
            database.execute(&format!(
                "INSERT INTO products VALUES {}",
                chunk.iter().map(row).collect::<Vec<_>>().join(",")
            ));
        }
        if engine == Engine::Postgres {
            database.execute("VACUUM ANALYZE products");
            database.execute("CHECKPOINT");
        }
        Self { database, rows }
    }

    pub fn change_a_tenth(&self) {
        self.database.execute("UPDATE products SET stock = stock + 1 WHERE id % 10 = 3");
        if self.database.engine == Engine::Postgres {
            self.database.execute("VACUUM products");
        }
    }

    /// A config that lists every row. `redis` is its first line, and the others are more fields.
    pub fn project(&self, redis: &str, origin: &str, group: &str) -> Project {
        self.project_at(&self.database.url(), redis, origin, group)
    }

    pub fn project_at(&self, url: &str, redis: &str, origin: &str, group: &str) -> Project {
        let project = Project::new(&format!(
            "{redis}\norigins:\n  shop: {{url: '{url}', {origin}}}\ngroups:\n  product: {{key: 'product:detail:{{id}}', \
             origin: shop, query: '{QUERY}', lists: [{{file: ids.txt}}], {group}}}"
        ));
        project.write("ids.txt", id_lines(0..self.rows));
        project
    }
}

pub fn at(redis: &Redis) -> String {
    format!("redis: {{url: '{}'}}", redis.url())
}

/// Seconds of CPU that these servers have used.
pub fn redis_cpu(servers: &[&Redis]) -> f64 {
    let used = |redis: &&Redis| {
        let info: redis::InfoDict = redis.call(&["INFO", "cpu"]);
        ["used_cpu_sys", "used_cpu_user"].map(|field| info.get::<f64>(field).unwrap()).iter().sum::<f64>()
    };
    servers.iter().map(used).sum()
}

pub fn service_cpu(service: &Service) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", service.process.id())).unwrap();
    let nanos = |stat: String| stat.split(' ').next().unwrap().parse::<f64>().unwrap();
    threads
        .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok())
        .map(nanos)
        .sum::<f64>()
        / 1e9
}

/// A line of the service's /proc status, such as `VmHWM`, in MB.
pub fn memory(service: &Service, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", service.process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The percent of a core that Redis and the service use over ten seconds.
pub fn idle_cpu(redis: &Redis, service: &Service) -> (f64, f64) {
    let before = (redis_cpu(&[redis]), service_cpu(service));
    std::thread::sleep(Duration::from_secs(10));
    ((redis_cpu(&[redis]) - before.0) * 10.0, (service_cpu(service) - before.1) * 10.0)
}

pub fn wait_until_confirmed(service: &Service, keys: usize) {
    service.wait_for_keys("fresh", keys);
    wait_until("the fills to be confirmed", || service.metric("keepwarm_unconfirmed_keys", &[]) == 0.0);
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values.into_iter().collect(), 0.5)
}

#[derive(Clone, Copy)]
pub struct Rate {
    pub keys_per_second: f64,
    /// Microseconds for each key.
    pub redis_cpu: f64,
}

impl Rate {
    pub fn of(keys: usize, servers: &[&Redis], work: impl FnOnce()) -> Self {
        let before = redis_cpu(servers);
        let elapsed = seconds(work);
        Self { keys_per_second: keys as f64 / elapsed, redis_cpu: (redis_cpu(servers) - before) * 1e6 / keys as f64 }
    }

    pub fn median(rates: &[Self]) -> Self {
        Self {
            keys_per_second: median(rates.iter().map(|rate| rate.keys_per_second)),
            redis_cpu: median(rates.iter().map(|rate| rate.redis_cpu)),
        }
    }

    pub fn print(self, name: &str, floor: Self) {
        let (rate, cpu) = (self.keys_per_second, self.redis_cpu);
        let (share, times) = (rate / floor.keys_per_second, cpu / floor.redis_cpu);
        println!("{name:<44} {rate:>8.0} keys/s {share:>5.2} of the floor   Redis {cpu:>5.1} µs a key {times:>5.1}×");
    }
}

/// Something to time, by name.
pub type Contender<'a> = (&'a str, &'a dyn Fn() -> Rate);

/// Runs each in turn, several times over, and prints the medians against the first's.
pub fn race(contenders: &[Contender<'_>]) -> Rate {
    let rounds: Vec<Vec<Rate>> = (0..RUNS).map(|_| contenders.iter().map(|(_, run)| run()).collect()).collect();
    let rate = |index: usize| Rate::median(&rounds.iter().map(|round| round[index]).collect::<Vec<_>>());
    contenders.iter().enumerate().for_each(|(index, (name, _))| rate(index).print(name, rate(0)));
    rate(0)
}

/// Lets the origin's budget fill up again, and the servers finish what they do in the background.
pub fn rest() {
    std::thread::sleep(Duration::from_millis(600));
}

/// `warm --force` as a whole process, after a tenth of the rows have changed.
pub fn forced(shop: &Shop, project: &Project, servers: &[&Redis]) -> Rate {
    shop.change_a_tenth();
    rest();
    Rate::of(shop.rows, servers, || drop(project.keepwarm(&["warm", "--force"]).expect(0)))
}
