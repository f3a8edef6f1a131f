//! Whether queries see a transaction that is in the binlog. The server sends it before the storage engine commits it,
//! and with semi-synchronous replication that waits for a replica.

use std::ops::RangeInclusive;

use tokio::time::Instant;
use uuid::Uuid;

/// What a server can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// MariaDB: the position of the last commit.
    Position,
    /// MySQL with `gtid_mode = ON`.
    Gtid,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionId {
    Position(u64),
    Gtid(Uuid, u64),
    /// There is no telling, so it is taken as visible from this moment.
    At(Instant),
}

#[derive(Default)]
pub struct Visible {
    pub position: u64,
    pub gtids: GtidSet,
}

impl Visible {
    pub fn has(&self, id: &TransactionId) -> bool {
        match id {
            TransactionId::Position(position) => *position <= self.position,
            TransactionId::Gtid(source, number) => {
                self.gtids.0.iter().any(|(own, run)| own == source && run.contains(number))
            }
            TransactionId::At(moment) => *moment <= Instant::now(),
        }
    }
}

#[derive(Default)]
pub struct GtidSet(Vec<(Uuid, RangeInclusive<u64>)>);

impl GtidSet {
    /// Leaves out the transactions that have a tag, which come last for each source.
    pub fn parse(text: &str) -> Self {
        let run = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let sources = text.split(',').filter_map(|source| source.trim().split_once(':'));
        let sources = sources.filter_map(|(source, runs)| Some((Uuid::try_parse(source).ok()?, runs)));
        Self(sources.flat_map(|(source, runs)| runs.split(':').map_while(run).map(move |run| (source, run))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gtid_is_visible_only_within_the_runs_of_its_own_source() {
        let [a, b] = [1, 2].map(Uuid::from_u128);
        let visible = Visible { position: 0, gtids: GtidSet::parse(&format!("{a}:1-5:7:tag:8-9,\n{b}:6")) };
        let seen =
            [(a, 5), (a, 6), (a, 7), (a, 8), (b, 6), (b, 5)].map(|(it, n)| visible.has(&TransactionId::Gtid(it, n)));
        assert_eq!(seen, [true, false, true, false, true, false]);
    }
}
