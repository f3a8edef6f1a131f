//! Listening on the capture port, or using the keepwarm that does.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::{Notify, Semaphore},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    control::{Channel, ControlError},
    loads::{Loads, Swap},
    outcome::{CaptureError, Written},
    relay::PortState,
    session,
    upstream::Upstream,
};
use crate::store::Store;

/// Each takes two file descriptors or more, and a process often has only 1,024.
pub const MOST_CONNECTIONS: usize = 200;
/// How often to ask which nodes are the primaries, and to try again for a port that is taken.
const CHECK: Duration = Duration::from_millis(500);

/// One capture address. Dropping it closes the port, and its connections.
pub struct Port {
    address: SocketAddr,
    door: Arc<Door>,
    /// The task that listens, if this process holds the port, and since when.
    listening: Mutex<Option<(AbortOnDropHandle<()>, Instant)>>,
    /// Idle connections to the keepwarm that holds it otherwise.
    channels: Mutex<Vec<Channel>>,
}

/// Lets clients in.
struct Door {
    state: Arc<PortState>,
    places: Arc<Semaphore>,
    crowded: Arc<Notify>,
    last_id: AtomicU64,
}

impl Port {
    /// It listens from the first [`open`](Self::open) or [`begin`](Self::begin).
    pub fn new(address: SocketAddr, store: Store) -> Self {
        let loads = Arc::new(Loads::new(address, store.database()));
        let state = PortState { loads, upstream: Arc::new(Upstream::new(store)), scripts: Default::default() };
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        let door = Door { state: state.into(), places, crowded: Arc::default(), last_id: AtomicU64::new(0) };
        Self { address, door: door.into(), listening: Mutex::default(), channels: Mutex::default() }
    }

    pub fn store(&self) -> &Store {
        &self.door.state.upstream.store
    }

    /// Listens, unless it already does. If the task that listened has died, this says so and starts another.
    pub fn open(&self) -> io::Result<()> {
        let mut listening = self.listening.lock();
        if listening.take_if(|(task, _)| task.is_finished()).is_some() {
            tracing::error!(address = %self.address, "the capture port stopped unexpectedly, and is opened again");
        }
        if listening.is_none() {
            let listener = std::net::TcpListener::bind(self.address)?;
            listener.set_nonblocking(true)?;
            let task = tokio::spawn(self.door.clone().listen(TcpListener::from_std(listener)?));
            *listening = Some((AbortOnDropHandle::new(task), Instant::now()));
        }
        Ok(())
    }

    /// Holds the port whenever no other process does. Never returns.
    pub async fn keep_open(&self) {
        loop {
            // A load reports why, if it matters.
            let _ = self.open();
            sleep(CHECK).await;
        }
    }

    /// Whether the app has connected only now, to a port that has been open for less than `age`. It waits that long.
    pub async fn app_connects_late(&self, age: Duration) -> bool {
        let (loads, opened) = (&self.door.state.loads, self.listening.lock().as_ref().map(|(_, since)| *since));
        let Some(opened) = opened.filter(|_| !loads.has_had_clients()) else { return false };
        while opened.elapsed() < age && !loads.has_had_clients() {
            sleep(Duration::from_millis(20)).await;
        }
        loads.has_had_clients()
    }

    /// Serves one connection as if it had come to the port from `peer`.
    pub async fn serve(&self, stream: TcpStream, peer: SocketAddr) {
        self.door.clone().admit(stream, peer).await;
    }

    /// Starts to swap `key` for a scratch key, for at most `time`.
    pub async fn begin(&self, key: &str, time: Duration) -> Result<Capture<'_>, CaptureError> {
        let scratch = self.store().scratch_key(key);
        let holder = loop {
            match self.open() {
                Ok(()) => break Holder::Here(self.door.state.loads.begin(key.as_bytes(), &scratch, time).await?),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                Err(error) => return Err(self.unavailable(error)),
            }
            let kept = self.channels.lock().pop();
            let was_kept = kept.is_some();
            let mut channel = match kept {
                Some(channel) => channel,
                None => {
                    Channel::open(self.reachable_at(), self.store()).await.map_err(|error| self.unavailable(error))?
                }
            };
            match channel.begin(key, &scratch, time).await {
                Ok(begun) => break begun.map(|()| Holder::Elsewhere(channel))?,
                // The holder may have been restarted since.
                Err(_) if was_kept => self.channels.lock().clear(),
                Err(error) => return Err(self.unavailable(error)),
            }
        };
        Ok(Capture { port: self, scratch, deadline: Instant::now() + time, holder })
    }

    fn reachable_at(&self) -> SocketAddr {
        match self.address {
            SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
            SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
            address => address,
        }
    }

    fn unavailable(&self, cause: impl ToString) -> CaptureError {
        CaptureError::Unavailable { address: self.address, cause: cause.to_string() }
    }

    fn done_with<T>(&self, channel: Channel, answer: Result<T, ControlError>) -> Result<T, CaptureError> {
        let answer = answer.map_err(|error| self.unavailable(error))?;
        self.channels.lock().push(channel);
        Ok(answer)
    }
}

impl Door {
    async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut clients = JoinSet::new();
        let accept = async {
            loop {
                tokio::select! {
                    accepted = listener.accept() => match accepted {
                        Ok((stream, peer)) => _ = clients.spawn(self.clone().admit(stream, peer)),
                        Err(error) => {
                            tracing::warn!(%error, "the capture port cannot take a connection");
                            sleep(CHECK).await;
                        }
                    },
                    Some(ended) = clients.join_next() => if let Err(error) = ended {
                        tracing::error!(%error, "a connection to the capture port failed");
                    },
                }
            }
        };
        let follow = async {
            loop {
                sleep(CHECK).await;
                let _ = self.state.upstream.refresh().await;
            }
        };
        tokio::join!(accept, follow);
    }

    async fn admit(self: Arc<Self>, mut stream: TcpStream, peer: SocketAddr) {
        let mut place = self.places.clone().try_acquire_owned().ok();
        if place.is_none() {
            self.crowded.notify_waiters();
            place =
                timeout(Duration::from_millis(50), self.places.clone().acquire_owned()).await.ok().and_then(Result::ok);
        }
        if place.is_none() {
            let _ = stream.write_all(b"-ERR max number of clients reached on keepwarm's capture port\r\n").await;
            return;
        }
        let (id, is_local) = (self.last_id.fetch_add(1, Relaxed), peer.ip().to_canonical().is_loopback());
        if let Err(reason) = session::serve(self.state.clone(), id, stream, is_local, self.crowded.clone()).await {
            tracing::debug!(%peer, %reason, "a connection to the capture port ended");
        }
    }
}

enum Holder {
    Here(Swap),
    Elsewhere(Channel),
}

/// One key under load. Dropping it gives the load up, and keeps what the app writes later from the real key.
pub struct Capture<'a> {
    port: &'a Port,
    pub scratch: String,
    deadline: Instant,
    holder: Holder,
}

impl Capture<'_> {
    /// The app has replied. Waits until it has finished the value, or has not begun one within `patience`.
    pub async fn settle(self, id: &str, patience: Duration) -> Result<Written, CaptureError> {
        match self.holder {
            Holder::Here(swap) => swap.settle(id, patience).await,
            Holder::Elsewhere(mut channel) => {
                let answer = channel.settle(id, patience, self.deadline).await;
                self.port.done_with(channel, answer)?
            }
        }
    }

    /// The app has answered with a failure, and so has stopped working on the key.
    pub async fn cancel(self) {
        match self.holder {
            Holder::Here(swap) => swap.cancel(),
            Holder::Elsewhere(mut channel) => {
                let answer = channel.cancel().await;
                let _ = self.port.done_with(channel, answer);
            }
        }
    }
}
