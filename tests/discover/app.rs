//! An app that does nothing but read some keys.

use std::{
    collections::BTreeSet,
    ops::RangeInclusive,
    sync::{Arc, Mutex, Weak},
};

use crate::support::*;

/// Reads `item:ID` for each of its ids about fifty times a second, until it is dropped.
pub struct App(Arc<Mutex<Vec<String>>>);

impl App {
    /// On a miss it caches the item for `ttl` seconds, if that is given.
    pub fn start(mut client: Client, ttl: Option<u32>) -> Self {
        let ids = Arc::new(Mutex::new(Vec::<String>::new()));
        let shared = Arc::downgrade(&ids);
        std::thread::spawn(move || {
            while let Some(ids) = Weak::upgrade(&shared).map(|ids| ids.lock().unwrap().clone()) {
                for id in ids {
                    let key = format!("item:{id}");
                    if let (Ok(None), Some(ttl)) = (client.try_call::<Option<Vec<u8>>>(&["GET", &key]), ttl) {
                        let _ = client.try_call::<()>(&["SET", &key, &item(&id), "EX", &ttl.to_string()]);
                    }
                }
                std::thread::sleep(seconds(0.02));
            }
        });
        Self(ids)
    }

    pub fn read(&self, ids: impl IntoIterator<Item = impl ToString>) {
        *self.0.lock().unwrap() = ids.into_iter().map(|id| id.to_string()).collect();
    }

    pub fn stop_reading(&self) {
        self.0.lock().unwrap().clear();
    }
}

pub fn item(id: &str) -> String {
    format!("{{\"id\":{id:?},\"version\":1}}")
}

/// A group of plain items that are fresh for four seconds, with these more fields.
pub fn items(shop: &Shop, redis: &str, fields: &str) -> Project {
    shop.config(redis).group("item", [0; 0], &format!("format: plain, ttl: 4s, {fields}")).project()
}

/// Waits until the origin is asked for these ids and no others, over more than a period.
#[track_caller]
pub fn wait_until_kept(shop: &Shop, ids: RangeInclusive<i64>) {
    wait_until(&format!("exactly {ids:?} to be loaded"), || loaded_in_a_lifetime(shop) == ids.clone().collect());
}

pub fn loaded_in_a_lifetime(shop: &Shop) -> BTreeSet<i64> {
    let before = shop.loaded().len();
    std::thread::sleep(seconds(4.0));
    shop.loaded().split_off(before).into_iter().collect()
}
