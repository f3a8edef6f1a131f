//! Where a group's ids come from. A list that cannot be read keeps its last good ids.

mod discovered;
pub mod document;
mod fetched;
mod file;
mod http;
mod list;
pub mod listing;
mod nacos;
mod source;

use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::list::List;
pub use self::{list::ListReport, source::identity};
use super::{config::GroupConfig, origin::Limiters};
use crate::{
    model::{Excluded, IdSet, Millis, NEVER, Parts},
    store::Store,
};

/// All the lists of one group.
pub struct Lists {
    group: Arc<GroupConfig>,
    lists: Vec<List>,
    changes: watch::Sender<u64>,
    pokes: watch::Sender<()>,
    listed: Mutex<Union>,
    excluded: Mutex<Union>,
}

/// The last union of some lists, kept so that asking again gives the same `Arc` at no cost.
#[derive(Default)]
struct Union {
    lists: Vec<Arc<IdSet>>,
    without: Option<Arc<IdSet>>,
    whole: Arc<IdSet>,
}

impl Union {
    fn of(&mut self, mut lists: Vec<Arc<IdSet>>, without: Option<Arc<IdSet>>, parts: &Parts) -> Arc<IdSet> {
        lists.retain(|ids| !ids.is_empty());
        let without = without.filter(|ids| !ids.is_empty());
        let is_same = self.lists.iter().map(Arc::as_ptr).eq(lists.iter().map(Arc::as_ptr))
            && self.without.as_ref().map(Arc::as_ptr) == without.as_ref().map(Arc::as_ptr);
        if !is_same {
            let whole = if lists.is_empty() { Arc::default() } else { parts.expand_all(union_of(&lists)) };
            *self = Self { whole: without.iter().fold(whole, |whole, ids| whole.without(ids)), lists, without };
        }
        self.whole.clone()
    }
}

impl Lists {
    /// Does no I/O. After a reload, the lists carry on from those of `previous`.
    pub fn new(
        group: Arc<GroupConfig>,
        store: Store,
        limiters: &Limiters,
        previous: Option<&Lists>,
    ) -> Result<Self, String> {
        let changes = watch::Sender::new(0);
        let lists = group.lists.iter().map(|config| {
            List::new(&group, config, &store, limiters, &changes).map_err(|error| format!("{}: {error}", config.label))
        });
        let lists: Vec<_> = lists.collect::<Result<_, _>>()?;
        if let Some(previous) = previous {
            hand_over(&previous.lists, &lists);
        }
        Ok(Self {
            group,
            lists,
            changes,
            pokes: watch::Sender::new(()),
            listed: Mutex::default(),
            excluded: Mutex::default(),
        })
    }

    /// Reads the file lists once.
    pub async fn read_local(&self) {
        let files = self.lists.iter().filter(|list| list.is_file());
        join_all(files.map(|list| list.read(false))).await;
    }

    /// Reads every list once. A remote one that fails, and has no ids yet, gets its last good copy
    /// from Redis. Nothing is written to Redis unless `remember`.
    pub async fn read_all(&self, remember: bool) {
        join_all(self.lists.iter().map(|list| list.read(remember))).await;
    }

    /// Keeps every list current until it is dropped.
    pub async fn follow(&self) {
        join_all(self.lists.iter().map(|list| list.follow(self.pokes.subscribe()))).await;
        std::future::pending().await
    }

    /// Makes [`follow`](Self::follow) read everything again now.
    pub fn poke(&self) {
        self.pokes.send_replace(());
    }

    /// Ticks when the ids of any list change, and when a list has first been tried.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    /// The id of each key that is listed inline, or by a list that has opened by `from_clock` and not closed by
    /// `until_clock`. Those that are excluded at the later of the two are left out.
    pub fn ids_at(&self, from_clock: Millis, until_clock: Millis) -> Arc<IdSet> {
        let open = self.lists.iter().filter(|list| {
            !list.config.excludes
                && list.config.from.is_none_or(|from| from <= from_clock)
                && list.config.until.is_none_or(|until| until > until_clock)
        });
        let excluded = self.excluded_at(if from_clock < NEVER { from_clock.max(until_clock) } else { until_clock });
        let lists = open.filter_map(List::ids).chain([self.group.ids.clone()]).collect();
        self.listed.lock().of(lists, Some(excluded.ids), self.group.id_pattern.parts())
    }

    /// The id of each key that is excluded at `clock`.
    pub fn excluded_at(&self, clock: Millis) -> Excluded {
        let open = self.lists.iter().filter(|list| list.config.excludes && list.config.is_open(clock));
        let lists: Vec<_> = open.map(List::ids).collect();
        let is_incomplete = lists.iter().any(Option::is_none);
        let ids = self.excluded.lock().of(lists.into_iter().flatten().collect(), None, self.group.id_pattern.parts());
        Excluded { ids, is_incomplete }
    }

    /// The ids of the list at this place of the config, as they are listed. `None` if it has never loaded.
    pub fn ids_of(&self, place: usize) -> Option<Arc<IdSet>> {
        self.lists.get(place)?.ids()
    }

    /// The lists that have the listed id `id`, open or not.
    pub fn having(&self, id: &str) -> impl Iterator<Item = ListReport> {
        self.lists.iter().filter(|list| list.ids().is_some_and(|ids| ids.position(id).is_some())).map(List::report)
    }

    pub fn reports(&self) -> Vec<ListReport> {
        self.lists.iter().map(List::report).collect()
    }
}

/// A list keeps the state of the one that read the same source. A reload does not wait for the network, so a
/// new list that is no file takes the ids of one that has gone: a mistyped address then unlists nothing.
fn hand_over(earlier: &[List], lists: &[List]) {
    let mut gone: Vec<&List> = earlier.iter().filter(|old| !lists.iter().any(|list| list.reads_like(old))).collect();
    for list in lists {
        let same = earlier.iter().find(|old| list.reads_like(old));
        let stopgap =
            || gone.extract_if(.., |old| !list.is_file() && old.config.excludes == list.config.excludes).next();
        if let Some(old) = same.or_else(stopgap) {
            list.succeed(old);
        }
    }
}

/// Merges by halves, so that many lists cost no more than a sort.
fn union_of(lists: &[Arc<IdSet>]) -> Arc<IdSet> {
    match lists {
        [] => Arc::default(),
        [only] => only.clone(),
        _ => {
            let (first, second) = lists.split_at(lists.len() / 2);
            Arc::new(union_of(first).union(&union_of(second)))
        }
    }
}
