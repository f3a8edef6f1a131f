//! Which keys a `discover` list keeps, and which it watches as candidates. No I/O and no clock.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use super::heat::{Heat, Sample};
use crate::model::Millis;

/// A candidate takes the place of a kept key only after this many samples,
const TRIAL: u8 = 4;
/// and only if it is this many times as hot, since each exchange costs the origin two loads.
const MARGIN: f32 = 1.5;
/// A kept key that has had this many samples gets one only in some rounds, where the window has room for that.
const SETTLED: u8 = 6;
const SPARSE: Millis = 4;
const FEWEST_CANDIDATES: usize = 2000;

pub struct Ranking {
    top: usize,
    window: Millis,
    keys: HashMap<String, Watched>,
    rounds: u64,
}

#[derive(Default)]
struct Watched {
    heat: Heat,
    is_kept: bool,
}

impl Ranking {
    pub fn new(top: usize, window: Millis) -> Self {
        Self { top, window, keys: HashMap::new(), rounds: 0 }
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.keys.keys()
    }

    pub fn has(&self, id: &str) -> bool {
        self.keys.contains_key(id)
    }

    /// Takes over a key that an earlier process kept. It has a whole window to be read again.
    pub fn inherit(&mut self, id: &str) {
        let key = self.keys.entry(id.to_owned()).or_default();
        key.is_kept = true;
        if !key.heat.was_read_within(self.window) {
            key.heat = Heat::just_read();
        }
    }

    /// The ids to take a sample of in the next round, which is about `round` long.
    pub fn next_round(&mut self, round: Millis) -> Vec<String> {
        self.rounds += 1;
        let step = self.rounds_between_samples(round) as u64;
        let is_due = |id: &str, key: &Watched| {
            !key.is_kept || key.heat.samples < SETTLED || xxh3_64(id.as_bytes()) % step == self.rounds % step
        };
        self.keys.iter().filter(|(id, key)| is_due(id, key)).map(|(id, _)| id.clone()).collect()
    }

    fn rounds_between_samples(&self, round: Millis) -> Millis {
        (self.window / round / 20).clamp(1, SPARSE)
    }

    pub fn add(&mut self, id: String, sample: Sample, round: Millis) {
        let usual_gap = round * self.rounds_between_samples(round);
        self.keys.entry(id).or_default().heat.add(sample, usual_gap);
    }

    /// Decides anew, forgets the least likely candidates, and gives the ids that are kept.
    pub fn choose(&mut self) -> Vec<&str> {
        let standing = |key: &Watched| {
            let tier = match (key.heat.was_read_within(self.window), key.is_kept, key.heat.samples >= TRIAL) {
                (false, ..) => 0,
                (true, false, false) => 1,
                (true, _, true) => 2,
                (true, true, false) => 3,
            };
            (tier, key.heat.rate() * if key.is_kept { MARGIN } else { 1.0 })
        };
        let mut ranked: Vec<_> = self.keys.values_mut().map(|key| (standing(key), key)).collect();
        ranked.sort_unstable_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let mut rates = Vec::new();
        for (place, ((tier, _), key)) in ranked.into_iter().enumerate() {
            key.is_kept = tier > 0 && place < self.top;
            rates.extend((!key.is_kept).then(|| key.heat.rate()));
        }

        let mut room = FEWEST_CANDIDATES.max(self.top / 2);
        rates.sort_unstable_by(|a, b| b.total_cmp(a));
        let least = rates.get(room).copied().unwrap_or(f32::NEG_INFINITY);
        // What is left is for those that tie with the best one that has no place.
        room -= rates.partition_point(|&rate| rate > least);
        self.keys.retain(|_, Watched { heat, is_kept }| {
            let is_gone = heat.is_absent() && heat.samples > 4 * TRIAL && !heat.was_read_within(self.window);
            let wins_tie = !*is_kept && heat.rate() == least && room > 0;
            room -= usize::from(wins_tie);
            *is_kept || (!is_gone && (heat.rate() > least || wins_tie))
        });
        self.keys.iter().filter(|(_, key)| key.is_kept).map(|(id, _)| id.as_str()).collect()
    }
}

/// Leaves out the odd word among numbers. `product:featured` fits `product:{id}`, but has no row, so a load would
/// delete it.
pub fn without_odd_ones(mut ids: Vec<&str>, watched: impl Iterator<Item = impl AsRef<str>>) -> Vec<&str> {
    let is_number = |id: &str| id.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let lead: isize = watched.map(|id| if is_number(id.as_ref()) { 1 } else { -3 }).sum();
    ids.retain(|id| lead < 0 || is_number(id));
    ids
}

#[cfg(test)]
mod tests {
    use super::{super::heat::tests::Simulated, *};

    /// Runs `rounds` of five seconds, in which key `n` is read `rate(n)` times a second. Gives the kept ids.
    fn run(ranking: &mut Ranking, keys: &mut [Simulated], rounds: usize, rate: impl Fn(usize) -> f32) -> Vec<usize> {
        let mut kept = Vec::new();
        for _ in 0..rounds {
            for (n, key) in keys.iter_mut().enumerate() {
                let touches = if kept.contains(&n) { 0.1 } else { 0.0 };
                ranking.add(n.to_string(), key.sample(5000, rate(n), touches), 5000);
            }
            kept = ranking.choose().into_iter().map(|id| id.parse().unwrap()).collect();
        }
        kept
    }

    #[test]
    fn the_hottest_are_kept_up_to_top_and_replaced_when_others_get_hotter() {
        for is_lfu in [false, true] {
            let mut keys: Vec<_> = (0..100).map(|seed| Simulated::new(seed, is_lfu)).collect();
            let mut ranking = Ranking::new(30, 600_000);
            let kept = run(&mut ranking, &mut keys, 20, |n| 20.0 / (n + 1) as f32);
            assert!(kept.len() == 30 && (0..8).all(|n| kept.contains(&n)), "{kept:?}");
            // A counter's rises are remembered for longer.
            let kept = run(&mut ranking, &mut keys, if is_lfu { 60 } else { 20 }, |n| 20.0 / (100 - n) as f32);
            assert!(kept.len() == 30 && (92..100).all(|n| kept.contains(&n)), "{kept:?}");
        }
    }

    #[test]
    fn a_key_that_was_only_written_is_not_kept_and_candidates_are_bounded() {
        let (mut ranking, sample) = (Ranking::new(10, 60_000), Simulated::new(1, false).sample(1000, 90.0, 0.0));
        (0..10_000).for_each(|n| ranking.add(n.to_string(), sample, 1000));
        assert_eq!(ranking.choose(), [""; 0]);
        assert_eq!(ranking.ids().count(), FEWEST_CANDIDATES);
    }

    #[test]
    fn an_inherited_key_stays_for_one_window() {
        let (mut ranking, mut keys) = (Ranking::new(10, 30_000), [Simulated::new(1, false)]);
        ranking.inherit("0");
        assert_eq!(run(&mut ranking, &mut keys, 5, |_| 0.0), [0]);
        assert!(run(&mut ranking, &mut keys, 5, |_| 0.0).is_empty());
    }

    #[test]
    fn a_word_is_left_out_only_among_numbers() {
        assert_eq!(without_odd_ones(vec!["1", "featured"], ["1", "2", "3", "featured"].iter()), ["1"]);
        assert_eq!(without_odd_ones(vec!["1", "tea"], ["1", "tea", "jam"].iter()), ["1", "tea"]);
    }
}
