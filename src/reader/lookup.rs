//! Reading the local cache and Redis.

use std::sync::Arc;

use super::{
    core::Core,
    local::ReadMark,
    served::{Answer, Cacheable, Error, Served, Source, Value},
};
use crate::{
    format,
    model::{LONGEST_ID, Millis},
    store::StoreError,
};

/// Why Redis gave no value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Miss {
    Absent,
    /// It is not an envelope of this type, as after the type gained a field.
    Unreadable {
        loaded_at: Millis,
    },
    Unreachable,
}

/// What a read of Redis found.
pub(super) enum Found<T> {
    Fresh(Value<T>),
    Stale(Value<T>),
    Not(Miss),
}

impl<T: Cacheable> Core<T> {
    pub fn check(&self, id: &str) -> Result<(), Error> {
        let reaches_out = !self.limits.allow_separators && id.contains([':', '{', '}']);
        if id.is_empty() || id.len() > LONGEST_ID || reaches_out { Err(Error::InvalidId) } else { Ok(()) }
    }

    pub fn local_hit(&self, id: &str) -> Option<Served<T>> {
        Some(Served { value: self.local.as_ref()?.get(id)?, source: Source::Local })
    }

    pub fn mark(&self, id: &str) -> ReadMark {
        self.local.as_ref().map(|local| local.mark(id)).unwrap_or_default()
    }

    pub fn remember(&self, id: &str, mark: ReadMark, value: &Value<T>, expire_at: Millis) {
        let Some(local) = &self.local else { return };
        let timing = &self.spec().timing;
        let max_stale = if value.is_some() { timing.max_stale } else { timing.max_stale.min(timing.null_ttl) };
        local.put(id, mark, value.clone(), expire_at - self.store().now(), max_stale);
    }

    /// Ids that do not exist are not counted: anyone can make those up, and crowd out the real ones.
    pub fn count(&self, id: &str, answer: &Answer<T>) {
        if let (Some(hot_keys), Ok(Served { value: Some(_), .. })) = (&self.hot_keys, answer) {
            hot_keys.count(id);
        }
    }

    pub async fn read_one(&self, id: &str) -> Found<T> {
        let mark = self.mark(id);
        let mut get = redis::Cmd::with_capacity(2, self.spec().key.as_str().len() + id.len());
        let reply = self.store().query(get.arg("GET").arg(self.spec().key.key(id))).await;
        let bytes = |reply| if let redis::Value::BulkString(bytes) = reply { Some(bytes) } else { None };
        self.judge(id, mark, reply.map(bytes))
    }

    pub async fn read(&self, ids: &[&str]) -> Vec<Found<T>> {
        let marks: Vec<ReadMark> = ids.iter().map(|id| self.mark(id)).collect();
        let replies = self.refresher.values(ids).await;
        ids.iter().zip(marks).zip(replies).map(|((id, mark), reply)| self.judge(id, mark, reply)).collect()
    }

    fn judge(&self, id: &str, mark: ReadMark, reply: Result<Option<Vec<u8>>, StoreError>) -> Found<T> {
        let bytes = match reply {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Found::Not(Miss::Absent),
            // Such as a key of another type. The refresh path finds out.
            Err(error) if error.is_refusal() => return Found::Not(Miss::Absent),
            Err(error) => {
                self.warn("reading without Redis", error);
                return Found::Not(Miss::Unreachable);
            }
        };
        let Some((data, expire_at)) = format::open_envelope::<Option<T>>(&bytes) else {
            self.warn("a cached value does not parse, and is loaded instead", std::any::type_name::<T>());
            return Found::Not(Miss::Unreadable { loaded_at: loaded_at(&bytes).clamp(0, self.store().now()) });
        };
        let value = data.map(Arc::new);
        self.remember(id, mark, &value, expire_at);
        if self.store().now() < expire_at { Found::Fresh(value) } else { Found::Stale(value) }
    }
}

fn loaded_at(envelope: &[u8]) -> Millis {
    #[derive(serde::Deserialize)]
    struct Stamp {
        loaded_at: Millis,
    }
    serde_json::from_slice::<Stamp>(envelope).map_or(0, |stamp| stamp.loaded_at)
}
