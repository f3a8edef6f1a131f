//! Reading keys and their records, with read commands only.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::Relaxed};

use redis::{Cmd, FromRedisValue as _, Pipeline, Value};

use super::{Key, PerKey, Store, StoreError, dialect::Dialect, link, parts::Part};
use crate::model::{Content, Expiry, GroupSpec, KeyTemplate, Millis, NEVER, Observed, Record};

/// How large a group's values have lately been, so that no read of them holds Redis for long.
#[derive(Debug)]
pub struct ValueSize(AtomicUsize, AtomicBool);

impl Default for ValueSize {
    fn default() -> Self {
        Self(AtomicUsize::new(Self::GUESS), AtomicBool::new(true))
    }
}

impl ValueSize {
    /// Large, for until some have been seen.
    pub const GUESS: usize = 16_000;

    /// Whether no value has been seen yet.
    pub fn is_guess(&self) -> bool {
        self.1.load(Relaxed)
    }

    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Takes the sizes of the values that some keys had.
    pub fn learn(&self, sizes: impl Iterator<Item = usize>) {
        let (count, sum) = sizes.fold((0, 0), |(count, sum), size| (count + 1, sum + size));
        if count == 0 && !self.is_guess() {
            return;
        }
        // It rises at once, and falls quickly only on the word of many keys.
        let least = if count < 8 { self.get() * 3 / 4 } else { self.get() / 8 };
        self.1.fetch_and(count == 0, Relaxed);
        self.0.store((sum / count.max(1)).max(least), Relaxed);
    }
}

/// What any key weighs in a request, beside its value.
pub(super) const KEY_WEIGHT: usize = 400;

/// How far this machine's clock is taken to be from that of a server that does not tell its time.
const CLOCK_ERROR: Millis = 100;

type Replies = std::vec::IntoIter<Value>;

impl Store {
    /// Reads each key and its record. The record is read first, so that a commit in between can
    /// only make the key look like somebody else's under a record that no longer stands.
    pub async fn inspect(&self, spec: &GroupSpec, keys: &[&Key<'_>], size: &ValueSize) -> PerKey<Observed> {
        let asked_at = AtomicI64::new(0);
        let ask = |part: &Part<'_, &Key<'_>>, session: &link::RedisSession, pipeline: &mut Pipeline| {
            self.ask_records(&spec.key, part, pipeline);
            ask_all("MGET", part, pipeline);
            ask_expiries(part.items, session, pipeline);
            asked_at.store(if session.dialect.exact_expiry { 0 } else { self.now() }, Relaxed);
        };
        let read = |part: &Part<'_, &Key<'_>>, replies: Vec<Value>| {
            let mut replies = replies.into_iter();
            let records = read_records(part, &mut replies)?;
            let values = array(&mut replies)?;
            size.learn(
                values
                    .iter()
                    .filter_map(|value| if let Value::BulkString(bytes) = value { Some(bytes.len()) } else { None }),
            );
            let window = Some(asked_at.load(Relaxed))
                .filter(|&at| at > 0)
                .map(|at| (at - CLOCK_ERROR, self.now() + CLOCK_ERROR));
            let expiries = read_expiries(part.items.len(), replies, window)?;
            let seen = records.into_iter().zip(values).zip(expiries).map(|((record, value), expiry)| {
                let content = match value {
                    _ if expiry.at == 0 => Content::Absent,
                    Value::BulkString(bytes) => Content::Value(bytes.into()),
                    _ => Content::Unread(String::new()),
                };
                Observed { content, expiry, record }
            });
            Ok(seen.collect())
        };
        let mut seen = self.for_each_read(keys, |_| KEY_WEIGHT + size.get(), ask, read).await;
        // A key that exists and has no bytes is of another type, or was written between two reads.
        let is_odd = |&index: &usize| matches!(seen[index], Ok(Observed { content: Content::Unread(_), .. }));
        let odd: Vec<usize> = (0..seen.len()).filter(is_odd).collect();
        let odd_keys: Vec<&Key<'_>> = odd.iter().map(|&index| keys[index]).collect();
        for (index, content) in odd.into_iter().zip(self.other_types(&odd_keys, |kind| spec.reads(kind), size).await) {
            match (content, &mut seen[index]) {
                // It was absent when it was read. A commit that relies on that is refused.
                (Ok(Content::Absent), Ok(seen)) => *seen = Observed { record: seen.record, ..Observed::NOTHING },
                (Ok(content), Ok(seen)) => seen.content = content,
                (Err(error), seen) => *seen = Err(error),
                (Ok(_), Err(_)) => {}
            }
        }
        seen
    }

    /// For each key, whether it and all the others of its request are as `present` says. That
    /// costs one command for many keys.
    pub async fn all_are<'k, K: AsRef<Key<'k>>>(&self, keys: &[K], present: bool) -> PerKey<bool> {
        let alike = self.for_each_part(
            keys,
            |_| KEY_WEIGHT / 4,
            |part, _, pipeline| ask_all("EXISTS", part, pipeline),
            |part, replies| {
                let expected = if present { part.items.len() as i64 } else { 0 };
                Ok(vec![replies == [Value::Int(expected)]; part.items.len()])
            },
        );
        alike.await
    }

    /// Whether each key exists. It is cheap as long as all of them do.
    pub async fn exist(&self, keys: &[Key<'_>]) -> PerKey<bool> {
        let mut there = self.all_are(keys, true).await;
        let doubtful: Vec<usize> = (0..keys.len()).filter(|&i| there[i] == Ok(false)).collect();
        let doubtful_keys: Vec<&Key<'_>> = doubtful.iter().map(|&i| &keys[i]).collect();
        let each = self.for_each_part(
            &doubtful_keys,
            |_| KEY_WEIGHT,
            |part, _, pipeline| part.items.iter().for_each(|key| _ = pipeline.cmd("EXISTS").arg(&key.name)),
            |_, replies| Ok(replies.iter().map(|reply| *reply == Value::Int(1)).collect()),
        );
        for (index, answer) in doubtful.into_iter().zip(each.await) {
            there[index] = answer;
        }
        there
    }

    pub(super) fn ask_records(&self, template: &KeyTemplate, part: &Part<'_, &Key<'_>>, pipeline: &mut Pipeline) {
        for (bucket, keys) in part.buckets() {
            pipeline.add_command(for_keys("HMGET", keys.len())).arg(self.records_key(template, bucket));
            keys.iter().for_each(|key| _ = pipeline.arg(&key.name));
        }
    }
}

pub(super) fn ask_all<'k>(command: &str, part: &Part<'_, impl AsRef<Key<'k>>>, pipeline: &mut Pipeline) {
    pipeline.add_command(for_keys(command, part.items.len()));
    part.items.iter().for_each(|key| _ = pipeline.arg(&(*key).as_ref().name));
}

/// A command with room for this many keys.
fn for_keys(name: &str, keys: usize) -> Cmd {
    let mut command = Cmd::with_capacity(keys + 2, 32 * keys + 64);
    command.arg(name);
    command
}

pub(super) fn array(replies: &mut Replies) -> Result<Vec<Value>, StoreError> {
    match replies.next() {
        Some(Value::Array(items)) => Ok(items),
        _ => Err(StoreError::unexpected_reply()),
    }
}

pub(super) fn read_records(
    part: &Part<'_, &Key<'_>>,
    replies: &mut Replies,
) -> Result<Vec<Option<Record>>, StoreError> {
    let mut records = Vec::with_capacity(part.items.len());
    for _ in part.buckets() {
        let decode = |field| if let Value::BulkString(bytes) = field { Record::decode(&bytes) } else { None };
        records.extend(array(replies)?.into_iter().map(decode));
    }
    Ok(records)
}

fn ask_expiries(keys: &[&&Key<'_>], session: &link::RedisSession, pipeline: &mut Pipeline) {
    let Dialect { exact_expiry, has_time, .. } = session.dialect;
    let time = |pipeline: &mut Pipeline| _ = (!exact_expiry && has_time).then(|| pipeline.cmd("TIME"));
    time(pipeline);
    keys.iter().for_each(|key| _ = pipeline.cmd(if exact_expiry { "PEXPIRETIME" } else { "PTTL" }).arg(&key.name));
    time(pipeline);
}

/// `PTTL` counts from a moment between the server's two readings of its clock, or without those in `window`.
fn read_expiries(
    count: usize,
    mut replies: Replies,
    window: Option<(Millis, Millis)>,
) -> Result<Vec<Expiry>, StoreError> {
    let (mut base, mut end) = window.unwrap_or_default();
    if replies.len() > count
        && let (Some(before), Some(after)) = (replies.next(), replies.next_back())
    {
        (base, end) = (link::micros(before)? / 1000, link::micros(after)? / 1000);
    }
    let slack = (end - base).max(0);
    let expiry = |reply| match reply {
        Value::Int(-2) => Ok(Expiry::exactly(0)),
        Value::Int(-1) => Ok(Expiry::exactly(NEVER)),
        Value::Int(span) => Ok(Expiry { at: span.saturating_add(base).clamp(1, NEVER - 1), slack }),
        _ => Err(StoreError::unexpected_reply()),
    };
    replies.map(expiry).collect()
}

/// Reads a script's list of positions as a flag for each of `count` keys.
pub(super) fn flags(count: usize, positions: Option<Value>) -> Result<Vec<bool>, StoreError> {
    let mut flags = vec![false; count];
    let Some(positions @ Value::Array(_)) = positions else { return Err(StoreError::unexpected_reply()) };
    for position in Vec::<usize>::from_redis_value(positions)? {
        *flags.get_mut(position).ok_or_else(StoreError::unexpected_reply)? = true;
    }
    Ok(flags)
}
