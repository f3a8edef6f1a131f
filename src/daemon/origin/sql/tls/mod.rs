//! TLS to a database.

mod handshake;
mod settings;

pub use self::{
    handshake::failed_handshake,
    settings::{Mode, Tls},
};
