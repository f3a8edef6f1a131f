//! The capture port: a Redis address for one more instance of the app, on which the app builds values for keepwarm.
//!
//! Each command goes on to the real Redis. While a key is being loaded, its name is swapped for a scratch name, so the
//! app misses, and writes what it builds there.

mod cluster;
mod commands;
mod control;
mod links;
mod load;
mod loads;
mod outcome;
mod port;
mod pubsub;
mod relay;
mod resp;
mod rewrite;
mod session;
mod upstream;

pub use self::{
    outcome::{CaptureError, Written},
    port::{Capture, MOST_CONNECTIONS, Port},
};
