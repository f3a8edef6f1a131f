//! Real servers on loopback, and the binary under test. Shared by the tests and the benchmarks.

// Each program that includes this module uses a part of it.
#![allow(dead_code, unused_imports)]

mod api;
mod apps;
mod client;
mod cluster;
mod database;
mod heartbeat;
mod nacos;
mod process;
mod proxy;
mod redis_server;
mod sentinel;
mod service;
mod service_stand_in;
mod shop;
mod tls;
mod watch;

pub use api::*;
pub use apps::*;
pub use client::*;
pub use cluster::*;
pub use database::*;
pub use heartbeat::*;
pub use nacos::*;
pub use process::*;
pub use proxy::*;
pub use redis_server::*;
pub use sentinel::*;
pub use service::*;
pub use service_stand_in::*;
pub use shop::*;
pub use tls::*;
pub use watch::*;
