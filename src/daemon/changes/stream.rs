//! Follows a database's replication log. It keeps no position: each connection starts from now.
//!
//! A commit can be in the log before queries see it, as while it waits for a synchronous standby. So it is held
//! back until a second connection shows it to be visible.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    hash::Hash,
    time::Duration,
};

use tokio::time::{Instant, sleep, sleep_until, timeout};
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    error::{FollowError, Missing},
    following::Watch,
    hints::{Hints, MOST_IDS},
};
use crate::{
    daemon::config::{ChangesConfig, OriginConfig, TableName},
    model::{Millis, duration},
    policy::backoff,
};

/// The least time between two questions about which commits are visible.
const RELEASE_SPACING: Duration = Duration::from_millis(10);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const REVIEW_EVERY: Duration = Duration::from_secs(5);
const REVIEW_SPACING: Duration = Duration::from_millis(200);
/// Servers send a sign of life well within this.
const SILENCE: Duration = Duration::from_secs(30);
/// A stream that has lasted this long is reconnected at once.
const STEADY: Duration = Duration::from_secs(10);
/// A database gets this long to answer even if loads get less.
const LEAST_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_PROBES: usize = 3600;

pub(super) struct Table {
    pub name: TableName,
    pub entry: ChangesConfig,
}

/// What the catalog says.
pub(super) struct Review<Layout> {
    /// Any of these stops the whole stream.
    pub missing: Vec<Missing>,
    pub tables: Vec<TableReview<Layout>>,
}

#[derive(Debug, Hash)]
pub(super) struct TableReview<Layout> {
    /// `None` if its ids cannot be found at all.
    pub layout: Option<Layout>,
    pub missing: Vec<Missing>,
}

impl<Layout> From<Missing> for TableReview<Layout> {
    fn from(missing: Missing) -> Self {
        Self { layout: None, missing: vec![missing] }
    }
}

/// What a transaction has done to each table, by its place among those that are followed.
pub(super) type Touched = BTreeMap<usize, Hints>;

pub(super) struct Commit<Id> {
    /// The same on every replica.
    pub name: u64,
    pub position: u64,
    pub id: Id,
    pub touched: Touched,
}

/// What has been decoded.
pub(super) struct Decoded<Id> {
    /// Those that have not been handed in yet.
    pub commits: Vec<Commit<Id>>,
    /// All commits up to here have been read.
    pub position: u64,
    pub schema_may_differ: bool,
}

/// One kind of database, with an ordinary connection to it.
pub(super) trait Log: Sized {
    type Server;
    /// Where a table's ids are, and whatever else calls for a reload if it changes.
    type Layout: Hash;
    /// What tells whether a transaction is visible.
    type Id;
    type Reader;

    async fn connect(server: &Self::Server) -> Result<Self, FollowError>;

    async fn review(&mut self, origin: &OriginConfig, tables: &[Table]) -> Result<Review<Self::Layout>, FollowError>;

    /// Shows whether a stream would be allowed, and leaves nothing behind.
    async fn try_access(&mut self, server: &Self::Server) -> Result<(), FollowError>;

    /// Starts a stream at the end of the log, and returns it with that position. It may wait for open transactions
    /// for as long as `patience`.
    async fn open(
        &mut self,
        server: &Self::Server,
        origin: &OriginConfig,
        patience: Duration,
    ) -> Result<(Self::Reader, u64), FollowError>;

    /// How long the commits from before a stream's start may take to become visible.
    fn settling_time(&self) -> Duration;

    /// Waits for more of the stream. Nothing is lost if it is cancelled.
    async fn read(
        reader: &mut Self::Reader,
        tables: &[TableReview<Self::Layout>],
        decoded: &mut Decoded<Self::Id>,
    ) -> Result<(), FollowError>;

    /// Tells the server that the log up to `position` is not needed, and asks where it ends now.
    async fn probe(&mut self, reader: &mut Self::Reader, position: u64) -> Result<Option<u64>, FollowError>;

    /// A test of whether queries see a transaction from now on.
    async fn visibility(&mut self) -> Result<impl Fn(&Self::Id) -> bool, FollowError>;
}

/// `work`, within the origin's timeout and `more`.
async fn in_time<T>(
    origin: &OriginConfig,
    more: Duration,
    work: impl Future<Output = Result<T, FollowError>>,
) -> Result<T, FollowError> {
    timeout(origin.timeout.max(LEAST_TIMEOUT) + more, work).await.unwrap_or_else(|_| Err(FollowError::timed_out()))
}

/// What is wrong, each with the place of its table if it is about one.
pub(super) async fn check<L: Log>(server: &L::Server, tables: &[Table]) -> Vec<(Option<usize>, FollowError)> {
    let (origin, mut problems) = (&*tables[0].entry.origin, Vec::new());
    let checked = in_time(origin, LEAST_TIMEOUT, async {
        let mut log = L::connect(server).await?;
        let review = log.review(origin, tables).await?;
        let is_lacking = !review.missing.is_empty();
        problems.push((None, FollowError::Missing(review.missing)));
        problems
            .extend(review.tables.into_iter().enumerate().map(|(at, it)| (Some(at), FollowError::Missing(it.missing))));
        // Any other error may only follow from what is missing.
        log.try_access(server).await.or_else(|error| match error {
            FollowError::Missing(_) => Err(error),
            _ if is_lacking => Ok(()),
            _ => Err(error),
        })
    });
    let error = checked.await.err();
    problems.extend(error.map(|error| (None, error)));
    problems
}

/// Never returns. There is a watch for each of `tables`.
pub(super) async fn follow<L: Log>(server: &L::Server, tables: &[Table], watches: &[Watch]) {
    let (mut failures, mut patience) = (0, Duration::from_secs(5));
    loop {
        let began = Instant::now();
        let Err(error) = run::<L>(server, tables, watches, patience).await;
        // A longer wait gets past transactions that always overlap.
        patience = if error == FollowError::OpenTransactions { patience * 2 } else { patience / 2 };
        patience = patience.clamp(Duration::from_secs(5), Duration::from_secs(600));
        for watch in watches {
            watch.end();
            watch.set_problem(Some(error.clone()));
        }
        failures = if began.elapsed() >= STEADY { 1 } else { failures + 1 };
        sleep(duration(backoff(failures, 200, 5000, fastrand::f64()))).await;
    }
}

async fn run<L: Log>(
    server: &L::Server,
    tables: &[Table],
    watches: &[Watch],
    patience: Duration,
) -> Result<Infallible, FollowError> {
    let origin = &*tables[0].entry.origin;
    let mut log = in_time(origin, Duration::ZERO, L::connect(server)).await?;
    let mut reviews = review(&mut log, tables).await?;
    let (mut reader, position) = in_time(origin, patience, log.open(server, origin, patience)).await?;
    let mut decoded = Decoded { commits: Vec::new(), position, schema_may_differ: false };
    let (mut progress, mut layouts) = (Progress::default(), vec![None; tables.len()]);

    let start = Instant::now();
    let (mut heard_at, mut release_at, mut probe_at) = (start, start, start);
    let (mut review_at, mut may_review_at) = (start + log.settling_time(), start + log.settling_time());
    loop {
        let wake_at = probe_at.min(review_at).min(if decoded.commits.is_empty() { probe_at } else { release_at });
        tokio::select! {
            biased;
            read = L::read(&mut reader, &reviews, &mut decoded) => heard_at = read.map(|()| Instant::now())?,
            () = sleep_until(wake_at) => if heard_at.elapsed() > SILENCE {
                return Err(FollowError::timed_out());
            },
        }
        let now = Instant::now();
        if now >= release_at && !decoded.commits.is_empty() {
            let is_visible = in_time(origin, Duration::ZERO, log.visibility()).await?;
            release(&mut decoded.commits, is_visible, watches);
            release_at = now + RELEASE_SPACING;
        }
        if std::mem::take(&mut decoded.schema_may_differ) {
            review_at = review_at.min(may_review_at);
        }
        if now >= review_at {
            reviews = review(&mut log, tables).await?;
            apply(&reviews, &mut layouts, watches);
            (review_at, may_review_at) = (now + REVIEW_EVERY, now + REVIEW_SPACING);
        }
        if now >= probe_at {
            let asked_at = watches[0].now();
            let end = in_time(origin, Duration::ZERO, log.probe(&mut reader, decoded.position)).await?;
            progress.add(end, asked_at);
            probe_at = now + PROBE_EVERY;
        }
        let handed_in = decoded.commits.first().map_or(decoded.position, |held| held.position.saturating_sub(1));
        progress.report(handed_in, watches);
    }
}

async fn review<L: Log>(log: &mut L, tables: &[Table]) -> Result<Vec<TableReview<L::Layout>>, FollowError> {
    let origin = &*tables[0].entry.origin;
    let review = in_time(origin, Duration::ZERO, log.review(origin, tables)).await?;
    if review.missing.is_empty() { Ok(review.tables) } else { Err(FollowError::Missing(review.missing)) }
}

/// A table whose layout has changed may have been read wrongly for a moment, so it begins again.
fn apply<Layout: Hash>(reviews: &[TableReview<Layout>], layouts: &mut [Option<u64>], watches: &[Watch]) {
    for ((review, known), watch) in reviews.iter().zip(layouts).zip(watches) {
        let mut hasher = Xxh3Default::new();
        review.hash(&mut hasher);
        let layout = review.layout.as_ref().map(|_| hasher.digest());
        match layout {
            Some(layout) if *known != Some(layout) => watch.begin(layout),
            Some(_) => {}
            None => watch.end(),
        }
        *known = layout;
        watch.set_problem((!review.missing.is_empty()).then(|| FollowError::Missing(review.missing.clone())));
    }
}

fn release<Id>(commits: &mut Vec<Commit<Id>>, is_visible: impl Fn(&Id) -> bool, watches: &[Watch]) {
    for commit in commits.extract_if(.., |commit| is_visible(&commit.id)) {
        for (table, hints) in commit.touched.into_iter().filter(|(_, hints)| !hints.is_empty()) {
            watches[table].hand_in(commit.name, hints);
        }
    }
    let mut held = 0;
    for hints in commits.iter_mut().flat_map(|commit| commit.touched.values_mut()) {
        held += hints.ids.len();
        if held > 2 * MOST_IDS {
            *hints = Hints::everything();
        }
    }
}

/// How far the stream is behind the database.
#[derive(Default)]
struct Progress {
    /// Where the log ended at some instants that the stream has not reached yet.
    ends: VecDeque<(u64, Millis)>,
    read_through: Millis,
    is_reported: bool,
}

impl Progress {
    fn add(&mut self, end: Option<u64>, at: Millis) {
        if let Some(end) = end.filter(|_| self.ends.len() < MOST_PROBES) {
            self.ends.push_back((end, at));
            self.is_reported = false;
        }
    }

    fn report(&mut self, position: u64, watches: &[Watch]) {
        while let Some((_, at)) = self.ends.pop_front_if(|(end, _)| *end <= position) {
            (self.read_through, self.is_reported) = (at, false);
        }
        if !std::mem::replace(&mut self.is_reported, true) {
            watches.iter().for_each(|watch| watch.progress(self.read_through, self.ends.front().map(|&(_, at)| at)));
        }
    }
}
