//! Keys a second, against the floor.

use std::time::Duration;

use crate::{
    baselines::{floor, recipe},
    rig::{KEYS, Rate, Shop, at, forced, race, redis_cpu, rest, service_cpu, wait_until_confirmed},
    support::{Cluster, Engine, Process, Project, Proxy, Redis, wait_until},
};

const FORMATS: [&str; 2] = ["envelope", "plain"];

fn warmed(shop: &Shop, redis: &str, format: &str) -> Project {
    let project = shop.project(redis, "", &format!("format: {format}, ttl: 30m"));
    project.keepwarm(&["warm"]).expect(0);
    project
}

/// From starting `warm` on an empty Redis until every key is there.
pub fn cold_fill(project: &Project, redis: &Redis, keys: usize) -> Rate {
    redis.call::<()>(&["FLUSHALL"]);
    rest();
    let mut connection = redis.connect();
    let mut warm = None;
    let rate = Rate::of(keys, &[redis], || {
        warm = Some(Process::spawn(&mut project.command(&["warm"]), &project.path("warm.log")));
        // keepwarm's own keys are fewer than one commit writes.
        wait_until("every key", || redis::cmd("DBSIZE").query::<usize>(&mut connection).unwrap() >= keys);
    });
    assert!(warm.unwrap().wait().success());
    rate
}

pub fn refresh() {
    let (shop, [bare, first, second]) = (Shop::new(Engine::Postgres, KEYS), [(); 3].map(|()| Redis::start()));
    let (envelope, plain) = (warmed(&shop, &at(&first), "envelope"), warmed(&shop, &at(&second), "plain"));
    floor(&shop, &bare);
    let base = race(&[
        ("the floor", &|| floor(&shop, &bare)),
        ("warm --force, envelope", &|| forced(&shop, &envelope, &[&first])),
        ("warm --force, plain", &|| forced(&shop, &plain, &[&second])),
    ]);
    recipe(&shop, &bare).print("the per-key recipe", base);
    let cold_floor = || {
        bare.call::<()>(&["FLUSHALL"]);
        floor(&shop, &bare)
    };
    race(&[
        ("the floor, cold", &cold_floor),
        ("cold fill, envelope", &|| cold_fill(&envelope, &first, KEYS)),
        ("cold fill, plain", &|| cold_fill(&plain, &second, KEYS)),
    ]);

    for format in FORMATS {
        let redis = Redis::start();
        let project = shop.project(&at(&redis), "", &format!("format: {format}, ttl: 3s"));
        let service = project.run();
        wait_until_confirmed(&service, KEYS);
        let totals = || [service.metric("keepwarm_refreshes_total", &[]), redis_cpu(&[&redis]), service_cpu(&service)];
        let before = totals();
        for _ in 0..5 {
            shop.change_a_tenth();
            std::thread::sleep(Duration::from_millis(1800));
        }
        let after = totals();
        let [in_redis, own] = [1, 2].map(|n| (after[n] - before[n]) * 1e6 / (after[0] - before[0]));
        let times = in_redis / base.redis_cpu;
        println!(
            "run with ttl 3s, {format}, sweeps included: Redis {in_redis:.1} µs a key, {times:.1}×; keepwarm {own:.1} µs"
        );
    }
}

pub fn databases() {
    for engine in [Engine::MySql, Engine::Sqlite] {
        let (shop, bare, redis) = (Shop::new(engine, KEYS), Redis::start(), Redis::start());
        let project = warmed(&shop, &at(&redis), "envelope");
        floor(&shop, &bare);
        race(&[
            (&format!("the floor, {engine:?}"), &|| floor(&shop, &bare)),
            (&format!("warm --force, {engine:?}"), &|| forced(&shop, &project, &[&redis])),
        ]);
    }
}

pub fn cluster() {
    let (shop, bare, cluster) = (Shop::new(Engine::Postgres, KEYS), Redis::start(), Cluster::start());
    let (project, nodes) = (warmed(&shop, &cluster.config(), "envelope"), cluster.nodes.iter().collect::<Vec<_>>());
    floor(&shop, &bare);
    race(&[
        ("the floor, one Redis", &|| floor(&shop, &bare)),
        ("warm --force, three shards", &|| forced(&shop, &project, &nodes)),
    ]);
}

/// Both Redis and the database are 2 ms away.
pub fn distance() {
    let (shop, redis) = (Shop::new(Engine::Postgres, KEYS), Redis::start());
    let near = warmed(&shop, &at(&redis), "envelope");
    let proxies = [redis.port, shop.database.port].map(Proxy::start);
    proxies.iter().for_each(|proxy| proxy.delay(Duration::from_millis(2)));
    let far_redis = format!("redis: {{url: 'redis://127.0.0.1:{}'}}", proxies[0].port);
    let far = shop.project_at(&shop.database.url_at(proxies[1].port), &far_redis, "", "format: envelope, ttl: 30m");
    race(&[
        ("warm --force, loopback (the floor here)", &|| forced(&shop, &near, &[&redis])),
        ("warm --force, 2 ms round trips", &|| forced(&shop, &far, &[&redis])),
    ]);
}
