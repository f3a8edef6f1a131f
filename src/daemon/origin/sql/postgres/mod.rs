//! PostgreSQL.

mod binary;
mod connect;
mod plan;
mod session;

pub use self::{connect::Server, session::PostgresSession};
