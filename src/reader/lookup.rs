//! Reading: the local cache, then Redis, then the Bloom filter.

use std::sync::Arc;

use super::{
    Cacheable, Core, Error, Served, Source, Value,
    loader::Load,
    local::{Last, ReadMark},
    miss::Miss,
    served::Answer,
};
use crate::{
    format,
    model::{LONGEST_ID, Millis},
    store::StoreError,
};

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

    /// Answers for each of some distinct ids, from what Redis had and by loading the rest.
    pub async fn resolve(self: &Arc<Self>, ids: &[&str], found: Vec<Found<T>>, load: Load<T>) -> Vec<Answer<T>> {
        let may_exist = self.may_exist(ids, &found).await;
        let (mut stale, mut misses) = (Vec::new(), Vec::new());
        let mut at_once = Vec::with_capacity(ids.len());
        for ((&id, found), may_exist) in ids.iter().zip(found).zip(may_exist) {
            at_once.push(match found {
                Found::Fresh(value) => Some(Served { value, source: Source::Redis }),
                Found::Stale(value) => {
                    stale.push(id);
                    Some(Served { value, source: Source::Stale })
                }
                Found::Not(_) if !may_exist => Some(Served { value: None, source: Source::Filtered }),
                Found::Not(miss) => {
                    // While Redis is down, a value within its ttl spares the origin a load.
                    let last = self.last_known(id, |last| miss == Miss::Unreachable && !last.changed && !last.expired);
                    misses.extend(last.is_none().then_some((id, miss)));
                    last
                }
            });
        }
        self.rebuild(&stale, &load);

        let mut loaded = self.load_misses(&misses, &load).await.into_iter();
        let mut wait_for = |id| {
            let or_last =
                |error| self.last_known(id, |last| matches!(error, Error::Busy) || !last.changed).ok_or(error);
            loaded.next().unwrap_or(Err(Error::Busy)).or_else(or_last)
        };
        ids.iter().zip(at_once).map(|(id, served)| served.map_or_else(|| wait_for(id), Ok)).collect()
    }

    fn last_known(&self, id: &str, will_do: impl FnOnce(&Last<Value<T>>) -> bool) -> Option<Served<T>> {
        let last = self.local.as_ref()?.last(id).filter(will_do)?;
        Some(Served { value: last.value, source: Source::LastKnown })
    }

    /// Each caller asks for itself: an answer shared with an earlier one could predate `add_id`.
    async fn may_exist(&self, ids: &[&str], found: &[Found<T>]) -> Vec<bool> {
        let mut may_exist = vec![true; ids.len()];
        if self.bloom_filter {
            let absent: Vec<usize> = (0..ids.len()).filter(|&i| matches!(found[i], Found::Not(Miss::Absent))).collect();
            let asked: Vec<&str> = absent.iter().map(|&i| ids[i]).collect();
            match self.store().bloom_check(&self.spec().key, &asked).await {
                Ok(answers) => absent.into_iter().zip(answers).for_each(|(i, answer)| may_exist[i] = answer),
                Err(error) => self.warn("cannot ask the Bloom filter, so every id passes", error),
            }
        }
        may_exist
    }
}

fn loaded_at(envelope: &[u8]) -> Millis {
    #[derive(serde::Deserialize)]
    struct Stamp {
        loaded_at: Millis,
    }
    serde_json::from_slice::<Stamp>(envelope).map_or(0, |stamp| stamp.loaded_at)
}
