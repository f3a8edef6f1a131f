//! The limiters of all of a config's origins, and their capture ports.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use super::{Budget, GroupLoader, Limiter, Sharing};
use crate::daemon::{
    capture::Port,
    config::{Config, GroupConfig},
    metrics::Metrics,
};
use crate::{
    model::{Millis, duration},
    store::Store,
};

#[derive(Clone, Default)]
pub struct Limiters {
    /// Each with the shortest `refresh_ahead` of its groups, if it has several.
    limiters: BTreeMap<String, (Arc<Limiter>, Option<Millis>)>,
    ports: BTreeMap<SocketAddr, Arc<Port>>,
}

impl Limiters {
    /// The limiters for `config`. Those of origins that have not changed are kept, with their connections.
    pub fn updated(&self, config: &Config, store: &Store, budget: &Budget, metrics: &Metrics) -> Result<Self, String> {
        let mut limiters = BTreeMap::new();
        for (name, origin) in &config.origins {
            let limiter = match self.get(name).filter(|limiter| limiter.config == *origin) {
                Some(limiter) => limiter.clone(),
                None => Arc::new(
                    Limiter::new(origin, budget.clone(), metrics)
                        .map_err(|error| format!("origins.{name}: {error}"))?,
                ),
            };
            let users =
                config.groups.iter().filter(|group| group.source.as_ref().is_some_and(|it| it.origin.name == *name));
            let shortest = users.clone().map(|group| group.spec.timing.refresh_ahead).min();
            limiters.insert(name.clone(), (limiter, shortest.filter(|_| users.count() > 1)));
        }
        let port =
            |address| self.ports.get(&address).cloned().unwrap_or_else(|| Port::new(address, store.clone()).into());
        let ports = config.origins.values().filter_map(|origin| origin.capture).map(|address| (address, port(address)));
        Ok(Self { limiters, ports: ports.collect() })
    }

    pub fn ports(&self) -> impl Iterator<Item = &Arc<Port>> {
        self.ports.values()
    }

    pub fn get(&self, origin: &str) -> Option<&Arc<Limiter>> {
        self.limiters.get(origin).map(|(limiter, _)| limiter)
    }

    /// `None` unless other groups use the origin of `group` too.
    pub fn sharing(&self, group: &GroupConfig) -> Option<Sharing> {
        let shortest = self.limiters.get(&group.source.as_ref()?.origin.name)?.1?;
        Some(Sharing {
            patience: duration(shortest / 4),
            is_least_patient: group.spec.timing.refresh_ahead == shortest,
        })
    }

    /// `None` for a group that loads nothing.
    pub fn loader(&self, group: &GroupConfig) -> Result<Option<Arc<GroupLoader>>, String> {
        let Some((source, limiter)) =
            group.source.as_ref().and_then(|source| Some((source, self.get(&source.origin.name)?)))
        else {
            return Ok(None);
        };
        let port = source.origin.capture.and_then(|address| self.ports.get(&address)).cloned();
        let loader = GroupLoader::new(limiter.clone(), group, source, self.sharing(group), port);
        loader.map(|loader| Some(Arc::new(loader))).map_err(|error| format!("groups.{}: {error}", group.name))
    }
}
