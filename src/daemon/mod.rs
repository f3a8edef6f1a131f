//! The service and its command line. Not a library interface: anything here may change.

mod bloom;
pub mod capture;
pub mod changes;
pub mod cli;
pub mod config;
pub mod driver;
mod json;
mod listener;
pub mod lists;
pub mod metrics;
pub mod origin;
mod overlap;
mod reads;
mod requests;
mod scan;
pub mod scheduler;
mod stderr;
pub mod supervisor;
pub mod web;
mod yaml;
