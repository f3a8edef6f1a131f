//! The logins and certificates of a deployment, which can be rotated while it runs.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo as _, RedisConnectionInfo};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject as _},
};

use crate::{
    model::Secret,
    store::{RedisSettings, StoreError, Tls, Topology},
};

pub struct Credentials {
    /// Of each URL, in order.
    pub addresses: Vec<ConnectionAddr>,
    /// The login and database of the nodes that hold data.
    pub data: RedisConnectionInfo,
    /// The login of each sentinel.
    pub sentinels: Vec<RedisConnectionInfo>,
    /// If any URL is `rediss://`.
    pub tls: Option<Arc<ClientConfig>>,
    /// The same without the client certificate. It shares no TLS sessions with `tls`, since resuming one is a login too.
    pub anonymous_tls: Option<Arc<ClientConfig>>,
    pub server_name: Option<ServerName<'static>>,
    has_worked: AtomicBool,
}

impl Credentials {
    pub fn new(settings: &RedisSettings) -> Result<Self, StoreError> {
        let nodes = settings.topology.urls().iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let first = nodes.first().ok_or_else(|| StoreError::new("no node is named"))?.redis_settings();
        let (data, sentinels) = match &settings.topology {
            Topology::Sentinel { username, password, .. } => {
                let own =
                    |node: &ConnectionInfo| with_login(node.redis_settings().clone().set_db(0), username, password);
                (RedisConnectionInfo::default().set_db(first.db()), nodes.iter().map(own).collect())
            }
            _ => (first.clone(), Vec::new()),
        };
        let addresses: Vec<_> = nodes.iter().map(|node| node.addr().clone()).collect();
        let uses_tls = addresses.iter().any(|address| matches!(address, ConnectionAddr::TcpTls { .. }));
        if !uses_tls && settings.tls != Tls::default() {
            return Err(StoreError::new("certificates need a URL that starts with rediss://"));
        }
        let server_name = settings.tls.server_name.clone().map(ServerName::try_from).transpose();
        let tls = uses_tls.then(|| client_config(&settings.tls)).transpose()?;
        let anonymous_tls = match settings.tls.identity {
            Some(_) => Some(client_config(&Tls { identity: None, ..settings.tls.clone() })?),
            None => tls.clone(),
        };
        Ok(Self {
            addresses,
            data: with_login(data, &settings.username, &settings.password),
            sentinels,
            tls,
            anonymous_tls,
            server_name: server_name.map_err(|_| StoreError::new("server_name must be a host's name, with no port"))?,
            has_worked: AtomicBool::new(false),
        })
    }

    pub fn note_success(&self) {
        self.has_worked.store(true, Relaxed);
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked.load(Relaxed)
    }
}

fn parse(url: &Secret) -> Result<ConnectionInfo, StoreError> {
    match url.expose().into_connection_info() {
        Ok(info) if matches!(info.addr(), ConnectionAddr::TcpTls { insecure: true, .. }) => {
            Err(StoreError::new("#insecure is not supported; give the server's authority as ca, and set server_name"))
        }
        info => info.map_err(|_| {
            StoreError::new(
                "the URL must look like redis://host:6379, or rediss://host:6379 for TLS; put a password with special \
                 characters in the password field",
            )
        }),
    }
}

fn with_login(login: RedisConnectionInfo, username: &Option<String>, password: &Option<Secret>) -> RedisConnectionInfo {
    // Some proxies close the connection on CLIENT SETINFO.
    let mut login = login.set_skip_set_lib_name();
    if let Some(username) = username {
        login = login.set_username(username);
    }
    if let Some(password) = password {
        login = login.set_password(password.expose());
    }
    login
}

/// Uses the process's provider if it has one, and installs none: that is for the program to do.
fn client_config(tls: &Tls) -> Result<Arc<ClientConfig>, StoreError> {
    let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect::<Vec<_>>();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.ca {
        Some(pem) => certificates(pem),
        None => rustls_native_certs::load_native_certs().certs,
    });
    if tls.ca.is_some() && roots.is_empty() {
        return Err(StoreError::new("ca has no certificate"));
    }
    #[allow(deprecated, reason = "sqlx is built on ring, and one provider is enough")]
    let provider = CryptoProvider::get_default().cloned().unwrap_or_else(|| ring::default_provider().into());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| StoreError::new(format!("TLS: {error}")))?.with_root_certificates(roots);
    let Some((certificate, key)) = &tls.identity else { return Ok(builder.with_no_client_auth().into()) };
    let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes());
    let config = builder
        .with_client_auth_cert(certificates(certificate), key.map_err(|_| StoreError::new("key has no private key"))?);
    config.map(Arc::new).map_err(|error| StoreError::new(format!("cert and key do not make a pair: {error}")))
}
