//! The service and its command line. Not a library interface: anything here may change.

mod bloom;
pub mod capture;
pub mod changes;
pub mod cli;
pub mod config;
pub mod driver;
mod dry_run;
mod exclusion;
mod json;
mod listener;
pub mod lists;
pub mod metrics;
pub mod origin;
mod overlap;
mod reads;
mod reports;
mod requests;
mod scan;
pub mod scheduler;
mod stderr;
pub mod supervisor;
pub mod verdict;
pub mod web;
mod words;
mod yaml;
