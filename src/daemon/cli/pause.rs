//! `keepwarm pause` and `keepwarm resume`.

use std::path::Path;

use super::{AllWell, context::select, text};
use crate::{daemon::config::Config, store::Store};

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
    Ok(true)
}
