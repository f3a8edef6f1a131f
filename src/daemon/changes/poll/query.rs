//! The user's query, made to give the time of each change along with its id.

use std::{fmt::Write as _, ops::ControlFlow};

use chrono::{Offset as _, Utc};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    stamp::{Form, is_coarse},
    window::Row,
};
use crate::{
    daemon::{
        changes::{
            error::{FollowError, Missing},
            hints::{Part, id_of, id_positions},
        },
        config::{
            Backend, ChangeSource, ChangesConfig,
            sql_text::{Token, tokens},
        },
        origin::{Cell, Kind, OriginError, Pool},
    },
    model::Millis,
};

const QUARTER_HOUR: Millis = 900_000;

pub struct PolledQuery {
    text: String,
    /// For each part, the place of its column.
    ids: Vec<Option<usize>>,
    /// Of the last column, which has the time.
    form: Form,
    has_no_zone: bool,
}

/// The database's own.
pub struct Clock {
    pub now: Millis,
    pub offset: Millis,
}

impl PolledQuery {
    pub async fn prepare(pool: &Pool, entry: &ChangesConfig) -> Result<Self, FollowError> {
        let (written, backend) = match &entry.source {
            ChangeSource::Query { text, .. } => (&**text, &entry.origin.backend),
            ChangeSource::Table(_) => return Err(FollowError::Unreadable),
        };
        let text = with_times(written, backend).unwrap_or_else(|| written.into());
        let columns = pool.cells(&text, None, |_| ControlFlow::Break(())).await?;
        let names: Vec<&str> = columns.iter().map(|column| &*column.name).collect();
        let mut first = 0..;
        let in_order = entry.key.parts().all().iter().map(|part| part.fixed.is_none().then(|| first.next())?);
        let ids = match id_positions(entry, &names) {
            Err(_) if !entry.needs_every_column => in_order.collect(),
            found => found?,
        };
        let time =
            columns.last().filter(|_| ids.iter().flatten().all(|&at| at + 1 < columns.len())).ok_or_else(|| {
                Missing::new(
                    "it does not tell one change of a row from the next",
                    "select the time of the change as its last column",
                )
            })?;
        let form = match &time.kind {
            Kind::Date | Kind::Bytes | Kind::Uuid | Kind::Unsupported(_) => {
                return Err(Missing::new(
                    "the column that it compares has no time of day",
                    "compare {since} with a timestamp",
                )
                .into());
            }
            _ if matches!(backend, Backend::Sqlite(_)) => Form::SECONDS,
            Kind::Integer | Kind::Decimal => Form::SECONDS,
            _ => Form::Text,
        };
        Ok(Self { text, ids, form, has_no_zone: time.kind == Kind::Local && entry.origin.timezone.is_none() })
    }

    pub async fn clock(&self, pool: &Pool) -> Result<Clock, FollowError> {
        let query = match pool.config.backend {
            Backend::Postgres => "SELECT now() AT TIME ZONE 'UTC', localtimestamp",
            Backend::MySql => "SELECT UTC_TIMESTAMP(3), NOW(3)",
            // SQLite's own times are in UTC, and the app's may not be.
            _ => {
                let zone =
                    pool.config.timezone.map(|zone| Utc::now().with_timezone(&zone).offset().fix().local_minus_utc());
                return Ok(Clock {
                    now: Utc::now().timestamp_millis(),
                    offset: Millis::from(zone.unwrap_or(0).min(0)) * 1000,
                });
            }
        };
        let mut times = Vec::new();
        let read = |cells: &[Cell<'_>]| {
            let millis = |cell: &Cell<'_>| {
                if let Cell::Local(time) = cell { Some(time.and_utc().timestamp_millis()) } else { None }
            };
            times.extend(cells.iter().filter_map(millis));
            ControlFlow::Continue(())
        };
        pool.cells(query, None, read).await?;
        let [now, local] = times[..] else {
            return Err(OriginError::rejected("the database does not tell its time").into());
        };
        let offset = (local - now + QUARTER_HOUR / 2).div_euclid(QUARTER_HOUR) * QUARTER_HOUR;
        if self.has_no_zone && offset != 0 {
            let fix = "say which zone they are in with a top-level `timezone`, such as `timezone: UTC`";
            return Err(Missing::new("it compares times that have no zone", fix).into());
        }
        Ok(Clock { now, offset })
    }

    /// Gives `each` the rows that have changed at `since` or later. Some may come twice.
    pub async fn run(
        &mut self,
        pool: &Pool,
        since: Millis,
        offset: Millis,
        mut each: impl FnMut(Row) -> ControlFlow<()> + Send,
    ) -> Result<(), OriginError> {
        loop {
            let (asked, mut seen, mut spelled) = (self.form, self.form, String::new());
            let take = |cells: &[Cell<'_>]| {
                let time = cells.last().unwrap_or(&Cell::Null);
                seen = seen.max(Form::of(time));
                if seen != asked {
                    return ControlFlow::Break(());
                }
                let part =
                    |at: &Option<usize>| at.map_or(Part::Any, |at| cells.get(at).map_or(Part::Null, Part::of_cell));
                let Some(id) = id_of(&self.ids.iter().map(part).collect::<Vec<_>>()) else {
                    return ControlFlow::Continue(());
                };
                spelled.clear();
                let _ = write!(spelled, "{cells:?}{}", self.text);
                each(Row { id, version: xxh3_64(spelled.as_bytes()), is_coarse: is_coarse(time) })
            };
            pool.cells(&self.text, Some(&asked.write(since, offset, &pool.config.backend)), take).await?;
            if std::mem::replace(&mut self.form, seen) == seen {
                return Ok(());
            }
        }
    }
}

/// `text`, selecting also what it compares with `{since}`. `None` unless that is plain to do.
fn with_times(text: &str, backend: &Backend) -> Option<String> {
    let words = tokens(text, backend);
    // For each bracket that is open, whether it has a subquery.
    let (mut brackets, mut from, mut additions) = (Vec::new(), None, Vec::new());
    for (at, word) in words.iter().enumerate() {
        match word.text {
            "(" => brackets.push(words.get(at + 1).is_some_and(|next| next.is("SELECT") || next.is("WITH"))),
            ")" => drop(brackets.pop()),
            "{since}" if brackets.contains(&true) => return None,
            "{since}" => additions.push((from?, compared(&words[..at])?)),
            _ if !brackets.is_empty() => {}
            _ if word.is("GROUP") => return None,
            _ if word.is("SELECT") => from = None,
            _ if word.is("FROM") => from = from.or(Some(word.start)),
            _ => {}
        }
    }
    let (mut longer, mut done) = (String::new(), 0);
    for (number, (from, span)) in additions.into_iter().enumerate() {
        let _ = write!(longer, "{}, {} AS keepwarm_changed_{number} ", &text[done..from], &text[span]);
        done = from;
    }
    Some(longer + &text[done..])
}

/// The place of the column or the call before the `>=` or `>` with which `words` end.
fn compared(words: &[Token<'_>]) -> Option<std::ops::Range<usize>> {
    let words = match words {
        [rest @ .., more, equal] if more.is(">") && equal.is("=") => rest,
        [rest @ .., more] if more.is(">") => rest,
        _ => return None,
    };
    let mut depth = 0;
    let mut start = words.iter().rposition(|word| {
        depth += i32::from(word.is(")")) - i32::from(word.is("("));
        depth == 0 && !word.is("(")
    })?;
    while start >= 2 && words[start - 1].is(".") {
        start -= 2;
    }
    let opens = ["WHERE", "AND", "OR", "ON", "("].iter().any(|word| start > 0 && words[start - 1].is(word));
    let is_plain = words[start].identifier().is_some() && words[start..].iter().all(|word| word.braced().is_none());
    (opens && is_plain).then_some(words[start].start..words.last()?.end())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn what_is_compared_is_selected_too() {
        let selected = |text| with_times(text, &Backend::Postgres).map(|text| text.replace("keepwarm_changed_", "c"));
        assert_eq!(
            selected("SELECT id FROM t WHERE (t.a >= {since} OR greatest(b, c) > {since})").unwrap(),
            "SELECT id , t.a AS c0 , greatest(b, c) AS c1 FROM t WHERE (t.a >= {since} OR greatest(b, c) > {since})"
        );
        assert_eq!(
            selected("SELECT id FROM t WHERE a >= {since} UNION SELECT p FROM u WHERE \"B\" >= {since}").unwrap(),
            "SELECT id , a AS c0 FROM t WHERE a >= {since} UNION SELECT p , \"B\" AS c1 FROM u WHERE \"B\" >= {since}"
        );
        for unclear in [
            "SELECT id FROM t WHERE id IN (SELECT p FROM u WHERE a >= {since})",
            "SELECT p FROM u WHERE a >= {since} GROUP BY p",
            "SELECT id FROM t WHERE 1 + a >= {since}",
            "SELECT id FROM t WHERE {since} <= a",
        ] {
            assert_eq!(selected(unclear), None, "{unclear}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn no_text_makes_it_panic(text in r"( FROM | WHERE é>=\{since\}|\{since\}|>=|[().é' ]| OR |SELECT ){0,16}") {
            let longer = with_times(&text, &Backend::MySql);
            let holes = |text: &str| text.matches("{since}").count();
            prop_assert!(longer.is_none_or(|longer| holes(&longer) >= holes(&text)));
        }
    }
}
