//! Finds changes with a query, for databases whose log cannot be read.

mod query;
mod stamp;
mod window;

use std::{ops::ControlFlow, time::Duration};

use tokio::time::{MissedTickBehavior, interval};

use self::{
    query::PolledQuery,
    window::{Found, Step, Window},
};
use super::{error::FollowError, following::Watch, hints::Hints};
use crate::{
    daemon::{
        config::{ChangeSource, ChangesConfig},
        origin::{Fault, Limiter, Pool},
    },
    model::{Millis, millis},
};

/// The longest that an origin which cannot be reached is left alone because of a poll.
const LONGEST_WAIT: Millis = 5000;

pub(super) async fn check(pool: &Pool, entry: &ChangesConfig) -> Result<(), FollowError> {
    let mut query = PolledQuery::prepare(pool, entry).await?;
    let clock = query.clock(pool).await?;
    Ok(query.run(pool, clock.now, clock.offset, |_| ControlFlow::Break(())).await?)
}

/// Never returns.
pub(super) async fn follow(limiter: &Limiter, pool: &Pool, watch: &Watch) {
    let every = if let ChangeSource::Query { every, .. } = watch.entry().source { every } else { Duration::MAX };
    let mut poller = Poller { limiter, pool, watch, query: None, window: Window::new(millis(every)), offset: 0 };
    let mut ticks = interval(every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        // Without Redis there is no budget, and nothing to reload.
        if limiter.spend().await.is_ok() {
            watch.set_problem(poller.poll().await.err());
        }
    }
}

struct Poller<'a> {
    limiter: &'a Limiter,
    pool: &'a Pool,
    watch: &'a Watch,
    /// It is prepared again after a failure, since the columns may have changed.
    query: Option<PolledQuery>,
    window: Window,
    /// The offset of the database's zone at the last poll.
    offset: Millis,
}

impl Poller<'_> {
    async fn poll(&mut self) -> Result<(), FollowError> {
        let mut query = match self.query.take() {
            Some(query) => query,
            None => PolledQuery::prepare(self.pool, self.watch.entry()).await?,
        };
        let (began, clock) = (self.watch.now(), query.clock(self.pool).await?);
        // When the clocks have just changed, the earlier of the two readings misses nothing.
        let offset = if self.window.has_begun() { self.offset.min(clock.offset) } else { clock.offset };
        let (since, mut found) = (self.window.since(clock.now), Found::default());
        let ran = query.run(self.pool, since, offset, |row| self.window.take(row, &mut found));
        match self.limiter.request(ran, LONGEST_WAIT).await {
            Err(error) if error.fault == Fault::Timeout => {
                self.window.timed_out(clock.now);
                return Err(error.into());
            }
            ran => ran?,
        }
        (self.query, self.offset) = (Some(query), clock.offset);

        let Step { changes, begins, is_complete } = self.window.finish(found, clock.now)?;
        changes.into_iter().for_each(|(name, id)| self.watch.hand_in(name, Hints::one(id)));
        if begins {
            self.watch.begin(0);
        } else if is_complete {
            self.watch.progress(began, None);
        }
        Ok(())
    }
}
