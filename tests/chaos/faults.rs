//! The faults, and what each one excuses.

use std::time::Duration;

use super::{
    site::{IDS, LEASE, LOAD_TIME, Replica, Site, TTL, Topology, key},
    verdict::{Check, Episode},
};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillTwoReplicas,
    FreezePastTheLease,
    RollingRestart,
    OriginDown,
    OriginSlow,
    AppKilled,
    AppFrozen,
    AppSlow,
    Flush,
    Eviction,
    RedisRestart,
    Failover,
    Reshard,
}

fn rest(millis: i64) {
    std::thread::sleep(Duration::from_millis(millis.max(0) as u64));
}

impl Fault {
    /// The faults of the extra instances, which strike all of them at once.
    pub const OF_THE_APP: [Self; 3] = [Self::AppKilled, Self::AppFrozen, Self::AppSlow];

    pub fn all_for(topology: &Topology) -> Vec<Self> {
        use Fault::*;
        let own: &[Self] = match topology {
            Topology::Single(_) => &[RedisRestart],
            Topology::Sentinel(_) => &[Failover],
            Topology::Cluster(_) => &[Failover, Reshard],
        };
        [
            &[KillTwoReplicas, FreezePastTheLease, RollingRestart, OriginDown, OriginSlow, Flush, Eviction],
            &Self::OF_THE_APP[..],
            own,
        ]
        .concat()
    }

    /// The checks that may fail while the fault lasts, and for how many milliseconds after it.
    fn excuses(self) -> (&'static [Check], i64) {
        use Check::*;
        match self {
            Self::KillTwoReplicas | Self::FreezePastTheLease | Self::RollingRestart | Self::Reshard => (&[], 0),
            Self::OriginDown => (&[Fresh, Followed, Refilled], 10_000),
            Self::AppKilled | Self::AppFrozen | Self::AppSlow => (&[Fresh, Refilled], 8000),
            Self::OriginSlow => (&[Fresh, Followed, Refilled], 4000),
            Self::Flush | Self::RedisRestart => (&[Present, Refilled], 4000),
            // A key that the app creates during a load, and that is then evicted, looks unchanged.
            Self::Eviction => (&[Present, Refilled, Newest], 16_000),
            // The promoted replica may lack the app's last writes.
            Self::Failover => (&[Present, Refilled, Fresh, Followed, Newest], TTL),
        }
    }

    /// Returns when the fault is over and its excuses have run out.
    pub fn inflict(self, site: &mut Site, random: &mut fastrand::Rng) -> Episode {
        let (from, (excused, grace)) = (now_ms(), self.excuses());
        site.replicas
            .iter_mut()
            .for_each(|replica| assert_eq!(replica.service.process.exited(), None, "a replica died"));
        random.shuffle(&mut site.replicas);
        match self {
            Self::KillTwoReplicas => {
                site.replicas[1..].iter_mut().for_each(|replica| replica.service.process.kill());
                rest(TTL);
                site.replicas[1..].iter_mut().for_each(Replica::run_again);
            }
            Self::FreezePastTheLease => {
                for replica in &site.replicas {
                    replica.service.process.signal("STOP");
                    rest(2 * LEASE);
                    replica.service.process.signal("CONT");
                }
            }
            Self::RollingRestart => {
                for replica in &mut site.replicas {
                    replica.service.process.signal("TERM");
                    assert_eq!(replica.service.process.wait().code(), Some(0));
                    replica.run_again();
                    rest(500);
                }
            }
            Self::OriginDown => {
                site.shop.database.stop();
                rest(TTL + 1000);
                site.shop.database.restart();
            }
            Self::OriginSlow => {
                site.shop.set_delay(1.5 * LEASE as f64 / 1000.0);
                rest(TTL);
                site.shop.set_delay(LOAD_TIME);
            }
            Self::AppKilled => {
                site.extras().for_each(|extra| extra.instance.process.kill());
                rest(TTL + 1000);
                site.extras().for_each(|extra| extra.instance.restart());
            }
            // It stops with rows in hand, and writes them when their loads have long timed out.
            Self::AppFrozen => {
                site.set_app_delay(0.5);
                rest(1000);
                site.extras().for_each(|extra| extra.instance.process.signal("STOP"));
                site.set_app_delay(LOAD_TIME);
                rest(TTL);
                site.extras().for_each(|extra| extra.instance.process.signal("CONT"));
            }
            // First past the lease, and then past the timeout.
            Self::AppSlow => {
                for delay in [1.5 * LEASE as f64 / 1000.0, 5.0] {
                    site.set_app_delay(delay);
                    rest(TTL / 2);
                }
                site.set_app_delay(LOAD_TIME);
            }
            Self::Flush => site.redis.primaries().iter().for_each(|node| node.call(&["FLUSHALL"])),
            Self::Eviction => site.redis.primaries().into_iter().for_each(evict),
            Self::RedisRestart | Self::Failover | Self::Reshard => self.strike(&mut site.redis, random),
        }
        rest(grace);
        Episode {
            name: format!("{self:?}"),
            excused,
            only_captured: Self::OF_THE_APP.contains(&self),
            from,
            until: now_ms(),
        }
    }

    fn strike(self, topology: &mut Topology, random: &mut fastrand::Rng) {
        match topology {
            Topology::Single(redis) => {
                redis.stop();
                rest(random.i64(0..2000));
                redis.restart();
            }
            Topology::Sentinel(sentinel) => {
                let old = sentinel.fail_over();
                sentinel.revive(old);
            }
            Topology::Cluster(cluster) if self == Self::Failover => {
                let old = cluster.fail_over(cluster.slot(&key(random.usize(IDS))));
                cluster.revive(old);
            }
            Topology::Cluster(cluster) => {
                for _ in 0..40 {
                    cluster.reshard_with(cluster.slot(&key(random.usize(IDS))), || rest(100));
                }
            }
        }
    }
}

/// Another tenant fills Redis, which evicts at random until a quarter of its keys have gone.
fn evict(node: &Redis) {
    let set = |name, value: &str| node.call::<()>(&["CONFIG", "SET", name, value]);
    let goal = node.stat("evicted_keys") + node.call::<f64>(&["DBSIZE"]) / 4.0;
    set("maxmemory-policy", "allkeys-random");
    set("maxmemory", &(node.stat("used_memory") as u64 + 1_000_000).to_string());
    let (mut client, value, mut names) = (node.client(), "x".repeat(100_000), 0..);
    // The tag puts the ballast in a slot that this node serves.
    let tag = node.call::<Vec<String>>(&["KEYS", "envelope:*"]).swap_remove(0);
    wait_until("Redis to evict", || {
        for name in names.by_ref().take(5) {
            // Redis may refuse this for lack of memory.
            let _ = client.try_call::<()>(&["SET", &format!("ballast:{name}:{{{tag}}}"), &value, "PX", "10000"]);
        }
        node.stat("evicted_keys") >= goal
    });
    set("maxmemory", "0");
}
