//! Going through the names of all keys, on every primary.

use futures_util::future::join_all;
use redis::{Cmd, FromRedisValue, Pipeline};

use super::{Store, StoreError};

/// Where one pass stands.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// A slot of each primary that is not finished, with its cursor. A proxy's cursor need not fit any number.
    cursors: Vec<(u16, String)>,
}

impl Scan {
    pub fn is_finished(&self) -> bool {
        self.cursors.is_empty()
    }

    /// How many primaries it is still at.
    pub fn nodes(&self) -> usize {
        self.cursors.len()
    }
}

impl Store {
    async fn a_slot_of_each_primary(&self) -> Result<Vec<u16>, StoreError> {
        let mut primaries = self.primaries_by_slot().await?;
        primaries.sort_by_cached_key(|(_, node)| node.to_string());
        primaries.dedup_by(|a, b| a.1 == b.1);
        Ok(primaries.into_iter().map(|(slot, _)| slot).collect())
    }

    async fn query_primary<T: FromRedisValue>(&self, slot: u16, command: Cmd) -> Result<T, StoreError> {
        let mut pipeline = Pipeline::new();
        pipeline.add_command(command);
        let reply = self.link.session().await?.run(slot, || pipeline.clone()).await?.pop();
        Ok(T::from_redis_value(reply.ok_or_else(StoreError::unexpected_reply)?)?)
    }

    /// Runs a command that has no key on each primary.
    pub async fn query_primaries<T: FromRedisValue>(&self, command: &Cmd) -> Result<Vec<T>, StoreError> {
        let slots = self.a_slot_of_each_primary().await?;
        join_all(slots.into_iter().map(|slot| self.query_primary(slot, command.clone()))).await.into_iter().collect()
    }

    pub async fn start_scan(&self) -> Result<Scan, StoreError> {
        Ok(Scan { cursors: self.a_slot_of_each_primary().await?.into_iter().map(|slot| (slot, "0".into())).collect() })
    }

    /// Goes over about `count` more keys on each primary, and gives the names that start with `prefix`. A name can
    /// come twice. A primary that fails is left out of this pass, unless all do.
    pub async fn scan(&self, scan: &mut Scan, prefix: &str, count: usize) -> Result<Vec<Vec<u8>>, StoreError> {
        let escape = |c: char| "*?[]\\".contains(c).then_some('\\').into_iter().chain([c]);
        let pattern: String = prefix.chars().flat_map(escape).chain(['*']).collect();
        let pages = scan.cursors.iter().map(|(slot, cursor)| {
            let step = redis::cmd("SCAN").arg(cursor).arg("MATCH").arg(&pattern).arg("COUNT").arg(count).take();
            self.query_primary::<(String, Vec<Vec<u8>>)>(*slot, step)
        });
        let pages = join_all(pages).await;
        if let Some(Err(error)) = pages.first().filter(|_| pages.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let mut names = Vec::new();
        for ((slot, _), page) in std::mem::take(&mut scan.cursors).into_iter().zip(pages) {
            let Ok((cursor, page)) = page else { continue };
            names.extend(page);
            scan.cursors.extend((cursor != "0").then_some((slot, cursor)));
        }
        Ok(names)
    }
}
