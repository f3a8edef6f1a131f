//! Follows databases, and tells each group's scheduler which keys their changes concern.
//!
//! A source, which is a replication stream or a polled query, puts hints into the group's [`Following`]. The group's
//! delivery turns them into keys, and gives each the instant from which a load will do.

mod delivery;
mod error;
mod expand;
mod following;
mod handover;
mod hints;
mod mysql;
mod peers;
mod poll;
mod postgres;
mod sources;
mod stream;

pub use self::{
    delivery::Delivery,
    following::{Following, FollowingReport},
    sources::{check, read},
};
