//! What an application's readers would see.

use std::time::{Duration, Instant};

use super::{Client, Redis, now_ms, stalled_between, stamp, start_heartbeat, version, wait_until};

/// Reads `keys` over and over for `span`. None may be missing or logically expired, unless the
/// machine stalled for half of the `refresh_ahead` milliseconds in which the key was to be reloaded.
#[track_caller]
pub fn assert_no_lapse(redis: &Redis, keys: &[String], span: Duration, refresh_ahead: i64) {
    start_heartbeat();
    let (start, mut connection) = (Instant::now(), redis.connect());
    while start.elapsed() < span {
        let asked = now_ms();
        let values: Vec<Option<String>> = redis::cmd("MGET").arg(keys).query(&mut connection).unwrap();
        for (key, value) in keys.iter().zip(values) {
            let is_fresh = value.as_ref().is_some_and(|value| stamp(value, "expire_at").is_none_or(|at| at > asked));
            assert!(
                is_fresh || stalled_between(asked - 3 * refresh_ahead, now_ms()) > refresh_ahead / 2,
                "{key} lapsed after {:?}: at {asked} it held {value:?}",
                start.elapsed()
            );
        }
        std::thread::sleep(Duration::from_millis(40));
    }
}

/// Waits until each of `keys` has been seen at this version.
#[track_caller]
pub fn wait_for_version(client: &mut Client, keys: &[impl AsRef<str>], wanted: i64) {
    let mut waiting = keys.iter().map(AsRef::as_ref).peekable();
    wait_until(&format!("version {wanted} at {} and {} more", keys[0].as_ref(), keys.len() - 1), || {
        while waiting.next_if(|key| version(client.get(key)) == Some(wanted)).is_some() {}
        waiting.peek().is_none()
    });
}

pub fn seconds(count: f64) -> Duration {
    Duration::from_secs_f64(count)
}
