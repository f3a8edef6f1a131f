//! This process's accesses to the app's keys, until they are reported.

use parking_lot::Mutex;

use super::error::StoreError;
use crate::model::Millis;

/// The most keys that one entry names. More are reported as "any key".
const MOST_KEYS: usize = 50_000;

/// Some keys were accessed by keepwarm, between two instants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touches {
    pub from: Millis,
    pub until: Millis,
    /// [`key_hash`] of each, or `None` if it may have been any key.
    pub keys: Option<Vec<u32>>,
}

pub fn key_hash(name: &[u8]) -> u32 {
    xxhash_rust::xxh3::xxh3_64(name) as u32
}

#[derive(Default)]
pub(super) struct TouchLog(pub Mutex<Unsent>);

#[derive(Default)]
pub(super) struct Unsent {
    pub role: Role,
    touches: Vec<Touches>,
    keys: usize,
    /// Why the last entry could not be added.
    pub failure: Option<StoreError>,
    /// A command sends nothing before this instant.
    pub unwanted_until: Millis,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// Its reads are what the stream is there to reveal.
    #[default]
    App,
    Service,
    /// It may exit at any moment, so it sends its touches at once.
    Command,
}

impl TouchLog {
    pub fn add(&self, touches: Touches) {
        let unsent = &mut *self.0.lock();
        unsent.keys += touches.keys.as_ref().map_or(MOST_KEYS, Vec::len);
        unsent.touches.push(touches);
        if unsent.keys >= MOST_KEYS {
            unsent.touches = vec![any_key_during(&unsent.touches)];
        }
    }

    pub fn take(&self) -> Vec<Touches> {
        let unsent = &mut *self.0.lock();
        unsent.keys = 0;
        std::mem::take(&mut unsent.touches)
    }
}

pub(super) fn any_key_during(touches: &[Touches]) -> Touches {
    let (from, until) = (touches.iter().map(|it| it.from).min(), touches.iter().map(|it| it.until).max());
    Touches { from: from.unwrap_or(0), until: until.unwrap_or(0), keys: None }
}
