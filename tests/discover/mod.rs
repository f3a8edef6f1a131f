//! Finding the keys that the app reads.

mod app;
mod counts;
mod list;
mod scan;
