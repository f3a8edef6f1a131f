//! A sorted set of read counts that decays, so that its top is what is hot now.

use std::collections::HashMap;

use redis::{Pipeline, cmd};

use super::{Store, StoreError};
use crate::model::Millis;

const HALF_LIFE: Millis = 5000;
/// Halving takes time in proportion to the members, and holds Redis meanwhile.
const MOST_MEMBERS: i64 = 20_000;
/// Counts that nobody halves any more must not stay hot for ever.
const LIFE: Millis = 600_000;

/// What `keepwarm:counts:SET` says of a set.
const OURS: &str = "ours";
const FOREIGN: &str = "foreign";

impl Store {
    /// One read in this many is counted, as this many.
    pub const READ_SAMPLE: u32 = 16;

    pub async fn count_reads(&self, set: &str, reads: &HashMap<String, u32>) -> Result<(), StoreError> {
        let mut pipeline = Pipeline::new();
        for (id, count) in reads {
            pipeline.cmd("ZINCRBY").arg(set).arg(count).arg(id);
        }
        self.on_set(set, pipeline).await
    }

    /// Halves every count and drops the lowest, unless anyone has done so within the half-life.
    pub async fn decay_reads(&self, set: &str) -> Result<(), StoreError> {
        let turn = cmd("SET").arg(format!("keepwarm:decay:{set}")).arg(1).arg("NX").arg("PX").arg(HALF_LIFE).take();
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
        self.query::<u64>(cmd("ZCARD").arg(set)).await?;
        if !self.holds_counts(set).await? {
            return Err(StoreError::refusal(
                "the sorted set was already there and does not hold read counts, so it is left alone; name another, \
                 or delete it",
            ));
        }
        pipeline.cmd("PEXPIRE").arg(set).arg(LIFE);
        self.link.session().await?.run(self.slot_of(set), || pipeline.clone()).await.map(drop)
    }

    /// Whether `set` is ours to change. The answer is remembered, since an app that counts makes the set again with no
    /// TTL whenever it has emptied, and the TTL of a foreign one runs down to look like ours.
    async fn holds_counts(&self, set: &str) -> Result<bool, StoreError> {
        let mark = format!("keepwarm:counts:{set}");
        let life: Millis = self.query(cmd("PTTL").arg(set)).await?;
        let known: Option<String> = self.query(cmd("GET").arg(&mark)).await?;
        let ours = match (life, known.as_deref()) {
            (-2, _) | (..=LIFE, Some(OURS)) | (0..=LIFE, None) => true,
            _ => look_counted(
                &self.query::<Vec<(Vec<u8>, f64)>>(cmd("ZREVRANGE").arg((set, 0, 99, "WITHSCORES"))).await?,
            ),
        };
        self.query::<()>(cmd("SET").arg(&mark).arg(if ours { OURS } else { FOREIGN }).arg("PX").arg(LIFE)).await?;
        Ok(ours)
    }
}

/// Whether these are sampled reads that nobody has halved yet. Round numbers divide by the sample too.
fn look_counted(top: &[(Vec<u8>, f64)]) -> bool {
    let all_divide_by = |step: u32| top.iter().all(|(_, score)| *score > 0.0 && score % f64::from(step) == 0.0);
    all_divide_by(Store::READ_SAMPLE) && !all_divide_by(5)
}
