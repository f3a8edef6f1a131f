//! From a hint to the ids of the keys that it stands for.

use std::{collections::HashMap, sync::Arc};

use xxhash_rust::xxh3::Xxh3Default;

use crate::{
    daemon::origin::parse_uuid,
    model::{IdSet, KeyTemplate, Parts},
};

pub(super) struct Expander {
    key: KeyTemplate,
    listed: Arc<IdSet>,
    /// For each choice of known parts, as bits: the listed ids, sorted by a hash of those parts.
    indexes: HashMap<u8, Vec<(u64, u32)>>,
}

fn hash(parts: &Parts, id: &str, known: u8) -> u64 {
    let mut hasher = Xxh3Default::new();
    for (_, value) in parts.split(id).enumerate().filter(|(at, _)| known & 1 << at != 0) {
        hasher.update(value.as_bytes());
        hasher.update(b":");
    }
    hasher.digest()
}

impl Expander {
    pub fn new(key: KeyTemplate) -> Self {
        Self { key, listed: Arc::default(), indexes: HashMap::new() }
    }

    pub fn set_listed(&mut self, listed: Arc<IdSet>) {
        if !Arc::ptr_eq(&listed, &self.listed) {
            (self.listed, self.indexes) = (listed, HashMap::new());
        }
    }

    /// The hint as a list would give it, unless it leaves a listed part open.
    pub fn listed_id(&self, hint: &str) -> Option<String> {
        let parts = self.key.parts();
        let is_open = parts.split(hint).zip(parts.all()).any(|(value, part)| value.is_empty() && part.fixed.is_none());
        (!is_open).then(|| parts.listed_id(hint).into_owned())
    }

    /// Gives `each` the ids, and whether each is listed. An open listed part takes its values from the list.
    pub fn expand(&mut self, hint: &str, mut each: impl FnMut(&str, bool)) {
        self.expand_spelling(hint, &mut each);
        // A list may have a UUID in either letter case.
        let is_uuid = |value: &str| parse_uuid(value.as_bytes()).is_some();
        let values = self.key.parts().split(hint);
        if values.clone().any(is_uuid) {
            let other_case = |value: &str| match is_uuid(value) {
                true if value.contains(char::is_uppercase) => value.to_ascii_lowercase(),
                true => value.to_ascii_uppercase(),
                false => value.to_owned(),
            };
            self.expand_spelling(&values.map(other_case).collect::<Vec<_>>().join(":"), &mut each);
        }
    }

    fn expand_spelling(&mut self, hint: &str, each: &mut impl FnMut(&str, bool)) {
        let (parts, listed) = (self.key.parts(), &self.listed);
        let fits =
            |id: &str| parts.split(hint).zip(parts.split(id)).all(|(given, own)| given.is_empty() || given == own);
        let mut offer = |id: &str| {
            if parts.is_whole(id) && fits(id) {
                each(id, listed.position(id).is_some());
            }
        };
        if self.key.is_single() || !parts.split(hint).any(str::is_empty) {
            return offer(hint);
        }
        if let Some(listed_id) = self.listed_id(hint) {
            return parts.expand(&listed_id, offer);
        }
        let known = parts.split(hint).enumerate().fold(0, |bits, (at, value)| bits | u8::from(!value.is_empty()) << at);
        let index = self.indexes.entry(known).or_insert_with(|| {
            let mut index: Vec<_> = listed.iter().map(|id| hash(parts, id, known)).zip(0..).collect();
            index.sort_unstable();
            index
        });
        let wanted = hash(parts, hint, known);
        let found =
            index[index.partition_point(|&(own, _)| own < wanted)..].iter().take_while(|(own, _)| *own == wanted);
        found.map(|&(_, place)| listed.get(place as usize)).for_each(offer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Part;

    #[test]
    fn open_parts_take_their_fixed_values_or_those_of_the_list() {
        let part = |name: &str, fixed: Option<[&str; 2]>| Part {
            name: name.into(),
            fixed: fixed.map(|it| it.map(String::from).into()),
        };
        let parts = Parts::new(vec![part("genre", None), part("page", None), part("land", Some(["DE", "FR"]))]);
        let mut expander = Expander::new(KeyTemplate::with_parts("{genre}:{page}:{land}", parts));
        expander.set_listed(Arc::new(["1:1:DE", "1:2:DE", "1:2:FR", "11:1:DE"].into_iter().collect()));
        let mut ids = |hint| {
            let mut ids = Vec::new();
            expander.expand(hint, |id, is_listed| ids.push(format!("{id}{}", if is_listed { "" } else { "?" })));
            ids.join(" ")
        };
        assert_eq!(ids("1:1:"), "1:1:DE 1:1:FR?");
        assert_eq!(ids("1::"), "1:1:DE 1:2:DE 1:2:FR");
        assert_eq!(ids("1::FR"), "1:2:FR");
        assert_eq!(ids("5:5:FR"), "5:5:FR?");
        assert_eq!(ids("1:1:US"), "");
    }
}
