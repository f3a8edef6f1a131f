//! The guarded writes: values, expiries and records.

use redis::{Pipeline, Value};

use super::{Key, Lease, PerKey, Store, inspect::flags, link::RedisSession, parts::Part, scripts};
use crate::{
    model::{Expiry, GroupSpec, Held, Millis, NEVER, Record},
    policy::{self, Plan},
};

/// What any key weighs in a script, beside its values.
const KEY_WEIGHT: usize = 1000;
/// The most bytes that are patched into a value, in place of sending all of it.
const LONGEST_PATCH: usize = 64;

/// A write, and what the key must still be for it to happen.
pub struct Write<'a> {
    pub key: &'a Key<'a>,
    pub seen: Option<Vec<u8>>,
    pub expiry: Expiry,
    /// The expiry that a top-up would have given the key meanwhile. That is no change.
    pub topped_up: Millis,
    pub plan: Plan,
}

impl<'a> AsRef<Key<'a>> for Write<'a> {
    fn as_ref(&self) -> &Key<'a> {
        self.key
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Committed {
    Written,
    /// The key's bytes or expiry changed during the load.
    Changed,
    LockLost,
}

/// As commit.lua numbers them.
enum Action<'a> {
    Keep,
    Set(&'a [u8]),
    Delete,
    /// A new expiry, and a few bytes at an offset.
    Renew(usize, &'a [u8]),
}

impl Write<'_> {
    fn action(&self) -> Action<'_> {
        match (self.seen.as_deref(), self.plan.value.as_deref()) {
            _ if self.plan.record.held == Held::Withheld => Action::Keep,
            (_, None) if self.expiry.at == 0 => Action::Keep,
            (_, None) => Action::Delete,
            (Some(old), Some(new)) => patch(old, new).unwrap_or(Action::Set(new)),
            (None, Some(new)) => Action::Set(new),
        }
    }

    /// Appends this key's step to the script's plan, and its values to the script's arguments.
    fn encode<'s>(&'s self, plan: &mut Vec<u8>, values: &mut Vec<&'s [u8]>) {
        values.extend(self.seen.as_deref());
        let (action, offset, patch) = match self.action() {
            Action::Keep => (0, 0, &[][..]),
            Action::Set(value) => {
                values.push(value);
                (1, 0, &[][..])
            }
            Action::Delete => (2, 0, &[][..]),
            Action::Renew(offset, patch) => (3, offset, patch),
        };
        plan.extend_from_slice(&[action, u8::from(self.seen.is_some())]);
        plan.extend_from_slice(&self.expiry.at.to_be_bytes()[2..]);
        plan.extend_from_slice(&u16::try_from(self.expiry.slack).unwrap_or(u16::MAX).to_be_bytes());
        plan.extend_from_slice(&self.topped_up.to_be_bytes()[2..]);
        // As text, because Lua is slow to print a number.
        for text in
            [expiry_text(self.plan.record.expires_at, &mut itoa::Buffer::new()), itoa::Buffer::new().format(offset)]
        {
            plan.extend_from_slice(text.as_bytes());
            plan.push(0);
        }
        plan.push(patch.len() as u8);
        plan.extend_from_slice(patch);
        self.plan.record.encode(plan);
    }
}

/// Most loads find the same data, so at most an envelope's times differ, at its start or its end.
fn patch<'a>(old: &[u8], new: &'a [u8]) -> Option<Action<'a>> {
    if old.len() != new.len() {
        return None;
    }
    let edge = LONGEST_PATCH.min(new.len());
    let tail = new.len() - edge;
    let window =
        if old[edge..] == new[edge..] { 0..edge } else { (old[..tail] == new[..tail]).then_some(tail..new.len())? };
    let differs = |at: &usize| old[*at] != new[*at];
    Some(match window.clone().find(differs).zip(window.rev().find(differs)) {
        Some((first, last)) => Action::Renew(first, &new[first..=last]),
        None => Action::Renew(0, &[]),
    })
}

fn expiry_text(instant: Millis, buffer: &mut itoa::Buffer) -> &str {
    if instant >= NEVER { "" } else { buffer.format(instant) }
}

impl Lease {
    /// Makes each write whose lock is still ours and whose key is unchanged, and releases the
    /// locks in the slots that it touches.
    pub async fn commit(&self, writes: &[Write<'_>]) -> PerKey<Committed> {
        let (store, spec) = (&self.store, &self.spec);
        let weight = |write: &Write<'_>| {
            KEY_WEIGHT + [&write.seen, &write.plan.value].into_iter().flatten().map(Vec::len).max().unwrap_or(0)
        };
        let ask = |part: &Part<'_, Write<'_>>, _: &RedisSession, pipeline: &mut Pipeline| {
            let count = part.items.len();
            let (mut plan, mut values) = (Vec::with_capacity(count * 160), Vec::with_capacity(count * 2));
            let mut hashes = Vec::new();
            for (bucket, writes) in part.buckets() {
                hashes.push(store.records_key(&spec.key, bucket));
                plan.extend_from_slice(&(writes.len() as u16).to_be_bytes());
                writes.iter().for_each(|write| write.encode(&mut plan, &mut values));
            }
            // A round samples twelve records, so tidying can outpace any rate of new ones.
            let fills = part.items.iter().filter(|write| write.plan.record.unconfirmed).count();
            let rounds = (fills * 64 + count + fastrand::usize(..512)) / 512;
            let bytes = plan.len() + values.iter().map(|value| value.len()).sum::<usize>();
            pipeline.add_command(scripts::COMMIT.call_of_size(count + hashes.len() + 1, bytes));
            part.items.iter().for_each(|write| _ = pipeline.arg(&write.key.name));
            pipeline.arg(hashes).arg(store.locks_key(&spec.key, part.slot));
            pipeline.arg(store.now()).arg(&self.token).arg(u8::from(part.last)).arg(policy::record_life(&spec.timing));
            pipeline.arg(rounds).arg(count).arg(plan).arg(values);
        };
        let read = |part: &Part<'_, Write<'_>>, mut replies: Vec<Value>| {
            if replies == [Value::Nil] {
                return Ok(vec![Committed::LockLost; part.items.len()]);
            }
            if part.last {
                self.holding.lock().slots.remove(&part.slot);
            }
            let changed = flags(part.items.len(), replies.pop())?;
            Ok(changed
                .into_iter()
                .map(|changed| if changed { Committed::Changed } else { Committed::Written })
                .collect())
        };
        store.for_each_part(writes, weight, ask, read).await
    }
}

/// A change from what was seen of a key to something new.
pub struct Swap<'a, Old, New> {
    pub key: &'a Key<'a>,
    pub from: Old,
    pub to: New,
}

impl<'a, Old, New> AsRef<Key<'a>> for Swap<'a, Old, New> {
    fn as_ref(&self) -> &Key<'a> {
        self.key
    }
}

impl Store {
    /// Moves the expiry of each key that still has the one that was seen, and says whether it did.
    pub async fn extend(&self, moves: &[Swap<'_, Expiry, Millis>]) -> PerKey<bool> {
        let moved = self.for_each_part(
            moves,
            |_| KEY_WEIGHT,
            |part, _, pipeline| {
                pipeline.add_command(scripts::EXTEND.call(part.items.len()));
                part.items.iter().for_each(|swap| _ = pipeline.arg(&swap.key.name));
                pipeline.arg(self.now());
                for swap in part.items {
                    pipeline.arg(swap.from.at).arg(swap.from.slack).arg(expiry_text(swap.to, &mut itoa::Buffer::new()));
                }
            },
            |part, mut replies| {
                Ok(flags(part.items.len(), replies.pop())?.into_iter().map(|changed| !changed).collect())
            },
        );
        moved.await
    }

    /// Replaces each record that is still the one that was seen.
    pub async fn note(&self, spec: &GroupSpec, notes: &[Swap<'_, Option<Record>, Record>]) -> PerKey<()> {
        let bytes = |record: Option<&Record>| {
            let mut bytes = Vec::new();
            record.inspect(|record| record.encode(&mut bytes));
            bytes
        };
        let noted = self.for_each_part(
            notes,
            |_| KEY_WEIGHT,
            |part, _, pipeline| {
                for (bucket, notes) in part.buckets() {
                    pipeline.add_command(scripts::NOTE.call(1)).arg(self.records_key(&spec.key, bucket));
                    pipeline.arg(self.now()).arg(policy::record_life(&spec.timing));
                    for note in notes {
                        pipeline.arg(&note.key.name).arg(bytes(note.from.as_ref())).arg(bytes(Some(&note.to)));
                    }
                }
            },
            |part, _| Ok(vec![(); part.items.len()]),
        );
        noted.await
    }
}
