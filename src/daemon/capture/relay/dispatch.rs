//! Sorts a pipeline into the commands that go on as they are, and those that need care.

use super::{
    connection::changes_connection,
    state::{Relay, ReplyMode, Transaction},
};
use crate::daemon::capture::{
    cluster,
    commands::{self, Effect},
    links::{Hangup, Unit},
    resp::{Frame, Request},
    rewrite::Command,
};

impl Relay {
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
        // What the app reads to build a value for keepwarm is not in demand for that.
        keys.iter().for_each(|&at| self.port.upstream.store.note_touch(&request.words[at]));
        let effect = if self.port.scripts.include(&request) { Effect::Delete } else { effect };
        Command { request, effect, keys, database: self.database }
    }

    fn spans_slots(&self, command: &Command) -> bool {
        self.slots(command).min() != self.slots(command).max()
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
            "WATCH" if self.watched.is_some_and(|watched| Some(watched) != slot) => cluster::cross_slot(),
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
}
