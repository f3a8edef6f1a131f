//! Decides which replica reloads a group after a gap.
//!
//! A replica whose source has just begun knows nothing of earlier changes. If another has been following for longer,
//! that one is loading them, so it waits until the other says that it has. It reloads only if nobody older is left.

use super::following::Run;
use super::peers::Follower;
use crate::model::Millis;

/// A replica that has not announced itself for this long has stopped.
const SILENCE: Millis = 3500;

/// The state of one entry.
pub(super) struct Handover {
    replica: u64,
    /// A hash of the entry and the shard.
    entry: u64,
    run: Option<Run>,
    is_in_gap: bool,
    /// Once the scheduler has loaded what it was told by the first instant, all changes before the second are loaded.
    checkpoint: Option<(Millis, Millis)>,
    loaded_through: Millis,
}

impl Handover {
    pub fn new(replica: u64, entry: u64) -> Self {
        Self { replica, entry, run: None, is_in_gap: false, checkpoint: None, loaded_through: 0 }
    }

    /// Takes the source's run, and says whether that has just begun.
    pub fn follow(&mut self, run: Option<Run>) -> bool {
        let identity = |run: Option<Run>| run.map(|run| (run.since, run.layout));
        let is_new = identity(run) != identity(self.run);
        if is_new {
            *self = Self { is_in_gap: run.is_some(), ..Self::new(self.replica, self.entry) };
        }
        self.run = run;
        is_new && run.is_some()
    }

    /// The scheduler has been told all that the run had read, at `told_at`.
    pub fn told(&mut self, told_at: Millis) {
        if let (None, Some(run), false) = (self.checkpoint, self.run, self.is_in_gap) {
            self.checkpoint = Some((told_at, run.read_through));
        }
    }

    /// The scheduler has loaded all that it was told up to `instant`.
    pub fn loaded(&mut self, instant: Millis) {
        if let Some((_, read_through)) = self.checkpoint.take_if(|(told_at, _)| *told_at <= instant) {
            self.loaded_through = read_through;
        }
    }

    pub fn announcement(&self, now: Millis) -> Option<Follower> {
        let Self { replica, loaded_through, .. } = *self;
        let run = self.run?;
        Some(Follower { replica, tag: self.entry ^ run.layout, since: run.since, loaded_through, until: now + SILENCE })
    }

    /// If this replica has to reload every listed key, the instant from which a load will do.
    pub fn settle_gap(&mut self, followers: &[Follower]) -> Option<Millis> {
        let own = self.announcement(0).filter(|_| self.is_in_gap)?;
        let mut peers = followers.iter().filter(|peer| peer.tag == own.tag && peer.replica != own.replica);
        let is_loaded = peers.clone().any(|peer| peer.loaded_through > own.since);
        self.is_in_gap = !is_loaded && peers.any(|peer| (peer.since, peer.replica) < (own.since, own.replica));
        (!is_loaded && !self.is_in_gap).then_some(own.since + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replica(name: u64, since: Millis, layout: u64) -> Handover {
        let mut handover = Handover::new(name, 1);
        assert!(handover.follow(Some(Run { since, layout, read_through: 0 })));
        handover
    }

    fn heard(replicas: &[&Handover]) -> Vec<Follower> {
        replicas.iter().filter_map(|replica| replica.announcement(0)).collect()
    }

    #[test]
    fn only_the_oldest_reloads_and_the_others_wait_until_it_has_loaded_past_their_start() {
        let (mut old, mut young) = (replica(2, 100, 0), replica(1, 200, 0));
        let both = heard(&[&old, &young]);
        assert_eq!((old.settle_gap(&both), young.settle_gap(&both)), (Some(101), None));

        assert!(!old.follow(Some(Run { since: 100, layout: 0, read_through: 300 })));
        old.told(310);
        old.loaded(309);
        assert_eq!((young.settle_gap(&heard(&[&old])), young.is_in_gap), (None, true));
        old.loaded(310);
        assert_eq!((young.settle_gap(&heard(&[&old])), young.settle_gap(&[])), (None, None));
    }

    #[test]
    fn a_replica_reloads_if_the_older_one_stops_first_or_reads_other_columns() {
        let (old, mut young) = (replica(1, 100, 0), replica(2, 200, 0));
        assert_eq!((young.settle_gap(&heard(&[&old])), young.settle_gap(&[])), (None, Some(201)));
        assert_eq!(replica(3, 300, 9).settle_gap(&heard(&[&old])), Some(301));
    }

    #[test]
    fn a_replica_that_is_waiting_vouches_for_nothing() {
        let mut waiting = replica(1, 100, 0);
        waiting.follow(Some(Run { since: 100, layout: 0, read_through: 900 }));
        waiting.told(900);
        waiting.loaded(900);
        assert_eq!(heard(&[&waiting])[0].loaded_through, 0);
    }
}
