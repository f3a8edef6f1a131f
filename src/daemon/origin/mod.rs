//! Where values come from.

mod error;

pub use error::{Fault, OriginError};
