//! The evening before a sale, through the binary.

mod commands;
mod cutovers;
mod live_lists;
mod reload;

use crate::support::{Project, Redis, Service, Shop, ShopConfig, assert_says, version, wait_until};

/// A shop, a Redis, and a hotkeys.yaml with the one group `p`.
struct Sale {
    shop: Shop,
    redis: Redis,
    project: Project,
}

impl Sale {
    fn new(items: u32) -> Self {
        Self { shop: Shop::with_items(items), redis: Redis::start(), project: Project::new("") }
    }

    /// The config whose group has these `fields`, written as the inside of a YAML flow map.
    fn config(&self, fields: &str) -> ShopConfig {
        self.shop.config(&self.redis.config()).group("p", [0; 0], fields)
    }

    fn configure(&self, fields: &str) {
        self.project.configure(&self.config(fields).text());
    }

    fn run(&self, fields: &str) -> Service {
        self.configure(fields);
        self.project.run()
    }

    fn version(&self, id: u32) -> Option<i64> {
        version(self.redis.get(&format!("p:{id}")))
    }

    #[track_caller]
    fn wait_for_version(&self, id: u32, wanted: i64) {
        wait_until(&format!("version {wanted} of item {id}"), || self.version(id) == Some(wanted));
    }

    /// Shows that `id` is still listed: its key comes back.
    #[track_caller]
    fn assert_kept_warm(&self, id: u32) {
        self.redis.call::<()>(&["DEL", &format!("p:{id}")]);
        wait_until(&format!("item {id} to come back"), || self.version(id).is_some());
    }
}

fn listed(service: &Service) -> usize {
    service.metric("keepwarm_keys", &[]) as usize
}

/// One id on each line.
fn lines(ids: impl IntoIterator<Item = u32>) -> String {
    ids.into_iter().map(|id| format!("{id}\n")).collect()
}

fn instant(millis: i64) -> String {
    chrono::DateTime::from_timestamp_millis(millis).unwrap().to_rfc3339()
}
