//! A million keys, and what keepwarm does to Redis's other clients.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use crate::{
    baselines::floor,
    rig::{
        KEYS, NO_BUDGET, Rate, Shop, at, forced, id_lines, idle_cpu, median, memory, quantile, race, rest, seconds,
        wait_until_confirmed,
    },
    support::{Engine, Redis},
    throughput::cold_fill,
};

pub fn million() {
    let (shop, redis, other) = (Shop::new(Engine::Postgres, 10 * KEYS), Redis::start(), Redis::start());
    let [project, tenth] =
        [&redis, &other].map(|redis| shop.project(&at(redis), NO_BUDGET, "format: envelope, ttl: 30m"));
    tenth.write("ids.txt", id_lines(0..KEYS));
    tenth.keepwarm(&["warm"]).expect(0);

    let service = project.run();
    wait_until_confirmed(&service, shop.rows);
    let idle = |when: &str| {
        let (in_redis, own) = idle_cpu(&redis, &service);
        println!("idle, {when}: keepwarm {own:.1}% of a core, Redis {in_redis:.1}%");
    };
    rest();
    idle("in the round of sweeps after the fill");
    std::thread::sleep(Duration::from_secs(80));
    idle("from then on");
    println!("memory: {:.0} MB at its peak, {:.0} MB now", memory(&service, "VmHWM"), memory(&service, "VmRSS"));
    for path in ["/metrics", "/api/status", "/"] {
        let times = (0..200).map(|_| seconds(|| assert_eq!(service.get(path).0, 200)) * 1e3).collect();
        println!("GET {path}: {:.1} ms at worst", quantile(times, 1.0));
    }
    project.write("ids.txt", id_lines(1..shop.rows));
    let took = seconds(|| service.wait_for_keys("fresh", shop.rows - 1));
    println!("an edit of the list is in force after {took:.1} s, with a peak of {:.0} MB", memory(&service, "VmHWM"));
    project.write("ids.txt", id_lines(0..shop.rows));
    drop(service);
    println!("status: {:.1} s", seconds(|| drop(project.keepwarm(&["status"]).expect(0))));

    let small = || {
        shop.change_a_tenth();
        rest();
        Rate::of(KEYS, &[&other], || drop(tenth.keepwarm(&["warm", "--force"]).expect(0)))
    };
    race(&[
        ("warm --force, 100,000 (the floor here)", &small),
        ("warm --force, 1,000,000", &|| forced(&shop, &project, &[&redis])),
    ]);
}

/// The 99th percentile of one client's GETs, in milliseconds. `work` returns how many of its last seconds count.
fn get_p99(redis: &Redis, work: impl FnOnce() -> f64) -> f64 {
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let (mut connection, mut times) = (redis.connect(), Vec::new());
            while !stop.load(Relaxed) {
                let took = seconds(|| redis::cmd("GET").arg("other").exec(&mut connection).unwrap());
                times.push((Instant::now(), took * 1e3));
                std::thread::sleep(Duration::from_millis(1));
            }
            times
        });
        let (counted, end) = (Duration::from_secs_f64(work()), Instant::now());
        stop.store(true, Relaxed);
        let times = reader.join().unwrap().into_iter().filter(|(at, _)| *at + counted >= end);
        quantile(times.map(|(_, took)| took).collect(), 0.99)
    })
}

/// Confines a process, and what it starts from now on, to a list of processors.
fn pin(process: u32, processors: &str) {
    let pinned = Command::new("taskset").args(["-acp", processors, &process.to_string()]).output().unwrap();
    assert!(pinned.status.success(), "{}", String::from_utf8_lossy(&pinned.stderr));
}

/// Redis gets a processor to itself, since its slow log counts any wait for one as part of a script.
pub fn neighbours() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let (first, last) = (allowed.split(['-', ',']).next().unwrap(), allowed.rsplit(['-', ',']).next().unwrap());
    pin(std::process::id(), last);
    for (name, rows, text) in [("100 B", KEYS, 20), ("500 B", KEYS, 416), ("100 KB", 2000, 100_000)] {
        let shop = Shop::with_text(Engine::Postgres, rows, text);
        let redis = Redis::start_with(&["--slowlog-log-slower-than", "50", "--slowlog-max-len", "1000000"]);
        pin(redis.process.id(), first);
        let project = shop.project(&at(&redis), "", "format: envelope, ttl: 30m");
        let quiet = get_p99(&redis, || seconds(rest));
        cold_fill(&project, &redis, rows);
        let busy = median((0..3).map(|_| {
            shop.change_a_tenth();
            rest();
            get_p99(&redis, || seconds(|| drop(project.keepwarm(&["warm", "--force"]).expect(0))))
        }));
        let log: Vec<Vec<redis::Value>> = redis.call(&["SLOWLOG", "GET", "1000000"]);
        let under_floor =
            median((0..3).map(|_| get_p99(&redis, || rows as f64 / floor(&shop, &redis).keys_per_second)));
        let is_script = |entry: &&Vec<redis::Value>| format!("{:?}", entry[3]).contains("EVAL");
        let micros = |entry: &Vec<redis::Value>| redis::from_redis_value_ref::<f64>(&entry[2]).unwrap() / 1e3;
        let scripts: Vec<f64> = log.iter().filter(is_script).map(micros).collect();
        let [middle, high, worst] = [0.5, 0.99, 1.0].map(|share| quantile(scripts.clone(), share));
        let (slow, all) = (scripts.iter().filter(|&&time| time > 5.0).count(), scripts.len());
        println!(
            "{name:>6} values: a script takes {middle:.1} ms, {high:.1} at p99 and {worst:.1} at worst ({slow} of {all} over 5); \
             another client's GET p99 goes from {quiet:.2} to {busy:.1} ms, and to {under_floor:.1} under the floor"
        );
    }
    pin(std::process::id(), allowed);
}
