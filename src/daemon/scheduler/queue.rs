//! Rows in order of a number that many of them share.

use std::collections::BTreeMap;

use crate::model::Millis;

/// An entry is never removed early. Its row says whether it still counts when it comes up.
#[derive(Default)]
pub(super) struct Queue {
    groups: BTreeMap<Millis, Rows>,
    len: usize,
}

#[derive(Default)]
struct Rows {
    rows: Vec<u32>,
    sorted: bool,
}

impl Queue {
    pub fn push(&mut self, at: Millis, row: u32) {
        let group = self.groups.entry(at).or_default();
        group.rows.push(row);
        group.sorted = false;
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<Millis> {
        self.groups.keys().next().copied()
    }

    /// The lowest row of the lowest number. Neighbouring rows are cheaper to load and to write.
    pub fn pop(&mut self) -> Option<(Millis, u32)> {
        let mut entry = self.groups.first_entry()?;
        let (at, group) = (*entry.key(), entry.get_mut());
        if !group.sorted {
            group.rows.sort_by(|a, b| b.cmp(a));
            group.sorted = true;
        }
        let row = group.rows.pop();
        self.len -= 1;
        if group.rows.is_empty() {
            entry.remove();
        }
        Some((at, row?))
    }
}
