//! Keeps hot Redis keys present and fresh.

pub mod format;
pub mod model;
pub mod policy;
pub mod refresh;
pub mod store;

#[cfg(feature = "daemon")]
#[doc(hidden)]
pub mod daemon;
