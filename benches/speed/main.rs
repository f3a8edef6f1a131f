//! Times the real binary, beside baselines from the same run. `make bench ONLY=name` picks a part.
//! docs/performance.md explains each figure. CPU and memory are read from /proc, so it needs Linux.

mod baselines;
mod capture;
mod changes;
mod discover;
mod guards;
mod http;
mod inputs;
mod recovery;
mod rig;
mod sale;
mod scale;
mod shapes;
#[path = "../../tests/support/mod.rs"]
mod support;
mod throughput;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PARTS: &[(&str, fn())] = &[
    ("refresh", throughput::refresh),
    ("guards", guards::compare),
    ("shapes", shapes::compare),
    ("databases", throughput::databases),
    ("cluster", throughput::cluster),
    ("distance", throughput::distance),
    ("neighbours", scale::neighbours),
    ("million", scale::million),
    ("http", http::origins),
    ("capture", capture::apps),
    ("changes", changes::latency),
    ("discover", discover::hot_keys),
    ("sale", sale::evening),
    ("deleted", recovery::deleted),
    ("failover", recovery::failover),
    ("inputs", inputs::wide),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| PARTS.iter().all(|(part, _)| part != name)) {
        eprintln!(
            "there is no part {unknown:?}; there are {}",
            PARTS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
        );
        std::process::exit(2);
    }
    for (name, run) in PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|part| part == name)) {
        println!("\n## {name}");
        run();
    }
}
