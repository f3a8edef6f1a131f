//! Standard error for a service. Once started, a thread of its own does the writing, so that a reader who has stopped
//! reading holds up nothing else.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

/// This many bytes wait for a reader that keeps up, such as in a burst at the start.
const MOST_WAITING: usize = 4 << 20;
/// And this many for one that has stalled.
const MOST_WAITING_STALLED: usize = 64 << 10;
const STALL: Duration = Duration::from_secs(1);

struct Queue {
    waiting: Vec<u8>,
    /// When the write under way began.
    writing: Option<Instant>,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: Vec::new(), writing: None });
static CHANGED: Condvar = Condvar::new();
static STARTED: AtomicBool = AtomicBool::new(false);
static DROPPED: AtomicU64 = AtomicU64::new(0);

/// Each write is one line, which is kept or dropped whole.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !STARTED.load(Relaxed) {
            return io::stderr().write(line);
        }
        let mut queue = QUEUE.lock();
        let stalled = queue.writing.is_some_and(|since| since.elapsed() > STALL);
        if queue.waiting.len() < if stalled { MOST_WAITING_STALLED } else { MOST_WAITING } {
            queue.waiting.extend_from_slice(line);
            CHANGED.notify_all();
        } else {
            DROPPED.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    /// Waits for what has been written, but not for long.
    fn flush(&mut self) -> io::Result<()> {
        CHANGED.wait_while_for(&mut QUEUE.lock(), |queue| queue.writing.is_some() || !queue.waiting.is_empty(), STALL);
        Ok(())
    }
}

pub fn start() -> io::Result<()> {
    if !STARTED.swap(true, Relaxed) {
        std::thread::Builder::new()
            .name("stderr".into())
            .spawn(pass_on)
            .inspect_err(|_| STARTED.store(false, Relaxed))?;
    }
    Ok(())
}

pub fn dropped_lines() -> u64 {
    DROPPED.load(Relaxed)
}

fn pass_on() {
    let mut reported = 0;
    loop {
        let mut queue = QUEUE.lock();
        queue.writing = None;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut queue, |queue| queue.waiting.is_empty());
        queue.writing = Some(Instant::now());
        let lines = std::mem::take(&mut queue.waiting);
        drop(queue);
        if io::stderr().write_all(&lines).is_err() {
            DROPPED.fetch_add(lines.iter().filter(|&&byte| byte == b'\n').count() as u64, Relaxed);
        } else if dropped_lines() > reported {
            let before = std::mem::replace(&mut reported, dropped_lines());
            tracing::warn!(count = reported - before, "log lines were dropped, because standard error was not read");
        }
    }
}
