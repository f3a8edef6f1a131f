//! A circuit breaker: after a few failures in a row, one probe at a time, further and further apart.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{
    model::{Millis, duration},
    policy::backoff,
};

const FAILURES_TO_OPEN: u32 = 3;
const FIRST_WAIT: Millis = 250;
/// The longest that an origin is believed when it says how long to stay away.
const LONGEST_HOLD: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Breaker {
    state: Mutex<State>,
    probe: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct State {
    failures: u32,
    next_probe: Option<Instant>,
    /// The origin named `next_probe` itself, so a success that was already under way changes nothing.
    held: bool,
}

/// Leave to be the one probe.
pub(super) type Probe = OwnedMutexGuard<()>;

impl Breaker {
    pub fn failures(&self) -> u32 {
        self.state.lock().failures
    }

    /// Whether requests must wait for now.
    pub fn is_holding(&self) -> bool {
        self.state.lock().next_probe.is_some_and(|at| at > Instant::now())
    }

    /// Returns at once while the breaker is closed, and otherwise when it is this caller's turn to probe.
    pub async fn pass(&self) -> Option<Probe> {
        self.state.lock().next_probe?;
        let probe = self.probe.clone().lock_owned().await;
        loop {
            let at = self.state.lock().next_probe?;
            if at <= Instant::now() {
                return Some(probe);
            }
            tokio::time::sleep_until(at).await;
        }
    }

    pub fn succeeded(&self) {
        let holding = self.is_holding();
        let mut state = self.state.lock();
        if !(state.held && holding) {
            *state = State::default();
        }
    }

    pub fn failed(&self, longest_wait: Millis) {
        let mut state = self.state.lock();
        state.failures = state.failures.saturating_add(1);
        if let Some(beyond) = state.failures.checked_sub(FAILURES_TO_OPEN) {
            let wait = duration(backoff(beyond + 1, FIRST_WAIT, longest_wait, fastrand::f64()));
            state.next_probe = state.next_probe.max(Some(Instant::now() + wait));
        }
    }

    /// Opens at once, for at least `span`.
    pub fn hold(&self, span: Duration) {
        let mut state = self.state.lock();
        state.next_probe = state.next_probe.max(Some(Instant::now() + span.min(LONGEST_HOLD)));
        state.held = true;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_open_breaker_lets_one_probe_through_and_a_success_closes_it() {
        let breaker = Breaker::default();
        for _ in 0..FAILURES_TO_OPEN {
            assert!(matches!(breaker.pass().now_or_never(), Some(None)));
            breaker.failed(5000);
        }
        assert!(breaker.pass().now_or_never().is_none());
        let probe = breaker.pass().await.unwrap();
        assert!(tokio::time::timeout(Duration::from_secs(60), breaker.pass()).await.is_err());
        breaker.succeeded();
        drop(probe);
        assert!(breaker.pass().await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_success_does_not_cut_a_retry_after_short() {
        let (breaker, start) = (Breaker::default(), Instant::now());
        breaker.hold(Duration::from_secs(7));
        breaker.succeeded();
        breaker.pass().await;
        assert_eq!(start.elapsed(), Duration::from_secs(7));
    }
}
