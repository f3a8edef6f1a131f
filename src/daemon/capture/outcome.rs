//! How a capture ends.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::model::Millis;

/// The app has written the scratch key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    /// What is left of the TTL that the app gave it.
    pub ttl: Option<Millis>,
}

/// No message holds a secret or a cached value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CaptureError {
    #[error("the app is not using the capture port; set this instance's Redis address to {0}")]
    PortUnused(SocketAddr),
    #[error("Redis refused the app's login on the capture port; give this instance the app's own Redis password")]
    NotLoggedIn,
    #[error("the app never read the key {key}; {}", advice(others))]
    NeverRead { key: String, others: Vec<String> },
    #[error(
        "the app read the key in Redis database {theirs}, but keepwarm uses {ours}; end the redis URL with /{theirs}"
    )]
    OtherDatabase { theirs: i64, ours: i64 },
    #[error("the app read the key and missed, but wrote nothing; choose a path that also caches the value")]
    WroteNothing,
    #[error("the app deleted the key, and did not write it again")]
    Deleted,
    #[error("the app counts in this key, so it cannot be built again; remove it from the list")]
    Counter,
    #[error(
        "Redis refused the app's command on the scratch key (NOPERM); \
         give the app's Redis user ~keepwarm:scratch:* +multi +exec +pttl +pexpire +persist"
    )]
    NoPermission,
    #[error("Redis refused the app's command on the scratch key ({0})")]
    Refused(String),
    #[error("the app did not finish writing the key")]
    HalfBuilt,
    #[error("an earlier request that had timed out may have written the key, so the value was dropped")]
    LateWrite,
    #[error("another load of this key is under way")]
    Busy,
    #[error("cannot open the capture port {address}: {cause}")]
    Unavailable { address: SocketAddr, cause: String },
}

fn advice(others: &[String]) -> String {
    match others {
        [] => "check key and path, and turn off this instance's in-process cache".into(),
        _ => format!("it read {}; if one of these is the key that you meant, correct key", others.join(", ")),
    }
}

/// Up to five of the keys that the app read, fit to be shown. Those that have the id are the likely ones. In any
/// other, a long word is left out, since it may be a session's token.
pub(super) fn likely_keys<'a>(read: impl Iterator<Item = &'a [u8]>, id: &str) -> Vec<String> {
    let is_gap = |c: char| !c.is_alphanumeric();
    let has_id = |key: &String| id.split(is_gap).all(|part| key.split(is_gap).any(|word| word == part));
    let mut keys: Vec<String> = Vec::new();
    for key in read.map(|key| String::from_utf8_lossy(key).escape_debug().collect()) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    if !id.is_empty() && keys.iter().any(has_id) {
        keys.retain(has_id);
    } else {
        let is_end = |c: char| !c.is_alphanumeric() && c != '-';
        let hide = |word: &str| match word.trim_end_matches(is_end) {
            long if long.len() >= 20 => word.replace(long, "..."),
            _ => word.to_owned(),
        };
        keys = keys.iter().map(|key| key.split_inclusive(is_end).map(hide).collect()).collect();
    }
    keys.truncate(5);
    keys
}
