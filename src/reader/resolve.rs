//! What a caller gets where Redis has no fresh value.

use std::sync::Arc;

use super::{
    core::Core,
    loader::Load,
    local::Last,
    lookup::{Found, Miss},
    served::{Answer, Cacheable, Error, Served, Source, Value},
};

impl<T: Cacheable> Core<T> {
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
