//! How often the app reads one key, judged from a series of samples. No I/O and no clock.

use crate::{model::Millis, store::Access};

/// Redis stamps a key from a clock that it sets ten times a second.
pub const CLOCK_LAG: Millis = 150;
/// How far our estimate of Redis's clock may be behind it.
const CLOCK_ERROR: Millis = 30;
/// Redis's defaults: the LFU counter of a new key, and `lfu-log-factor`.
const NEW_COUNTER: u8 = 5;
const LOG_FACTOR: f32 = 10.0;
/// How many accesses one touch of ours may be.
const ACCESSES_IN_A_TOUCH: f32 = 2.0;
/// The rises of a counter are the app's once the chance that we caused them is below this.
const DOUBT: f32 = 0.001;
/// A high counter rises seldom even while its key is read. So it is given this many of its usual gaps,
const GAPS: f32 = 8.0;
/// though no longer than this many windows.
const MOST_WINDOWS: Millis = 5;
/// What is left of earlier samples after each new one. A counter's rises are rare, so they are remembered for longer.
const MEMORY_OF_IDLE_TIMES: f32 = 0.88;
const MEMORY_OF_COUNTERS: f32 = 0.97;
/// Every key starts as if it had gone unread for this many seconds, so that one lucky sample does not make it hot.
const CAUTION: f32 = 3.0;

/// One answer of Redis about a key, from some moment between two instants.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub asked: Millis,
    pub answered: Millis,
    pub access: Access,
    pub own: OwnTouches,
}

/// keepwarm's accesses to a key that began before a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OwnTouches {
    /// Only its changes mean something.
    pub count: u32,
    /// When the last of them ended.
    pub until: Millis,
}

#[derive(Clone, Debug, Default)]
pub struct Heat {
    last: Option<Sample>,
    pub samples: u8,
    /// The latest second in which an access that is already known may have been.
    known_second: i64,
    /// The counter's rises that may yet be ours, and how many our touches should have caused meanwhile.
    rises: u32,
    own_rises: f32,
    reads: f32,
    seconds: f32,
    /// For how long no read has been seen. `None` if none ever was.
    quiet: Option<Millis>,
    patience: Millis,
}

/// How many accesses it takes, on average, to raise a counter by one.
fn accesses_per_rise(counter: u8) -> f32 {
    f32::from(counter.saturating_sub(NEW_COUNTER)) * LOG_FACTOR + 1.0
}

fn seconds(span: Millis) -> f32 {
    span.max(0) as f32 / 1000.0
}

impl Heat {
    /// For a key that somebody else found to be read.
    pub fn just_read() -> Self {
        Self { quiet: Some(0), ..Self::default() }
    }

    /// About how many reads it gets in a second. Idle times cannot tell rates above ten apart.
    pub fn rate(&self) -> f32 {
        self.reads / (self.seconds + CAUTION)
    }

    pub fn was_read_within(&self, window: Millis) -> bool {
        self.quiet.is_some_and(|quiet| quiet <= self.patience.clamp(window, MOST_WINDOWS * window))
    }

    pub fn is_absent(&self) -> bool {
        self.last.is_some_and(|last| last.access == Access::Absent)
    }

    /// `usual_gap` is the time between samples. A much longer one was an outage, which says nothing of the app.
    pub fn add(&mut self, sample: Sample, usual_gap: Millis) {
        self.samples = self.samples.saturating_add(1);
        let Some(last) = self.last.replace(sample) else { return self.begin(sample) };
        let gap = (sample.asked - last.asked).clamp(0, 2 * usual_gap);
        let own_second = (sample.own.until + CLOCK_ERROR).div_euclid(1000);
        // While our own touch is in the same second, a read leaves no trace.
        let is_hidden = matches!(sample.access, Access::Idle(_)) && own_second >= sample.asked.div_euclid(1000);
        self.quiet = self.quiet.map(|quiet| quiet + if is_hidden { gap / 3 } else { gap });
        match (last.access, sample.access) {
            (_, Access::Absent) => self.count(0.0, seconds(gap), MEMORY_OF_IDLE_TIMES),
            (Access::Absent | Access::Idle(_), Access::Idle(idle)) => {
                let (earliest, latest) = seconds_of_access(&sample, idle);
                let is_read = earliest > self.known_second.max(own_second);
                self.known_second = self.known_second.max(latest);
                if is_read {
                    self.count(1.0, time_since_access(&sample, idle), MEMORY_OF_IDLE_TIMES);
                    (self.quiet, self.patience) = (Some(0), 0);
                } else if !is_hidden {
                    let visible = gap.min(sample.asked - (own_second + 1) * 1000);
                    self.count(0.0, seconds(visible), MEMORY_OF_IDLE_TIMES);
                }
            }
            (Access::Absent, Access::Frequency(now)) => self.follow_counter(NEW_COUNTER - 1, now, &last, &sample, gap),
            (Access::Frequency(before), Access::Frequency(now)) => {
                // A counter that is at its limit would fall within a minute if the key were not read.
                self.follow_counter(before.min(u8::MAX - 1), now, &last, &sample, gap);
            }
            // The server's policy has been changed.
            _ => self.begin(sample),
        }
    }

    /// The last access may have been a write, or ours. So it proves no read, and is only a first guess at the rate.
    fn begin(&mut self, sample: Sample) {
        const GUESSED_AGE: f32 = 30.0;
        self.known_second = (sample.asked - CLOCK_LAG).div_euclid(1000) - 1;
        (self.reads, self.seconds) = match sample.access {
            Access::Absent => (0.0, 0.0),
            Access::Idle(idle) => {
                self.known_second = seconds_of_access(&sample, idle).1;
                (1.0, time_since_access(&sample, idle))
            }
            Access::Frequency(counter) => ((NEW_COUNTER..counter).map(accesses_per_rise).sum(), GUESSED_AGE),
        };
    }

    fn count(&mut self, reads: f32, seconds: f32, memory: f32) {
        (self.reads, self.seconds) = (self.reads * memory + reads, self.seconds * memory + seconds);
    }

    fn follow_counter(&mut self, before: u8, now: u8, last: &Sample, sample: &Sample, gap: Millis) {
        let was_under_way = last.own.until + CLOCK_ERROR >= last.asked;
        let touches = sample.own.count.saturating_sub(last.own.count) + u32::from(was_under_way);
        let own = touches as f32 * ACCESSES_IN_A_TOUCH;
        let accesses: f32 = (before..now).map(accesses_per_rise).sum();
        self.count((accesses - own).max(0.0), seconds(gap), MEMORY_OF_COUNTERS);

        self.rises += u32::from(now.saturating_sub(before));
        // Up to a new key's value every access raises the counter, and from there on few do.
        let certain = own.min(f32::from((NEW_COUNTER + 1).saturating_sub(before)));
        let halfway = before + now.saturating_sub(before).saturating_sub(1) / 2;
        self.own_rises += certain + (own - certain) / accesses_per_rise(halfway.max(NEW_COUNTER + 1));
        let is_read = self.rises > 0 && chance_of_at_least(self.rises, self.own_rises) < DOUBT;
        if is_read {
            let patience = GAPS * accesses_per_rise(now) / self.rate() * 1000.0;
            (self.quiet, self.patience) = (Some(0), patience as Millis);
        }
        if is_read || self.own_rises >= self.rises as f32 {
            (self.rises, self.own_rises) = (0, 0.0);
        }
    }
}

/// The earliest and the latest second of Redis's clock in which the last access can have been.
fn seconds_of_access(sample: &Sample, idle: u32) -> (i64, i64) {
    let second = |instant: Millis| instant.div_euclid(1000) - i64::from(idle);
    (second(sample.asked - CLOCK_LAG), second(sample.answered + CLOCK_ERROR))
}

/// In seconds, if the access was in the middle of the time that it can have been in.
fn time_since_access(sample: &Sample, idle: u32) -> f32 {
    let into_second = seconds(sample.asked.rem_euclid(1000));
    if idle == 0 { into_second / 2.0 } else { into_second + idle as f32 - 0.5 }
}

/// By the Poisson distribution.
fn chance_of_at_least(events: u32, expected: f32) -> f32 {
    let (mut term, mut fewer) = ((-expected).exp(), 0.0);
    for count in 1..=events {
        fewer += term;
        term *= expected / count as f32;
    }
    1.0 - fewer
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A key as Redis keeps it, under either policy, with an app that reads it and a keepwarm that touches it.
    pub struct Simulated {
        random: fastrand::Rng,
        is_lfu: bool,
        now: Millis,
        stamp: Millis,
        counter: u8,
        own: OwnTouches,
    }

    impl Simulated {
        pub fn new(seed: u64, is_lfu: bool) -> Self {
            let (random, own) = (fastrand::Rng::with_seed(seed), OwnTouches::default());
            Self { random, is_lfu, now: 1_000_000, stamp: 0, counter: NEW_COUNTER, own }
        }

        fn access(&mut self) {
            self.stamp = (self.now - self.now % 100 - 37) / 1000;
            self.counter += u8::from(self.random.f32() * accesses_per_rise(self.counter) < 1.0);
        }

        /// Lets about `gap` pass, with so many reads and touches a second.
        pub fn sample(&mut self, gap: Millis, reads: f32, touches: f32) -> Sample {
            let end = (self.now + gap) / 1000 * 1000 + self.random.i64(200..700);
            while self.now < end {
                self.now += 10;
                self.counter -= u8::from(self.now % 60_000 == 0 && self.counter > 0);
                if self.random.f32() < reads / 100.0 {
                    self.access();
                }
                if self.random.f32() < touches / 100.0 {
                    (0..self.random.u8(1..=2)).for_each(|_| self.access());
                    self.own = OwnTouches { count: self.own.count + 1, until: self.now };
                }
            }
            let idle = ((self.now - self.now % 100 - 37) / 1000 - self.stamp) as u32;
            let access = if self.is_lfu { Access::Frequency(self.counter) } else { Access::Idle(idle) };
            Sample { asked: self.now, answered: self.now + 1, access, own: self.own }
        }

        fn run(&mut self, heat: &mut Heat, span: Millis, gap: Millis, reads: f32, touches: f32) {
            (0..span / gap).for_each(|_| heat.add(self.sample(gap, reads, touches), gap));
        }
    }

    #[test]
    fn our_own_touches_are_not_taken_for_reads() {
        for (is_lfu, most_mistakes) in [(false, 0), (true, 2)] {
            let is_mistaken = |&seed: &u64| {
                let (mut key, mut heat) = (Simulated::new(seed, is_lfu), Heat::default());
                key.run(&mut heat, 120_000, [1000, 5000][seed as usize % 2], 0.0, [0.05, 0.5, 3.0][seed as usize % 3]);
                heat.was_read_within(120_000)
            };
            assert!((0..200).filter(is_mistaken).count() <= most_mistakes, "LFU: {is_lfu}");
        }
    }

    #[test]
    fn a_key_counts_as_read_while_the_app_reads_it_between_our_touches_and_not_for_long_after() {
        for (seed, is_lfu) in (0..40).zip([false, true].into_iter().cycle()) {
            let (mut key, mut heat) = (Simulated::new(seed, is_lfu), Heat::default());
            key.run(&mut heat, 10_000, 1000, 50.0, 1.0);
            for _ in 0..30 {
                key.run(&mut heat, 1000, 1000, 50.0, 1.0);
                assert!(heat.was_read_within(10_000), "seed {seed}");
            }
            key.run(&mut heat, 60_000, 1000, 0.0, 1.0);
            assert!(!heat.was_read_within(10_000), "seed {seed}");
        }
    }

    #[test]
    fn a_key_that_is_read_ten_times_as_often_is_hotter() {
        for (seed, is_lfu) in (0..40).zip([false, true].into_iter().cycle()) {
            let [cool, hot] = [0.2, 2.0].map(|reads| {
                let mut heat = Heat::default();
                Simulated::new(seed, is_lfu).run(&mut heat, 120_000, 5000, reads, 0.1);
                heat.rate()
            });
            assert!(hot > cool, "seed {seed}: {hot} and {cool}");
        }
    }

    #[test]
    fn an_outage_does_not_count_as_time_without_reads() {
        let (mut key, mut heat) = (Simulated::new(1, false), Heat::default());
        key.run(&mut heat, 5000, 1000, 50.0, 0.0);
        heat.add(Sample { access: Access::Absent, ..key.sample(60_000, 0.0, 0.0) }, 1000);
        assert!(heat.was_read_within(5000));
    }
}
