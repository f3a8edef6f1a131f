//! Finding out whether an id's answer depends on the rest of its batch, as under a `LIMIT` or an API's page size.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use regex::Regex;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    daemon::{
        config::{LoadConfig, Request},
        json::Level,
    },
    model::{Loaded, has_rows},
};

/// Replies no larger than one that has passed are tested again after this long.
const TEST_AGAIN: Duration = Duration::from_secs(60);

/// Asks the origin about some ids.
pub(super) trait Ask {
    type Stop;

    fn ask(&mut self, ids: &[&str]) -> impl Future<Output = Result<Vec<Loaded>, Self::Stop>> + Send;
}

pub(super) struct Independence {
    /// A reply may leave ids out.
    may_leave_out: bool,
    /// An id that is in a reply may have got something else than it would alone.
    may_alter: bool,
    has_many_rows: bool,
    passed: Mutex<Passed>,
}

#[derive(Default)]
struct Passed {
    /// The most ids that one reply has had rows for.
    ids: usize,
    /// The most rows in a reply that passed the test by halves, and when one last did.
    rows: usize,
    at: Option<Instant>,
}

/// Whether a query can do more with its ids than filter by them.
fn sees_its_batch(query: &str) -> bool {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let words = Regex::new(r"(?i)\b(limit|fetch|offset|over|with|distinct\s+on)\b").ok()?;
        Some([words, Regex::new(r"(?i)\b(in|any)\s*\(\s*(array\s*\[\s*)?\{ids\}").ok()?])
    });
    let Some([words, filter]) = &*PATTERNS else { return true };
    words.is_match(query) || query.matches("{ids}").count() > 1 || !filter.is_match(query)
}

/// How many rows an answer has, and a hash of them that ignores their order.
fn rows(answer: &Loaded, has_many_rows: bool) -> (usize, u64) {
    let Loaded::Found(value) = answer else { return (0, 0) };
    let add = |(count, sum): (usize, u64), row: &[u8]| (count + 1, sum.wrapping_add(xxh3_64(row)));
    match value.as_string().filter(|_| has_many_rows).and_then(|json| Level::parse(str::from_utf8(json).ok()?)) {
        Some(Level::Array(rows)) => rows.iter().map(|row| row.as_bytes()).fold((0, 0), add),
        _ if value.as_string().is_some() => add((0, 0), value.bytes()),
        _ => value.items().fold((0, 0), add),
    }
}

fn is_found(answer: &Loaded) -> bool {
    matches!(answer, Loaded::Found(value) if has_rows(Some(value.bytes())))
}

impl Independence {
    pub fn new(source: &LoadConfig) -> Self {
        let has_many_rows = source.takes_many_rows();
        let (may_leave_out, may_alter) = match &source.request {
            Request::Sql(request) => (sees_its_batch(&request.query), sees_its_batch(&request.query)),
            _ => (true, has_many_rows),
        };
        Self { may_leave_out, may_alter, has_many_rows, passed: Mutex::default() }
    }

    /// `None` if `answers` are what each of `ids` would get alone. Otherwise the most ids to ask for at once.
    pub async fn check<A: Ask>(
        &self,
        ids: &[&str],
        answers: &[Loaded],
        origin: &mut A,
    ) -> Result<Option<usize>, A::Stop> {
        if ids.len() < 2 || !self.may_leave_out {
            return Ok(None);
        }
        let (found, left_out): (Vec<usize>, Vec<usize>) = (0..ids.len())
            .filter(|&at| !matches!(answers[at], Loaded::Failed(_)))
            .partition(|&at| is_found(&answers[at]));
        let known_to_fit = {
            let mut passed = self.passed.lock();
            passed.ids = passed.ids.max(found.len());
            passed.ids
        };
        // An API may also look at only the first ids, so these go in the other order.
        let left_out: Vec<usize> = left_out.into_iter().rev().collect();
        let of = |places: &[usize]| places.iter().map(|&at| ids[at]).collect::<Vec<_>>();
        if !left_out.is_empty() && (!found.is_empty() || ids.len() > known_to_fit.max(10)) {
            let alone = origin.ask(&of(&left_out)).await?;
            let appeared: Vec<usize> =
                left_out.iter().zip(&alone).filter(|(_, it)| is_found(it)).map(|(&at, _)| at).collect();
            // A row may also have been inserted just now.
            if !appeared.is_empty() {
                let again = origin.ask(ids).await?;
                if appeared.iter().any(|&at| !is_found(&again[at])) {
                    return Ok(Some(if self.has_many_rows { 1 } else { found.len().max(1) }));
                }
            }
        }
        if !self.may_alter || found.len() < 2 {
            return Ok(None);
        }

        let total = answers.iter().map(|answer| rows(answer, self.has_many_rows).0).sum();
        let has_passed =
            |passed: &Passed| total <= passed.rows && passed.at.is_some_and(|at| at.elapsed() < TEST_AGAIN);
        if has_passed(&self.passed.lock()) {
            return Ok(None);
        }
        for first in 0..2 {
            let half: Vec<usize> = found.iter().copied().skip(first).step_by(2).collect();
            if self.differs(ids, answers, &half, origin).await? {
                return Ok(Some(1));
            }
        }
        let mut passed = self.passed.lock();
        (passed.rows, passed.at) = (passed.rows.max(total), Some(Instant::now()));
        Ok(None)
    }

    /// Whether an id at one of `places` gets another answer without the others. A difference counts only if it
    /// comes twice, since rows change, and a column such as `now()` is never the same.
    async fn differs<A: Ask>(
        &self,
        ids: &[&str],
        answers: &[Loaded],
        places: &[usize],
        origin: &mut A,
    ) -> Result<bool, A::Stop> {
        let some: Vec<&str> = places.iter().map(|&at| ids[at]).collect();
        let alone = |answers: Vec<Loaded>| answers.iter().map(|it| rows(it, self.has_many_rows)).collect::<Vec<_>>();
        let together =
            |answers: &[Loaded]| places.iter().map(|&at| rows(&answers[at], self.has_many_rows)).collect::<Vec<_>>();
        let (together_1, alone_1) = (together(answers), alone(origin.ask(&some).await?));
        if together_1 == alone_1 {
            return Ok(false);
        }
        let together_2 = together(&origin.ask(ids).await?);
        let alone_2 = alone(origin.ask(&some).await?);
        Ok((0..places.len()).any(|n| {
            let [a, b, c, d] = [together_1[n], together_2[n], alone_1[n], alone_2[n]];
            (a == b && c == d && a != c) || (a.0 == b.0 && c.0 == d.0 && a.0 != c.0)
        }))
    }
}
