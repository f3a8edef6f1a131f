//! Where Redis is.

use crate::{
    model::Secret,
    store::{RedisSettings, Topology},
};

/// How to reach Redis. A URL converts into one, so this is only needed for more than that.
///
/// ```
/// let redis = keepwarm::Redis::sentinel("cache", ["redis://10.0.0.1:26379", "redis://10.0.0.2:26379"])
///     .password("needs no @escaping/");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Redis(pub(super) RedisSettings);

fn secrets(urls: impl IntoIterator<Item = impl Into<String>>) -> Vec<Secret> {
    urls.into_iter().map(Secret::from).collect()
}

impl Redis {
    /// One server: `redis://host:6379`, or `rediss://` for TLS.
    pub fn url(url: impl Into<String>) -> Self {
        Self(RedisSettings::url(&url.into()))
    }

    /// A Redis Cluster, by the URLs of some of its nodes.
    pub fn cluster(urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(RedisSettings::new(Topology::Cluster(secrets(urls))))
    }

    /// The primary that these sentinels call `master`. The sentinels' own login goes in their URLs.
    pub fn sentinel(master: impl Into<String>, urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let (master, nodes) = (master.into(), secrets(urls));
        Self(RedisSettings::new(Topology::Sentinel { master, nodes, username: None, password: None }))
    }

    /// The ACL user, in place of the one in a URL.
    pub fn username(mut self, username: impl Into<String>) -> Self {
        self.0.username = Some(username.into());
        self
    }

    /// The password, in place of the one in a URL.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.0.password = Some(Secret::from(password));
        self
    }

    /// The authorities to trust for `rediss://`, as PEM text, in place of the system's.
    pub fn ca(mut self, pem: impl Into<String>) -> Self {
        self.0.tls.ca = Some(pem.into());
        self
    }

    /// The name that every node's certificate must have, for a Cluster that announces IP addresses.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.0.tls.server_name = Some(name.into());
        self
    }

    /// A client certificate and its key, as PEM text.
    pub fn identity(mut self, certificate: impl Into<String>, key: impl Into<String>) -> Self {
        self.0.tls.identity = Some((certificate.into(), Secret::from(key)));
        self
    }
}

impl From<&str> for Redis {
    fn from(url: &str) -> Self {
        Self::url(url)
    }
}

impl From<String> for Redis {
    fn from(url: String) -> Self {
        Self::url(url)
    }
}
