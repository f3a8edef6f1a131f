//! Finding the keys that the app reads.

mod app;
mod list;
mod scan;
