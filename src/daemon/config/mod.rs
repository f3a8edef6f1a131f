//! hotkeys.yaml: reading it, checking it, and the settings that result.

mod app;
mod bloom;
mod changes;
mod connections;
mod error;
mod file;
mod fingerprint;
mod group;
mod id_pattern;
mod key;
mod list;
mod null_value;
pub mod raw;
mod redact;
mod scalar;
mod schedule;
mod scope;
mod settings;
mod shard;
mod source;
pub mod sql_text;
mod value;

pub use self::{
    bloom::BloomConfig,
    error::ConfigError,
    file::Config,
    id_pattern::{IdPattern, owner_of},
    schedule::{Schedule, parse_instant},
    settings::*,
    shard::Shard,
};
