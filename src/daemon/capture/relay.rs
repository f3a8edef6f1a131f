//! Runs one client's requests on Redis, in order, and collects the replies.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    cluster,
    commands::{self, DeletingScripts, Effect},
    links::{Hangup, Links, Unit, needs_login},
    loads::{ConnectionId, Loads, Touch},
    outcome::CaptureError,
    pubsub,
    resp::{Frame, Request, StreamError},
    rewrite::{Change, Command, Rewritten},
    upstream::Upstream,
};

/// The most bytes in a request, and in the part of a transaction that the port holds back.
const LARGEST_REQUEST: usize = 64 << 20;
/// The same, until Redis has taken a command from the client.
const LARGEST_BEFORE_LOGIN: usize = 64 << 10;
/// Apps clear a list before they build it again. A delete that is followed by a write within this time is that.
const REBUILD: Duration = Duration::from_millis(50);

/// What all of a port's clients share.
pub(super) struct PortState {
    pub loads: Arc<Loads>,
    pub upstream: Arc<Upstream>,
    pub scripts: DeletingScripts,
}

/// The client is between `MULTI` and `EXEC`.
struct Transaction {
    /// Redis has had the `MULTI`. On a Cluster it has not, since the node is not known yet.
    is_sent: bool,
    /// The commands from the first one that concerns a load. They are renamed and sent at `EXEC`.
    held: Vec<Command>,
    size: usize,
    database_before: i64,
}

/// A delete that has reached only the scratch key so far.
struct OwedDelete {
    touch: Touch,
    command: &'static str,
    due: Instant,
}

/// As set by `CLIENT REPLY`. The port needs Redis's replies, so it drops them itself.
#[derive(Clone, Copy, PartialEq)]
enum ReplyMode {
    On,
    Off,
    Skip,
}

pub(super) struct Relay {
    port: Arc<PortState>,
    id: ConnectionId,
    pub links: Links,
    is_cluster: bool,
    pub logged_in: bool,
    database: i64,
    transaction: Option<Transaction>,
    /// The slot of the keys that the client watches, on a Cluster.
    watched: Option<u16>,
    owed: Vec<OwedDelete>,
    reply_mode: ReplyMode,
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

    pub async fn run(&mut self, requests: Vec<Request>) -> Result<(), Hangup> {
        let (mut plain, mut requests) = (Vec::new(), requests.into_iter());
        while let Some(request) = requests.next() {
            let command = self.command(request);
            if self.is_plain(&command) {
                plain.push(command);
                continue;
            }
            self.pass(std::mem::take(&mut plain)).await?;
            let reply = match self.transaction.take() {
                Some(transaction) => Some(self.in_transaction(transaction, command).await?),
                None => self.alone(command, requests.len() > 0).await?,
            };
            reply.into_iter().for_each(|reply| self.reply(reply));
            self.output.append(&mut self.links.pushed);
        }
        self.pass(plain).await
    }

    fn command(&self, request: Request) -> Command {
        let (effect, keys) = commands::keys_of(&request).unwrap_or((Effect::Read, Vec::new()));
        let effect = if self.port.scripts.include(&request) { Effect::Delete } else { effect };
        Command { request, effect, keys, database: self.database }
    }

    fn slots(&self, command: &Command) -> impl Iterator<Item = u16> {
        let store = &self.port.upstream.store;
        command.keys.iter().filter_map(|&at| store.cluster_slot(&command.request.words[at]))
    }

    fn spans_slots(&self, command: &Command) -> bool {
        self.slots(command).min() != self.slots(command).max()
    }

    fn concerns_a_load(&self, command: &Command) -> bool {
        command.keys.iter().any(|&at| self.port.loads.concerns(&command.request.words[at]))
    }

    /// Whether a command can go on as it is, together with its neighbours.
    fn is_plain(&self, command: &Command) -> bool {
        let request = &command.request;
        let holds_back = self.transaction.as_ref().is_some_and(|open| !open.is_sent || !open.held.is_empty());
        let needs_care_on_a_cluster = || {
            self.spans_slots(command)
                || matches!(&*request.name, "INFO" | "SCRIPT" | "FUNCTION" | "WATCH" | "UNWATCH")
                || cluster::refusal(request).is_some()
        };
        !(holds_back
            || changes_connection(request)
            || matches!(&*request.name, "MULTI" | "EXEC" | "DISCARD")
            || self.concerns_a_load(command)
            || (self.is_cluster && needs_care_on_a_cluster()))
    }

    async fn pass(&mut self, commands: Vec<Command>) -> Result<(), Hangup> {
        let (mut units, mut read) = (Vec::with_capacity(commands.len()), Vec::new());
        for command in commands {
            let keys = command.keys.iter().take(8).filter(|_| matches!(command.effect, Effect::Read | Effect::Any));
            read.extend(keys.map(|&at| (units.len(), at)));
            let slot = self.slots(&command).next();
            units.push(Unit { slot, requests: vec![command.request] });
        }
        let replies: Vec<Frame> = self.links.exchange(&units, true).await?.into_iter().flatten().collect();
        for (unit, at) in read.into_iter().filter(|&(unit, _)| !replies[unit].is_error()) {
            self.port.loads.note_read(&units[unit].requests[0].words[at]);
        }
        for reply in replies {
            self.note_login(&reply);
            self.reply(reply);
        }
        self.output.append(&mut self.links.pushed);
        Ok(())
    }

    async fn ask(&mut self, slot: Option<u16>, request: Request) -> Result<Frame, Hangup> {
        let is_proof = !matches!(&*request.name, "RESET" | "QUIT");
        let replies = self.links.exchange(&[Unit { slot, requests: vec![request] }], true).await?;
        let reply = replies.into_iter().flatten().next().ok_or(StreamError::Invalid)?;
        if is_proof {
            self.note_login(&reply);
        }
        Ok(reply)
    }

    fn note_login(&mut self, reply: &Frame) {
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

    fn reply(&mut self, reply: Frame) {
        match self.reply_mode {
            ReplyMode::On => self.output.push(reply),
            ReplyMode::Skip => self.reply_mode = ReplyMode::On,
            ReplyMode::Off => {}
        }
    }

    /// Runs a command that is not plain, outside a transaction.
    async fn alone(&mut self, command: Command, more_follow: bool) -> Result<Option<Frame>, Hangup> {
        let request = &command.request;
        let slot = self.slots(&command).next();
        Ok(Some(match &*request.name {
            _ if changes_connection(request) => return self.change_connection(command.request).await,
            "MULTI" => {
                // A delete that falls due must not be queued in it.
                let is_sent = !self.is_cluster && self.owed.is_empty();
                let reply = if is_sent { self.ask(None, command.request).await? } else { Frame::line("+OK") };
                let transaction = Transaction { is_sent, held: Vec::new(), size: 0, database_before: self.database };
                self.transaction = (!reply.is_error()).then_some(transaction);
                reply
            }
            "WATCH" if self.watched.is_some_and(|watched| Some(watched) != slot) => cross_slot(),
            "WATCH" => {
                self.watched = slot;
                self.with_keys(command, more_follow).await?
            }
            "UNWATCH" => {
                let watched = self.watched.take();
                self.ask(watched, command.request).await?
            }
            _ if self.is_cluster => self.on_a_cluster(command, more_follow).await?,
            _ => self.with_keys(command, more_follow).await?,
        }))
    }

    async fn change_connection(&mut self, request: Request) -> Result<Option<Frame>, Hangup> {
        self.send_deletes(None).await?;
        if pubsub::is_subscription(&request) && !(self.is_cluster && cluster::refusal(&request).is_some()) {
            self.links.subscribe(&request).await?;
            self.links.pushed.clone().iter().for_each(|frame| self.note_login(frame));
            return Ok(None);
        }
        let modes = [("ON", ReplyMode::On), ("OFF", ReplyMode::Off), ("SKIP", ReplyMode::Skip)];
        if let Some((_, mode)) =
            modes.into_iter().find(|(word, _)| request.word_is(1, "REPLY") && request.word_is(2, word))
        {
            self.reply_mode =
                if (self.reply_mode, mode) == (ReplyMode::Off, ReplyMode::Skip) { ReplyMode::Off } else { mode };
            return Ok((mode == ReplyMode::On).then(|| Frame::line("+OK")));
        }
        if let Some(refusal) = cluster::refusal(&request).filter(|_| self.is_cluster) {
            return Ok(Some(refusal));
        }
        let reply = self.ask(None, request.clone()).await?;
        match &*request.name {
            _ if reply.is_error() => {}
            "SELECT" => self.database = request.number(1).unwrap_or(self.database),
            "RESET" => {
                (self.database, self.watched, self.reply_mode) = (0, None, ReplyMode::On);
                self.links.reset();
            }
            "AUTH" | "HELLO" | "CLIENT" if self.is_cluster => {
                self.links.greet_others_with(request.clone());
                return Ok(Some(cluster::disguise(&request, reply)));
            }
            _ => {}
        }
        Ok(Some(reply))
    }

    async fn on_a_cluster(&mut self, command: Command, more_follow: bool) -> Result<Frame, Hangup> {
        let request = &command.request;
        if let Some(refusal) = cluster::refusal(request) {
            return Ok(refusal);
        }
        if request.name == "INFO" {
            return Ok(cluster::disguise(request, self.ask(None, request.clone()).await?));
        }
        if cluster::is_for_all(request) {
            let slots = self.port.upstream.one_slot_of_each_primary();
            let units: Vec<_> =
                slots.into_iter().map(|slot| Unit { slot: Some(slot), requests: vec![request.clone()] }).collect();
            return Ok(cluster::merge(self.links.exchange(&units, false).await?.concat()));
        }
        let Some(parts) = cluster::split(request).filter(|_| self.spans_slots(&command)) else {
            return self.with_keys(command, more_follow).await;
        };
        let (outer, mode) = (std::mem::take(&mut self.output), std::mem::replace(&mut self.reply_mode, ReplyMode::On));
        let ran = Box::pin(self.run(parts)).await;
        let (pushed, replies) =
            std::mem::replace(&mut self.output, outer).into_iter().partition(|frame| frame.raw.starts_with(b">"));
        (self.links.pushed, self.reply_mode) = (pushed, mode);
        ran.map(|()| cluster::merge(replies))
    }

    /// Runs one command, with the keys that are being loaded renamed.
    async fn with_keys(&mut self, command: Command, more_follow: bool) -> Result<Frame, Hangup> {
        let (slot, delete) = (self.slots(&command).next(), delete_like(&command.request));
        let counts_keys = matches!(&*command.request.name, "DEL" | "UNLINK");
        let rewritten = Rewritten::new(vec![command], &self.port.loads);
        let mut replies =
            self.send(&rewritten, slot, rewritten.needs_transaction(), rewritten.needs_transaction()).await?;
        if rewritten.needs_transaction() {
            let (exec, multi) = (replies.pop().ok_or(StreamError::Invalid)?, replies.remove(0));
            match exec.elements() {
                Some(elements) if elements.len() == replies.len() => replies = elements,
                // Without the transaction, each has run or failed by itself.
                _ if multi.is_error() => {}
                _ => {
                    let error = replies.into_iter().find(Frame::is_error).unwrap_or(exec);
                    rewritten.not_run(Some(&error));
                    return Ok(error);
                }
            }
        }
        let (mut replies, changes) = rewritten.finish(&replies, self.id);
        let reply = replies.pop().ok_or(StreamError::Invalid)?;
        self.note_login(&reply);
        let removed = self.pass_on_deletes(changes, delete, more_follow).await?;
        Ok(reply.as_integer().filter(|_| counts_keys).map_or(reply, |count| Frame::integer(count + removed)))
    }

    /// Sends the requests, perhaps after a `MULTI` and before an `EXEC`, and gives every reply.
    async fn send(
        &mut self,
        rewritten: &Rewritten,
        slot: Option<u16>,
        multi: bool,
        exec: bool,
    ) -> Result<Vec<Frame>, Hangup> {
        let word = |word, wanted: bool| wanted.then(|| Request::of(&[word]));
        let requests = word("MULTI", multi).into_iter().chain(rewritten.requests.clone()).chain(word("EXEC", exec));
        // Another node would know nothing of a `WATCH`.
        let follow = !exec || self.watched.is_none();
        Ok(self.links.exchange(&[Unit { slot, requests: requests.collect() }], follow).await?.concat())
    }

    async fn in_transaction(&mut self, mut transaction: Transaction, command: Command) -> Result<Frame, Hangup> {
        let name = &*command.request.name;
        let reply = match name {
            "EXEC" => return self.exec(transaction).await,
            "DISCARD" | "RESET" | "QUIT" => {
                self.database = transaction.database_before;
                let watched = self.watched.take();
                let reply =
                    self.ask(watched, Request::of(&[if transaction.is_sent { "DISCARD" } else { "UNWATCH" }])).await?;
                let ends_more = name != "DISCARD";
                return Ok(if ends_more {
                    self.change_connection(command.request).await?.unwrap_or(reply)
                } else {
                    reply
                });
            }
            "MULTI" => Frame::line("-ERR MULTI calls can not be nested"),
            "WATCH" => Frame::line("-ERR WATCH inside MULTI is not allowed"),
            _ => {
                if name == "SELECT" {
                    self.database = command.request.number(1).unwrap_or(self.database);
                }
                if transaction.is_sent && transaction.held.is_empty() && !self.concerns_a_load(&command) {
                    self.ask(None, command.request).await?
                } else {
                    transaction.size += command.request.size();
                    if transaction.size > self.largest_request() && !self.try_without_login().await? {
                        return Err(StreamError::TooLarge(self.largest_request()).into());
                    }
                    transaction.held.push(command);
                    Frame::line("+QUEUED")
                }
            }
        };
        self.transaction = Some(transaction);
        Ok(reply)
    }

    async fn exec(&mut self, transaction: Transaction) -> Result<Frame, Hangup> {
        let slots: Vec<u16> =
            transaction.held.iter().flat_map(|command| self.slots(command)).chain(self.watched).collect();
        if slots.iter().min() != slots.iter().max() {
            let watched = self.watched.take();
            return self.ask(watched, Request::of(&["UNWATCH"])).await.map(|_| cross_slot());
        }
        let delete = transaction.held.iter().map(|command| delete_like(&command.request)).max().unwrap_or("DEL");
        let rewritten = Rewritten::new(transaction.held, &self.port.loads);
        let mut replies = self.send(&rewritten, slots.first().copied(), !transaction.is_sent, true).await?;
        self.watched = None;
        let exec = replies.pop().ok_or(StreamError::Invalid)?;
        self.note_login(&exec);
        if rewritten.requests.is_empty() && exec.raw.starts_with(b"*") && !exec.raw.starts_with(b"*-") {
            return Ok(exec);
        }
        let Some(mut elements) = exec.elements().filter(|elements| elements.len() >= rewritten.requests.len()) else {
            self.database = transaction.database_before;
            rewritten.not_run(replies.iter().find(|reply| reply.is_error()));
            return Ok(exec);
        };
        let held = elements.split_off(elements.len() - rewritten.requests.len());
        let (mut replies, changes) = rewritten.finish(&held, self.id);
        elements.append(&mut replies);
        self.pass_on_deletes(changes, delete, false).await?;
        Ok(Frame::array(&elements))
    }

    /// Sees to it that a delete reaches the real key, unless the app goes on to build the key again. Gives the number
    /// of keys that it deleted at once, and that Redis has not counted yet.
    async fn pass_on_deletes(
        &mut self,
        changes: Vec<Change>,
        command: &'static str,
        more_follow: bool,
    ) -> Result<i64, Hangup> {
        let mut removed = 0;
        for Change { touch, existed, deleted } in changes {
            if touch.load.exists() {
                self.owed.retain(|owed| !Arc::ptr_eq(&owed.touch.load, &touch.load));
            } else if deleted && (more_follow || touch.load.was_missed_by(self.id)) {
                self.owed.push(OwedDelete { touch, command, due: Instant::now() + REBUILD });
            } else if deleted {
                removed += i64::from(self.delete(touch, command).await? && !existed);
            }
        }
        Ok(removed)
    }

    async fn delete(&mut self, mut touch: Touch, command: &str) -> Result<bool, Hangup> {
        touch.lost = true;
        let slot = self.port.upstream.store.cluster_slot(&touch.load.key);
        let reply = self.ask(slot, Request::of(&[command.as_bytes(), &touch.load.key])).await?;
        touch.lost = false;
        if reply.is_error() {
            touch.load.fail(CaptureError::Deleted);
        }
        Ok(reply.as_integer() == Some(1))
    }

    pub fn next_delete(&self) -> Option<Instant> {
        self.owed.first().map(|owed| owed.due)
    }

    /// Sends the deletes that are due by `now`, or all.
    pub async fn send_deletes(&mut self, now: Option<Instant>) -> Result<(), Hangup> {
        while self.next_delete().is_some_and(|due| now.is_none_or(|now| due <= now)) {
            let OwedDelete { touch, command, .. } = self.owed.remove(0);
            self.delete(touch, command).await?;
        }
        Ok(())
    }
}

/// Whether a request changes who the client is, which database it uses, or how it is answered.
fn changes_connection(request: &Request) -> bool {
    let settings = ["REPLY", "SETNAME", "SETINFO", "TRACKING", "NO-EVICT", "NO-TOUCH"];
    matches!(&*request.name, "AUTH" | "HELLO" | "SELECT" | "RESET" | "QUIT")
        || (request.name == "CLIENT" && settings.iter().any(|word| request.word_is(1, word)))
        || pubsub::is_subscription(request)
}

/// The command for a real key's delete. The app's user may have the right to only the one that it uses.
fn delete_like(request: &Request) -> &'static str {
    if request.name == "UNLINK" { "UNLINK" } else { "DEL" }
}

fn cross_slot() -> Frame {
    Frame::line("-CROSSSLOT Keys in request don't hash to the same slot")
}
