//! Watches Redis's health and its evictions, for all groups.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use crate::{
    daemon::{
        driver::Routes,
        scheduler::{Event, Evictions},
    },
    store::{Health, Store},
};

/// Tells the groups when Redis goes and comes. Never returns.
pub(super) async fn follow_health(store: Store, mut routes: watch::Receiver<Routes>) {
    let _ = store.connect().await;
    let mut known = Health::Connecting;
    loop {
        let (health, current) = (store.health(), routes.borrow_and_update().clone());
        let tell = |event: fn() -> Event| current.iter().for_each(|route| route.inbox.send(event()));
        if health != Health::Connecting && health != known {
            if matches!((&known, &health), (Health::Connecting | Health::Down(_), Health::Up(_))) {
                tracing::info!("connected to Redis");
            }
            // Nothing that was seen counts while Redis is away, nor after it may have been replaced.
            if matches!(std::mem::replace(&mut known, health.clone()), Health::Up(_)) {
                tell(|| Event::Disconnected);
            }
        }
        if matches!(known, Health::Up(_)) {
            tell(|| Event::Connected);
        }
        tokio::select! {
            _ = store.health_other_than(&health) => {}
            Ok(()) = routes.changed() => {}
        }
    }
}

/// Never returns.
pub(super) async fn follow_evictions(store: Store, evictions: Arc<Evictions>) {
    let (mut before, mut is_hidden) = (None, false);
    loop {
        if let Ok(memory) = store.memory().await {
            let evicted = memory.map(|memory| memory.evicted);
            is_hidden = memory.is_none();
            evictions.set_hidden(is_hidden);
            if before.is_some() && evicted > before {
                evictions.seen_at(store.now());
            }
            before = evicted;
        }
        // Each refusal is an entry in the server's ACL log.
        tokio::time::sleep(Duration::from_secs(if is_hidden { 300 } else { 1 })).await;
    }
}
