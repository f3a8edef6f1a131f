//! The hash in which running replicas say which settings they have, and that they have heard of a pause.
//! No lock or write depends on it.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use super::{Store, StoreError};
use crate::model::{GroupSpec, Millis};

const KEY: &str = "keepwarm:replicas";
/// The field that each `pause` and `resume` gives a new number. The others are named after replicas.
const NOTICE: &str = "notice";
const KEY_LIFE: Millis = 60_000;

/// What one replica says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Announcement {
    /// It has stopped unless it has announced itself again by then.
    pub until: Millis,
    /// The last notice that it has acted on.
    pub notice: u64,
    /// [`settings_tag`] of each of its groups.
    pub settings: Vec<u64>,
}

/// A hash of the group's template, above the fingerprint of its settings.
pub fn settings_tag(spec: &GroupSpec) -> u64 {
    xxh3_64(spec.key.as_str().as_bytes()) << 32 | u64::from(spec.fingerprint)
}

#[derive(Debug, Default)]
pub struct Replicas {
    /// 0 if there has been none lately.
    pub notice: u64,
    /// By their names.
    pub running: HashMap<String, Announcement>,
    stopped: Vec<String>,
}

impl Announcement {
    /// Whether it keeps the keys of this group, with any settings.
    pub fn keeps(&self, spec: &GroupSpec) -> bool {
        let template = settings_tag(spec) >> 32;
        self.settings.iter().any(|tag| tag >> 32 == template)
    }
}

fn report_key(replica: &str) -> String {
    format!("keepwarm:report:{replica}")
}

impl Store {
    pub async fn announce(&self, replica: &str, announcement: &Announcement) -> Result<(), StoreError> {
        let numbers =
            [announcement.until as u64, announcement.notice].into_iter().chain(announcement.settings.iter().copied());
        self.set_replicas_field(replica, numbers).await
    }

    pub async fn withdraw(&self, replica: &str) -> Result<(), StoreError> {
        self.query(redis::cmd("HDEL").arg(KEY).arg(replica)).await
    }

    /// Tells the replicas to read their pauses again. Returns the number that they will answer with.
    pub async fn give_notice(&self) -> Result<u64, StoreError> {
        let notice = fastrand::u64(1..);
        self.set_replicas_field(NOTICE, [notice].into_iter()).await.map(|()| notice)
    }

    async fn set_replicas_field(&self, field: &str, numbers: impl Iterator<Item = u64>) -> Result<(), StoreError> {
        let bytes: Vec<u8> = numbers.flat_map(u64::to_be_bytes).collect();
        self.query::<()>(redis::cmd("HSET").arg(KEY).arg(field).arg(bytes)).await?;
        self.query(redis::cmd("PEXPIRE").arg(KEY).arg(KEY_LIFE)).await
    }

    /// It also deletes the entries of those that have stopped.
    pub async fn replicas(&self) -> Result<Replicas, StoreError> {
        let replicas = self.read_replicas().await?;
        if !replicas.stopped.is_empty() {
            self.query::<()>(redis::cmd("HDEL").arg(KEY).arg(&replicas.stopped)).await?;
        }
        Ok(replicas)
    }

    pub async fn read_replicas(&self) -> Result<Replicas, StoreError> {
        let fields: HashMap<String, Vec<u8>> = self.query(redis::cmd("HGETALL").arg(KEY)).await?;
        let mut replicas = Replicas::default();
        for (field, bytes) in fields {
            let mut numbers = bytes.as_chunks().0.iter().map(|&number| u64::from_be_bytes(number));
            match (numbers.next(), numbers.next()) {
                (Some(notice), _) if field == NOTICE => replicas.notice = notice,
                (Some(until), Some(notice)) if until as Millis > self.now() => {
                    let announcement = Announcement { until: until as Millis, notice, settings: numbers.collect() };
                    replicas.running.insert(field, announcement);
                }
                _ => replicas.stopped.push(field),
            }
        }
        Ok(replicas)
    }

    /// What a replica has to tell `status`. `None` deletes it.
    pub async fn set_report(&self, replica: &str, report: Option<&str>) -> Result<(), StoreError> {
        let key = report_key(replica);
        match report {
            Some(report) => self.query(redis::cmd("SET").arg(key).arg(report).arg("PX").arg(KEY_LIFE)).await,
            None => self.query(redis::cmd("DEL").arg(key)).await,
        }
    }

    /// `false` if Redis has lost it.
    pub async fn renew_report(&self, replica: &str) -> Result<bool, StoreError> {
        self.query(redis::cmd("PEXPIRE").arg(report_key(replica)).arg(KEY_LIFE)).await
    }

    pub async fn report(&self, replica: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.query(redis::cmd("GET").arg(report_key(replica))).await
    }
}
