//! Where values come from.

pub mod client;
mod error;

pub use error::{Fault, OriginError};
