//! Values that the app builds, against the same app answering misses; and what the port adds to a command.

use std::time::Instant;

use futures_util::{StreamExt as _, stream};

use crate::{
    rig::{NO_BUDGET, Rate, quantile, race, rest},
    support::{Pair, prices, wait_until},
};

/// Enough for some seconds of work, beside which the time to notice a delete is small.
const KEYS: [usize; 2] = [600, 6000];
const TTL: i64 = 3600;
/// An origin's default.
const CONCURRENCY: usize = 4;

pub fn apps() {
    // Django's own server stalls on a connection that is kept open.
    let (django, _database) = Pair::django(KEYS[0], TTL);
    compare("Django", &django, KEYS[0], ":1:product:", "close");
    let (api, _) = prices();
    compare("keyv", &Pair::start("keyv_shop.js", &api.url(), TTL), KEYS[1], "keyv::keyv:product:", "keep-alive");
}

fn compare(name: &str, pair: &Pair, count: usize, prefix: &str, connection: &str) {
    let (runtime, redis) = (tokio::runtime::Runtime::new().unwrap(), &pair.redis);
    keepwarm::store::choose_tls_provider();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let group = format!(
        "key: '{prefix}{{id}}', path: '/products/{{id}}', ttl: 1h, confirm_after: 30m, lists: [{{file: ids.txt}}]"
    );
    pair.configure(&format!("{NO_BUDGET}, headers: {{Connection: {connection}}}"), &group);
    pair.project.write("ids.txt", (1..=count).map(|id| format!("{id}\n")).collect::<String>());
    let service = pair.project.run();
    service.wait_for_keys("fresh", count);

    let keys: Vec<String> = (1..=count).map(|id| format!("{prefix}{id}")).collect();
    let on_all = |command| redis::cmd(command).arg(&keys).query::<usize>(&mut redis.connect()).unwrap();
    let direct = || {
        pair.project.keepwarm(&["pause"]).expect(0);
        on_all("DEL");
        rest();
        let miss = async |id| {
            let request = client.get(format!("{}/products/{id}", pair.main.url())).header("Connection", connection);
            assert!(request.send().await.unwrap().text().await.unwrap().contains("true"), "a hit");
        };
        let misses = stream::iter(1..=count).for_each_concurrent(CONCURRENCY, miss);
        let rate = Rate::of(count, &[redis], || runtime.block_on(misses));
        pair.project.keepwarm(&["resume"]).expect(0);
        rate
    };
    let refill = || {
        service.wait_for_keys("fresh", count);
        rest();
        Rate::of(count, &[redis], || {
            on_all("DEL");
            wait_until("every key", || {
                std::thread::sleep(std::time::Duration::from_millis(20));
                on_all("EXISTS") == count
            });
        })
    };
    race(&[(&format!("{name}, answering misses"), &direct), (&format!("{name}, the service refilling"), &refill)]);

    let mut connections = [redis.port, pair.capture]
        .map(|port| redis::Client::open(("127.0.0.1", port)).unwrap().get_connection().unwrap());
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..20_000 {
        for (connection, times) in connections.iter_mut().zip(&mut times) {
            let start = Instant::now();
            redis::cmd("GET").arg(&keys[0]).exec(connection).unwrap();
            times.push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    for (label, share) in [("median", 0.5), ("p99", 0.99)] {
        let [direct, relayed] = times.clone().map(|times| quantile(times, share));
        println!(
            "a GET, {label}: {direct:.3} ms direct, {relayed:.3} ms through the port, {:.3} ms added",
            relayed - direct
        );
    }
}
