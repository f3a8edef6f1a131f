//! What the port knows of one client.

use std::sync::Arc;

use tokio::time::Instant;

use crate::daemon::capture::{
    commands::DeletingScripts,
    links::{Hangup, Links, Unit, needs_login},
    load::{ConnectionId, Touch},
    loads::Loads,
    resp::{Frame, Request, StreamError},
    rewrite::Command,
    upstream::Upstream,
};

/// The most bytes in a request, and in the part of a transaction that the port holds back.
const LARGEST_REQUEST: usize = 64 << 20;
/// The same, until Redis has taken a command from the client.
const LARGEST_BEFORE_LOGIN: usize = 64 << 10;

/// What all of a port's clients share.
pub(in crate::daemon::capture) struct PortState {
    pub loads: Arc<Loads>,
    pub upstream: Arc<Upstream>,
    pub scripts: DeletingScripts,
}

/// The client is between `MULTI` and `EXEC`.
pub(super) struct Transaction {
    /// Redis has had the `MULTI`. On a Cluster it has not, since the node is not known yet.
    pub(super) is_sent: bool,
    /// The commands from the first one that concerns a load. They are renamed and sent at `EXEC`.
    pub(super) held: Vec<Command>,
    pub(super) size: usize,
    pub(super) database_before: i64,
}

/// A delete that has reached only the scratch key so far.
pub(super) struct OwedDelete {
    pub(super) touch: Touch,
    pub(super) command: &'static str,
    pub(super) due: Instant,
}

/// As set by `CLIENT REPLY`. The port needs Redis's replies, so it drops them itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplyMode {
    On,
    Off,
    Skip,
}

pub(in crate::daemon::capture) struct Relay {
    pub(super) port: Arc<PortState>,
    pub(super) id: ConnectionId,
    pub links: Links,
    pub(super) is_cluster: bool,
    pub logged_in: bool,
    pub(super) database: i64,
    pub(super) transaction: Option<Transaction>,
    /// The slot of the keys that the client watches, on a Cluster.
    pub(super) watched: Option<u16>,
    pub(super) owed: Vec<OwedDelete>,
    pub(super) reply_mode: ReplyMode,
    /// For the client.
    pub output: Vec<Frame>,
}

impl Drop for Relay {
    fn drop(&mut self) {
        if self.logged_in {
            self.port.loads.client_left();
        }
    }
}

impl Relay {
    pub fn new(port: Arc<PortState>, id: ConnectionId, is_local_peer: bool) -> Self {
        Self {
            links: Links::new(port.upstream.clone(), is_local_peer),
            is_cluster: port.upstream.store.is_cluster(),
            port,
            id,
            logged_in: false,
            database: 0,
            transaction: None,
            watched: None,
            owed: Vec::new(),
            reply_mode: ReplyMode::On,
            output: Vec::new(),
        }
    }

    pub fn largest_request(&self) -> usize {
        if self.logged_in { LARGEST_REQUEST } else { LARGEST_BEFORE_LOGIN }
    }

    /// Finds out whether Redis needs a login at all. True if the client may now send more than it could.
    pub async fn try_without_login(&mut self) -> Result<bool, Hangup> {
        if self.logged_in {
            return Ok(false);
        }
        if !needs_login(&self.ask(None, Request::of(&["PING"])).await?) {
            self.log_in();
        }
        Ok(self.logged_in)
    }

    pub(super) fn slots(&self, command: &Command) -> impl Iterator<Item = u16> {
        let store = &self.port.upstream.store;
        command.keys.iter().filter_map(|&at| store.cluster_slot(&command.request.words[at]))
    }

    pub(super) fn concerns_a_load(&self, command: &Command) -> bool {
        command.keys.iter().any(|&at| self.port.loads.concerns(&command.request.words[at]))
    }

    pub(super) async fn ask(&mut self, slot: Option<u16>, request: Request) -> Result<Frame, Hangup> {
        let is_proof = !matches!(&*request.name, "RESET" | "QUIT");
        let replies = self.links.exchange(&[Unit { slot, requests: vec![request] }], true).await?;
        let reply = replies.into_iter().flatten().next().ok_or(StreamError::Invalid)?;
        if is_proof {
            self.note_login(&reply);
        }
        Ok(reply)
    }

    pub(super) fn note_login(&mut self, reply: &Frame) {
        if needs_login(reply) {
            self.port.loads.note_refused_login();
        } else if !reply.is_error() {
            self.log_in();
        }
    }

    fn log_in(&mut self) {
        if !std::mem::replace(&mut self.logged_in, true) {
            self.port.loads.client_came();
        }
    }

    pub(super) fn reply(&mut self, reply: Frame) {
        match self.reply_mode {
            ReplyMode::On => self.output.push(reply),
            ReplyMode::Skip => self.reply_mode = ReplyMode::On,
            ReplyMode::Off => {}
        }
    }
}
