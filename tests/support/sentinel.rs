//! A primary and a replica, watched by one Sentinel.

use super::{Client, Redis, wait_for, wait_until};

pub const MASTER_NAME: &str = "cache";

pub struct Sentinel {
    pub nodes: Vec<Redis>,
    pub sentinel: Redis,
}

impl Sentinel {
    pub fn start() -> Self {
        let quick_sync = ["--repl-diskless-sync-delay", "0"];
        let nodes = vec![Redis::start_with(&quick_sync), Redis::start_with(&quick_sync)];
        follow(&nodes[1], &nodes[0]);
        let sentinel = Redis::sentinel(&format!(
            "sentinel monitor {MASTER_NAME} 127.0.0.1 {} 1\n\
             sentinel down-after-milliseconds {MASTER_NAME} 2000\n\
             sentinel failover-timeout {MASTER_NAME} 5000\n",
            nodes[0].port
        ));
        let group = Self { nodes, sentinel };
        group.wait_until_whole();
        group
    }

    /// The `redis:` line of a hotkeys.yaml.
    pub fn config(&self) -> String {
        format!("redis: {{sentinel: {{master: {MASTER_NAME}, nodes: [{:?}]}}}}", self.sentinel.url())
    }

    pub fn client(&self) -> Client {
        Client::sentinel(self.sentinel.port)
    }

    /// The node that the Sentinel names.
    pub fn primary(&self) -> &Redis {
        &self.nodes[self.primary_index()]
    }

    /// Kills the primary, and returns its index once the Sentinel names the other node.
    pub fn fail_over(&mut self) -> usize {
        let old = self.primary_index();
        self.nodes[old].stop();
        self.wait_for_other_than(old);
        old
    }

    /// Has the Sentinel promote the replica. The old primary keeps its sockets, and takes writes
    /// until the Sentinel gets round to demoting it.
    pub fn switch_over(&self) {
        let old = self.primary_index();
        wait_for("a failover to begin", || self.sentinel.try_call::<()>(&["SENTINEL", "FAILOVER", MASTER_NAME]).ok());
        self.wait_for_other_than(old);
    }

    /// Starts a killed node again, as a replica.
    pub fn revive(&mut self, index: usize) {
        self.nodes[index].restart();
        follow(&self.nodes[index], &self.nodes[1 - index]);
        self.wait_until_whole();
    }

    fn primary_index(&self) -> usize {
        let (_, port): (String, u16) = self.sentinel.call(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME]);
        self.nodes.iter().position(|node| node.port == port).unwrap()
    }

    fn wait_for_other_than(&self, old: usize) {
        wait_until("the Sentinel to promote the replica", || self.primary_index() != old);
    }

    fn wait_until_whole(&self) {
        wait_until("the Sentinel to see a healthy replica", || {
            let replicas: Vec<std::collections::HashMap<String, String>> =
                self.sentinel.call(&["SENTINEL", "REPLICAS", MASTER_NAME]);
            replicas.iter().any(|replica| replica["flags"] == "slave" && replica["master-port"] != "0")
        });
    }
}

/// Makes `replica` follow `primary`, and waits until it has caught up.
pub fn follow(replica: &Redis, primary: &Redis) {
    replica.call::<()>(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()]);
    wait_until("the replica to catch up", || replica.is_in_sync());
}
