//! Making a connection, for each topology.

use std::time::Duration;

use futures_util::{FutureExt, future::select_ok};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, Pipeline,
    RedisResult, TlsCertificates, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    cluster_routing::{Route, SingleNodeRoutingInfo, SlotAddr},
    io::tcp::TcpSettings,
};

use super::{RedisSettings, StoreError, Topology};
use crate::model::Secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) enum Connection {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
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

pub(super) enum Dialer {
    Single(Box<Client>),
    Cluster(Box<Shards>),
    Sentinel(Box<Sentinels>),
}

pub(super) struct Shards {
    client: ClusterClient,
    pub like: Like,
}

pub(super) struct Sentinels {
    master: String,
    nodes: Vec<(Client, tokio::sync::Mutex<Option<MultiplexedConnection>>)>,
    pub like: Like,
}

/// The settings of a primary, with another node's address standing in for its own.
pub(super) struct Like {
    primary: ConnectionInfo,
    certificates: Option<TlsCertificates>,
}

/// The host and port of a primary, by the sentinels' word.
pub(super) type Address = (String, u16);

impl Dialer {
    pub fn new(settings: &RedisSettings) -> Result<Self, StoreError> {
        choose_tls_provider();
        let tls = &settings.tls;
        let certificates = (tls.ca.is_some() || tls.identity.is_some()).then(|| TlsCertificates {
            root_cert: tls.ca.clone().map(String::into_bytes),
            client_tls: tls.identity.as_ref().map(|(certificate, key)| ClientTlsConfig {
                client_cert: certificate.clone().into_bytes(),
                client_key: key.expose().into(),
            }),
        });
        let node = |url| info(url, &settings.username, &settings.password);
        Ok(match &settings.topology {
            Topology::Single(url) => Self::Single(client(node(url)?, &certificates)?.into()),
            Topology::Cluster(urls) => {
                let mut builder = ClusterClient::builder(urls.iter().map(node).collect::<Result<Vec<_>, _>>()?)
                    .tcp_settings(TcpSettings::default().set_nodelay(true))
                    .connection_timeout(CONNECT_TIMEOUT)
                    .response_timeout(RESPONSE_TIMEOUT)
                    .retries(2)
                    .min_retry_wait(10)
                    .max_retry_wait(50);
                if let Some(certificates) = certificates.clone() {
                    builder = builder.certs(certificates);
                }
                let primary = node(urls.first().ok_or_else(|| StoreError::new("no node is named"))?)?;
                Self::Cluster(Box::new(Shards { client: builder.build()?, like: Like { primary, certificates } }))
            }
            Topology::Sentinel { master, nodes, username, password } => {
                let first = node(nodes.first().ok_or_else(|| StoreError::new("no sentinel is named"))?)?;
                let login = redis::RedisConnectionInfo::default().set_db(first.redis_settings().db());
                let primary = with_login(first.set_redis_settings(login), &settings.username, &settings.password);
                let sentinel = |url| {
                    let info = info(url, username, password)?;
                    let login = info.redis_settings().clone().set_db(0);
                    Ok((client(info.set_redis_settings(login), &certificates)?, Default::default()))
                };
                let nodes = nodes.iter().map(sentinel).collect::<Result<_, StoreError>>()?;
                Self::Sentinel(Box::new(Sentinels {
                    master: master.clone(),
                    nodes,
                    like: Like { primary, certificates },
                }))
            }
        })
    }

    pub async fn dial(&self) -> Result<(Connection, Option<Address>), StoreError> {
        match self {
            Self::Single(client) => Ok((Connection::Node(connect(client, config()).await?), None)),
            Self::Cluster(shards) => Ok((Connection::Cluster(shards.client.get_async_connection().await?), None)),
            Self::Sentinel(sentinels) => {
                let address = sentinels.primary().await?;
                let client = sentinels.like.at(address.clone())?;
                Ok((Connection::Node(connect(&client, config()).await?), Some(address)))
            }
        }
    }

    /// Whether the sentinels now name another primary. The old one takes writes for a while yet.
    pub async fn has_moved(&self, address: Option<&Address>) -> bool {
        let Self::Sentinel(sentinels) = self else { return false };
        sentinels.primary().await.is_ok_and(|primary| Some(&primary) != address)
    }
}

impl Sentinels {
    /// The first answer of any sentinel.
    pub async fn primary(&self) -> Result<Address, StoreError> {
        let asks = self.nodes.iter().map(|(client, kept)| {
            async move {
                let mut kept = kept.lock().await;
                let mut connection = match kept.clone() {
                    Some(connection) => connection,
                    None => kept.insert(connect(client, config()).await?).clone(),
                };
                let mut ask = redis::cmd("SENTINEL");
                ask.arg("get-master-addr-by-name").arg(&self.master);
                let address: Option<Address> = ask.query_async(&mut connection).await.inspect_err(|_| *kept = None)?;
                address.ok_or_else(|| StoreError::new(format!("the sentinels know no master named {:?}", self.master)))
            }
            .boxed()
        });
        select_ok(asks).await.map(|(address, _)| address)
    }
}

impl Like {
    pub fn at(&self, (host, port): Address) -> Result<Client, StoreError> {
        let address = match self.primary.addr() {
            &ConnectionAddr::TcpTls { insecure, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params: None }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        client(self.primary.clone().set_addr(address), &self.certificates)
    }
}

/// With two providers linked, rustls panics unless one was chosen. An earlier choice stands.
pub fn choose_tls_provider() {
    #[allow(deprecated, reason = "sqlx is built on ring, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn info(url: &Secret, username: &Option<String>, password: &Option<Secret>) -> Result<ConnectionInfo, StoreError> {
    let info = url.expose().into_connection_info().map_err(|_| {
        StoreError::new("the URL must look like redis://host:6379, or rediss://host:6379 for TLS; put a password with special characters in the password field")
    })?;
    Ok(with_login(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)), username, password))
}

fn with_login(info: ConnectionInfo, username: &Option<String>, password: &Option<Secret>) -> ConnectionInfo {
    // Some proxies hang up on CLIENT SETINFO.
    let mut login = info.redis_settings().clone().set_skip_set_lib_name();
    if let Some(username) = username {
        login = login.set_username(username);
    }
    if let Some(password) = password {
        login = login.set_password(password.expose());
    }
    info.set_redis_settings(login)
}

fn client(info: ConnectionInfo, certificates: &Option<TlsCertificates>) -> Result<Client, StoreError> {
    Ok(match certificates {
        Some(certificates) => Client::build_with_tls(info, certificates.clone())?,
        None => Client::open(info)?,
    })
}

pub(super) fn config() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(Some(RESPONSE_TIMEOUT))
}

pub(super) async fn connect(
    client: &Client,
    config: AsyncConnectionConfig,
) -> Result<MultiplexedConnection, StoreError> {
    client.get_multiplexed_async_connection_with_config(&config).await.map_err(|error| {
        let address = client.get_connection_info().addr();
        let cause = if error.is_timeout() { "no answer in time".into() } else { error.to_string() };
        StoreError::new(format!("cannot connect to {address}: {cause}"))
    })
}
