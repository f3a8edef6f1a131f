//! One connection that stays alive, and Redis's clock.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redis::{Cmd, ConnectionAddr, FromRedisValue, Pipeline, Value};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{
    StoreError,
    dial::{Connection, Dialer},
    scripts,
    slots::{self, Ranges},
};
use crate::model::Millis;

const HEARTBEAT: Duration = Duration::from_millis(500);
/// The least time between two attempts to connect.
const REDIAL: Duration = Duration::from_millis(200);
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
    /// The server has `PEXPIRETIME`, which came with Redis 7.
    pub exact_expiry: bool,
    ranges: Mutex<Ranges>,
    broken: Notify,
}

pub(super) struct Link {
    shared: Arc<LinkState>,
    keeper: OnceLock<AbortOnDropHandle<()>>,
}

struct LinkState {
    dialer: Dialer,
    current: watch::Sender<Current>,
    start: Instant,
    /// Redis's clock at `start`, in microseconds.
    clock_at_start: AtomicI64,
}

impl Link {
    pub fn new(dialer: Dialer) -> Self {
        let clock_at_start = AtomicI64::new(chrono::Utc::now().timestamp_micros());
        let shared = LinkState { dialer, current: watch::Sender::new(None), start: Instant::now(), clock_at_start };
        Self { shared: Arc::new(shared), keeper: OnceLock::new() }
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
        *self.ranges.lock() = Ranges::default();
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

impl LinkState {
    fn elapsed(&self) -> i64 {
        self.start.elapsed().as_micros() as i64
    }

    async fn keep(self: Arc<Self>) {
        // A Cluster's other shards go on working over the old connection, with the same data.
        let cluster = self.dialer.is_cluster();
        let mut generation = 0;
        loop {
            let next_attempt = tokio::time::Instant::now() + REDIAL;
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
                    generation += 1;
                    self.current.send_replace(Some(Err(error)));
                }
            }
            tokio::time::sleep_until(next_attempt).await;
        }
    }

    async fn open(&self, generation: u64) -> Result<Arc<RedisSession>, StoreError> {
        let (connection, address) = self.dialer.dial().await?;
        let tag = |slot| if matches!(connection, Connection::Cluster(_)) { super::keys::tag(slot) } else { 0 };
        let probe = |slot| redis::cmd("PEXPIRETIME").arg(format!("keepwarm:{{{}}}", tag(slot))).take();
        let exact_expiry = on_any_node(&connection, probe).await?.is_some();
        self.set_clock(&connection, true).await?;
        Ok(Arc::new(RedisSession {
            connection,
            address,
            generation,
            exact_expiry,
            ranges: Mutex::default(),
            broken: Notify::new(),
        }))
    }

    /// Returns when the session is of no more use.
    async fn heartbeat(&self, session: &RedisSession) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let alive = async { self.set_clock(&session.connection, false).await.map_err(drop) };
            let in_place =
                async { if self.dialer.has_moved(session.address.as_ref()).await { Err(()) } else { Ok(()) } };
            if tokio::try_join!(alive, in_place).is_err() {
                return;
            }
        }
    }

    /// Keeps the estimate within what a reading proves, so that a slow reply does not set it back.
    /// A user who may not ask the time gets this machine's.
    async fn set_clock(&self, connection: &Connection, first: bool) -> Result<(), StoreError> {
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

/// The first reply of any shard that works, or `None` if it refuses the command.
async fn on_any_node(connection: &Connection, command: impl Fn(u16) -> Cmd) -> Result<Option<Value>, StoreError> {
    let slots: &[u16] = if matches!(connection, Connection::Cluster(_)) { &[0, 8000, 16_383] } else { &[0] };
    let mut asks = Vec::new();
    for &slot in slots {
        let mut pipeline = Pipeline::new();
        pipeline.add_command(command(slot));
        asks.push(Box::pin(async move {
            match connection.pipeline(slot, pipeline).await.map_err(StoreError::from) {
                Err(error) if error.is_refusal() => Ok(None),
                replies => replies.map(|mut replies| replies.pop()),
            }
        }));
    }
    futures_util::future::select_ok(asks).await.map(|(reply, _)| reply)
}

/// The reply to `TIME`.
pub(super) fn micros(reply: Value) -> Result<i64, StoreError> {
    let (seconds, micros) = <(u32, u32)>::from_redis_value(reply)?;
    Ok(i64::from(seconds) * 1_000_000 + i64::from(micros))
}
