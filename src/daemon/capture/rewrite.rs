//! The app's commands, with the keys that are being loaded renamed.
//!
//! A scratch key must never outlive its load by long, whatever TTL the app gives it and whenever keepwarm dies. So each
//! write to one runs in a transaction: put back the app's TTL, write, read the TTL, set a short one.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    commands::Effect,
    load::{ConnectionId, Load, Touch},
    loads::Loads,
    outcome::CaptureError,
    resp::{Frame, Request},
};
use crate::model::millis;

/// How long a scratch key outlives its load's deadline, so that keepwarm can read it.
const SCRATCH_MARGIN: Duration = Duration::from_secs(3);

/// A request, with what the port knows of it.
pub(super) struct Command {
    pub request: Request,
    pub effect: Effect,
    /// The places of its keys.
    pub keys: Vec<usize>,
    pub database: i64,
}

/// One scratch key in one command.
struct Use {
    /// The command's place among the app's.
    command: usize,
    effect: Effect,
    touch: Touch,
    /// The place of the `PTTL` that follows, if this is the last write to the key.
    ttl_at: Option<usize>,
    /// The place of a command before it that answers 1 if what the app wrote earlier is still there.
    proof_at: Option<usize>,
}

pub(super) struct Rewritten {
    /// The app's commands, with ours between them.
    pub requests: Vec<Request>,
    /// Where the app's commands are in `requests`.
    places: Vec<usize>,
    uses: Vec<Use>,
}

/// What the commands left at a scratch key that they wrote to.
pub(super) struct Change {
    pub touch: Touch,
    pub existed: bool,
    /// The key is gone, and the app meant that.
    pub deleted: bool,
}

impl Rewritten {
    pub fn new(mut commands: Vec<Command>, loads: &Loads) -> Self {
        let mut uses = Vec::new();
        for (index, Command { request, effect, keys, database }) in commands.iter_mut().enumerate() {
            for &at in &*keys {
                let Some(mut touch) = loads.touch(&request.words[at], *effect, *database) else { continue };
                // A count belongs on the real key.
                if *effect != Effect::Count {
                    request.words[at] = touch.load.scratch.clone().into();
                }
                touch.lost = is_write(*effect);
                uses.push(Use { command: index, effect: *effect, touch, ttl_at: None, proof_at: None });
            }
        }
        let (mut requests, mut places) = (Vec::new(), Vec::new());
        let writes = |load: &Arc<Load>, uses: &[Use]| {
            uses.iter().any(|other| is_write(other.effect) && Arc::ptr_eq(&other.touch.load, load))
        };
        let mut first = 0;
        for (index, command) in commands.into_iter().enumerate() {
            let own = first..first + uses[first..].iter().take_while(|used| used.command == index).count();
            first = own.end;
            let own: Vec<usize> = own.filter(|&at| is_write(uses[at].effect)).collect();
            for &at in &own {
                let load = &uses[at].touch.load;
                if !writes(load, &uses[..at]) {
                    requests.push(restore_ttl(load));
                    uses[at].proof_at = load.exists().then_some(requests.len() - 1);
                }
            }
            places.push(requests.len());
            requests.push(command.request);
            for at in own {
                let load = &uses[at].touch.load;
                if !writes(load, &uses[at + 1..]) {
                    requests.extend([
                        Request::of(&["PTTL", &load.scratch]),
                        expire(load, load.deadline.max(Instant::now()) + SCRATCH_MARGIN),
                    ]);
                    uses[at].ttl_at = Some(requests.len() - 2);
                }
            }
        }
        Self { requests, places, uses }
    }

    pub fn needs_transaction(&self) -> bool {
        self.requests.len() > self.places.len()
    }

    /// Redis ran none of the requests, perhaps because of `error`.
    pub fn not_run(mut self, error: Option<&Frame>) {
        for used in &mut self.uses {
            used.touch.lost = false;
            if let Some(failure) = error.and_then(failure) {
                used.touch.load.fail(failure);
            }
        }
    }

    /// Takes one reply for each request. Gives the replies for the app, and what it changed.
    pub fn finish(self, replies: &[Frame], connection: ConnectionId) -> (Vec<Frame>, Vec<Change>) {
        let (mut changes, mut deleted) = (Vec::new(), Vec::new());
        for Use { command, effect, mut touch, ttl_at, proof_at } in self.uses {
            let (load, reply) = (touch.load.clone(), &replies[self.places[command]]);
            touch.lost = false;
            // Our own two commands count as much as the app's.
            let ours = ttl_at.map_or(&[][..], |at| &replies[at..at + 2]);
            if let Some(failure) = ours.iter().chain([reply]).find_map(failure) {
                load.fail(failure);
            }
            // It was evicted or flushed, and the rest would pass for the whole.
            if proof_at.is_some_and(|at| replies[at].as_integer() == Some(0)) {
                load.fail(CaptureError::HalfBuilt);
                continue;
            }
            let (existed, ttl) = (load.exists(), ours.first().and_then(Frame::as_integer));
            match effect {
                _ if reply.is_error() || touch.is_late => continue,
                Effect::Count => load.fail(CaptureError::Counter),
                _ => load.note(connection, effect, ttl),
            }
            deleted.extend((effect == Effect::Delete).then(|| load.clone()));
            if let Some(ttl) = ttl {
                let meant = existed || deleted.iter().any(|other| Arc::ptr_eq(other, &load));
                changes.push(Change { touch, existed, deleted: ttl == -2 && meant });
            }
        }
        (self.places.iter().map(|&at| replies[at].clone()).collect(), changes)
    }
}

fn is_write(effect: Effect) -> bool {
    !matches!(effect, Effect::Read | Effect::Count)
}

fn expire(load: &Load, at: Instant) -> Request {
    Request::of(&["PEXPIRE", &load.scratch, &millis(at - Instant::now()).max(1).to_string()])
}

fn restore_ttl(load: &Load) -> Request {
    load.expires().map_or_else(|| Request::of(&["PERSIST", &load.scratch]), |at| expire(load, at))
}

/// What an error reply means for a load. Only its first word is kept, since the rest may quote a value.
fn failure(reply: &Frame) -> Option<CaptureError> {
    match reply.error()?.split(' ').next()? {
        // The app sends the script next. And a peer that has not logged in is not the app.
        "NOSCRIPT" | "NOAUTH" => None,
        "NOPERM" => Some(CaptureError::NoPermission),
        code if code.len() <= 16 && code.bytes().all(|byte| byte.is_ascii_uppercase()) => {
            Some(CaptureError::Refused(code.into()))
        }
        _ => Some(CaptureError::Refused("ERR".into())),
    }
}
