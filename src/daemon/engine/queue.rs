//! Rows in order of a number that many of them share.

use std::collections::BTreeMap;

use crate::model::Millis;

/// An entry is never removed early. Its row says whether it still counts when it comes up.
#[derive(Default)]
pub(super) struct Queue {
    slots: BTreeMap<Millis, Slot>,
}

#[derive(Default)]
struct Slot {
    rows: Vec<u32>,
    sorted: bool,
}

impl Queue {
    pub fn push(&mut self, at: Millis, row: u32) {
        let slot = self.slots.entry(at).or_default();
        slot.rows.push(row);
        slot.sorted = false;
    }

    pub fn first(&self) -> Option<Millis> {
        self.slots.keys().next().copied()
    }

    /// The lowest row of the lowest number. Neighbouring rows are cheaper to load and to write.
    pub fn pop(&mut self) -> Option<(Millis, u32)> {
        let mut entry = self.slots.first_entry()?;
        let (at, slot) = (*entry.key(), entry.get_mut());
        if !slot.sorted {
            slot.rows.sort_by(|a, b| b.cmp(a));
            slot.sorted = true;
        }
        let row = slot.rows.pop();
        if slot.rows.is_empty() {
            entry.remove();
        }
        Some((at, row?))
    }
}
