//! Which of a Cluster's primaries has which slots.

use std::{net::IpAddr, sync::Arc};

use redis::{Cmd, FromRedisValue, Value};

use super::StoreError;

/// A host and a port. An empty host means that of the node that was asked.
pub(super) type Address = (String, u16);

pub(super) fn ask() -> Cmd {
    redis::cmd("CLUSTER").arg("SLOTS").take()
}

/// The first slot of each range in the reply to [`ask`], with its primary.
pub(super) fn read(reply: Value) -> Result<Vec<(u16, Address)>, StoreError> {
    let range = |row: Vec<Value>| {
        let mut row = row.into_iter();
        let first = u16::from_redis_value(row.next()?).ok()?;
        let mut node = row.nth(1)?.into_sequence().ok()?.into_iter();
        let host = Option::<String>::from_redis_value(node.next()?).ok()?;
        let host = host.filter(|host| !host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified()));
        Some((first, (host.unwrap_or_default(), u16::from_redis_value(node.next()?).ok()?)))
    };
    let rows = Vec::<Vec<Value>>::from_redis_value(reply)?;
    rows.into_iter().map(range).collect::<Option<_>>().ok_or_else(StoreError::unexpected_reply)
}

/// The runs of slots that one primary has, by the first slot of each. The default knows of none.
#[derive(Clone, Default)]
pub(super) struct Ranges(Option<Arc<[u16]>>);

impl Ranges {
    pub fn of(ranges: Vec<(u16, Address)>) -> Self {
        let mut firsts: Vec<u16> = ranges.into_iter().map(|(first, _)| first).collect();
        firsts.sort_unstable();
        Self(Some(firsts.into()))
    }

    pub fn are_known(&self) -> bool {
        self.0.is_some()
    }

    pub fn are_together(&self, a: u16, b: u16) -> bool {
        let range = |firsts: &[u16], slot| firsts.partition_point(|&first| first <= slot);
        a == b || self.0.as_ref().is_some_and(|firsts| range(firsts, a) == range(firsts, b))
    }
}
