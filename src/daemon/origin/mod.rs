//! Where values come from.

mod batch;
mod breaker;
mod cell;
pub mod client;
mod error;
mod fetcher;
mod http;
mod independence;
mod limiter;
mod limiters;
mod loader;
mod permit;
mod places;
mod probe;
mod row;
mod sql;

pub use self::{
    cell::{Cell, parse_uuid},
    error::{Fault, OriginError, Outage},
    fetcher::{Fetcher, Origin},
    limiter::{Budget, Limiter},
    limiters::Limiters,
    loader::GroupLoader,
    permit::Permit,
    places::Sharing,
    sql::{IdQuery, Kind, MySqlDialer, Pool, PostgresServer, Server, Stream},
};
