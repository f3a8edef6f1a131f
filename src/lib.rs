//! Keeps hot Redis keys present and fresh.

pub mod format;
pub mod model;

#[cfg(feature = "daemon")]
#[doc(hidden)]
pub mod daemon;
