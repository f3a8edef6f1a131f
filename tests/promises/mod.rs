//! The promises of docs/promises.md, through the real binary, on one Redis and one PostgreSQL.

mod app_writes;
mod exactness;
mod failed_loads;
mod fills;
mod foreign;
mod freshness;
mod lifecycle;
mod locks;
mod no_row;
mod reporting;
mod warm;
