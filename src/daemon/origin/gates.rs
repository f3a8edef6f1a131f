//! The gates of all of a config's origins.

use std::{collections::BTreeMap, sync::Arc};

use super::{Budget, Gate, GroupLoader};
use crate::daemon::{
    config::{Config, GroupConfig},
    metrics::Metrics,
};

#[derive(Clone, Default)]
pub struct Gates {
    /// Each with whether several groups use it.
    gates: BTreeMap<String, (Arc<Gate>, bool)>,
}

impl Gates {
    /// The gates for `config`. Those of origins that have not changed are kept, with their connections.
    pub fn updated(&self, config: &Config, budget: &Budget, metrics: &Metrics) -> Result<Self, String> {
        let mut gates = BTreeMap::new();
        for (name, origin) in &config.origins {
            let gate = match self.get(name).filter(|gate| gate.config == *origin) {
                Some(gate) => gate.clone(),
                None => Arc::new(
                    Gate::new(origin, budget.clone(), metrics).map_err(|error| format!("origins.{name}: {error}"))?,
                ),
            };
            let users = config
                .groups
                .iter()
                .filter_map(|group| group.source.as_ref())
                .filter(|source| source.origin.name == *name);
            gates.insert(name.clone(), (gate, users.count() > 1));
        }
        Ok(Self { gates })
    }

    pub fn get(&self, origin: &str) -> Option<&Arc<Gate>> {
        self.gates.get(origin).map(|(gate, _)| gate)
    }

    /// Whether other groups use the origin of `group` too.
    pub fn is_shared(&self, group: &GroupConfig) -> bool {
        group.source.as_ref().and_then(|source| self.gates.get(&source.origin.name)).is_some_and(|(_, shared)| *shared)
    }

    /// `None` for a group that loads nothing.
    pub fn loader(&self, group: &GroupConfig) -> Result<Option<Arc<GroupLoader>>, String> {
        let Some((source, gate)) =
            group.source.as_ref().and_then(|source| Some((source, self.get(&source.origin.name)?)))
        else {
            return Ok(None);
        };
        let loader = GroupLoader::new(gate.clone(), source, &group.spec.timing, self.is_shared(group));
        loader.map(|loader| Some(Arc::new(loader))).map_err(|error| format!("groups.{}: {error}", group.name))
    }
}
