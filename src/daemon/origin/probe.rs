//! Requests that load no key, and only find out whether an origin works.

use std::{sync::Arc, time::Duration};

use super::{error::Fault, limiter::Limiter, loader::GroupLoader};
use crate::{model::IdSet, store::StoreError};

/// An origin that has had no request for this long is pinged,
const IDLE: Duration = Duration::from_secs(20);
/// and one that could not be reached, after this long.
const IDLE_WHILE_DOWN: Duration = Duration::from_secs(5);

impl Limiter {
    /// Whether what is known of the origin is so old that it needs a ping.
    pub fn is_idle(&self) -> bool {
        let idle = if self.unreachable.lock().is_some() { IDLE_WHILE_DOWN } else { IDLE };
        self.used_at.lock().elapsed() >= idle && !self.breaker.is_holding()
    }

    /// Takes one request of the budget. Returns whether it is now known if the origin is there.
    pub async fn ping(&self) -> Result<bool, StoreError> {
        let _place = self.places.take(&Arc::default(), false).await;
        self.spend().await?;
        Ok(self.request(self.origin.ping(), 250).await.unwrap_or_else(|error| error.fault == Fault::Unreachable))
    }
}

impl GroupLoader {
    /// Whether its own last request failed, although the origin can be reached.
    pub fn is_in_doubt(&self) -> bool {
        self.outage.lock().is_some() && self.limiter.unreachable.lock().is_none()
    }

    /// Asks for one of `listed` that has not failed, which tells a failing origin from a bad id.
    pub async fn probe(self: &Arc<Self>, listed: &IdSet) {
        let sample = (0..20).filter_map(|_| fastrand::choice(0..listed.len())).map(|place| listed.get(place));
        let Some(id) = sample.min_by_key(|id| self.suspects_among(&[id]).len()) else { return };
        let _permit = self.clone().admit(false).await;
        if self.limiter.spend().await.is_ok() {
            match self.limiter.request(self.fetcher.fetch(&[id]), self.longest_wait).await {
                Ok(_) => self.succeeded(&[id]),
                Err(error) => self.note_outage(&error, error.fault != Fault::Data),
            }
        }
    }

    /// For a group that has no id to probe with, and no failure left to explain.
    pub fn forget_outage(&self) {
        *self.outage.lock() = None;
    }
}
