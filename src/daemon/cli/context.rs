//! What the one-off commands start from: a checked config, its groups and their ids.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures_util::{StreamExt as _, TryStreamExt as _, future::join_all, stream};

use super::{exit::Usage, text};
use crate::{
    daemon::{
        config::{Config, ConfigError, parse_instant},
        dry_run::{Horizon, Inventory},
        metrics::Metrics,
        origin::{Budget, Limiters},
        overlap::{self, Overlap},
        supervisor::{Prepared, prepare},
    },
    model::{IdSet, Millis},
    refresh::require_proof,
    store::{Store, StoreError},
};

/// How many groups a command works on at a time.
pub const GROUPS_AT_ONCE: usize = 4;

pub struct Context {
    pub path: PathBuf,
    pub config: Config,
    pub store: Store,
    pub metrics: Metrics,
    /// Those that the command is about.
    pub groups: Vec<Prepared>,
    /// For each of them, the groups that may list some of the same keys.
    rivals: Vec<Vec<Prepared>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    Write,
}

/// Narrows `config` to the group that is named, if one is.
pub fn select(config: &mut Config, name: Option<&str>) -> Result<(), Usage> {
    let Some(name) = name else { return Ok(()) };
    let known: Vec<String> = config.groups.iter().take(20).map(|group| group.name.clone()).collect();
    let unknown =
        Usage(format!("there is no group {name:?}; the config has {}", text::some_of(&known, config.groups.len())));
    config.groups.retain(|group| group.name == name);
    if config.groups.is_empty() { Err(unknown) } else { Ok(()) }
}

impl Context {
    /// Reads the config and its list files, and uses no network.
    pub async fn open(path: &Path, group: Option<&str>, access: Access) -> anyhow::Result<Self> {
        let mut config = Config::load(path)?;
        config.warnings.iter().for_each(text::warning);
        let all = config.groups.clone();
        select(&mut config, group)?;
        let selected = config.groups.len();
        let rivals = all.iter().zip(overlap::rivals(&all)).filter(|(it, _)| group.is_none_or(|name| it.name == name));
        let rivals: Vec<Vec<usize>> = rivals.map(|(_, rivals)| rivals).collect();
        if group.is_some() {
            config.groups.extend(rivals.iter().flatten().map(|&place| all[place].clone()));
        }
        let (store, metrics) = (Store::new(&config.redis)?, Metrics::new()?);
        store.report_touches_at_once();
        if access == Access::Write {
            require_proof(&store, config.groups.iter().map(|group| &*group.spec));
        }
        let budget = if access == Access::Write { Budget::Shared(store.clone()) } else { Budget::Alone };
        let refuse = |problem: String| ConfigError(format!("{}: {problem}", path.display()));
        let limiters = Limiters::default().updated(&config, &store, &budget, &metrics).map_err(refuse)?;
        let mut groups = prepare(&config, &store, &limiters, |_| None).await.map_err(refuse)?;
        let by_name: BTreeMap<_, _> = groups.iter().map(|group| (&group.config.name, group)).collect();
        let prepared = |place: &usize| by_name.get(&all[*place].name).map(|&group| group.clone());
        let rivals = rivals.iter().map(|places| places.iter().filter_map(prepared).collect()).collect();
        groups.truncate(selected);
        Ok(Self { path: path.to_owned(), config, store, metrics, groups, rivals })
    }

    /// The time that was given to `--at`.
    pub fn instant(&self, at: Option<&str>) -> Result<Option<Millis>, Usage> {
        let at = at.map(|at| parse_instant(at, self.config.timezone));
        at.transpose().map_err(|problem| Usage(format!("--at {problem}")))
    }

    /// Reads every list, and gives each group's ids now or at the time `at`.
    pub async fn listed(&self, at: Option<Millis>, access: Access) -> Result<Vec<Arc<IdSet>>, StoreError> {
        self.store.connect().await?;
        let all = self.groups.iter().chain(self.rivals.iter().flatten());
        let distinct: BTreeMap<_, _> = all.map(|group| (&group.config.name, &group.lists)).collect();
        join_all(distinct.into_values().map(|lists| lists.read_all(access == Access::Write))).await;
        let at = at.unwrap_or_else(|| self.store.now());
        Ok(self.own_ids(at, at))
    }

    /// Each group's ids, as [`Lists::ids_at`](crate::daemon::lists::Lists::ids_at) gives them, without those
    /// that another group owns.
    pub fn own_ids(&self, from_clock: Millis, until_clock: Millis) -> Vec<Arc<IdSet>> {
        self.split_overlaps(from_clock, until_clock).map(|(ids, _)| ids).collect()
    }

    /// A line for each group that lists keys of another.
    pub fn overlaps(&self, from_clock: Millis, until_clock: Millis) -> Vec<String> {
        let overlaps = self.groups.iter().zip(self.split_overlaps(from_clock, until_clock));
        overlaps.filter_map(|(group, (_, overlap))| Some(format!("{}: {}", group.config.name, overlap?))).collect()
    }

    /// Each group's own ids, and what it leaves to another.
    pub fn split_overlaps(
        &self,
        from_clock: Millis,
        until_clock: Millis,
    ) -> impl Iterator<Item = (Arc<IdSet>, Option<Overlap>)> {
        let listed = move |group: &Prepared| group.lists.ids_at(from_clock, until_clock);
        self.groups.iter().zip(&self.rivals).map(move |(group, rivals)| {
            overlap::own_ids(&group.config, listed(group), rivals.iter().map(|rival| (&*rival.config, listed(rival))))
        })
    }

    /// What Redis holds for the `listed` ids of each group. `horizons` has one for each group, or none.
    pub async fn inventories(&self, listed: &[Arc<IdSet>], horizons: &[Horizon]) -> Result<Vec<Inventory>, StoreError> {
        let each = self.groups.iter().zip(listed).enumerate();
        let each =
            each.map(|(place, (group, ids))| Inventory::take(&self.store, &group.config, ids, horizons.get(place)));
        stream::iter(each).buffered(GROUPS_AT_ONCE).try_collect().await
    }
}

/// What is wrong with a group's lists, a line each.
#[derive(Default)]
pub struct ListProblems {
    pub unreadable: Vec<String>,
    pub bad_ids: Vec<String>,
}

impl ListProblems {
    pub fn of(group: &Prepared) -> Self {
        let mut problems = Self::default();
        for list in group.lists.reports() {
            let name = format!("{}: list {}", group.config.name, list.label);
            let fallback = if list.loaded { " (its last good copy is used)" } else { "" };
            problems.unreadable.extend(list.error.map(|error| format!("{name}: {error}{fallback}")));
            problems.bad_ids.extend(list.bad_id_samples.iter().map(|sample| format!("{name}: {sample}")));
            if let more @ 1.. = list.bad_ids.saturating_sub(list.bad_id_samples.len()) {
                problems.bad_ids.push(format!("{name}: and {}", text::count(more, "more bad id")));
            }
        }
        problems
    }

    pub fn all(self) -> Vec<String> {
        [self.unreadable, self.bad_ids].concat()
    }
}
