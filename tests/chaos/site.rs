//! The deployment that the faults strike.

use super::extra::Extra;
use crate::support::*;

pub const IDS: std::ops::RangeInclusive<usize> = 1..=480;
pub const TTL: i64 = 8000;
pub const LEASE: i64 = 1000;
pub const RATE: f64 = 30.0;
pub const REPLICAS: usize = 3;
pub const CONCURRENCY: usize = 4;
/// Each load returns a row that is this many seconds old, which gives the app's writes time to race it.
pub const LOAD_TIME: f64 = 0.05;

/// The fields of a hash and the members of a sorted set. Each holds the row's version.
pub const ELEMENTS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Each is a group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Envelope,
    Plain,
    Hash,
    Zset,
    /// Built by the extra instance of the app.
    Page,
    /// The app never touches it, and its `ttl` is longer than a run. So only the database's changes keep it right.
    Followed,
}

const KINDS: [Kind; 6] = [Kind::Envelope, Kind::Plain, Kind::Hash, Kind::Zset, Kind::Page, Kind::Followed];

impl Kind {
    pub fn of(id: usize) -> Self {
        match id {
            ..=400 => KINDS[id % 4],
            401..=440 => Self::Page,
            _ => Self::Followed,
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn fields(self) -> String {
        let query = format!(
            "format: plain, query: \"SELECT id, name, version, 'v' || version AS text FROM items, unnest(ARRAY['{}']) name \
             WHERE id IN ({{ids}}) AND (SELECT request('elements'))\"",
            ELEMENTS.join("','")
        );
        let own = match self {
            Self::Envelope => "format: envelope".into(),
            Self::Plain => "format: plain".into(),
            Self::Hash => format!("type: hash, value: {{field: name, column: text}}, {query}"),
            Self::Zset => format!("type: zset, value: {{column: name, score: version}}, integers: true, {query}"),
            Self::Page => "format: app, origin: app, query: null, path: '/{id}'".into(),
            Self::Followed => "format: plain, changes: [{table: items}]".into(),
        };
        let ttl = if self == Self::Followed { 86_400_000 } else { TTL };
        format!(
            "{own}, ttl: {ttl}ms, refresh_ahead: {}ms, lease: {LEASE}ms, confirm_after: 1s, max_stale: 10m, batch_size: 25",
            ttl / 2
        )
    }
}

pub fn key(id: usize) -> String {
    format!("{}:{id}", Kind::of(id).name())
}

/// What the key holds. A collection that is all of one version is given as the JSON of an item.
pub fn cached(client: &mut Client, id: usize) -> redis::RedisResult<Option<String>> {
    let mut elements: Vec<(String, String)> = match Kind::of(id) {
        Kind::Envelope | Kind::Plain | Kind::Page | Kind::Followed => return client.try_call(&["GET", &key(id)]),
        Kind::Hash => client.try_call(&["HGETALL", &key(id)])?,
        Kind::Zset => client.try_call(&["ZRANGE", &key(id), "0", "-1", "WITHSCORES"])?,
    };
    elements.sort();
    let Some((_, first)) = elements.first() else { return Ok(None) };
    let is_whole = elements.iter().map(|(name, value)| (&**name, value)).eq(ELEMENTS.map(|name| (name, first)));
    Ok(Some(if is_whole {
        format!(r#"{{"version":{}}}"#, first.trim_start_matches('v'))
    } else {
        format!("{elements:?}")
    }))
}

pub enum Topology {
    Single(Redis),
    Sentinel(Sentinel),
    Cluster(Cluster),
}

impl Topology {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Single(_) => "single",
            Self::Sentinel(_) => "sentinel",
            Self::Cluster(_) => "cluster",
        }
    }

    fn config(&self) -> String {
        match self {
            Self::Single(redis) => redis.config(),
            Self::Sentinel(redis) => redis.config(),
            Self::Cluster(redis) => redis.config(),
        }
    }

    pub fn client(&self) -> Client {
        match self {
            Self::Single(redis) => redis.client(),
            Self::Sentinel(redis) => redis.client(),
            Self::Cluster(redis) => redis.client(),
        }
    }

    pub fn primaries(&self) -> Vec<&Redis> {
        match self {
            Self::Single(redis) => vec![redis],
            Self::Sentinel(redis) => vec![redis.primary()],
            Self::Cluster(redis) => redis.primaries().collect(),
        }
    }
}

/// A keepwarm and its own extra instance of the app, as in one pod.
pub struct Replica {
    pub service: Service,
    project: Project,
    pub extra: Extra,
}

impl Replica {
    fn start(shop: &Shop, redis: &Topology) -> Self {
        let extra = Extra::start(shop, TTL, LOAD_TIME);
        let app = format!("url: '{}', capture: '127.0.0.1:{}', timeout: 3s", extra.instance.url(), extra.capture);
        let config = shop
            .config(&redis.config())
            .origin("shop", &format!("timeout: 3s, max_requests_per_second: {RATE}, concurrency: {CONCURRENCY}"))
            .origin("app", &app);
        let add = |config: ShopConfig, kind: Kind| {
            config.group(&kind.name(), IDS.filter(|&id| Kind::of(id) == kind), &kind.fields())
        };
        let project = KINDS.into_iter().fold(config, add).project();
        Self { service: project.run(), project, extra }
    }

    /// Starts keepwarm, after it has ended.
    pub fn run_again(&mut self) {
        self.service = self.project.run();
    }
}

pub struct Site {
    pub replicas: Vec<Replica>,
    pub redis: Topology,
    pub shop: Shop,
}

impl Site {
    /// Returns when every key is cached.
    pub fn start(redis: Topology) -> Self {
        let shop = Shop::with_items(*IDS.end() as u32).published();
        shop.set_delay(LOAD_TIME);
        let replicas = (0..REPLICAS).map(|_| Replica::start(&shop, &redis)).collect();
        let mut client = redis.client();
        wait_until("every key", || IDS.into_iter().all(|id| cached(&mut client, id).is_ok_and(|it| it.is_some())));
        Self { replicas, redis, shop }
    }

    pub fn extras(&mut self) -> impl Iterator<Item = &mut Extra> {
        self.replicas.iter_mut().map(|replica| &mut replica.extra)
    }

    pub fn set_app_delay(&mut self, seconds: f64) {
        self.extras().for_each(|extra| *extra.delay.lock().unwrap() = seconds);
    }
}
