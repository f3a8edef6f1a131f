//! A compact, ordered set of ids.

use std::cmp::Ordering;

/// Distinct ids in one allocation, shortest first and then by bytes, which is numeric order for
/// numbers. Neighbours in a batch are then neighbours in the origin's index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdSet {
    ids: IdSetBuilder,
}

/// Collects ids in any order, repeats included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdSetBuilder {
    text: String,
    ends: Vec<usize>,
}

fn order(a: &str, b: &str) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.cmp(b))
}

impl IdSetBuilder {
    pub fn push(&mut self, id: &str) {
        self.text.push_str(id);
        self.ends.push(self.text.len());
    }

    /// How many ids were pushed, repeats included.
    pub fn pushed(&self) -> usize {
        self.ends.len()
    }

    fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[index]]
    }

    pub fn build(mut self) -> IdSet {
        if !(1..self.pushed()).all(|i| order(self.get(i - 1), self.get(i)).is_lt()) {
            let mut ids: Vec<&str> = (0..self.pushed()).map(|i| self.get(i)).collect();
            ids.sort_unstable_by(|a, b| order(a, b));
            ids.dedup();
            let mut sorted = Self::default();
            ids.into_iter().for_each(|id| sorted.push(id));
            self = sorted;
        }
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
        IdSet { ids: self }
    }
}

impl IdSet {
    pub fn len(&self) -> usize {
        self.ids.pushed()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The id at `index`, which must be below [`len`](Self::len).
    pub fn get(&self, index: usize) -> &str {
        self.ids.get(index)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match order(self.get(middle), id) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Some(middle),
            }
        }
        None
    }

    /// Linear in both, and it needs no memory but the result's.
    pub fn union(&self, other: &Self) -> Self {
        let text = String::with_capacity(self.ids.text.len() + other.ids.text.len());
        let mut ids = IdSetBuilder { text, ends: Vec::with_capacity(self.len() + other.len()) };
        let mut others = other.iter().peekable();
        for id in self.iter() {
            while let Some(earlier) = others.next_if(|other| order(other, id).is_lt()) {
                ids.push(earlier);
            }
            others.next_if_eq(&id);
            ids.push(id);
        }
        others.for_each(|id| ids.push(id));
        Self { ids }
    }

    /// For each id of this set in turn, its position in `other`. Linear in both.
    pub fn positions_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Option<usize>> + 'a {
        let mut next = 0;
        self.iter().map(move |id| {
            while next < other.len() && order(other.get(next), id).is_lt() {
                next += 1;
            }
            (next < other.len() && other.get(next) == id).then_some(next)
        })
    }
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
