//! The limiters of all of a config's origins.

use std::{collections::BTreeMap, sync::Arc};

use super::{Budget, GroupLoader, Limiter};
use crate::daemon::{
    config::{Config, GroupConfig},
    metrics::Metrics,
};

#[derive(Clone, Default)]
pub struct Limiters {
    /// Each with whether several groups use it.
    limiters: BTreeMap<String, (Arc<Limiter>, bool)>,
}

impl Limiters {
    /// The limiters for `config`. Those of origins that have not changed are kept, with their connections.
    pub fn updated(&self, config: &Config, budget: &Budget, metrics: &Metrics) -> Result<Self, String> {
        let mut limiters = BTreeMap::new();
        for (name, origin) in &config.origins {
            let limiter = match self.get(name).filter(|limiter| limiter.config == *origin) {
                Some(limiter) => limiter.clone(),
                None => Arc::new(
                    Limiter::new(origin, budget.clone(), metrics)
                        .map_err(|error| format!("origins.{name}: {error}"))?,
                ),
            };
            let users = config
                .groups
                .iter()
                .filter_map(|group| group.source.as_ref())
                .filter(|source| source.origin.name == *name);
            limiters.insert(name.clone(), (limiter, users.count() > 1));
        }
        Ok(Self { limiters })
    }

    pub fn get(&self, origin: &str) -> Option<&Arc<Limiter>> {
        self.limiters.get(origin).map(|(limiter, _)| limiter)
    }

    /// Whether other groups use the origin of `group` too.
    pub fn is_shared(&self, group: &GroupConfig) -> bool {
        group
            .source
            .as_ref()
            .and_then(|source| self.limiters.get(&source.origin.name))
            .is_some_and(|(_, shared)| *shared)
    }

    /// `None` for a group that loads nothing.
    pub fn loader(&self, group: &GroupConfig) -> Result<Option<Arc<GroupLoader>>, String> {
        let Some((source, limiter)) =
            group.source.as_ref().and_then(|source| Some((source, self.get(&source.origin.name)?)))
        else {
            return Ok(None);
        };
        let loader = GroupLoader::new(limiter.clone(), source, &group.spec.timing, self.is_shared(group));
        loader.map(|loader| Some(Arc::new(loader))).map_err(|error| format!("groups.{}: {error}", group.name))
    }
}
