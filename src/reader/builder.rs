//! A reader's settings.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::Semaphore;

use super::{
    address::Redis,
    core::{Core, Limits},
    handle::Reader,
    hot::HotKeys,
    local::Local,
    served::{Error, Value},
};
use crate::{
    model::{Format, GroupSpec, Millis, TimingOptions, millis},
    refresh::Refresher,
    store::Store,
};

/// Shorter than the default wait, so that callers outlast the lock of a process that was killed.
const LEASE: Millis = 2000;
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The settings of a [`Reader`], from [`Reader::builder`].
///
/// Where the service keeps the same keys, give both the same `ttl`, `max_stale` and `null_ttl`.
#[derive(Debug)]
#[must_use]
pub struct ReaderBuilder<T> {
    redis: Redis,
    key: String,
    timing: TimingOptions,
    limits: Limits,
    local_cache: u64,
    bloom_filter: bool,
    hot_keys: Option<String>,
    value: PhantomData<fn() -> T>,
}

impl<T: serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static> ReaderBuilder<T> {
    pub(super) fn new(redis: Redis, key: &str, ttl: Duration) -> Self {
        let (max_wait, load_timeout) = (Duration::from_secs(3), Duration::from_secs(5));
        Self {
            redis,
            key: key.to_owned(),
            timing: TimingOptions { ttl: millis(ttl), lease: Some(LEASE), ..TimingOptions::default() },
            limits: Limits { max_wait, load_timeout, max_loads: 16, allow_separators: false },
            local_cache: 0,
            bloom_filter: false,
            hot_keys: None,
            value: PhantomData,
        }
    }

    /// Keeps up to this many values in the process. Off by default.
    ///
    /// Redis reports each change to a key, whoever makes it, and the local value is then no longer
    /// served. If that link drops, or Redis refuses `CLIENT TRACKING`, a value served as
    /// [`Source::Local`](crate::Source::Local) is at most one second behind Redis.
    pub fn local_cache(mut self, values: u64) -> Self {
        self.local_cache = values;
        self
    }

    /// On a miss, first asks the Bloom filter that the service keeps for these keys. Off by default.
    ///
    /// Whatever creates ids must then call [`Reader::add_id`]. While there is no filter, every id passes.
    pub fn bloom_filter(mut self) -> Self {
        self.bloom_filter = true;
        self
    }

    /// Counts a sample of reads in this sorted set, by id, and halves the counts every five
    /// seconds. A `redis` list with `top` then has the service keep the hottest warm. Off by default.
    pub fn report_hot_keys(mut self, sorted_set: impl Into<String>) -> Self {
        self.hot_keys = Some(sorted_set.into());
        self
    }

    /// How long past `ttl` a value may be served when it has not been reloaded. The default is 24
    /// hours, and [`Duration::MAX`] is for ever.
    pub fn max_stale(mut self, span: Duration) -> Self {
        self.timing.max_stale = Some(millis(span));
        self
    }

    /// How long "no such id" is cached. The default is two minutes, or `ttl` if that is shorter.
    pub fn null_ttl(mut self, span: Duration) -> Self {
        self.timing.null_ttl = Some(millis(span));
        self
    }

    /// Each value is fresh for up to this share less than `ttl`, so that keys written together do
    /// not expire together. The default is 0.1, and the most is 0.5.
    pub fn jitter(mut self, share: f64) -> Self {
        self.timing.jitter = Some(share);
        self
    }

    /// How long after filling an empty key to load it once more, in case the first load ran before
    /// your transaction committed. The default is two seconds, or two thirds of `ttl` if shorter.
    pub fn confirm_after(mut self, span: Duration) -> Self {
        self.timing.confirm_after = Some(millis(span));
        self
    }

    /// How long a call waits for another caller's load, or for a turn to load. The default is three seconds.
    pub fn max_wait(mut self, span: Duration) -> Self {
        self.limits.max_wait = span.min(LONGEST_WAIT);
        self
    }

    /// How long a loader may run before it is dropped. The default is five seconds.
    pub fn load_timeout(mut self, span: Duration) -> Self {
        self.limits.load_timeout = span;
        self
    }

    /// How many loaders this reader and its clones may run at once. The default is 16.
    pub fn max_loads(mut self, count: usize) -> Self {
        self.limits.max_loads = count.min(Semaphore::MAX_PERMITS);
        self
    }

    /// Accepts ids with `:`, `{` or `}`. They are refused by default, because under `user:{id}`
    /// a visitor who asks for `7:cart` would reach `user:7:cart`.
    pub fn allow_separators(mut self) -> Self {
        self.limits.allow_separators = true;
        self
    }

    /// Makes the reader, after one try to connect. It keeps trying in the background, so an
    /// application can start while Redis is down.
    ///
    /// # Errors
    ///
    /// [`Error::Settings`], which names the setting.
    pub async fn build(self) -> Result<Reader<T>, Error> {
        let spec = Arc::new(self.spec().map_err(Error::Settings)?);
        let store = Store::new(&self.redis.0).map_err(|error| Error::Settings(error.to_string()))?;
        if let Err(error) = store.connect().await {
            tracing::warn!(key = self.key, %error, "reading without Redis until it can be reached");
        }
        let local = match self.local_cache {
            0 => None,
            capacity => Some(Local::<Value<T>>::start(&store, &spec, capacity).await),
        };
        Ok(Reader(Arc::new(Core {
            local,
            hot_keys: self.hot_keys.map(|set| HotKeys::start(store.clone(), set)),
            refresher: Refresher::new(store, spec, None),
            bloom_filter: self.bloom_filter,
            limits: self.limits,
            permits: Arc::new(Semaphore::new(self.limits.max_loads)),
            flights: Arc::default(),
            rebuilds: Arc::default(),
            warnings: Default::default(),
        })))
    }

    fn spec(&self) -> Result<GroupSpec, String> {
        if !self.key.contains("{id}") {
            return Err(format!("the key {:?} needs {{id}}, as in \"product:{{id}}\"", self.key));
        }
        if self.limits.max_loads == 0 || self.limits.load_timeout.is_zero() {
            return Err("max_loads and load_timeout must be above zero".into());
        }
        if self.timing.jitter.is_some_and(|share| !(0.0..=0.5).contains(&share)) {
            return Err("jitter must be from 0.0 to 0.5".into());
        }
        let timing = self.timing.resolve(true).map_err(|error| error.to_string())?;
        // The app's loader is the authority on what exists.
        Ok(GroupSpec {
            max_not_found: 1.0,
            is_built_by_app: true,
            ..GroupSpec::new(&self.key, Format::Envelope, timing)
        })
    }
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Reader<T> {
    /// Starts a reader of the keys that `key` gives, such as `product:detail:{id}`, whose values
    /// count as fresh for `ttl`. `redis` is a URL or a [`Redis`].
    pub fn builder(redis: impl Into<Redis>, key: &str, ttl: Duration) -> ReaderBuilder<T> {
        ReaderBuilder::new(redis.into(), key, ttl)
    }
}
