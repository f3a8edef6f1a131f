//! The service's background tasks. None is meant to end, so one that does stops the service.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt as _;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// Dropping it ends the task, and that is no failure.
pub(super) type Task = AbortOnDropHandle<()>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the task for {0} has stopped; please report this, with the log")]
pub(super) struct Stopped(String);

#[derive(Clone, Default)]
pub(super) struct Tasks(watch::Sender<Option<Stopped>>);

impl Tasks {
    pub fn spawn(&self, name: impl Into<String>, work: impl Future<Output: Send> + Send + 'static) -> Task {
        let (stopped, name) = (self.0.clone(), name.into());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let _ = AssertUnwindSafe(work).catch_unwind().await;
            stopped.send_replace(Some(Stopped(name)));
        }))
    }

    /// Waits until a task has returned or panicked.
    pub async fn stopped(&self) -> Stopped {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(stopped) = changes.borrow_and_update().clone() {
                return stopped;
            }
            let _ = changes.changed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_is_reported_and_one_that_is_dropped_is_not() {
        let tasks = Tasks::default();
        drop(tasks.spawn("the old list", std::future::pending::<()>()));
        let _task = tasks.spawn("group p", async { panic!("on purpose") });
        assert_eq!(tasks.stopped().await, Stopped("group p".into()));
    }
}
