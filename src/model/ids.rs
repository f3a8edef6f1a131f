//! A compact, ordered set of ids.

use std::{cmp::Ordering, sync::Arc};

/// The longest id, in bytes.
pub const LONGEST_ID: usize = 256;

/// Distinct ids, shortest first and then by bytes, which is numeric order for numbers. Neighbours
/// in a batch are then neighbours in the origin's index. It takes no more memory than its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdSet {
    runs: Vec<Run>,
}

/// Collects ids in any order, repeats included.
#[derive(Debug, Default)]
pub struct IdSetBuilder {
    runs: Vec<Run>,
    pushed: usize,
}

/// The ids of one length, end to end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Run {
    width: usize,
    count: usize,
    text: String,
    /// The place in the set of its first id.
    first: usize,
}

fn order(a: &str, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

impl Run {
    fn get(&self, index: usize) -> &str {
        &self.text[index * self.width..][..self.width]
    }

    fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.count).map(|index| self.get(index))
    }

    fn sort(&mut self) {
        if !self.iter().is_sorted_by(|a, b| a < b) {
            let mut ids: Vec<&str> = self.iter().collect();
            ids.sort_unstable();
            ids.dedup();
            (self.count, self.text) = (ids.len(), ids.concat());
        }
    }
}

impl IdSetBuilder {
    pub fn push(&mut self, id: &str) {
        let at = self.runs.binary_search_by_key(&id.len(), |run| run.width).unwrap_or_else(|at| {
            self.runs.insert(at, Run { width: id.len(), ..Run::default() });
            at
        });
        self.runs[at].text.push_str(id);
        self.runs[at].count += 1;
        self.pushed += 1;
    }

    /// How many ids were pushed, repeats included.
    pub fn pushed(&self) -> usize {
        self.pushed
    }

    pub fn build(mut self) -> IdSet {
        let mut first = 0;
        for run in &mut self.runs {
            run.sort();
            run.text.shrink_to_fit();
            (run.first, first) = (first, first + run.count);
        }
        IdSet { runs: self.runs }
    }
}

impl IdSet {
    pub fn len(&self) -> usize {
        self.runs.last().map_or(0, |run| run.first + run.count)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The id at `index`, which must be below [`len`](Self::len).
    pub fn get(&self, index: usize) -> &str {
        let run = &self.runs[self.runs.partition_point(|run| run.first <= index) - 1];
        run.get(index - run.first)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.runs.iter().flat_map(Run::iter)
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        let run = &self.runs[self.runs.binary_search_by_key(&id.len(), |run| run.width).ok()?];
        let (mut low, mut high) = (0, run.count);
        while low < high {
            let middle = low.midpoint(high);
            match run.get(middle).cmp(id) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Some(run.first + middle),
            }
        }
        None
    }

    /// Linear in both.
    pub fn union(&self, other: &Self) -> Self {
        let (mut ids, mut others) = (IdSetBuilder::default(), other.iter().peekable());
        for id in self.iter() {
            while let Some(earlier) = others.next_if(|other| order(other, id).is_lt()) {
                ids.push(earlier);
            }
            others.next_if_eq(&id);
            ids.push(id);
        }
        others.for_each(|id| ids.push(id));
        ids.build()
    }

    /// The same set, at no cost, if `other` has none of its ids.
    pub fn without(self: Arc<Self>, other: &Self) -> Arc<Self> {
        if other.is_empty() || self.positions_in(other).all(|place| place.is_none()) {
            return self;
        }
        Arc::new(
            self.iter().zip(self.positions_in(other)).filter_map(|(id, place)| place.is_none().then_some(id)).collect(),
        )
    }

    /// For each id of this set in turn, its position in `other`. Linear in both.
    pub fn positions_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Option<usize>> + 'a {
        let mut others = other.iter().enumerate().peekable();
        self.iter().map(move |id| {
            while others.next_if(|(_, other)| order(other, id).is_lt()).is_some() {}
            others.next_if(|(_, other)| *other == id).map(|(place, _)| place)
        })
    }
}

/// The ids that are never to be loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Excluded {
    pub ids: Arc<IdSet>,
    /// A list of them has never loaded, so any id that is new to the group may be among them.
    pub is_incomplete: bool,
}

impl<S: AsRef<str>> FromIterator<S> for IdSet {
    fn from_iter<I: IntoIterator<Item = S>>(ids: I) -> Self {
        let mut builder = IdSetBuilder::default();
        ids.into_iter().for_each(|id| builder.push(id.as_ref()));
        builder.build()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_stay_exact_and_sort_as_numbers_do() {
        let set: IdSet = ["10", "007", "7", "9", "7"].into_iter().collect();
        assert_eq!(set.iter().collect::<Vec<_>>(), ["7", "9", "10", "007"]);
        assert_eq!(set.position("007"), Some(3));
        assert_eq!(set.position("07"), None);
        let odd: IdSet = ["é", "", "ab", "", "é"].into_iter().collect();
        assert_eq!((0..odd.len()).map(|index| odd.get(index)).collect::<Vec<_>>(), ["", "ab", "é"]);
    }

    #[test]
    fn a_merge_finds_what_a_search_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut set = || (0..300).map(|_| random.u32(..500).to_string()).collect::<IdSet>();
        let (a, b) = (set(), set());
        assert_eq!(a.union(&b), a.iter().chain(b.iter()).collect());
        assert!(a.positions_in(&b).eq(a.iter().map(|id| b.position(id))));
    }
}
