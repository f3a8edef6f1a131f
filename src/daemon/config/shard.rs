//! `--shard I/N`: the part of the ids that one process keeps.

use std::{fmt, str::FromStr, sync::Arc};

use crate::model::IdSet;

/// Shard `index` of `count`, counted from 0 as a StatefulSet counts its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    pub fn count(self) -> u64 {
        self.count
    }

    pub fn owns(self, id: &str) -> bool {
        xxhash_rust::xxh3::xxh3_64(id.as_bytes()) % self.count == self.index
    }

    pub fn select(self, ids: Arc<IdSet>) -> Arc<IdSet> {
        if self == Self::WHOLE { ids } else { Arc::new(ids.iter().filter(|id| self.owns(id)).collect()) }
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard
            .filter(|shard| shard.index < shard.count)
            .ok_or("shards are counted from 0: three of them are 0/3, 1/3 and 2/3")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
