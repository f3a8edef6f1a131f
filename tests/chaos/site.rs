//! The deployment that the faults strike.

use crate::support::*;

/// Odd ids are envelopes and even ids are plain.
pub const IDS: std::ops::RangeInclusive<usize> = 1..=400;
pub const TTL: i64 = 8000;
pub const LEASE: i64 = 1000;
pub const RATE: f64 = 30.0;
pub const REPLICAS: usize = 3;
pub const CONCURRENCY: usize = 4;
/// Each load returns a row that is this many seconds old, which gives the app's writes time to race it.
pub const LOAD_TIME: f64 = 0.05;

pub fn is_envelope(id: usize) -> bool {
    id % 2 == 1
}

pub fn key(id: usize) -> String {
    format!("{}:{id}", if is_envelope(id) { "item" } else { "bare" })
}

pub enum Topology {
    Single(Redis),
    Sentinel(Sentinel),
    Cluster(Cluster),
}

impl Topology {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Single(_) => "single",
            Self::Sentinel(_) => "sentinel",
            Self::Cluster(_) => "cluster",
        }
    }

    fn config(&self) -> String {
        match self {
            Self::Single(redis) => redis.config(),
            Self::Sentinel(redis) => redis.config(),
            Self::Cluster(redis) => redis.config(),
        }
    }

    pub fn client(&self) -> Client {
        match self {
            Self::Single(redis) => redis.client(),
            Self::Sentinel(redis) => redis.client(),
            Self::Cluster(redis) => redis.client(),
        }
    }

    pub fn primaries(&self) -> Vec<&Redis> {
        match self {
            Self::Single(redis) => vec![redis],
            Self::Sentinel(redis) => vec![redis.primary()],
            Self::Cluster(redis) => redis.primaries().collect(),
        }
    }
}

pub struct Site {
    pub replicas: Vec<Service>,
    pub project: Project,
    pub redis: Topology,
    pub shop: Shop,
}

impl Site {
    /// Returns when every key is cached.
    pub fn start(redis: Topology) -> Self {
        let shop = Shop::with_items(*IDS.end() as u32);
        shop.set_delay(LOAD_TIME);
        let fields = format!(
            "ttl: {TTL}ms, refresh_ahead: {}ms, lease: {LEASE}ms, confirm_after: 1s, max_stale: 10m, batch_size: 25",
            TTL / 2
        );
        let project = shop
            .config(&redis.config())
            .origin("shop", &format!("timeout: 3s, max_requests_per_second: {RATE}, concurrency: {CONCURRENCY}"))
            .group("item", IDS.filter(|&id| is_envelope(id)), &fields)
            .group("bare", IDS.filter(|&id| !is_envelope(id)), &format!("format: plain, {fields}"))
            .project();
        let replicas = (0..REPLICAS).map(|_| project.run()).collect();
        wait_for_version(&mut redis.client(), &IDS.map(key).collect::<Vec<_>>(), 1);
        Self { replicas, project, redis, shop }
    }
}
