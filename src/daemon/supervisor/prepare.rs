//! Making all that a config needs, before any of it is put in force.

use std::sync::Arc;

use futures_util::future::join_all;

use crate::{
    daemon::{
        config::{Config, GroupConfig, ListSource},
        lists::Lists,
        origin::{GroupLoader, Limiters},
        web::GroupView,
    },
    model::Millis,
    store::Store,
};

/// A group of a config that has passed every check.
#[derive(Clone)]
pub struct Prepared {
    pub config: Arc<GroupConfig>,
    pub loader: Option<Arc<GroupLoader>>,
    pub lists: Arc<Lists>,
}

/// Makes all that `config` needs, and reads its list files. It changes nothing.
pub async fn prepare<'a>(
    config: &Config,
    store: &Store,
    limiters: &Limiters,
    before: impl Fn(&str) -> Option<&'a GroupView>,
) -> Result<Vec<Prepared>, String> {
    let mut groups = Vec::new();
    for group in &config.groups {
        let lists = match before(&group.name) {
            Some(before) if before.config == *group => before.lists.clone(),
            before => {
                Arc::new(Lists::new(group.clone(), store.clone(), limiters, before.map(|before| &*before.lists))?)
            }
        };
        groups.push(Prepared { config: group.clone(), loader: limiters.loader(group)?, lists });
    }
    join_all(groups.iter().map(|group| group.lists.read_local()).collect::<Vec<_>>()).await;
    // The file of a sale that is over may well have been tidied away.
    let is_over = |until: Option<Millis>| until.is_some_and(|until| until <= store.now());
    for group in &groups {
        let mut lists = group.config.lists.iter().zip(group.lists.reports());
        if let Some((_, report)) = lists
            .find(|(list, report)| matches!(list.source, ListSource::File(_)) && !report.loaded && !is_over(list.until))
        {
            return Err(format!(
                "groups.{}: list {}: {}",
                group.config.name,
                report.label,
                report.error.unwrap_or_default()
            ));
        }
    }
    Ok(groups)
}
