//! The service and its command line. Not a library interface: anything here may change.

pub mod config;
mod json;
pub mod lists;
pub mod origin;
