//! How soon the service serves a request, and takes up a key that has turned hot.

use std::time::{Duration, Instant};

use keepwarm::Reader;
use redis::Commands;

use crate::support::{Database, Project, Redis};

const REQUESTS: usize = 200;
const HOT_KEYS: u32 = 5;

pub async fn measure() {
    let (redis, database) = (Redis::start(), Database::postgres());
    database.execute("CREATE TABLE items AS SELECT generate_series(1, 1000) AS id");
    let project = Project::new(&format!(
        "{}\norigins: {{db: {{url: {:?}}}}}\ngroups: {{p: {{key: 'p:{{id}}', format: envelope, origin: db, ttl: 1h, \
         query: 'SELECT id FROM items WHERE id IN ({{ids}})', lists: [{{redis: {{key: hot, top: 1000}}}}]}}}}",
        redis.config(),
        database.url(),
    ));
    let (service, mut app) = (project.run(), redis.connect());

    let mut waits = Vec::new();
    for key in (1..=REQUESTS).map(|id| format!("p:{id}")) {
        std::thread::sleep(Duration::from_millis(fastrand::u64(..50)));
        let start = Instant::now();
        redis::cmd("XADD").arg(("keepwarm:requests", "*", "key", &key)).exec(&mut app).unwrap();
        while !app.exists::<_, bool>(&key).unwrap() {
            std::thread::sleep(Duration::from_millis(1));
        }
        waits.push(start.elapsed());
    }
    waits.sort();
    println!(
        "\nFrom XADD to the value in Redis, of {REQUESTS}: median {:.0?}, worst {:.0?}",
        waits[REQUESTS / 2],
        waits[REQUESTS - 1]
    );

    let reader = Reader::<serde_json::Value>::builder(redis.url(), "p:{id}", Duration::from_secs(3600));
    let reader = reader.report_hot_keys("hot").build().await.unwrap();
    let mut waits = Vec::new();
    for id in 1..=HOT_KEYS {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..5000))).await;
        let start = Instant::now();
        while service.keys("fresh") < id as usize {
            for _ in 0..5 {
                reader.get(id, || async { Err("every key is cached") }).await.unwrap();
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            // So that the keys before it stay listed, and the count means this one.
            (1..id).for_each(|id| app.zincr("hot", id, 1).unwrap());
        }
        waits.push(start.elapsed());
    }
    println!("From the first of about 100 reads a second to being kept warm: {waits:.1?}");
}
