//! Hears from Redis which keys have changed, and tells their groups.
//!
//! No promise rests on it. The sweeps slow down while it listens, and take over when it cannot.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use prometheus::IntGauge;
use tokio::sync::watch;

use super::driver::{Route, Routes, Shared};
use crate::{
    model::{duration, millis},
    policy::backoff,
    store::{AFTER_REFUSAL, Health, OnChange, Store, StoreError},
};

const PROVE_EVERY: Duration = Duration::from_millis(500);
/// Redis compares each key that anybody writes with every prefix.
const MOST_PREFIXES: usize = 8;
/// A link that has lasted this long starts its backoff again.
const STEADY: Duration = Duration::from_secs(60);
/// This many failures in a row, while Redis itself works, are taken for a refusal.
const GIVE_UP_AFTER: u32 = 6;

pub struct Listener {
    pub store: Store,
    pub shared: Arc<Shared>,
    pub listening: IntGauge,
}

impl Listener {
    /// Never returns.
    pub async fn run(self, mut routes: watch::Receiver<Routes>) {
        loop {
            let current = routes.borrow_and_update().clone();
            tokio::select! {
                () = self.keep_listening(&current) => {}
                Ok(()) = routes.changed() => self.set_listening(&current, false),
            }
        }
    }

    async fn keep_listening(&self, routes: &Routes) {
        let (mut failures, mut refused) = (0, false);
        loop {
            let start = Instant::now();
            let ended = self.listen(routes).await;
            self.set_listening(routes, false);
            failures = if start.elapsed() > STEADY || matches!(self.store.health(), Health::Down(_)) {
                1
            } else {
                failures + 1
            };
            let wait = match ended {
                Ok(()) => backoff(failures, 5000, 120_000, fastrand::f64()),
                Err(error) if error.is_refusal() => {
                    if !std::mem::replace(&mut refused, true) {
                        tracing::info!(%error, "CLIENT TRACKING is refused, so changes are found by sweeps alone");
                    }
                    AFTER_REFUSAL
                }
                // Some proxies close the connection rather than say no.
                Err(error) if failures >= GIVE_UP_AFTER && matches!(self.store.health(), Health::Up(_)) => {
                    if !std::mem::replace(&mut refused, true) {
                        tracing::info!(%error, "CLIENT TRACKING keeps failing, so changes are found by sweeps alone");
                    }
                    backoff(failures - GIVE_UP_AFTER + 1, 10_000, AFTER_REFUSAL, fastrand::f64())
                }
                Err(_) => backoff(failures, 200, 10_000, fastrand::f64()),
            };
            tokio::time::sleep(duration(wait)).await;
        }
    }

    /// Returns `Ok` when so many keys change that hearing of them costs Redis more than sweeping would.
    async fn listen(&self, routes: &Routes) -> Result<(), StoreError> {
        let prefixes = covering(routes.iter().map(|route| route.group.spec.key.prefix().as_bytes()).collect());
        let mut tracking = self.store.track(&prefixes, self.on_change(routes)).await?;
        self.set_listening(routes, true);
        loop {
            let start = Instant::now();
            tokio::time::sleep(PROVE_EVERY).await;
            tracking.prove().await?;
            if !self.shared.pace.affords_listening(millis(start.elapsed())) {
                return Ok(());
            }
        }
    }

    fn set_listening(&self, routes: &Routes, listening: bool) {
        self.listening.set(listening.into());
        self.shared.pace.set_listening(listening.then(|| self.store.now()));
        routes.iter().for_each(|route| route.inbox.wake());
    }

    fn on_change(&self, routes: &Routes) -> OnChange {
        let mut by_prefix = HashMap::<String, Vec<Route>>::new();
        for route in routes.iter() {
            by_prefix.entry(route.group.spec.key.prefix().to_owned()).or_default().push(route.clone());
        }
        let lengths: BTreeSet<usize> = by_prefix.keys().map(String::len).collect();
        let (store, shared, routes) = (self.store.clone(), self.shared.clone(), routes.clone());
        Arc::new(move |keys| {
            let Some(keys) = keys else {
                // After a flush the sweeps find what is gone.
                shared.pace.catch_up(store.now());
                return routes.iter().for_each(|route| route.inbox.wake());
            };
            shared.pace.charge_report(keys.len());
            for key in keys.iter().filter_map(|key| str::from_utf8(key).ok()) {
                for route in lengths.iter().filter_map(|&length| by_prefix.get(key.get(..length)?)).flatten() {
                    route.group.spec.key.ids_of(key).iter().for_each(|id| route.inbox.report_change(id));
                }
            }
        })
    }
}

/// A few prefixes, as long as they can be, that cover all of `prefixes`. Redis refuses one that starts another.
fn covering(mut prefixes: Vec<&[u8]>) -> Vec<&[u8]> {
    prefixes.sort_unstable();
    loop {
        prefixes.dedup_by(|later, earlier| later.starts_with(earlier));
        if prefixes.len() <= MOST_PREFIXES {
            return prefixes;
        }
        let shorter = prefixes.iter().map(|prefix| prefix.len()).max().unwrap_or(1) - 1;
        prefixes.iter_mut().for_each(|prefix| *prefix = &prefix[..shorter.min(prefix.len())]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_prefixes_cover_any_number_and_none_starts_another() {
        assert_eq!(covering(vec![b"p:top-", b"shop:", b"p:", b"p:"]), [&b"p:"[..], b"shop:"]);
        let mut random = fastrand::Rng::with_seed(3);
        for count in 1..200 {
            let mut word = || (0..random.usize(1..7)).map(|_| random.u8(b'a'..b'e')).collect::<Vec<u8>>();
            let words: Vec<Vec<u8>> = (0..count).map(|_| word()).collect();
            let cover = covering(words.iter().map(Vec::as_slice).collect());
            assert!(cover.len() <= MOST_PREFIXES && cover.iter().all(|prefix| !prefix.is_empty()));
            assert!(words.iter().all(|word| cover.iter().filter(|prefix| word.starts_with(prefix)).count() == 1));
        }
    }
}
