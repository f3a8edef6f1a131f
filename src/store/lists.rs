//! Lists that live in Redis, and the last good copies of those that live elsewhere.

use std::ops::ControlFlow;

use redis::cmd;
use xxhash_rust::xxh3::Xxh3;

use super::{Store, StoreError};
use crate::model::{IdSet, Millis};

/// A copy outlives by this many seconds the last replica that renewed it.
const COPY_LIFE: u64 = 7 * 24 * 3600;
/// Members for each scan, few enough that no call holds up Redis.
const PAGE: usize = 1000;

/// Names one version of one list. It is stored as its digest on the first line, then an id on each.
#[derive(Clone, Copy)]
pub struct ListCopy {
    list: u128,
    digest: u64,
}

impl ListCopy {
    pub fn of(list: u128, ids: &IdSet) -> Self {
        let mut digest = Xxh3::new();
        for id in ids.iter() {
            digest.update(id.as_bytes());
            digest.update(b"\n");
        }
        Self { list, digest: digest.digest() }
    }

    fn first_line(self) -> String {
        format!("{:016x}\n", self.digest)
    }
}

fn copy_key(list: u128) -> String {
    format!("keepwarm:list:{list:032x}")
}

impl Store {
    /// `None` if there is no copy, or it is not whole.
    pub async fn read_list_copy(&self, list: u128) -> Result<Option<IdSet>, StoreError> {
        let stored: Option<Vec<u8>> = self.query(cmd("GET").arg(copy_key(list))).await?;
        let Some(text) = stored.and_then(|bytes| String::from_utf8(bytes).ok()) else { return Ok(None) };
        let ids: IdSet = text.lines().skip(1).collect();
        Ok(text.starts_with(&ListCopy::of(list, &ids).first_line()).then_some(ids))
    }

    /// Whether this version is the one that is stored.
    pub async fn has_list_copy(&self, copy: ListCopy) -> Result<bool, StoreError> {
        let line = copy.first_line();
        let stored: Vec<u8> = self.query(cmd("GETRANGE").arg(copy_key(copy.list)).arg(0).arg(line.len() - 1)).await?;
        Ok(stored == line.as_bytes())
    }

    /// Takes or renews the lease on making a list, and says whether `token` has it. Two holders only waste work.
    pub async fn hold_list(&self, list: u128, token: &str, lease: Millis) -> Result<bool, StoreError> {
        let key = format!("keepwarm:discover:{list:032x}");
        match self.query::<Option<Vec<u8>>>(cmd("GET").arg(&key)).await? {
            Some(holder) if holder == token.as_bytes() => self.query(cmd("PEXPIRE").arg(&key).arg(lease)).await,
            Some(_) => Ok(false),
            None => self.query(cmd("SET").arg(&key).arg(token).arg("NX").arg("PX").arg(lease)).await,
        }
    }

    /// Saves or renews the copy. Ids that are not `current` replace nothing, since another replica may know better.
    pub async fn keep_list_copy(&self, copy: ListCopy, ids: &IdSet, current: bool) -> Result<(), StoreError> {
        let (key, mut text) = (copy_key(copy.list), copy.first_line());
        let stored: Vec<u8> = self.query(cmd("GETRANGE").arg(&key).arg(0).arg(text.len() - 1)).await?;
        if stored == text.as_bytes() || !(current || stored.is_empty()) {
            return self.query(cmd("EXPIRE").arg(&key).arg(COPY_LIFE)).await;
        }
        text.extend(ids.iter().flat_map(|id| [id, "\n"]));
        self.query(cmd("SET").arg(&key).arg(text).arg("EX").arg(COPY_LIFE).arg((!current).then_some("NX"))).await
    }

    /// Gives `each` the members of a set or a sorted set, or only the `top` highest scored.
    pub async fn read_members(
        &self,
        key: &str,
        top: Option<usize>,
        mut each: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<(), String> {
        let mut give = |members: Vec<Vec<u8>>, step| {
            members.iter().step_by(step).try_for_each(|member| each(&String::from_utf8_lossy(member)))
        };
        let failed = |error: StoreError| error.to_string();
        let kind: String = self.query(cmd("TYPE").arg(key)).await.map_err(failed)?;
        let (scan, step) = match (kind.as_str(), top) {
            ("none", _) | (_, Some(0)) => return Ok(()),
            ("zset", Some(top)) => {
                let _ = give(self.query(cmd("ZREVRANGE").arg(key).arg(0).arg(top - 1)).await.map_err(failed)?, 1);
                return Ok(());
            }
            // Members alternate with their scores.
            ("zset", None) => ("ZSCAN", 2),
            ("set", None) => ("SSCAN", 1),
            ("set", Some(_)) => return Err("the key is a set, which has no order; remove `top`".into()),
            _ => return Err(format!("the key is a {kind}; make it a set or a sorted set")),
        };
        let mut cursor = 0_u64;
        loop {
            let (next, page) =
                self.query(cmd(scan).arg(key).arg(cursor).arg("COUNT").arg(PAGE)).await.map_err(failed)?;
            cursor = next;
            if give(page, step).is_break() || cursor == 0 {
                return Ok(());
            }
        }
    }
}
