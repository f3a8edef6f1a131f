//! Waking up at an instant on the calendar.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, OnceCell};
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::{
    model::{Millis, NEVER, duration},
    store::Store,
};

/// The scheduler counts whole seconds and ticks twice a second, so a timer covers the last stretch.
const LAST_STRETCH: Millis = 2000;

/// The scheduler is given single instants and never a cron expression, because it would keep
/// the UTC offset that held when the job was made.
#[derive(Default)]
pub struct Alarms {
    scheduler: OnceCell<JobScheduler>,
}

/// Takes a job out of the scheduler when nobody waits for it any more.
struct Cancel(JobScheduler, uuid::Uuid);

impl Drop for Cancel {
    fn drop(&mut self) {
        let (scheduler, job) = (self.0.clone(), self.1);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { scheduler.remove(&job).await });
        }
    }
}

impl Alarms {
    /// Returns once Redis's clock has reached `instant`.
    pub async fn at(&self, store: &Store, instant: Millis) {
        if instant >= NEVER {
            return std::future::pending().await;
        }
        while let left @ 1.. = instant - store.now() {
            if left <= 2 * LAST_STRETCH || self.after(duration(left - LAST_STRETCH)).await.is_err() {
                tokio::time::sleep(duration(left.min(500))).await;
            }
        }
    }

    async fn after(&self, span: Duration) -> Result<(), JobSchedulerError> {
        let start = async || {
            let scheduler = JobScheduler::new().await?;
            scheduler.start().await.map(|()| scheduler)
        };
        let scheduler = self.scheduler.get_or_try_init(start).await?;
        let rung = Arc::new(Notify::new());
        let bell = rung.clone();
        let job = scheduler.add(Job::new_one_shot(span, move |_, _| bell.notify_one())?).await?;
        let _cancel = Cancel(scheduler.clone(), job);
        // The scheduler passes jobs over channels that can overflow, and a lost one must not hang a group.
        let _ = tokio::time::timeout(span + Duration::from_secs(1), rung.notified()).await;
        Ok(())
    }
}
