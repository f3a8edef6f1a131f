//! Warnings about what may happen on every read.

use std::{
    collections::HashMap,
    fmt::Display,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const QUIET: Duration = Duration::from_secs(60);

/// When each warning was last logged.
#[derive(Default)]
pub(super) struct Warnings(Mutex<HashMap<&'static str, Instant>>);

impl Warnings {
    pub fn warn(&self, key: &str, message: &'static str, cause: impl Display) {
        let mut logged = self.0.lock();
        if logged.get(message).is_none_or(|at| at.elapsed() >= QUIET) {
            logged.insert(message, Instant::now());
            drop(logged);
            tracing::warn!(key, %cause, "{message}");
        }
    }
}
