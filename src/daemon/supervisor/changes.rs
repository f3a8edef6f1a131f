//! Starts the tasks that follow databases, and keeps them through an edit that does not concern them.

use std::sync::Arc;

use tokio::sync::watch;

use super::tasks::{Task, Tasks};
use crate::daemon::{
    changes::{self, Delivery, Following},
    driver::{Route, Routes},
    origin::Limiters,
    web::SharedState,
};

#[derive(Default)]
pub(super) struct FollowedGroups {
    groups: Vec<(Route, Arc<Following>)>,
    tasks: Vec<Task>,
}

impl FollowedGroups {
    pub fn of(&self, group: &str) -> Option<Arc<Following>> {
        self.groups.iter().find(|(route, _)| route.group.name == group).map(|(_, following)| following.clone())
    }

    /// A stream serves several groups, so all begin again if one does. That is a gap, so no change is lost.
    pub fn update(&mut self, routes: watch::Receiver<Routes>, limiters: &Limiters, state: &SharedState, tasks: &Tasks) {
        let wanted: Vec<Route> = routes.borrow().iter().filter(|it| !it.group.changes.is_empty()).cloned().collect();
        let runs = |new: &Route| {
            self.groups.iter().any(|(old, _)| {
                let settings = |route: &Route| (Arc::as_ptr(&route.inbox), route.group.bloom.is_some());
                settings(old) == settings(new) && old.group.changes == new.group.changes
            })
        };
        if wanted.len() == self.groups.len() && wanted.iter().all(runs) {
            return;
        }
        self.tasks.clear();
        self.groups = wanted.into_iter().map(|route| (route.clone(), Following::new(&route.group))).collect();
        for (route, following) in &self.groups {
            let counters = state.metrics.changes(&route.group.name);
            let delivery = Delivery::new(following.clone(), route.clone(), routes.clone(), state.shard, counters);
            self.tasks.push(tasks.spawn(format!("the changes of group {}", route.group.name), delivery.run()));
        }
        let all: Vec<_> = self.groups.iter().map(|(_, following)| following.clone()).collect();
        let sources = changes::read(&all, limiters, &state.store);
        self.tasks.extend(sources.into_iter().map(|source| tasks.spawn("a database's changes", source)));
    }
}
