//! Two groups that list one key, as `p:{id}` does with `top-1` and `p:top-{id}` with `1`. Only one may write it.

use std::sync::Arc;

use super::config::GroupConfig;
use crate::model::IdSet;

/// Keys that a group lists and leaves to another.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{key} is also listed by group {owner}, which keeps it; remove it from one of the two, or change a group's key"
)]
pub struct Overlap {
    pub count: usize,
    /// The first of them.
    pub key: String,
    pub owner: String,
}

/// For each group, the places of the others whose templates could give one of its keys.
pub fn rivals(groups: &[Arc<GroupConfig>]) -> Vec<Vec<usize>> {
    let prefix = |at: usize| groups[at].spec.key.prefix();
    let suffix = |at: usize| groups[at].spec.key.as_str().rsplit('}').next().unwrap_or_default();
    let mut order: Vec<usize> = (0..groups.len()).collect();
    order.sort_by_key(|&at| prefix(at));
    let mut rivals = vec![Vec::new(); groups.len()];
    for (place, &a) in order.iter().enumerate() {
        for &b in order[place + 1..].iter().take_while(|&&b| prefix(b).starts_with(prefix(a))) {
            if suffix(a).ends_with(suffix(b)) || suffix(b).ends_with(suffix(a)) {
                rivals[a].push(b);
                rivals[b].push(a);
            }
        }
    }
    rivals
}

/// `ids` without those that one of `rivals` owns. The owner is the group whose template says the most.
pub fn own_ids<'a>(
    group: &GroupConfig,
    ids: Arc<IdSet>,
    rivals: impl IntoIterator<Item = (&'a GroupConfig, Arc<IdSet>)>,
) -> (Arc<IdSet>, Option<Overlap>) {
    let (mut lost, mut first) = (Vec::new(), None);
    for (rival, theirs) in rivals {
        let mut lose = |own: &str, their: &str| {
            if (their.len(), &rival.name) < (own.len(), &group.name) {
                first.get_or_insert_with(|| (group.spec.key.key(own), rival.name.clone()));
                lost.push(own.to_owned());
            }
        };
        if ids.len() <= theirs.len() {
            for_each_shared((group, &ids), (rival, &theirs), lose);
        } else {
            for_each_shared((rival, &theirs), (group, &ids), |their, own| lose(own, their));
        }
    }
    let Some((key, owner)) = first else { return (ids, None) };
    let lost: IdSet = lost.into_iter().collect();
    let own = ids.iter().zip(ids.positions_in(&lost)).filter_map(|(id, place)| place.is_none().then_some(id));
    (Arc::new(own.collect()), Some(Overlap { count: lost.len(), key, owner }))
}

fn for_each_shared(a: (&GroupConfig, &IdSet), b: (&GroupConfig, &IdSet), mut each: impl FnMut(&str, &str)) {
    for id in a.1.iter() {
        let key = a.0.spec.key.key(id);
        b.0.spec
            .key
            .ids_of(&key)
            .iter()
            .filter(|other| b.1.position(other).is_some())
            .for_each(|other| each(id, other));
    }
}
