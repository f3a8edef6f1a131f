//! The writes that need no lock: expiries and records.

use super::{Key, PerKey, Store, inspect::flags, scripts};
use crate::{
    model::{Expiry, GroupSpec, KeyTemplate, Millis, NEVER, Record},
    policy,
};

/// What any key weighs in a script, beside its values.
pub(super) const KEY_WEIGHT: usize = 1000;

/// An instant as the scripts take it: as text, because Lua is slow to print a number.
pub(super) fn expiry_text(instant: Millis, buffer: &mut itoa::Buffer) -> &str {
    if instant >= NEVER { "" } else { buffer.format(instant) }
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
        let moved = self.for_each_script(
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

    /// Deletes scratch keys, with the hashes of their records. What this leaves expires.
    pub async fn delete_with_records(&self, template: &KeyTemplate, keys: &[Key<'_>]) {
        let deleted = self.for_each_part(
            keys,
            |_| KEY_WEIGHT,
            |part, _, pipeline| {
                pipeline
                    .cmd("DEL")
                    .arg(part.buckets().map(|(bucket, _)| self.records_key(template, bucket)).collect::<Vec<_>>());
                part.items.iter().for_each(|key| _ = pipeline.arg(&key.name));
            },
            |part, _| Ok(vec![(); part.items.len()]),
        );
        deleted.await;
    }

    /// Deletes those of the keys' records whose time is over.
    pub async fn collect_records(&self, template: &KeyTemplate, keys: &[Key<'_>]) -> PerKey<()> {
        let collected = self.for_each_part(
            keys,
            |_| KEY_WEIGHT,
            |part, _, pipeline| {
                for (bucket, keys) in part.buckets() {
                    pipeline
                        .add_command(scripts::COLLECT.call(1))
                        .arg(self.records_key(template, bucket))
                        .arg(self.now());
                    keys.iter().for_each(|key| _ = pipeline.arg(&key.name));
                }
            },
            |part, _| Ok(vec![(); part.items.len()]),
        );
        collected.await
    }
}
