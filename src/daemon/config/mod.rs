//! hotkeys.yaml: reading it, checking it, and the settings that result.

mod id_pattern;
mod settings;

pub use id_pattern::IdPattern;
pub use settings::*;
