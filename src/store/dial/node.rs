//! A connection to one node. keepwarm opens the socket itself, because the redis crate's TLS installs a provider for the
//! whole process, checks only the name that was dialled, and cannot be given new certificates.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{FutureExt as _, future::select_ok};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Cmd, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, Pipeline, ProtocolVersion,
    RedisConnectionInfo, RedisFuture, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster_async::Connect,
};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, lookup_host},
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::credentials::Credentials;
use crate::store::StoreError;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(2);

/// Clones share one socket, which closes with the last of them.
#[derive(Clone)]
pub struct Node {
    connection: MultiplexedConnection,
    _driver: Arc<AbortOnDropHandle<()>>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A connection on which nothing has been sent, not even a login.
pub struct Socket {
    pub stream: Box<dyn Stream>,
    /// Redis will take it for one from its own machine.
    pub is_local: bool,
}

/// What a connection is for, which decides its login.
#[derive(Clone, Copy)]
pub enum Purpose {
    Data,
    /// The same login, in RESP3.
    Tracking,
    /// The sentinel at this place among the URLs.
    Sentinel(usize),
}

pub struct Connector {
    /// The newest, and then those that worked before a rotation. The server may be a step behind.
    credentials: Mutex<(Arc<Credentials>, Option<Arc<Credentials>>)>,
    warned: AtomicBool,
    name: String,
}

/// The Cluster client connects through a function that has no state. It does pass on a library name, which is never
/// sent, so that is where a connector's name travels.
static BY_NAME: Mutex<BTreeMap<String, Weak<Connector>>> = Mutex::new(BTreeMap::new());

impl Connector {
    pub fn new(credentials: Credentials) -> Arc<Self> {
        let name = uuid::Uuid::new_v4().to_string();
        let connector =
            Arc::new(Self { credentials: Mutex::new((credentials.into(), None)), warned: false.into(), name });
        BY_NAME.lock().insert(connector.name.clone(), Arc::downgrade(&connector));
        connector
    }

    pub fn credentials(&self) -> Arc<Credentials> {
        self.credentials.lock().0.clone()
    }

    pub fn rotate(&self, new: Credentials) {
        let (current, previous) = &mut *self.credentials.lock();
        *previous = Some(std::mem::replace(current, new.into())).filter(|old| old.has_worked()).or(previous.take());
        self.warned.store(false, Relaxed);
    }

    /// A first node for the Cluster client, whose connections then come from this connector.
    pub fn seed(&self, address: &ConnectionAddr) -> RedisResult<ConnectionInfo> {
        let data = &self.credentials().data;
        let settings = RedisConnectionInfo::default().set_db(data.db()).set_protocol(data.protocol());
        Ok(address.clone().into_connection_info()?.set_redis_settings(settings.set_lib_name(&self.name, "")))
    }

    pub async fn connect(&self, address: &ConnectionAddr, purpose: Purpose) -> Result<Node, StoreError> {
        let connected = self.connect_with(address, purpose, config()).await;
        connected.map_err(|error| StoreError::cannot_connect(address, error))
    }

    /// After a rotation, it uses the new certificates once they have worked.
    pub async fn socket(&self, address: &ConnectionAddr, with_certificate: bool) -> io::Result<Socket> {
        let (current, previous) = self.credentials.lock().clone();
        let credentials = previous.filter(|_| !current.has_worked()).unwrap_or(current);
        tokio::time::timeout(CONNECT_TIMEOUT, socket(address, &credentials, with_certificate)).await?
    }

    pub async fn connect_with(
        &self,
        address: &ConnectionAddr,
        purpose: Purpose,
        config: AsyncConnectionConfig,
    ) -> RedisResult<Node> {
        let (current, previous) = self.credentials.lock().clone();
        match (open(address, &current, purpose, config.clone()).await, previous) {
            (Err(error), Some(previous)) if !error.is_timeout() && !error.is_connection_refusal() => {
                let Ok(node) = open(address, &previous, purpose, config).await else { return Err(error) };
                if !self.warned.swap(true, Relaxed) {
                    let error = StoreError::cannot_connect(address, error).to_string();
                    tracing::warn!(
                        error,
                        "the new password or certificate for Redis fails; using the old until it works"
                    );
                }
                Ok(node)
            }
            (opened, _) => opened,
        }
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        BY_NAME.lock().remove(&self.name);
    }
}

pub fn config() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new().set_response_timeout(Some(RESPONSE_TIMEOUT))
}

async fn open(
    address: &ConnectionAddr,
    credentials: &Credentials,
    purpose: Purpose,
    config: AsyncConnectionConfig,
) -> RedisResult<Node> {
    let login = match purpose {
        Purpose::Data => credentials.data.clone(),
        Purpose::Tracking => credentials.data.clone().set_protocol(ProtocolVersion::RESP3),
        Purpose::Sentinel(index) => credentials.sentinels.get(index).cloned().unwrap_or_default(),
    };
    let connect = async {
        let mut node = start(&login, socket(address, credentials, true).await?.stream, config).await?;
        if matches!(address, ConnectionAddr::TcpTls { .. }) {
            // In TLS 1.3 a refused client certificate shows only at the first reply. Any reply will do.
            node.req_packed_command(&redis::cmd("PING")).await?;
        }
        RedisResult::Ok(node)
    };
    let node = tokio::time::timeout(CONNECT_TIMEOUT, connect).await.map_err(io::Error::from)??;
    if !matches!(purpose, Purpose::Sentinel(_)) {
        credentials.note_success();
    }
    Ok(node)
}

async fn socket(address: &ConnectionAddr, credentials: &Credentials, with_certificate: bool) -> io::Result<Socket> {
    let is_local = |stream: &TcpStream| stream.peer_addr().map(|peer| peer.ip().to_canonical().is_loopback());
    match (address, if with_certificate { &credentials.tls } else { &credentials.anonymous_tls }) {
        (ConnectionAddr::Tcp(host, port), _) => {
            let stream = tcp(host, *port).await?;
            Ok(Socket { is_local: is_local(&stream)?, stream: Box::new(stream) })
        }
        (ConnectionAddr::TcpTls { host, port, .. }, Some(tls)) => {
            let name = credentials.server_name.clone().map_or_else(|| ServerName::try_from(host.clone()), Ok);
            let (name, stream) = (name.map_err(io::Error::other)?, tcp(host, *port).await?);
            let is_local = is_local(&stream)?;
            Ok(Socket { is_local, stream: Box::new(TlsConnector::from(tls.clone()).connect(name, stream).await?) })
        }
        #[cfg(unix)]
        (ConnectionAddr::Unix(path), _) => {
            Ok(Socket { is_local: true, stream: Box::new(tokio::net::UnixStream::connect(path).await?) })
        }
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Tries all of a host's addresses at once, since one of them may be silent.
async fn tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let attempts: Vec<_> =
        lookup_host((host, port)).await?.map(|address| TcpStream::connect(address).boxed()).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("the host has no address"));
    }
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true).map(|()| stream)
}

async fn start(
    login: &RedisConnectionInfo,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    config: AsyncConnectionConfig,
) -> RedisResult<Node> {
    let (connection, driver) = MultiplexedConnection::new_with_config(login, stream, config).await?;
    Ok(Node { connection, _driver: AbortOnDropHandle::new(tokio::spawn(driver)).into() })
}

impl Connect for Node {
    fn connect_with_config<'a, T>(info: T, config: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        Box::pin(async move {
            let info = info.into_connection_info()?;
            let connector = info.redis_settings().lib_name().and_then(|name| BY_NAME.lock().get(name)?.upgrade());
            let connector = connector.ok_or_else(|| io::Error::other("the connection is closed"))?;
            connector.connect_with(info.addr(), Purpose::Data, config).await
        })
    }
}

impl ConnectionLike for Node {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.connection.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        all: &'a Pipeline,
        skip: usize,
        take: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.connection.req_packed_commands(all, skip, take)
    }

    fn get_db(&self) -> i64 {
        self.connection.get_db()
    }
}

/// Another node's address, reached in the way that `like` is.
pub fn address_like(like: &ConnectionAddr, (host, port): (String, u16)) -> ConnectionAddr {
    match like {
        ConnectionAddr::TcpTls { .. } => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
        _ => ConnectionAddr::Tcp(host, port),
    }
}
