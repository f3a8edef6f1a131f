//! Making a connection, for each topology.

mod credentials;
mod node;
mod sentinel;

use std::sync::Arc;

use redis::{
    Cmd, ConnectionAddr, Pipeline, RedisResult, Value,
    aio::ConnectionLike,
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    cluster_routing::{Route, SingleNodeRoutingInfo, SlotAddr},
};

pub(super) use self::{
    credentials::Credentials,
    node::{Connector, Node, Purpose, Stream, address_like, config},
};
use self::{
    node::{CONNECT_TIMEOUT, RESPONSE_TIMEOUT},
    sentinel::Sentinels,
};
use super::{RedisSettings, StoreError, Topology};

#[derive(Clone)]
pub(super) enum Connection {
    Node(Node),
    Cluster(ClusterConnection<Node>),
}

impl Connection {
    pub async fn command(&self, command: &Cmd) -> RedisResult<Value> {
        match self.clone() {
            Self::Node(mut node) => node.req_packed_command(command).await,
            Self::Cluster(mut cluster) => cluster.req_packed_command(command).await,
        }?
        .extract_error()
    }

    /// Sends `pipeline` to the primary that has `slot`.
    pub async fn pipeline(&self, slot: u16, pipeline: Pipeline) -> RedisResult<Vec<Value>> {
        let count = pipeline.len();
        let replies = match self.clone() {
            Self::Node(mut node) => node.req_packed_commands(&pipeline, 0, count).await,
            Self::Cluster(mut cluster) => {
                let route = SingleNodeRoutingInfo::SpecificNode(Route::new(slot, SlotAddr::Master));
                cluster.route_pipeline(pipeline, 0, count, route).await
            }
        };
        replies?.into_iter().map(Value::extract_error).collect()
    }
}

pub(super) struct Dialer {
    pub connector: Arc<Connector>,
    /// Of each URL, in order. There is at least one.
    pub addresses: Vec<ConnectionAddr>,
    finder: Finder,
}

/// How the nodes with the data are found.
enum Finder {
    Single,
    Cluster(Box<ClusterClient>),
    Sentinel(Sentinels),
}

impl Dialer {
    pub fn new(settings: &RedisSettings) -> Result<Self, StoreError> {
        let credentials = Credentials::new(settings)?;
        let (addresses, connector) = (credentials.addresses.clone(), Connector::new(credentials));
        let finder = match &settings.topology {
            Topology::Single(_) => Finder::Single,
            Topology::Cluster(_) => {
                let seeds = addresses.iter().map(|address| connector.seed(address));
                let builder = ClusterClient::builder(seeds.collect::<Result<Vec<_>, _>>()?)
                    .connection_timeout(CONNECT_TIMEOUT)
                    .response_timeout(RESPONSE_TIMEOUT)
                    .retries(2)
                    .min_retry_wait(10)
                    .max_retry_wait(50);
                Finder::Cluster(builder.build()?.into())
            }
            Topology::Sentinel { master, .. } => Finder::Sentinel(Sentinels::new(master, &addresses)),
        };
        Ok(Self { connector, addresses, finder })
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.finder, Finder::Cluster(_))
    }

    /// The connection, and outside a Cluster the node that it leads to.
    pub async fn dial(&self) -> Result<(Connection, Option<ConnectionAddr>), StoreError> {
        let (node, address) = match &self.finder {
            Finder::Cluster(client) => {
                return Ok((Connection::Cluster(client.get_async_generic_connection().await?), None));
            }
            Finder::Single => {
                (self.connector.connect(&self.addresses[0], Purpose::Data).await?, self.addresses[0].clone())
            }
            Finder::Sentinel(sentinels) => sentinels.dial(&self.connector).await?,
        };
        Ok((Connection::Node(node), Some(address)))
    }

    /// Whether the sentinels now name another primary. The old one takes writes for a while yet.
    pub async fn has_moved(&self, address: Option<&ConnectionAddr>) -> bool {
        let (Finder::Sentinel(sentinels), Some(address)) = (&self.finder, address) else { return false };
        sentinels.have_left(&self.connector, address).await
    }

    pub fn fits(&self, settings: &RedisSettings, new: &Credentials) -> bool {
        let same_kind = match (&self.finder, &settings.topology) {
            (Finder::Single, Topology::Single(_)) | (Finder::Cluster(_), Topology::Cluster(_)) => true,
            (Finder::Sentinel(sentinels), Topology::Sentinel { master, .. }) => sentinels.master == *master,
            _ => false,
        };
        same_kind && new.addresses == self.addresses && new.data.db() == self.connector.credentials().data.db()
    }
}

/// With two providers linked, rustls panics unless one was chosen. An earlier choice stands.
pub fn choose_tls_provider() {
    #[allow(deprecated, reason = "sqlx is built on ring, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
