//! What replicas share beside the keys: budgets and the server's memory.

use std::time::Duration;

use redis::Value;

use super::{Store, StoreError, scripts};
use crate::model::duration;

/// Summed over all primaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub used: u64,
    /// 0 for no limit.
    pub limit: u64,
    /// How many keys have been evicted since the servers started.
    pub evicted: u64,
    /// Some server evicts the keys that were modified least recently, so it keeps no note of reads.
    pub ignores_reads: bool,
}

impl Store {
    /// Spends one request of the budget of the origin at `address`, or says how long to wait.
    ///
    /// The burst is half a second's worth. It has to be saved up, so losing the budget grants none,
    /// except to a process's `first` request: it cannot tell a lost budget from an unused one.
    pub async fn spend(&self, address: &str, per_second: f64, first: bool) -> Result<Option<Duration>, StoreError> {
        let cost = 1000.0 / per_second;
        let mut call = scripts::BUDGET.call(1);
        call.arg(format!("keepwarm:budget:{address}"))
            .arg(self.now())
            .arg(cost)
            .arg((500.0 - cost).max(0.0))
            .arg(first);
        let wait: i64 = self.query(&call).await?;
        Ok((wait > 0).then(|| duration(wait)))
    }

    /// `None` if the user may not run `INFO`.
    pub async fn memory(&self) -> Result<Option<Memory>, StoreError> {
        let nodes = match self.query(&redis::cmd("INFO")).await {
            Err(error) if error.is_refusal() => return Ok(None),
            Ok(Value::Map(nodes)) => nodes.into_iter().map(|(_, info)| info).collect(),
            reply => vec![reply?],
        };
        let mut memory = Memory::default();
        for info in nodes {
            let info: redis::InfoDict = redis::FromRedisValue::from_redis_value(info)?;
            let add = |sum: &mut u64, field| *sum = sum.saturating_add(info.get(field).unwrap_or(0));
            add(&mut memory.used, "used_memory");
            add(&mut memory.limit, "maxmemory");
            add(&mut memory.evicted, "evicted_keys");
            memory.ignores_reads |= info.get::<String>("maxmemory_policy").is_some_and(|name| name.ends_with("-lrm"));
        }
        Ok(Some(memory))
    }
}
