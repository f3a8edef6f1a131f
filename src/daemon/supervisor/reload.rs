//! Watching the config file.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::service::Supervisor;
use crate::daemon::config::{Config, ConfigError};

/// The file is read again and again, since a watch on it goes silent when Kubernetes swaps a ConfigMap.
const POLL: Duration = Duration::from_millis(200);
/// A changed file must stay the same for this long, so that a half-written one is not taken.
const SETTLE: Duration = Duration::from_millis(150);
/// A refused file is tried again after this many polls: the list that it names may be there by then.
const RETRY_POLLS: u32 = 5;

impl Supervisor {
    /// Reloads on a change and on SIGHUP. Returns only if the service cannot go on.
    pub(super) async fn follow_config(&mut self) -> anyhow::Result<()> {
        let mut hangups = signal(SignalKind::hangup())?;
        let mut refused = None;
        for poll in (0..RETRY_POLLS).cycle() {
            let asked = tokio::time::timeout(POLL, hangups.recv()).await.is_ok();
            let read = self.read_config().await?;
            let unchanged = match &refused {
                None => read.as_ref() == Ok(&self.text) && (poll > 0 || !self.pem_files_have_changed().await?),
                Some(refused) => *refused == read && poll > 0,
            };
            if asked {
                self.groups.values().for_each(|group| group.view.lists.poke());
            } else if unchanged {
                continue;
            } else {
                tokio::time::sleep(SETTLE).await;
                if self.read_config().await? != read {
                    continue;
                }
            }
            let outcome = match read.clone() {
                Ok(text) => self.apply(text).await,
                Err(error) => Err(error),
            };
            refused = outcome.is_err().then_some(read);
            match outcome {
                Ok(()) => tracing::info!(groups = self.groups.len(), "config reloaded"),
                Err(error) => self.shared_state.view.send_modify(|view| {
                    if view.config_error.replace(error.0.clone()).as_ref() != Some(&error.0) {
                        tracing::error!(error = error.0, "config not reloaded; the last good one stays in force");
                    }
                }),
            }
        }
        Ok(())
    }

    async fn pem_files_have_changed(&mut self) -> anyhow::Result<bool> {
        let files = self.config.pem_files.clone();
        Ok(tokio::task::spawn_blocking(move || files.have_changed()).await?)
    }

    async fn read_config(&mut self) -> anyhow::Result<Result<String, ConfigError>> {
        let path = self.path.clone();
        Ok(tokio::task::spawn_blocking(move || Config::read(&path)).await?)
    }
}
