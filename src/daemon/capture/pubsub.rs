//! Telling a connection's pushed messages from its replies.

use std::collections::HashSet;

use redis::Value;

use super::resp::{Frame, Request};

const KINDS: [&str; 3] = ["", "p", "s"];

/// What one connection has subscribed to: channels, patterns and shard channels.
#[derive(Default)]
pub(super) struct Subscriptions {
    names: [HashSet<Vec<u8>>; 3],
    /// They were confirmed in RESP2, where a message looks like a reply.
    as_arrays: bool,
}

/// Which of [`KINDS`] a command or a confirmation is about, and whether it subscribes.
fn change_of(name: &str) -> Option<(usize, bool)> {
    let name = name.to_ascii_lowercase();
    KINDS.iter().enumerate().find_map(|(kind, prefix)| match name.strip_prefix(prefix)? {
        "subscribe" => Some((kind, true)),
        "unsubscribe" => Some((kind, false)),
        _ => None,
    })
}

pub(super) fn is_subscription(request: &Request) -> bool {
    request.name.ends_with("SUBSCRIBE") && change_of(&request.name).is_some()
}

/// The kind of a message, and its first argument.
fn parts(frame: &Frame) -> Option<(String, Option<&Value>)> {
    match &frame.value {
        Value::Push { kind, data } => Some((kind.to_string(), data.first())),
        Value::Array(words) => match words.first()? {
            Value::BulkString(kind) if kind.len() < 16 => Some((String::from_utf8_lossy(kind).into(), words.get(1))),
            _ => None,
        },
        _ => None,
    }
}

impl Subscriptions {
    /// How many confirmations Redis gives `request`, unless it gives one error.
    pub fn confirmations(&self, request: &Request) -> usize {
        match (request.words.len() - 1, change_of(&request.name)) {
            (0, Some((kind, false))) => self.names[kind].len().max(1),
            (named, _) => named.max(1),
        }
    }

    /// Takes note of `frame`, and says whether it is a confirmation.
    pub fn confirm(&mut self, frame: &Frame) -> bool {
        let Some((kind, name)) = parts(frame) else { return false };
        let Some((kind, subscribed)) = change_of(&kind) else { return false };
        self.as_arrays = matches!(frame.value, Value::Array(_));
        if let Some(Value::BulkString(name)) = name {
            _ = if subscribed { self.names[kind].insert(name.clone()) } else { self.names[kind].remove(name) };
        }
        true
    }

    pub fn is_pushed(&self, frame: &Frame) -> bool {
        let only_listens = self.as_arrays && self.names.iter().any(|names| !names.is_empty());
        frame.raw.starts_with(b">") || (only_listens && parts(frame).is_some_and(|(kind, _)| kind.ends_with("message")))
    }
}
