//! The kinds of source, behind one way to fetch and one way to wait.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use xxhash_rust::xxh3::xxh3_128;

use super::{
    discovered::Discovered,
    fetched::{Content, Fetched},
    file::File,
    http::Http,
    listing::Collector,
    nacos::Nacos,
};
use crate::{
    daemon::{
        config::{IdPattern, ListConfig, ListSource},
        origin::{IdQuery, Limiter, Limiters},
    },
    store::Store,
};

pub enum ListFetcher {
    File(File),
    Nacos(Nacos),
    Http(Http),
    Sql { limiter: Arc<Limiter>, query: String, columns: Vec<String> },
    Redis { store: Store, key: String, top: Option<usize>, was_empty: AtomicBool },
    Discover(Discovered),
}

/// A digest of all that decides which ids a list gives. A new password, window or name leaves it the same.
pub fn identity(group: &str, config: &ListConfig) -> u128 {
    let source = match &config.source {
        ListSource::File(path) => serde_json::json!(["file", path.to_string_lossy()]),
        ListSource::Nacos(nacos) => {
            let servers: std::collections::BTreeSet<_> = nacos.urls.iter().collect();
            serde_json::json!(["nacos", servers, nacos.namespace, nacos.group, nacos.data_id])
        }
        ListSource::Http(url) => serde_json::json!(["http", url.expose()]),
        ListSource::Sql { origin, query } => serde_json::json!(["sql", origin.address, query]),
        ListSource::Redis { key, top, .. } => serde_json::json!(["redis", key, top]),
        ListSource::Discover { template, .. } => serde_json::json!(["discover", template]),
    };
    let column = (!config.columns.is_empty()).then(|| config.columns.join("\0"));
    xxh3_128(serde_json::json!([group, source, column, config.sheet]).to_string().as_bytes())
}

impl ListFetcher {
    pub fn new(config: &ListConfig, identity: u128, store: &Store, limiters: &Limiters) -> Result<Self, String> {
        Ok(match &config.source {
            ListSource::File(path) => Self::File(File::new(path)),
            ListSource::Nacos(nacos) => Self::Nacos(Nacos::new(nacos, config.ca.as_deref())?),
            ListSource::Http(url) => Self::Http(Http::new(url, config.ca.as_deref())?),
            ListSource::Sql { origin, query } => Self::Sql {
                limiter: limiters.get(&origin.name).ok_or("its origin is not under origins")?.clone(),
                query: query.clone(),
                columns: config.columns.clone(),
            },
            ListSource::Redis { key, top, .. } => {
                Self::Redis { store: store.clone(), key: key.clone(), top: *top, was_empty: AtomicBool::new(false) }
            }
            ListSource::Discover { .. } => Self::Discover(Discovered::new(store.clone(), identity)),
        })
    }

    /// Whether it can be out of reach while Redis is not, so that a copy there is of use.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Nacos(_) | Self::Http(_) | Self::Sql { .. })
    }

    /// `None` if the source is known to be as it was at the last fetch, which is not assumed if `afresh`.
    pub async fn fetch(&self, afresh: bool, pattern: &IdPattern) -> Result<Option<Fetched>, String> {
        let mut ids = Collector::new(pattern);
        let mut refusal = Ok(());
        let mut add = |place: &'static str, id: &str| {
            let number = ids.entries() + 1;
            refusal = ids.add(id, || format!("{place} {number}"));
            if refusal.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let settled = match self {
            Self::File(file) => return file.fetch(afresh).await,
            Self::Nacos(nacos) => return nacos.fetch().await.map(|bytes| Some(Fetched::document(bytes))),
            Self::Http(http) => return http.fetch(afresh).await.map(|bytes| bytes.map(Fetched::document)),
            Self::Sql { limiter, query, columns } => {
                limiter.ids(IdQuery { text: query, columns, parts: pattern.parts() }, |id| add("row", id)).await?;
                true
            }
            Self::Redis { store, key, top, was_empty } => {
                store.read_members(key, *top, |id| add("member", id)).await?;
                let is_empty = ids.entries() == 0;
                // Redis has no empty sets, so one that is deleted and built again is briefly absent.
                was_empty.swap(is_empty, Ordering::Relaxed) || !is_empty
            }
            Self::Discover(discovered) => {
                let found = discovered.fetch().await.map_err(|error| error.to_string())?;
                // They were chosen under an id_pattern that may have changed since.
                let _ = found.iter().filter(|id| pattern.check(id).is_ok()).try_for_each(|id| add("id", id));
                true
            }
        };
        refusal?;
        Ok(Some(Fetched { content: Content::Ids(ids.finish()?), settled }))
    }

    /// Returns when it is time for the next fetch.
    pub async fn wait(&self, every: Duration) {
        match self {
            Self::Nacos(nacos) => nacos.wait(every).await,
            Self::File(file) => tokio::time::sleep(file.next_look(every)).await,
            _ => tokio::time::sleep(every).await,
        }
    }
}
