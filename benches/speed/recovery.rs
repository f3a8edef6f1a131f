//! How soon keepwarm recovers, and what watching for them costs.

use std::time::Duration;

use crate::{
    rig::{Shop, at, idle_cpu, key, quantile, redis_cpu, seconds, wait_until_confirmed},
    support::{Client, Cluster, Engine, Redis, Sentinel, now_ms, wait_until},
};

pub fn deleted() {
    for (keys, tracking) in [(10_000, true), (50_000, true), (10_000, false), (50_000, false)] {
        let (shop, redis) = (Shop::new(Engine::Postgres, keys), Redis::start());
        if !tracking {
            redis.call::<()>(&["ACL", "SETUSER", "default", "-client"]);
        }
        let project = shop.project(&at(&redis), "", "format: envelope, ttl: 30m");
        let service = project.run();
        wait_until_confirmed(&service, keys);
        let (in_redis, own) = idle_cpu(&redis, &service);
        let mut client = Client::single(redis.port);
        let back = |_| {
            let key = key(fastrand::usize(..keys));
            std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
            client.call::<()>(&["DEL", &key]);
            seconds(|| wait_until("the key", || client.get(&key).is_some())) * 1e3
        };
        let times: Vec<f64> = (0..40).map(back).collect();
        drop(service);
        let before = redis_cpu(&[&redis]);
        std::thread::sleep(Duration::from_secs(2));
        let alone = (redis_cpu(&[&redis]) - before) * 50.0;
        println!(
            "{keys} keys{}: a deleted one is back in {:.0} ms, and {:.0} ms at worst; idle, Redis uses {in_redis:.1}% of a core \
             ({alone:.1}% by itself) and keepwarm {own:.1}%",
            if tracking { "" } else { ", with CLIENT TRACKING refused" },
            quantile(times.clone(), 0.5),
            quantile(times, 1.0),
        );
    }
}

/// The seconds from the end of `promote` until the first key is loaded again.
fn resumption(shop: &Shop, redis: &str, mut client: Client, promote: impl FnOnce()) -> f64 {
    let project = shop.project(redis, "", "format: envelope, ttl: 300ms");
    let service = project.run();
    wait_until("the keys", || service.keys("fresh") > 0);
    promote();
    let promoted = now_ms();
    let loaded_at =
        |value: String| serde_json::from_str::<serde_json::Value>(&value).unwrap()["loaded_at"].as_i64().unwrap();
    wait_until("a refresh", || client.get(&key(0)).is_some_and(|value| loaded_at(value) >= promoted));
    (now_ms() - promoted) as f64 / 1e3
}

pub fn failover() {
    let shop = Shop::new(Engine::Postgres, 200);
    let worst = |run: &dyn Fn() -> f64| quantile((0..3).map(|_| run()).collect(), 1.0);
    for (how, killed) in [("killed", true), ("left running", false)] {
        let sentinel = worst(&|| {
            let mut sentinel = Sentinel::start();
            resumption(&shop, &sentinel.config(), sentinel.client(), || {
                if killed { _ = sentinel.fail_over() } else { sentinel.switch_over() }
            })
        });
        let cluster = worst(&|| {
            let mut cluster = Cluster::with_replicas();
            let slot = cluster.slot(&key(0));
            resumption(&shop, &cluster.config(), cluster.client(), || {
                if killed { _ = cluster.fail_over(slot) } else { cluster.switch_over(slot) }
            })
        });
        println!(
            "old primary {how}: refreshing resumes {sentinel:.2} s after a Sentinel promotion, and {cluster:.2} s after a Cluster's, at worst"
        );
    }
}
