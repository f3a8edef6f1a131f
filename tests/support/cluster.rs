//! A Redis Cluster of three primaries, each with or without a replica.

use std::net::TcpListener;

use redis::FromRedisValue;

use super::{Client, Redis, free_port, wait_for, wait_until};

const SLOTS: u16 = 16384;
const PRIMARIES: u16 = 3;

pub struct Cluster {
    pub nodes: Vec<Redis>,
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(false, &[])
    }

    pub fn with_replicas() -> Self {
        Self::start_with(true, &[])
    }

    pub fn start_with(replicas: bool, args: &[&str]) -> Self {
        let count = if replicas { 2 * PRIMARIES } else { PRIMARIES };
        let cluster = Self { nodes: (0..count).map(|_| start_node(args)).collect() };
        for (index, node) in (0..).zip(&cluster.nodes) {
            node.call::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            let slots: Vec<u16> = (0..SLOTS).filter(|slot| slot / SLOTS.div_ceil(PRIMARIES) == index).collect();
            if !slots.is_empty() {
                redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots).exec(&mut node.connect()).unwrap();
            }
        }
        for (index, node) in cluster.nodes.iter().enumerate() {
            for other in &cluster.nodes[..index] {
                node.call::<()>(&["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string()]);
            }
        }
        for (primary, replica) in cluster.nodes.iter().zip(&cluster.nodes[PRIMARIES.into()..]) {
            let id = id_of(primary);
            wait_until("a replica to know its primary", || {
                replica.try_call::<()>(&["CLUSTER", "REPLICATE", &id]).is_ok()
            });
        }
        cluster.wait_until_whole();
        cluster
    }

    /// The `redis:` line of a hotkeys.yaml.
    pub fn config(&self) -> String {
        format!("redis: {{cluster: {:?}}}", self.nodes.iter().map(Redis::url).collect::<Vec<_>>())
    }

    pub fn client(&self) -> Client {
        Client::cluster(self.nodes.iter().map(|node| node.port).collect())
    }

    /// Runs a command whose first argument is a key.
    #[track_caller]
    pub fn call<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.client().call(words)
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Redis> {
        self.nodes.iter().filter(|node| node.is_primary())
    }

    pub fn slot(&self, key: &str) -> u16 {
        self.primaries().next().unwrap().call(&["CLUSTER", "KEYSLOT", key])
    }

    /// The index of the node that serves `slot`.
    pub fn owner(&self, slot: u16) -> usize {
        wait_for("a node to serve the slot", || self.nodes.iter().position(|node| serves(node, slot)))
    }

    /// Kills the primary of `slot`, and returns its index once its replica has taken over.
    pub fn fail_over(&mut self, slot: u16) -> usize {
        let old = self.owner(slot);
        self.nodes[old].stop();
        self.owner(slot);
        old
    }

    /// Has the replica of the primary of `slot` take over, with both running.
    pub fn switch_over(&self, slot: u16) {
        let old = &self.nodes[self.owner(slot)];
        let follows = format!("master_port:{}\r", old.port);
        let replica = self.nodes.iter().find(|node| node.info("replication").contains(&follows)).unwrap();
        replica.call::<()>(&["CLUSTER", "FAILOVER"]);
        wait_until("the two to change places", || replica.is_primary() && old.is_in_sync());
        self.wait_until_whole();
    }

    /// Starts a killed node again. It comes back as a replica.
    pub fn revive(&mut self, index: usize) {
        self.nodes[index].restart();
        wait_until("the old primary to follow", || self.nodes[index].is_in_sync());
        self.wait_until_whole();
    }

    /// Moves a slot to the next primary key by key, as `redis-cli --cluster reshard` does.
    pub fn reshard(&self, slot: u16) {
        self.reshard_with(slot, || ());
    }

    /// `midway` runs when the slot's first key has moved and the others have not.
    pub fn reshard_with(&self, slot: u16, midway: impl FnOnce()) {
        let owner = self.owner(slot);
        let from = &self.nodes[owner];
        let to = self.nodes.iter().cycle().skip(owner + 1).find(|node| node.is_primary()).unwrap();
        let (slot, to_id) = (slot.to_string(), id_of(to));
        to.call::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id_of(from)]);
        from.call::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]);
        let move_keys = |count| {
            let keys: Vec<Vec<u8>> = from.call(&["CLUSTER", "GETKEYSINSLOT", &slot, count]);
            if !keys.is_empty() {
                let mut migrate = redis::cmd("MIGRATE");
                migrate.arg(("127.0.0.1", to.port, "", 0, 30_000, "REPLACE", "KEYS", &keys));
                migrate.exec(&mut from.connect()).unwrap();
            }
            !keys.is_empty()
        };
        move_keys("1");
        midway();
        while move_keys("10") {}
        for node in [to, from].into_iter().chain(self.primaries()) {
            node.call::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]);
        }
    }

    /// Waits until every node sees every slot served, and knows every replica.
    fn wait_until_whole(&self) {
        let replicas = self.nodes.len() - usize::from(PRIMARIES);
        wait_until("the cluster to be whole", || {
            self.nodes.iter().all(|node| {
                let view: String = node.call(&["CLUSTER", "NODES"]);
                node.call::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                    && (view.matches("slave").count() == replicas && !view.contains("fail"))
                    && (node.is_primary() || node.is_in_sync())
            })
        });
    }
}

/// A free port whose cluster bus, 10,000 above it, is free as well.
pub fn cluster_port() -> u16 {
    std::iter::repeat_with(|| free_port() % 11_000 + 11_000)
        .find(|port| [0, 10_000].iter().all(|up| TcpListener::bind(("127.0.0.1", port + up)).is_ok()))
        .unwrap()
}

fn start_node(args: &[&str]) -> Redis {
    let own = "--cluster-enabled yes --cluster-node-timeout 2000 --cluster-replica-validity-factor 0 \
               --repl-diskless-sync-delay 0 --repl-ping-replica-period 1";
    Redis::start_on(cluster_port(), &own.split_whitespace().chain(args.iter().copied()).collect::<Vec<_>>())
}

fn id_of(node: &Redis) -> String {
    node.call(&["CLUSTER", "MYID"])
}

fn serves(node: &Redis, slot: u16) -> bool {
    let view: String = node.try_call(&["CLUSTER", "NODES"]).unwrap_or_default();
    let own = view.lines().find(|line| line.contains("myself,master")).unwrap_or_default();
    own.split(' ').skip(8).filter(|range| !range.starts_with('[')).any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (first.parse::<u16>().unwrap()..=last.parse().unwrap()).contains(&slot)
    })
}
