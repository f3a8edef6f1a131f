//! Keeps hot Redis keys present and fresh.
//!
//! The `keepwarm` service reloads the keys that you list before they expire. This library is the
//! read side, and protects all the others: start at [`Reader`]. It works with or without the
//! service, and with `default-features = false` it pulls in nothing of it.

mod reader;

pub use reader::{Error, Reader, ReaderBuilder, Redis, Served, Source};

// These are public for the binary, the tests and the benchmarks, and may change in any release.
#[doc(hidden)]
pub mod bloom;
#[cfg(feature = "daemon")]
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod refresh;
#[doc(hidden)]
pub mod store;
