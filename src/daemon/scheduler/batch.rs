//! Keys that are worked on together.

use super::sweep::Sweep;
use crate::refresh::Job;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Claim, load and commit, with the permit that has just been given.
    Load,
    /// `mode: extend`, which needs no origin.
    Extend,
    /// The rest only inspect keys and adjust their TTLs: keys that cannot wait for the origin,
    TopUp,
    /// keys that Redis has reported,
    FollowUp,
    /// and the next keys of a sweep.
    Sweep(Sweep),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    /// Where its row was, and the row's version then.
    pub row: u32,
    pub version: u8,
    /// It needs inspecting only if it does not exist.
    pub if_missing: bool,
    /// With an empty id.
    pub job: Job<'static>,
}

/// It has its own copy of the ids, since the list may change while it runs.
#[derive(Debug)]
pub struct Batch {
    pub task: Task,
    /// How many keys it started with.
    pub(super) planned: usize,
    /// Each with the place of its id in `ids`.
    members: Vec<(Member, u32, u32)>,
    ids: String,
}

impl Batch {
    pub(super) fn new(task: Task) -> Self {
        Self { task, planned: 0, members: Vec::new(), ids: String::new() }
    }

    pub(super) fn push(&mut self, id: &str, member: Member) {
        let start = self.ids.len() as u32;
        self.ids.push_str(id);
        self.members.push((member, start, self.ids.len() as u32));
        self.planned += 1;
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (&str, &Member)> {
        self.members.iter().map(|(member, start, end)| (&self.ids[*start as usize..*end as usize], member))
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job<'_>> {
        self.members().map(|(id, member)| Job { id, ..member.job })
    }

    /// The ids that need no inspecting if their keys exist.
    pub fn ids_to_find(&self) -> impl Iterator<Item = &str> {
        self.members().filter(|(_, member)| member.if_missing).map(|(id, _)| id)
    }

    /// Takes, for each of [`ids_to_find`](Self::ids_to_find), whether its key exists.
    pub fn drop_found(&mut self, mut exists: impl Iterator<Item = bool>) {
        self.members.retain(|(member, ..)| !(member.if_missing && exists.next() == Some(true)));
    }
}
