//! Tells a late keepwarm from a machine that had no time for it.

use std::{
    sync::{LazyLock, Mutex},
    thread,
    time::Duration,
};

use super::now_ms;

const BEAT: i64 = 20;
/// Being later than this is a stall. Less is a busy machine, which keepwarm must cope with.
const STALL: i64 = 30;

#[derive(Default)]
struct Pulse {
    last_beat: i64,
    stalls: Vec<(i64, i64)>,
}

static PULSE: LazyLock<Mutex<Pulse>> = LazyLock::new(|| {
    thread::spawn(|| {
        loop {
            thread::sleep(Duration::from_millis(BEAT as u64));
            // A thread that wakes jumps the queue. This sends it to the back, where busy ones wait.
            (0..3).for_each(|_| thread::yield_now());
            PULSE.lock().unwrap().beat();
        }
    });
    Mutex::new(Pulse { last_beat: now_ms(), stalls: Vec::new() })
});

impl Pulse {
    fn beat(&mut self) {
        let now = now_ms();
        if now - self.last_beat > BEAT + STALL {
            self.stalls.push((self.last_beat + BEAT, now));
        }
        self.last_beat = now;
    }
}

/// Starts a thread that only sleeps and queues for a processor, and notes when it gets one late.
pub fn start_heartbeat() {
    LazyLock::force(&PULSE);
}

/// For how many milliseconds between two instants that thread was stalled.
pub fn stalled_between(from: i64, to: i64) -> i64 {
    let mut pulse = PULSE.lock().unwrap();
    pulse.beat();
    pulse.stalls.iter().map(|&(start, end)| (end.min(to) - start.max(from)).max(0)).sum()
}
