//! How to reach Redis.

use crate::model::Secret;

#[derive(Clone, Debug, PartialEq)]
pub struct RedisSettings {
    pub topology: Topology,
    /// In place of the one in a URL.
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub tls: Tls,
}

impl RedisSettings {
    pub fn new(topology: Topology) -> Self {
        Self { topology, username: None, password: None, tls: Tls::default() }
    }

    /// One server, by its `redis://` or `rediss://` URL.
    pub fn url(url: &str) -> Self {
        Self::new(Topology::Single(url.into()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Topology {
    Single(Secret),
    /// The URLs of some of the nodes.
    Cluster(Vec<Secret>),
    Sentinel {
        master: String,
        /// The sentinels' URLs. The first one's database number and TLS apply to the primary too.
        nodes: Vec<Secret>,
        /// The sentinels' own login.
        username: Option<String>,
        password: Option<Secret>,
    },
}

impl Topology {
    pub fn urls(&self) -> &[Secret] {
        match self {
            Self::Single(url) => std::slice::from_ref(url),
            Self::Cluster(nodes) | Self::Sentinel { nodes, .. } => nodes,
        }
    }
}

/// Certificates for `rediss://`, as PEM.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<String>,
    /// A client certificate and its key.
    pub identity: Option<(String, Secret)>,
    /// The name that every node's certificate must have, in place of the one that is dialled.
    pub server_name: Option<String>,
}
