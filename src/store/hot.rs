//! A sorted set of read counts that decays, so that its top is what is hot now.

use std::collections::HashMap;

use redis::Pipeline;

use super::{Store, StoreError, keys::slot_of};
use crate::model::Millis;

const HALF_LIFE: Millis = 5000;
/// Halving takes time in proportion to the members, and holds Redis meanwhile.
const MOST_MEMBERS: i64 = 20_000;
/// Counts that nobody halves any more must not stay hot for ever.
const LIFE: Millis = 600_000;

impl Store {
    pub async fn count_reads(&self, set: &str, reads: &HashMap<String, u32>) -> Result<(), StoreError> {
        let mut pipeline = Pipeline::new();
        for (id, count) in reads {
            pipeline.cmd("ZINCRBY").arg(set).arg(count).arg(id);
        }
        self.on_set(set, pipeline).await
    }

    /// Halves every count and drops the lowest, unless anyone has done so within the half-life.
    pub async fn decay_reads(&self, set: &str) -> Result<(), StoreError> {
        let turn =
            redis::cmd("SET").arg(format!("keepwarm:decay:{set}")).arg(1).arg("NX").arg("PX").arg(HALF_LIFE).take();
        if !self.query::<bool>(&turn).await? {
            return Ok(());
        }
        let mut pipeline = Pipeline::new();
        pipeline.cmd("ZREMRANGEBYSCORE").arg(set).arg("-inf").arg("(2");
        pipeline.cmd("ZREMRANGEBYRANK").arg(set).arg(0).arg(-MOST_MEMBERS - 1);
        pipeline.cmd("ZUNIONSTORE").arg(set).arg(1).arg(set).arg("WEIGHTS").arg(0.5);
        self.on_set(set, pipeline).await
    }

    async fn on_set(&self, set: &str, mut pipeline: Pipeline) -> Result<(), StoreError> {
        // Another type of key is somebody's data, which must get no TTL and not be overwritten.
        self.query::<u64>(redis::cmd("ZCARD").arg(set)).await?;
        pipeline.cmd("PEXPIRE").arg(set).arg(LIFE);
        self.link.session().await?.run(slot_of(set), || pipeline.clone()).await.map(drop)
    }
}
