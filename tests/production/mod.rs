//! What docs/production.md says, through the real binary.

mod access;
mod budget;
mod changes;
mod cluster;
mod memory;
mod pause;
mod recovery;
mod replicas;
mod rotation;
mod sentinel;
mod services;
mod upgrade;

use crate::support::*;

/// Shows that refreshing works now: the rows change, and every key follows.
#[track_caller]
fn assert_refreshing(shop: &Shop, client: &mut Client, keys: &[String]) {
    shop.execute("UPDATE items SET version = version + 1");
    wait_for_version(client, keys, shop.database.value("SELECT max(version) FROM items").parse().unwrap());
}
