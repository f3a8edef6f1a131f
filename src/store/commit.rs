//! The guarded write of values, of any type.
//!
//! A value that is replaced or deleted is compared in the script, in full. One that stays as it is was compared by
//! the caller a round trip earlier, and only gets new times. That writes no data, so it cannot undo the app's write.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis::Pipeline;

use super::{
    Key, Lease, PerKey,
    adjust::{KEY_WEIGHT, expiry_text},
    inspect::flags,
    link::RedisSession,
    parts::Part,
    scripts,
};
use crate::{
    format,
    model::{Expiry, GroupSpec, Held, Millis, Value},
    policy::{self, Plan},
};

/// What an item of a collection weighs in a script, beside its bytes.
const ITEM_WEIGHT: usize = 100;
/// As a slack, it tells the script to accept any expiry.
const ANY_EXPIRY: u16 = u16::MAX;

/// A write, and what the key must still be for it to happen.
pub struct Write<'a> {
    pub key: &'a Key<'a>,
    /// `None` for a key that was absent, or was not read.
    pub seen: Option<Value>,
    pub expiry: Expiry,
    /// The expiry that a top-up would have given the key meanwhile. That is no change.
    pub topped_up: Millis,
    /// The expiry is known to have moved, so only the value is compared.
    pub any_expiry: bool,
    pub plan: Plan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Committed {
    Written,
    /// The key's value changed during the load.
    Changed,
    /// The key's expiry changed, and perhaps its value. Its lock is still held.
    ExpiryMoved,
    LockLost,
}

/// As commit.lua numbers them.
enum Action<'a> {
    Keep,
    Write(&'a Value),
    Delete,
    /// A new expiry, and in an envelope new times in place of the old ones at an offset.
    Renew {
        offset: usize,
        old: &'a [u8],
        new: &'a [u8],
    },
}

impl Write<'_> {
    /// Whether the key's data is to change.
    pub fn is_new(&self, spec: &GroupSpec) -> bool {
        matches!(self.action(spec), Action::Write(_) | Action::Delete)
    }

    fn action(&self, spec: &GroupSpec) -> Action<'_> {
        match (&self.seen, &self.plan.value) {
            _ if self.plan.record.held == Held::Withheld => Action::Keep,
            (_, None) if self.expiry.at == 0 => Action::Keep,
            (_, None) => Action::Delete,
            (Some(old), Some(new)) => renewal(spec, old, new).unwrap_or(Action::Write(new)),
            (None, Some(new)) => Action::Write(new),
        }
    }
}

/// Most loads find the same data, so at most an envelope's times differ.
fn renewal<'a>(spec: &GroupSpec, old: &'a Value, new: &'a Value) -> Option<Action<'a>> {
    let is_alike = (old.kind(), old.bytes().len()) == (new.kind(), new.bytes().len());
    let (old, new) = (old.bytes(), new.bytes());
    let times = format::times(spec, new);
    let is_same = is_alike && old[..times.start] == new[..times.start] && old[times.end..] == new[times.end..];
    (is_same && times.len() <= u16::MAX.into()).then(|| Action::Renew {
        offset: times.start,
        old: &old[times.clone()],
        new: &new[times],
    })
}

/// A write as the script takes it.
struct Step<'a> {
    write: &'a Write<'a>,
    action: Action<'a>,
}

impl<'a> AsRef<Key<'a>> for Step<'a> {
    fn as_ref(&self) -> &Key<'a> {
        self.write.key
    }
}

impl Step<'_> {
    /// The value that the script compares, and the one that it writes.
    fn values(&self) -> [Option<&Value>; 2] {
        let seen = self.write.seen.as_ref();
        match self.action {
            Action::Write(value) => [seen, Some(value)],
            Action::Delete => [seen, None],
            Action::Keep | Action::Renew { .. } => [seen.filter(|_| self.write.any_expiry), None],
        }
    }

    fn weight(&self, has_getrange: bool) -> usize {
        let weight = |value: &Value| value.bytes().len() + ITEM_WEIGHT * value.items().count();
        let reads_all = !has_getrange && matches!(self.action, Action::Renew { new: [_, ..], .. });
        let envelope = self.write.seen.as_ref().filter(|_| reads_all);
        KEY_WEIGHT + self.values().into_iter().chain([envelope]).flatten().map(weight).max().unwrap_or(0)
    }

    fn instruction(&self) -> Instruction<'_> {
        let Write { expiry, topped_up, any_expiry, plan: Plan { record, .. }, .. } = self.write;
        let (action, offset, times) = match self.action {
            Action::Keep => (0, 0, [&[][..]; 2]),
            Action::Write(_) => (1, 0, [&[][..]; 2]),
            Action::Delete => (2, 0, [&[][..]; 2]),
            Action::Renew { offset, old, new } => (3, offset, [old, new]),
        };
        Instruction {
            action,
            kinds: self.values().map(|value| value.map_or(0, |value| value.kind() as u8 + 1)),
            expiry: expiry.at,
            slack: if *any_expiry { ANY_EXPIRY } else { expiry.slack.min(Millis::from(ANY_EXPIRY) - 1) as u16 },
            topped_up: *topped_up,
            until: record.expires_at,
            offset,
            times,
        }
    }
}

/// All of a step but its values and its record. Neighbours mostly share it, so the script reads it once for them.
#[derive(PartialEq)]
struct Instruction<'a> {
    action: u8,
    kinds: [u8; 2],
    expiry: Millis,
    slack: u16,
    topped_up: Millis,
    until: Millis,
    offset: usize,
    times: [&'a [u8]; 2],
}

impl Instruction<'_> {
    fn encode(&self, plan: &mut Vec<u8>) {
        plan.push(self.action);
        plan.extend(self.kinds);
        plan.extend_from_slice(&self.expiry.to_be_bytes()[2..]);
        plan.extend_from_slice(&self.slack.to_be_bytes());
        plan.extend_from_slice(&self.topped_up.to_be_bytes()[2..]);
        let (last, mut digits) = ((self.offset + self.times[0].len()).saturating_sub(1), [itoa::Buffer::new(); 3]);
        let [until, from, to] = &mut digits;
        for text in [expiry_text(self.until, until), from.format(self.offset), to.format(last)] {
            plan.extend_from_slice(text.as_bytes());
            plan.push(0);
        }
        for times in self.times {
            plan.extend_from_slice(&(times.len() as u16).to_be_bytes());
            plan.extend_from_slice(times);
        }
    }
}

/// Appends the steps of one hash to the script's plan.
fn encode(steps: &[&Step<'_>], plan: &mut Vec<u8>) {
    let runs: Vec<_> = steps.chunk_by(|a, b| a.instruction() == b.instruction()).collect();
    plan.extend_from_slice(&(runs.len() as u16).to_be_bytes());
    for run in runs {
        plan.extend_from_slice(&(run.len() as u16).to_be_bytes());
        run[0].instruction().encode(plan);
        run.iter().for_each(|step| step.write.plan.record.encode(plan));
    }
}

impl Lease {
    /// Makes each write whose lock is still ours and whose key is unchanged, and releases the
    /// locks in the slots that it touches, unless an expiry has moved.
    pub async fn commit(&self, writes: &[Write<'_>]) -> PerKey<Committed> {
        let (store, spec) = (&self.store, &self.spec);
        let steps: Vec<Step<'_>> = writes.iter().map(|write| Step { write, action: write.action(spec) }).collect();
        let has_getrange = store.link.session().await.is_ok_and(|session| session.dialect.has_getrange);
        let keeps_locks = AtomicBool::new(false);
        let ask = |part: &Part<'_, Step<'_>>, _: &RedisSession, pipeline: &mut Pipeline| {
            let count = part.items.len();
            let values: Vec<&[u8]> =
                part.items.iter().flat_map(|step| step.values()).flatten().map(Value::bytes).collect();
            let (mut plan, mut hashes) = (Vec::with_capacity(count * 100), Vec::new());
            for (bucket, steps) in part.buckets() {
                hashes.push(store.records_key(&spec.key, bucket));
                encode(steps, &mut plan);
            }
            // A round samples twelve records, so tidying can outpace any rate of new ones.
            let fills = part.items.iter().filter(|step| step.write.plan.record.unconfirmed).count();
            let rounds = (fills * 64 + count + fastrand::usize(..512)) / 512;
            let bytes = plan.len() + values.iter().map(|value| value.len()).sum::<usize>();
            pipeline.add_command(scripts::COMMIT.call_of_size(count + hashes.len() + 1, bytes));
            part.items.iter().for_each(|step| _ = pipeline.arg(&step.write.key.name));
            pipeline.arg(hashes).arg(store.locks_key(&spec.key, part.slot));
            pipeline
                .arg(store.now())
                .arg(&self.token)
                .arg(part.last && !keeps_locks.load(Relaxed))
                .arg(policy::record_life(&spec.timing));
            pipeline.arg(rounds).arg(count).arg(has_getrange).arg(plan).arg(values);
        };
        let read = |part: &Part<'_, Step<'_>>, mut replies: Vec<redis::Value>| {
            if replies == [redis::Value::Nil] {
                return Ok(vec![Committed::LockLost; part.items.len()]);
            }
            let refusals = flags(2 * part.items.len(), replies.pop())?;
            let committed = refusals.chunks(2).map(|refusal| match refusal {
                [true, _] => Committed::Changed,
                [_, true] => Committed::ExpiryMoved,
                _ => Committed::Written,
            });
            let committed: Vec<_> = committed.collect();
            keeps_locks.fetch_or(committed.contains(&Committed::ExpiryMoved), Relaxed);
            if part.last && !keeps_locks.load(Relaxed) {
                self.holding.lock().slots.remove(&part.slot);
            }
            Ok(committed)
        };
        store.for_each_script(&steps, |step| step.weight(has_getrange), ask, read).await
    }
}
