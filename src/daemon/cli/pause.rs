//! `keepwarm pause` and `keepwarm resume`.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{context::select, exit::AllWell, text};
use crate::{daemon::config::Config, store::Store};

/// How long to wait for the running replicas to hear of it.
const PATIENCE: Duration = Duration::from_secs(3);

/// It reads no list, so that a broken one cannot stand in the way of a pause.
pub async fn set(path: &Path, group: Option<String>, paused: bool) -> AllWell {
    let mut config = Config::load(path)?;
    select(&mut config, group.as_deref())?;
    let store = Store::new(&config.redis)?;
    for group in &config.groups {
        store.set_paused(&group.spec.key, paused).await?;
        let state =
            if paused { "paused on every replica; its keys age out until `keepwarm resume`" } else { "resumed" };
        text::say(format_args!("{}: {state}", group.name));
    }
    // A replica that knows of a pause keeps to it even if Redis is flushed next.
    let (notice, deadline) = (store.give_notice().await?, Instant::now() + PATIENCE);
    while Instant::now() < deadline {
        let replicas = store.replicas().await?;
        if replicas.notice != notice || replicas.running.values().all(|replica| replica.notice == notice) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(true)
}
