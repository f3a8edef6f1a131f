//! Runs one client's requests on Redis, in order, and collects the replies.

mod connection;
mod deletes;
mod dispatch;
mod state;
mod transactions;

pub(super) use self::state::{PortState, Relay};
