//! The fault suite: three replicas, an app that writes and reads, and one fault after another.
//! docs/promises.md says what is checked and what each fault excuses.

mod app;
mod extra;
mod faults;
mod rows;
mod site;
mod verdict;

use std::time::{Duration, Instant};

use self::{
    app::App,
    faults::Fault,
    site::{Site, Topology},
    verdict::Verdict,
};
use crate::support::*;

/// Runs faults for `length`, beginning with those in `deck`. With no length, it runs just those.
fn run(topology: Topology, seed: u64, mut deck: Vec<Fault>, length: Duration) -> Verdict {
    start_heartbeat();
    let (name, mut random) = (topology.name(), fastrand::Rng::with_seed(seed));
    println!("{name}: seed {seed}");
    let mut site = Site::start(topology);
    let app = App::start(&site, random.fork());

    let (start, mut episodes) = (Instant::now(), Vec::new());
    while start.elapsed() < length || (length.is_zero() && !deck.is_empty()) {
        if deck.is_empty() {
            deck = Fault::all_for(&site.redis);
            random.shuffle(&mut deck);
        }
        // Every check is in force during this calm.
        std::thread::sleep(Duration::from_millis(random.u64(2000..4000)));
        let fault = deck.pop().unwrap();
        println!("{name}: {:4}s {fault:?}", start.elapsed().as_secs());
        episodes.push(fault.inflict(&mut site, &mut random));
    }

    let verdict = Verdict::reach(app.finish(), &episodes, &site.shop.requests());
    println!("{name}, seed {seed}:\n{verdict}");
    assert!(verdict.is_clean(), "the {name} run with seed {seed} broke a promise");
    verdict
}

#[test]
fn a_short_seed_finds_no_violation() {
    run(Topology::Single(Redis::start()), 1, Vec::new(), seconds(25.0));
}

#[test]
fn a_killed_a_frozen_and_a_slow_extra_instance_cause_no_violation() {
    run(Topology::Single(Redis::start()), 1, Fault::OF_THE_APP.into(), Duration::ZERO);
}

fn long_run(topology: Topology) {
    let setting = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let seed = setting("CHAOS_SEED").map_or_else(|| fastrand::u64(..1_000_000), |seed| seed.parse().unwrap());
    let minutes = setting("CHAOS_MINUTES").map_or(10.0, |minutes| minutes.parse().unwrap());
    let verdict = run(topology, seed, Vec::new(), seconds(60.0 * minutes));
    assert!(!verdict.was_starved(), "the machine was too busy for this run to show much; run one topology with ONLY=");
}

#[test]
#[ignore = "run by `make chaos`"]
fn long_run_on_single() {
    long_run(Topology::Single(Redis::start()));
}

#[test]
#[ignore = "run by `make chaos`"]
fn long_run_on_sentinel() {
    long_run(Topology::Sentinel(Sentinel::start()));
}

#[test]
#[ignore = "run by `make chaos`"]
fn long_run_on_cluster() {
    long_run(Topology::Cluster(Cluster::with_replicas()));
}
