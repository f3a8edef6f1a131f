//! One list: its last good ids, its health, and its copy in Redis.

use std::{sync::Arc, time::Duration};

use axum::body::Bytes;
use futures_util::future::join;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};
use tracing::{debug, info, warn};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    document::{self, Selection},
    fetched::{Content, Fetched, blocking},
    listing::{Collector, Listing},
    source::{ListFetcher, identity},
};
use crate::{
    daemon::{
        config::{GroupConfig, ListConfig},
        origin::Limiters,
    },
    model::{IdSet, Millis},
    store::{ListCopy, Store},
};

/// How often the copy is renewed, and put back if Redis has lost it.
const RENEW_COPY: Duration = Duration::from_secs(10);

/// How one list is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListReport {
    pub label: String,
    /// How many ids it has, whether or not its window is open.
    pub size: usize,
    pub from: Option<Millis>,
    pub until: Option<Millis>,
    /// It is under `exclude`.
    pub excludes: bool,
    /// The last fetch worked.
    pub ok: bool,
    /// It has a good copy, perhaps an old one.
    pub loaded: bool,
    pub last_success: Option<Millis>,
    /// Why the last fetch failed, in words that follow the label and a colon. `None` if it has not been tried.
    pub error: Option<String>,
    pub bad_ids: usize,
    /// The first few, each with its row and the fix.
    pub bad_id_samples: Vec<String>,
}

pub struct List {
    pub config: ListConfig,
    group: Arc<GroupConfig>,
    source: ListFetcher,
    /// The same for two lists that read the same ids, on any replica.
    identity: u128,
    store: Store,
    state: Mutex<State>,
    changes: watch::Sender<u64>,
    copy_is_due: Notify,
}

#[derive(Clone, Default)]
struct State {
    /// In force. `None` until there has been a good reading.
    listing: Option<Listing>,
    /// The ids are those of the list that an edit replaced with this one.
    is_stopgap: bool,
    /// The digest of the last document and what came of it, so that each is parsed once.
    parsed: Option<(u128, Result<Listing, String>)>,
    /// The error of the last fetch, if there was a fetch.
    outcome: Option<Result<(), String>>,
    last_success: Option<Millis>,
    /// Of the ids in force, once they have been saved.
    copy: Option<ListCopy>,
}

impl List {
    pub fn new(
        group: &Arc<GroupConfig>,
        config: &ListConfig,
        store: &Store,
        limiters: &Limiters,
        changes: &watch::Sender<u64>,
    ) -> Result<Self, String> {
        let identity = identity(&group.name, config);
        Ok(Self {
            config: config.clone(),
            group: group.clone(),
            source: ListFetcher::new(config, identity, store, limiters)?,
            identity,
            store: store.clone(),
            state: Mutex::default(),
            changes: changes.clone(),
            copy_is_due: Notify::new(),
        })
    }

    pub fn is_file(&self) -> bool {
        matches!(self.source, ListFetcher::File(_))
    }

    pub fn reads_like(&self, other: &Self) -> bool {
        self.identity == other.identity && self.config.excludes == other.config.excludes
    }

    /// Starts from what `earlier` has. If that read another source, only its ids carry over, as a stopgap.
    pub fn succeed(&self, earlier: &Self) {
        let mut state = earlier.state.lock().clone();
        if !self.reads_like(earlier) {
            let listing = state.listing.map(|listing| Listing { ids: listing.ids, ..Listing::default() });
            state = State { listing, is_stopgap: true, ..State::default() };
        }
        let pattern = &self.group.id_pattern;
        if *pattern != earlier.group.id_pattern {
            (state.parsed, state.copy) = (None, None);
            if let Some(listing) = &mut state.listing {
                listing.ids = Arc::new(listing.ids.iter().filter(|id| pattern.check(id).is_ok()).collect());
            }
        }
        *self.state.lock() = state;
    }

    /// The ids in force, unless they are a stopgap.
    fn own_ids(&self) -> Option<Arc<IdSet>> {
        let is_stopgap = self.state.lock().is_stopgap;
        self.ids().filter(|_| !is_stopgap)
    }

    pub fn ids(&self) -> Option<Arc<IdSet>> {
        self.state.lock().listing.as_ref().map(|listing| listing.ids.clone())
    }

    pub fn report(&self) -> ListReport {
        let state = self.state.lock();
        let listing = state.listing.clone().unwrap_or_default();
        ListReport {
            label: self.config.label.clone(),
            size: listing.ids.len(),
            from: self.config.from,
            until: self.config.until,
            excludes: self.config.excludes,
            ok: state.outcome == Some(Ok(())),
            loaded: state.listing.is_some(),
            last_success: state.last_success,
            error: state.outcome.clone().and_then(Result::err),
            bad_ids: listing.bad_ids,
            bad_id_samples: listing.bad_id_samples,
        }
    }

    pub async fn read(&self, remember: bool) {
        self.refresh(true).await;
        if remember {
            self.keep_copy().await;
        }
    }

    pub async fn follow(&self, mut pokes: watch::Receiver<()>) {
        let read = async {
            let (mut afresh, mut logged) = (true, None);
            loop {
                self.refresh(afresh).await;
                let now = (self.ids(), self.report());
                self.log(logged.as_ref(), &now);
                logged = Some(now);
                afresh = tokio::select! {
                    () = self.source.wait(self.config.every) => false,
                    Ok(()) = pokes.changed() => true,
                };
            }
        };
        // Apart from the reading, so that a slow Redis does not hold up a list, nor a slow list its copy.
        let copy = async {
            while self.source.is_remote() {
                self.keep_copy().await;
                let _ = tokio::time::timeout(RENEW_COPY, self.copy_is_due.notified()).await;
            }
        };
        join(read, copy).await;
    }

    async fn refresh(&self, afresh: bool) {
        let outcome = match self.source.fetch(afresh, &self.group.id_pattern).await {
            Ok(Some(fetched)) => self.accept(fetched).await,
            Ok(None) => self.state.lock().outcome.clone().unwrap_or(Ok(())),
            Err(error) => Err(error),
        };
        if outcome.is_err() && self.source.is_remote() && self.own_ids().is_none() {
            self.restore_copy().await;
        }
        let mut state = self.state.lock();
        if outcome.is_ok() {
            state.last_success = Some(self.store.now());
        }
        let is_first = state.outcome.replace(outcome).is_none();
        drop(state);
        if is_first {
            self.changes.send_modify(|count| *count += 1);
        }
    }

    async fn accept(&self, fetched: Fetched) -> Result<(), String> {
        let mut kept = self.ids();
        let mut listing = match fetched.content {
            Content::Ids(listing) => listing,
            Content::Document(bytes) => self.parse(bytes).await?,
            Content::Versions(whole, next) => {
                kept = self.parse(whole).await.map(|whole| whole.ids).ok().or(kept);
                self.parse(next).await?
            }
        };
        if let Some(old) = kept.filter(|old| !fetched.settled && *old != listing.ids) {
            let new = listing.ids;
            listing.ids = blocking(move || {
                let drops_some = old.positions_in(&new).any(|position| position.is_none());
                Ok(if drops_some { Arc::new(old.union(&new)) } else { new })
            })
            .await?;
        }
        self.put_in_force(listing);
        self.state.lock().outcome = Some(Ok(()));
        Ok(())
    }

    async fn parse(&self, bytes: Bytes) -> Result<Listing, String> {
        let known = self.state.lock().parsed.clone();
        let (group, columns, sheet) = (self.group.clone(), self.config.columns.clone(), self.config.sheet.clone());
        let (digest, result) = blocking(move || {
            let digest = xxh3_128(&bytes);
            let (columns, sheet) = (&columns[..], sheet.as_deref());
            let selection = Selection { group: &group.name, columns, sheet, pattern: &group.id_pattern };
            Ok(known
                .filter(|(known, _)| *known == digest)
                .unwrap_or_else(|| (digest, document::parse(&bytes, selection))))
        })
        .await?;
        // Equal ids share one allocation, so a document that was only saved again costs no memory.
        let result = result.map(|listing| match self.ids() {
            Some(ids) if ids == listing.ids => Listing { ids, ..listing },
            _ => listing,
        });
        self.state.lock().parsed = Some((digest, result.clone()));
        result
    }

    fn put_in_force(&self, mut listing: Listing) {
        let mut state = self.state.lock();
        let was_stopgap = std::mem::take(&mut state.is_stopgap);
        match &state.listing {
            Some(old) if old.ids == listing.ids && !was_stopgap => {
                listing.ids = old.ids.clone();
                state.listing = Some(listing);
            }
            _ => {
                (state.listing, state.copy) = (Some(listing), None);
                drop(state);
                self.changes.send_modify(|count| *count += 1);
                self.copy_is_due.notify_one();
            }
        }
    }

    async fn restore_copy(&self) {
        let mut ids = Collector::new(&self.group.id_pattern);
        let restored = self.store.read_list_copy(self.identity).await.map_err(|e| e.to_string()).and_then(|copy| {
            let copy = copy.ok_or("there is none")?;
            copy.iter().try_for_each(|id| ids.add(id, || "the copy in Redis".into()))?;
            ids.finish()
        });
        match restored {
            Ok(listing) if self.own_ids().is_none() => self.put_in_force(listing),
            Ok(_) => {}
            Err(error) => debug!(group = self.group.name, list = self.config.label, error, "no copy of the list"),
        }
    }

    async fn keep_copy(&self) {
        if !self.source.is_remote() || self.own_ids().is_none() {
            return;
        }
        let (ids, copy, is_current) = {
            let mut state = self.state.lock();
            let Some(ids) = state.listing.as_ref().map(|listing| listing.ids.clone()) else { return };
            let copy = *state.copy.get_or_insert_with(|| ListCopy::of(self.identity, &ids));
            (ids, copy, state.outcome == Some(Ok(())))
        };
        if let Err(error) = self.store.keep_list_copy(copy, &ids, is_current).await {
            // The loss of Redis is reported elsewhere, and this is tried again.
            debug!(group = self.group.name, list = self.config.label, %error, "cannot save a copy of the list");
        }
    }

    /// Logs what is news since `before`.
    fn log(&self, before: Option<&(Option<Arc<IdSet>>, ListReport)>, (ids, now): &(Option<Arc<IdSet>>, ListReport)) {
        let (group, list) = (&self.group.name, &self.config.label);
        let (ids_before, before) = (before.and_then(|(ids, _)| ids.as_ref()), before.map(|(_, report)| report));
        let error_before = before.and_then(|before| before.error.as_ref());
        match &now.error {
            error if error.as_ref() == error_before => {}
            Some(error) if now.loaded => {
                warn!(group, list, error, ids = now.size, "list failed; its last good ids stay")
            }
            Some(error) => warn!(group, list, error, "list failed, and has no ids yet"),
            None => info!(group, list, "list works again"),
        }
        match (ids_before, ids) {
            (None, Some(ids)) => info!(group, list, ids = ids.len(), "list loaded"),
            // It changes all the time.
            _ if matches!(self.source, ListFetcher::Discover(_)) => {}
            (Some(old), Some(ids)) if !Arc::ptr_eq(old, ids) => {
                let added = ids.positions_in(old).filter(Option::is_none).count();
                info!(group, list, ids = ids.len(), added, removed = old.len() + added - ids.len(), "list changed");
            }
            _ => {}
        }
        if now.bad_ids > 0 && before.is_none_or(|before| before.bad_id_samples != now.bad_id_samples) {
            warn!(
                group,
                list,
                count = now.bad_ids,
                first = now.bad_id_samples.first(),
                "list has bad ids, which are skipped"
            );
        }
    }
}
