//! One connection that stays alive, and Redis's clock.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use redis::{Cmd, ConnectionAddr, FromRedisValue, Pipeline, Value};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{
    StoreError,
    dial::{Connection, Dialer},
    dialect::{Dialect, Layout, on_any_node},
    scripts,
    slots::{self, Ranges},
};
use crate::model::Millis;

const HEARTBEAT: Duration = Duration::from_millis(500);
/// The least time between two attempts to connect.
const REDIAL: Duration = Duration::from_millis(200);
/// The same, after a server was found unfit. Each try may add to its ACL log.
const AFTER_REFUSAL: Duration = Duration::from_secs(2);
/// How soon a Cluster is asked again who has which slots, once that is in doubt.
const RELEARN: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Connecting,
    /// The number changes when the connection may lead to another server, with other data.
    Up(u64),
    Down(StoreError),
}

/// `None` while callers should wait for the attempt under way.
type Current = Option<Result<Arc<RedisSession>, StoreError>>;

impl Health {
    fn of(current: &Current) -> Self {
        match current {
            None => Self::Connecting,
            Some(Ok(session)) => Self::Up(session.generation),
            Some(Err(error)) => Self::Down(error.clone()),
        }
    }
}

pub(super) struct RedisSession {
    connection: Connection,
    /// `None` on a Cluster.
    pub address: Option<ConnectionAddr>,
    generation: u64,
    pub dialect: Dialect,
    ranges: Mutex<Ranges>,
    broken: Notify,
}

/// Tries a new connection, through a link that has nothing else.
pub(super) type Proof = Arc<dyn Fn(Link) -> BoxFuture<'static, Result<(), StoreError>> + Send + Sync>;

pub(super) struct Link {
    shared: Arc<LinkState>,
    keeper: OnceLock<AbortOnDropHandle<()>>,
}

struct LinkState {
    dialer: Arc<Dialer>,
    proof: Mutex<Option<Proof>>,
    /// Of the last connection.
    layout: RwLock<Layout>,
    current: watch::Sender<Current>,
    start: Instant,
    /// Redis's clock at `start`, in microseconds.
    clock_at_start: AtomicI64,
}

impl Link {
    pub fn new(dialer: Dialer) -> Self {
        let clock_at_start = AtomicI64::new(chrono::Utc::now().timestamp_micros());
        let layout = RwLock::new(if dialer.is_cluster() { Layout::Cluster } else { Layout::Single });
        let (proof, current) = (Mutex::default(), watch::Sender::new(None));
        let shared =
            LinkState { dialer: Arc::new(dialer), proof, layout, current, start: Instant::now(), clock_at_start };
        Self { shared: Arc::new(shared), keeper: OnceLock::new() }
    }

    pub fn require(&self, proof: Proof) {
        *self.shared.proof.lock() = Some(proof);
    }

    pub fn layout(&self) -> Layout {
        *self.shared.layout.read()
    }

    pub fn dialer(&self) -> &Dialer {
        &self.shared.dialer
    }

    pub fn is_cluster(&self) -> bool {
        self.shared.dialer.is_cluster()
    }

    /// Replaces the connection, if there is one.
    pub fn redial(&self) {
        if let Some(Ok(session)) = &*self.shared.current.borrow() {
            session.broken.notify_one();
        }
    }

    pub fn now(&self) -> Millis {
        (self.shared.clock_at_start.load(Relaxed) + self.shared.elapsed()) / 1000
    }

    pub fn health(&self) -> Health {
        Health::of(&self.shared.current.borrow())
    }

    pub async fn health_other_than(&self, known: &Health) -> Health {
        let mut current = self.shared.current.subscribe();
        let changed = current.wait_for(|current| Health::of(current) != *known).await;
        changed.map_or(Health::Connecting, |current| Health::of(&current))
    }

    pub async fn session(&self) -> Result<Arc<RedisSession>, StoreError> {
        if let Some(current) = &*self.shared.current.borrow() {
            return current.clone();
        }
        self.keeper.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(self.shared.clone().keep())));
        let mut current = self.shared.current.subscribe();
        let settled = current.wait_for(Option::is_some).await.ok().and_then(|current| current.clone());
        settled.unwrap_or_else(|| Err(StoreError::new("the connection is closed")))
    }

    pub async fn query(&self, command: &Cmd) -> Result<Value, StoreError> {
        let session = self.session().await?;
        let reply = match session.connection.command(command).await.map_err(StoreError::from) {
            Err(error) if error.is_missing_script() => {
                session.connection.command(&scripts::with_source(command)).await.map_err(Into::into)
            }
            reply => reply,
        };
        reply.inspect_err(|error| session.note_error(error))
    }
}

impl RedisSession {
    /// Runs the pipeline that `ask` makes, which must be safe to run twice, on the primary that has `slot`.
    pub async fn run(&self, slot: u16, mut ask: impl FnMut() -> Pipeline) -> Result<Vec<Value>, StoreError> {
        let replies = match self.connection.pipeline(slot, ask()).await.map_err(StoreError::from) {
            Err(error) if error.is_missing_script() => {
                let mut again = Pipeline::new();
                for command in ask().cmd_iter() {
                    again.add_command(scripts::with_source(command));
                }
                self.connection.pipeline(slot, again).await.map_err(Into::into)
            }
            replies => replies,
        };
        replies.inspect_err(|error| self.note_error(error))
    }

    pub fn ranges(&self) -> Ranges {
        self.ranges.lock().clone()
    }

    pub fn forget_ranges(&self) {
        if self.dialect.layout == Layout::Cluster {
            *self.ranges.lock() = Ranges::default();
        }
    }

    /// Never returns. Work goes on without the ranges, a slot to a request.
    async fn learn_ranges(&self) {
        loop {
            if !self.ranges().are_known()
                && let Ok(Ok(ranges)) = self.connection.command(&slots::ask()).await.map(slots::read)
            {
                *self.ranges.lock() = Ranges::of(ranges);
            }
            tokio::time::sleep(RELEARN).await;
        }
    }

    fn note_error(&self, error: &StoreError) {
        if error.redial {
            self.broken.notify_one();
        }
    }
}

/// Makes the link fail for good if its task ends, which only a panic can cause while the link is in use.
struct Stopped<'a>(&'a watch::Sender<Current>);

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.0.send_replace(Some(Err(StoreError::new(
            "the task that keeps the connection has stopped; restart keepwarm",
        ))));
    }
}

impl LinkState {
    fn elapsed(&self) -> i64 {
        self.start.elapsed().as_micros() as i64
    }

    async fn keep(self: Arc<Self>) {
        // A Cluster's other shards go on working over the old connection, with the same data.
        let cluster = self.dialer.is_cluster();
        let (mut generation, _stopped) = (0, Stopped(&self.current));
        loop {
            let mut next_attempt = tokio::time::Instant::now() + REDIAL;
            match self.open(generation).await {
                Ok(session) => {
                    self.current.send_replace(Some(Ok(session.clone())));
                    tokio::select! {
                        () = session.broken.notified() => {}
                        () = self.heartbeat(&session) => {}
                        () = session.learn_ranges(), if cluster => {}
                    }
                    if !cluster {
                        generation += 1;
                        self.current.send_replace(None);
                    }
                }
                Err(error) => {
                    if error.is_refusal() {
                        next_attempt += AFTER_REFUSAL;
                    }
                    generation += 1;
                    self.current.send_replace(Some(Err(error)));
                }
            }
            tokio::time::sleep_until(next_attempt).await;
        }
    }

    async fn open(&self, generation: u64) -> Result<Arc<RedisSession>, StoreError> {
        let (connection, address) = self.dialer.dial().await?;
        let dialect = match Dialect::of(&connection).await {
            Ok(dialect) => dialect,
            Err(error) => return Err(self.explain_closing(&error).await.unwrap_or(error)),
        };
        self.set_clock(&connection, dialect, true).await?;
        // At one address, any slots can share a pipeline.
        let ranges =
            Mutex::new(if dialect.layout == Layout::Cluster { Ranges::default() } else { Ranges::of(Vec::new()) });
        let session =
            Arc::new(RedisSession { connection, address, generation, dialect, ranges, broken: Notify::new() });
        // A Cluster that has passed is the same Cluster after one of its nodes has failed.
        let has_passed = matches!(*self.current.borrow(), Some(Ok(_))) && dialect.layout == Layout::Cluster;
        let proof = self.proof.lock().clone().filter(|_| !has_passed);
        if let Some(proof) = proof {
            proof(self.pinned_to(session.clone())).await?;
        }
        *self.layout.write() = dialect.layout;
        Ok(session)
    }

    fn pinned_to(&self, session: Arc<RedisSession>) -> Link {
        let shared = Self {
            dialer: self.dialer.clone(),
            proof: Mutex::default(),
            layout: RwLock::new(session.dialect.layout),
            current: watch::Sender::new(Some(Ok(session))),
            start: self.start,
            clock_at_start: AtomicI64::new(self.clock_at_start.load(Relaxed)),
        };
        Link { shared: Arc::new(shared), keeper: OnceLock::new() }
    }

    /// A server that closes the connection on `TIME`, but not on `EXISTS`, will always do so.
    async fn explain_closing(&self, error: &StoreError) -> Option<StoreError> {
        if self.dialer.is_cluster() || !error.is_closed() {
            return None;
        }
        let (connection, _) = self.dialer.dial().await.ok()?;
        connection.command(redis::cmd("EXISTS").arg("keepwarm:check")).await.ok()?;
        let refused = StoreError::from(connection.command(&redis::cmd("TIME")).await.err()?);
        refused.is_closed().then(|| {
            StoreError::refusal(
                "the server closes the connection on a command that it does not know, as twemproxy does; \
                 connect keepwarm to Redis itself",
            )
        })
    }

    /// Returns when the session is of no more use.
    async fn heartbeat(&self, session: &RedisSession) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let alive = async { self.set_clock(&session.connection, session.dialect, false).await.map_err(drop) };
            let in_place =
                async { if self.dialer.has_moved(session.address.as_ref()).await { Err(()) } else { Ok(()) } };
            if tokio::try_join!(alive, in_place).is_err() {
                return;
            }
        }
    }

    /// Keeps the estimate within what a reading proves, so that a slow reply does not set it back.
    /// A user who may not ask the time gets this machine's.
    async fn set_clock(&self, connection: &Connection, dialect: Dialect, first: bool) -> Result<(), StoreError> {
        if !dialect.has_time {
            return on_any_node(connection, |key| redis::cmd("EXISTS").arg(key).take()).await.map(drop);
        }
        let asked = self.elapsed();
        let Some(reply) = on_any_node(connection, |_| redis::cmd("TIME")).await? else { return Ok(()) };
        let time = micros(reply)?;
        let (earliest, latest) = (time - self.elapsed(), time - asked);
        let known = self.clock_at_start.load(Relaxed);
        if first || !(earliest..=latest).contains(&known) {
            self.clock_at_start.store(earliest, Relaxed);
        }
        Ok(())
    }
}

/// The reply to `TIME`.
pub(super) fn micros(reply: Value) -> Result<i64, StoreError> {
    let (seconds, micros) = <(u32, u32)>::from_redis_value(reply)?;
    Ok(i64::from(seconds) * 1_000_000 + i64::from(micros))
}
