//! Ids to try a group with, while its `discover` list is still empty.

use std::sync::Arc;

use super::{context::Context, text};
use crate::{
    daemon::config::GroupConfig,
    model::IdSet,
    store::{Store, StoreError},
};

const ENOUGH: usize = 20;
/// How many of Redis's keys are searched, at most.
const PAGES: (usize, usize) = (400, 500);

/// `listed`, with some keys that fit the template for each group that has yet to discover any.
pub async fn with_stand_ins(context: &Context, mut listed: Vec<Arc<IdSet>>) -> Vec<Arc<IdSet>> {
    for (group, ids) in context.groups.iter().map(|group| &group.config).zip(&mut listed) {
        if group.discovery_window().is_none() || !ids.is_empty() {
            continue;
        }
        // The list itself reports a Redis that cannot be searched.
        let Ok(found) = search(&context.store, group).await else { continue };
        let (name, key) = (&group.name, group.spec.key.as_str());
        match found.len() {
            0 => {
                text::warning(format_args!("{name}: no key that fits {key} was found; compare it with `keepwarm scan`"))
            }
            _ => text::say(format_args!("{name}: nothing is discovered yet, so some keys that fit {key} are tried")),
        }
        *ids = Arc::new(found);
    }
    listed
}

async fn search(store: &Store, group: &GroupConfig) -> Result<IdSet, StoreError> {
    let (mut scan, mut ids) = (store.start_scan().await?, Vec::new());
    for _ in 0..PAGES.0 {
        let names = store.scan(&mut scan, group.spec.key.prefix(), PAGES.1).await?;
        let id = |name: Vec<u8>| match group.id_pattern.id_of(str::from_utf8(&name).ok()?)? {
            (id, Ok(())) if !name.starts_with(b"keepwarm:") => Some(id.into_owned()),
            _ => None,
        };
        ids.extend(names.into_iter().filter_map(id));
        if scan.is_finished() || ids.len() >= ENOUGH {
            break;
        }
    }
    Ok(ids.iter().take(ENOUGH).map(String::as_str).collect())
}
