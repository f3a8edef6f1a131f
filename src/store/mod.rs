//! All that talks to Redis.
//! docs/architecture.md lists the keys that it keeps there.

mod access;
mod adjust;
mod app_lock;
mod bloom;
mod commit;
mod contents;
mod control;
mod dial;
mod dialect;
mod error;
mod exclusions;
mod handle;
mod hot;
mod inspect;
mod keys;
mod link;
mod lists;
mod lock;
mod parts;
mod pause;
mod replicas;
mod requests;
mod scan;
mod scripts;
mod settings;
mod slots;
mod touch_log;
mod touches;
mod tracking;
mod usage;

pub use self::{
    adjust::Swap,
    bloom::Draft,
    commit::{Committed, Write},
    control::Memory,
    dial::choose_tls_provider,
    error::StoreError,
    exclusions::DELETIONS_LIFE,
    handle::{PerKey, Store},
    inspect::ValueSize,
    keys::Key,
    link::Health,
    lists::ListCopy,
    lock::Lease,
    replicas::{Announcement, Replicas, settings_tag},
    requests::{EntryId, REQUEST_LIFE, Request},
    scan::Scan,
    settings::{RedisSettings, Tls, Topology},
    touch_log::{Touches, key_hash},
    touches::{TOUCHES_DELAY, TOUCHES_LIFE},
    tracking::{AFTER_REFUSAL, OnChange, Tracking},
    usage::{Access, IsLfu},
};
