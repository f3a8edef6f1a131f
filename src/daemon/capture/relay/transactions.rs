//! Commands whose keys may be renamed: one by itself, or those of the app's transaction.

use super::{
    deletes::delete_like,
    state::{Relay, Transaction},
};
use crate::daemon::capture::{
    cluster,
    links::{Hangup, Unit},
    resp::{Frame, Request, StreamError},
    rewrite::{Command, Rewritten},
};

impl Relay {
    /// Runs one command, with the keys that are being loaded renamed.
    pub(super) async fn with_keys(&mut self, command: Command, more_follow: bool) -> Result<Frame, Hangup> {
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

    pub(super) async fn in_transaction(
        &mut self,
        mut transaction: Transaction,
        command: Command,
    ) -> Result<Frame, Hangup> {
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
            return self.ask(watched, Request::of(&["UNWATCH"])).await.map(|_| cluster::cross_slot());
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
}
