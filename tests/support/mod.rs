//! Real servers on loopback, and the binary under test. Shared by the tests and the benchmarks.

// Each program that includes this module uses a part of it.
#![allow(dead_code, unused_imports)]

mod database;
mod process;
mod redis_server;
mod service;

pub use database::*;
pub use process::*;
pub use redis_server::*;
pub use service::*;
