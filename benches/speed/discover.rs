//! Finding the hot keys of a cache-aside app that reads a million ids in a Zipf pattern.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use crate::{
    rig::{at, redis_cpu, seconds, service_cpu},
    support::{Database, Project, Redis, wait_for},
};

const IDS: usize = 1_000_000;
const HOT: usize = 1000;
const TOP: usize = 10_000;
const READS_PER_SECOND: usize = 20_000;
const LIFETIME: Duration = Duration::from_secs(60);
const QUERY: &str = "SELECT id, price FROM products WHERE id IN ({ids})";

fn project(redis: &Redis, database: &Database, fields: &str) -> Project {
    Project::new(&format!(
        "{}\norigins: {{shop: {{url: '{}'}}}}\ngroups:\n  product: {{key: 'product:{{id}}', format: plain, \
         origin: shop, query: '{QUERY}', {fields}}}",
        at(redis),
        database.url()
    ))
}

fn fill(pipeline: &mut redis::Pipeline, id: usize, life: Duration) {
    let value = format!("{{\"id\":{id},\"price\":100}}");
    pipeline.cmd("SET").arg(format!("product:{id}")).arg(value).arg("PX").arg(life.as_millis() as u64 + 1).ignore();
}

#[derive(Default)]
struct App {
    /// Which ids are the hot ones.
    shift: AtomicUsize,
    reads: AtomicUsize,
    hot_misses: AtomicUsize,
    stop: AtomicBool,
}

impl App {
    /// Ranks are spread over the ids, by a factor that shares no divisor with their number.
    fn id(&self, rank: usize) -> usize {
        (rank * 7919 + self.shift.load(Relaxed)) % IDS + 1
    }

    /// Fills the cache as if the app had long been running: each key is absent, or anywhere in its life.
    fn prefill(&self, redis: &Redis, sums: &[f64]) {
        let (mut random, mut connection) = (fastrand::Rng::with_seed(1), redis.connect());
        for first in (0..IDS).step_by(10_000) {
            let mut pipeline = redis::pipe();
            for rank in first..first + 10_000 {
                let reads = READS_PER_SECOND as f64 * LIFETIME.as_secs_f64() / (rank + 1) as f64 / sums[IDS - 1];
                if random.f64() < reads / (1.0 + reads) {
                    fill(&mut pipeline, self.id(rank), LIFETIME.mul_f64(random.f64()));
                }
            }
            pipeline.exec(&mut connection).unwrap();
        }
    }

    fn run(&self, redis: &Redis, sums: &[f64]) {
        let (mut random, mut connection, began) = (fastrand::Rng::with_seed(2), redis.connect(), Instant::now());
        while !self.stop.load(Relaxed) {
            let due = began.elapsed().as_millis() as usize * READS_PER_SECOND / 1000 - self.reads.load(Relaxed);
            let draw = |_| {
                let point = random.f64() * sums[IDS - 1];
                sums.partition_point(|&sum| sum < point)
            };
            let ranks: Vec<usize> = (0..due.clamp(1, 2000)).map(draw).collect();
            let keys: Vec<String> = ranks.iter().map(|&rank| format!("product:{}", self.id(rank))).collect();
            let values: Vec<Option<Vec<u8>>> = redis::cmd("MGET").arg(keys).query(&mut connection).unwrap();
            let missed: HashSet<usize> =
                ranks.iter().zip(values).filter(|(_, it)| it.is_none()).map(|(&n, _)| n).collect();
            let mut fills = redis::pipe();
            missed.iter().for_each(|&rank| fill(&mut fills, self.id(rank), LIFETIME));
            if !missed.is_empty() {
                fills.exec(&mut connection).unwrap();
            }
            self.hot_misses.fetch_add(missed.iter().filter(|&&rank| rank < HOT).count(), Relaxed);
            self.reads.fetch_add(ranks.len(), Relaxed);
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn hot_misses_in_a_lifetime(&self) -> usize {
        let before = self.hot_misses.load(Relaxed);
        std::thread::sleep(LIFETIME);
        self.hot_misses.load(Relaxed) - before
    }

    fn hot_keys_kept(&self, redis: &Redis, list: &str) -> usize {
        let copy = redis.get(list).unwrap_or_default();
        let ids: HashSet<usize> = copy.lines().skip(1).map(|id| id.parse().unwrap()).collect();
        (0..HOT).filter(|&rank| ids.contains(&self.id(rank))).count()
    }
}

fn follow(policy: &str, database: &Database) {
    let redis = Redis::start_with(&["--maxmemory-policy", policy]);
    let mut sums = vec![1.0];
    (1..IDS).for_each(|rank| sums.push(sums[rank - 1] + 1.0 / (rank + 1) as f64));
    let (app, began) = (App::default(), Instant::now());
    app.prefill(&redis, &sums);
    std::thread::scope(|scope| {
        scope.spawn(|| app.run(&redis, &sums));
        let before = app.hot_misses_in_a_lifetime();
        let keys: usize = redis.call(&["DBSIZE"]);
        println!("{policy}: without keepwarm, {before} misses in a lifetime on the top {HOT}; {keys} keys in Redis");
        let fields = format!("ttl: {}s, lists: [{{discover: {{top: {TOP}, window: 10m}}}}]", LIFETIME.as_secs());
        let project = project(&redis, database, &fields);
        let (_replicas, mut list) = ([project.run(), project.run()], None);
        for moment in ["the start", "the hot set moved"] {
            let (start, mut reached) = (Instant::now(), None);
            let list: &String = list.get_or_insert_with(|| {
                wait_for("the first ids", || {
                    std::thread::sleep(Duration::from_secs(5));
                    redis.call::<Vec<String>>(&["KEYS", "keepwarm:list:*"]).pop()
                })
            });
            while start.elapsed() < 2 * LIFETIME {
                reached = reached.or((app.hot_keys_kept(&redis, list) >= HOT * 95 / 100).then(|| start.elapsed()));
                std::thread::sleep(Duration::from_millis(500));
            }
            let (kept, misses) = (app.hot_keys_kept(&redis, list), app.hot_misses_in_a_lifetime());
            println!(
                "{policy}: two lifetimes after {moment}, {kept} of the top {HOT} are kept (95% after {}); \
                 {misses} misses in the next, {:.1}% fewer",
                reached.map_or("no time".into(), |after| format!("{:.0} s", after.as_secs_f64())),
                100.0 - 100.0 * misses as f64 / before as f64
            );
            app.shift.fetch_add(IDS / 2 + 1, Relaxed);
        }
        app.stop.store(true, Relaxed);
    });
    println!(
        "{policy}: the app made {:.0} reads a second",
        app.reads.into_inner() as f64 / began.elapsed().as_secs_f64()
    );
}

fn products() -> Database {
    let database = Database::sqlite();
    database.execute("CREATE TABLE products (id INTEGER PRIMARY KEY, price INT)");
    database.execute(&format!(
        "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {IDS}) \
         INSERT INTO products SELECT id, 100 FROM n"
    ));
    database
}

/// The two policies run side by side, each with its own Redis.
pub fn hot_keys() {
    let database = products();
    cost(&database);
    std::thread::scope(|scope| {
        ["allkeys-lru", "allkeys-lfu"].into_iter().for_each(|policy| _ = scope.spawn(|| follow(policy, &database)));
    });
}

/// What it costs a Redis that holds a million keys of the template, beside the same service with the same ids in a file.
fn cost(database: &Database) {
    const SPAN: Duration = Duration::from_secs(20);
    let redis = Redis::start();
    let mut connection = redis.connect();
    for first in (1..=IDS).step_by(10_000) {
        let mut pipeline = redis::pipe();
        (first..first + 10_000).for_each(|id| fill(&mut pipeline, id, Duration::from_secs(3600)));
        pipeline.exec(&mut connection).unwrap();
    }
    let scanner = Project::new("");
    let before = redis_cpu(&[&redis]);
    let mut output = String::new();
    let took = seconds(|| output = scanner.keepwarm(&["scan", "--json", "--redis", &redis.url()]).expect(0).stdout);
    let survey: serde_json::Value = serde_json::from_str(&output).unwrap();
    println!(
        "scan: {took:.1} s, {} keys sampled, {} counted for {}; Redis was busy for {:.0}% of that time",
        survey["sampled"],
        survey["templates"][0]["keys"],
        survey["templates"][0]["key"],
        (redis_cpu(&[&redis]) - before) * 100.0 / took
    );

    let hot: Vec<String> = (1..=TOP).map(|id| format!("product:{id}")).collect();
    let measure = |name: &str, lists: &str, prepare: &dyn Fn(&Project)| {
        let project = project(&redis, database, &format!("ttl: 1h, lists: [{lists}]"));
        prepare(&project);
        let replicas = [project.run(), project.run()];
        let listed = || replicas.iter().all(|replica| replica.keys("fresh") >= TOP * 99 / 100);
        // No app runs while the cost is measured, and the keys stay listed for the window.
        while !listed() {
            redis::cmd("TOUCH").arg(&hot).exec(&mut redis.connect()).unwrap();
            std::thread::sleep(Duration::from_secs(1));
        }
        std::thread::sleep(Duration::from_secs(5));
        let cpu = || [redis_cpu(&[&redis]), replicas.iter().map(service_cpu).sum()];
        let before = cpu();
        std::thread::sleep(SPAN);
        let [in_redis, own] = [0, 1].map(|n| (cpu()[n] - before[n]) * 100.0 / SPAN.as_secs_f64());
        println!("{name}: Redis {in_redis:.2}% of a core, two replicas {own:.1}%");
        in_redis
    };
    let ids: String = (1..=TOP).map(|id| format!("{id}\n")).collect();
    let floor = measure("the hot ids in a file", "{file: ids.txt}", &|project| project.write("ids.txt", &ids));
    let with = measure("the same, discovered", &format!("{{discover: {{top: {TOP}}}}}"), &|_| ());
    println!("discovery costs Redis {:.2}% of a core", with - floor);
}
