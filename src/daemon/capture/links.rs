//! One client's own connections to Redis: one, or on a Cluster one to each node that it needs.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::select_all;
use redis::ConnectionAddr;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{
    pubsub::Subscriptions,
    resp::{Frame, Reader, Request, StreamError},
    upstream::Upstream,
};

/// The most bytes in the replies to one pipeline, and in all that a client has not read yet.
pub(super) const LARGEST_REPLY: usize = 256 << 20;
const MOST_REDIRECTS: usize = 20;
/// The wait before another try at keys of which some have moved.
const TRY_AGAIN: Duration = Duration::from_millis(25);

/// Why a client's connection ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum Hangup {
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error("cannot connect to Redis: {0}")]
    Unreachable(io::Error),
    #[error("Redis has no password and is on keepwarm's machine, so only that machine may use this port")]
    Unprotected,
}

/// Requests that go to one node together.
pub(super) struct Unit {
    /// `None` if any node will do.
    pub slot: Option<u16>,
    pub requests: Vec<Request>,
}

struct Link {
    node: ConnectionAddr,
    reader: Reader<Box<dyn AsyncRead + Send + Unpin>>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
    unsent: Vec<u8>,
    subscriptions: Subscriptions,
}

pub(super) struct Links {
    upstream: Arc<Upstream>,
    is_local_peer: bool,
    /// The first one serves requests that have no key.
    open: Vec<Link>,
    /// What the client has told the first node about its connection, such as its login.
    greeting: Vec<Request>,
    /// Messages that came in between replies.
    pub pushed: Vec<Frame>,
}

impl Link {
    async fn flush(&mut self) -> Result<(), StreamError> {
        self.writer.write_all(&std::mem::take(&mut self.unsent)).await?;
        Ok(self.writer.flush().await?)
    }

    /// The next `count` replies. They may take `room` bytes.
    async fn replies(
        &mut self,
        count: usize,
        room: &mut usize,
        pushed: &mut Vec<Frame>,
    ) -> Result<Vec<Frame>, StreamError> {
        let mut replies = Vec::with_capacity(count);
        while replies.len() < count {
            let frame = self.reader.frame(*room).await?;
            *room = room.checked_sub(frame.raw.len()).ok_or(StreamError::TooLarge(LARGEST_REPLY))?;
            if self.subscriptions.is_pushed(&frame) { pushed.push(frame) } else { replies.push(frame) }
        }
        Ok(replies)
    }

    async fn ask(&mut self, requests: &[Request], pushed: &mut Vec<Frame>) -> Result<Vec<Frame>, StreamError> {
        self.unsent.extend(requests.iter().flat_map(Request::pack));
        self.flush().await?;
        self.replies(requests.len(), &mut { LARGEST_REPLY }, pushed).await
    }
}

impl Links {
    pub fn new(upstream: Arc<Upstream>, is_local_peer: bool) -> Self {
        Self { upstream, is_local_peer, open: Vec::new(), greeting: Vec::new(), pushed: Vec::new() }
    }

    /// The replies to each unit's requests. With `follow`, a unit whose slot has moved goes after it.
    pub async fn exchange(&mut self, units: &[Unit], follow: bool) -> Result<Vec<Vec<Frame>>, Hangup> {
        let mut routes = Vec::with_capacity(units.len());
        for unit in units {
            let index = self.link_for(unit.slot).await?;
            unit.requests.iter().for_each(|request| self.open[index].unsent.append(&mut request.pack()));
            routes.push(index);
        }
        for link in self.open.iter_mut().filter(|link| !link.unsent.is_empty()) {
            link.flush().await?;
        }
        let (mut answers, mut room) = (Vec::with_capacity(units.len()), LARGEST_REPLY);
        for (unit, &index) in units.iter().zip(&routes) {
            answers.push(self.open[index].replies(unit.requests.len(), &mut room, &mut self.pushed).await?);
        }
        if follow && self.upstream.store.is_cluster() {
            for ((unit, replies), index) in units.iter().zip(&mut answers).zip(routes) {
                self.follow(unit, replies, index).await?;
            }
        }
        Ok(answers)
    }

    /// Sends a unit again for as long as the Cluster says that it has run nothing, and where to try.
    async fn follow(&mut self, unit: &Unit, replies: &mut Vec<Frame>, mut index: usize) -> Result<(), Hangup> {
        let first_asked = index;
        for _ in 0..MOST_REDIRECTS {
            let Some(error) = replies.iter().find_map(Frame::error) else { break };
            let mut requests = Vec::new();
            match error.split(' ').collect::<Vec<_>>()[..] {
                [kind @ ("MOVED" | "ASK"), _, address] => {
                    let node = moved_to(&self.open[index].node, address).ok_or(StreamError::Invalid)?;
                    index = self.link_to(node).await?;
                    requests.extend((kind == "ASK").then(|| Request::of(&["ASKING"])));
                }
                ["TRYAGAIN", ..] => {
                    tokio::time::sleep(TRY_AGAIN).await;
                    index = first_asked;
                }
                _ => break,
            }
            let ours = requests.len();
            requests.extend_from_slice(&unit.requests);
            *replies = self.open[index].ask(&requests, &mut self.pushed).await?.split_off(ours);
        }
        Ok(())
    }

    /// Sends a `SUBSCRIBE` or its like. What Redis answers is added to `pushed`.
    pub async fn subscribe(&mut self, request: &Request) -> Result<(), Hangup> {
        let index = self.link_for(None).await?;
        let link = &mut self.open[index];
        let mut awaited = link.subscriptions.confirmations(request);
        link.unsent = request.pack();
        link.flush().await?;
        while awaited > 0 {
            let frame = link.reader.frame(LARGEST_REPLY).await?;
            awaited = if frame.is_error() { 0 } else { awaited - usize::from(link.subscriptions.confirm(&frame)) };
            self.pushed.push(frame);
        }
        Ok(())
    }

    /// Waits for something that Redis sends unasked. Dropping the future loses nothing.
    pub async fn next_pushed(&mut self) -> Result<Frame, Hangup> {
        match &mut self.open[..] {
            [] => std::future::pending().await,
            links => Ok(select_all(links.iter_mut().map(|link| Box::pin(link.reader.frame(LARGEST_REPLY)))).await.0?),
        }
    }

    /// The first node has taken `request`, which changes the connection. The others hear it when they are next needed.
    pub fn greet_others_with(&mut self, request: Request) {
        self.open.truncate(1);
        let is_like = |earlier: &Request| {
            (&earlier.name, earlier.words.len()) == (&request.name, request.words.len())
                && (request.name != "CLIENT" || earlier.words[1..].first() == request.words[1..].first())
        };
        self.greeting.retain(|earlier| !is_like(earlier));
        self.greeting.push(request);
    }

    /// The first node has taken a `RESET`.
    pub fn reset(&mut self) {
        self.open.truncate(1);
        self.greeting.clear();
        self.open.iter_mut().for_each(|link| link.subscriptions = Subscriptions::default());
    }

    async fn link_for(&mut self, slot: Option<u16>) -> Result<usize, Hangup> {
        if !self.open.is_empty() && slot.is_none() {
            return Ok(0);
        }
        let node = self.upstream.primary_of(slot.unwrap_or(0)).map_err(Hangup::Unreachable)?;
        self.link_to(node).await
    }

    async fn link_to(&mut self, node: ConnectionAddr) -> Result<usize, Hangup> {
        if let Some(index) = self.open.iter().position(|link| link.node == node) {
            return Ok(index);
        }
        let (socket, is_local) =
            self.upstream.store.connect_bare(&node, self.is_local_peer).await.map_err(Hangup::Unreachable)?;
        let (reader, writer) = tokio::io::split(socket);
        let (reader, subscriptions) = (Reader::new(Box::new(reader) as _), Subscriptions::default());
        let mut link = Link { node, reader, writer: Box::new(writer), unsent: Vec::new(), subscriptions };
        // Such a Redis relies on being out of reach, and would take the peer for a local one.
        if is_local && !self.is_local_peer {
            let replies = link.ask(&[Request::of(&["PING"])], &mut self.pushed).await?;
            if !replies.iter().all(needs_login) {
                return Err(Hangup::Unprotected);
            }
        }
        link.ask(&self.greeting, &mut self.pushed).await?;
        self.open.push(link);
        Ok(self.open.len() - 1)
    }
}

pub(super) fn needs_login(reply: &Frame) -> bool {
    reply.raw.starts_with(b"-NOAUTH") || reply.raw.starts_with(b"-WRONGPASS")
}

/// The node that a redirect names. With no host, it is on the host that was asked.
fn moved_to(asked: &ConnectionAddr, address: &str) -> Option<ConnectionAddr> {
    let (new_host, new_port) = address.rsplit_once(':')?;
    let mut node = asked.clone();
    let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) = &mut node else { return None };
    *port = new_port.parse().ok()?;
    if !new_host.is_empty() {
        *host = new_host.into();
    }
    Some(node)
}
