//! When a key is due and what to write. Pure: the time and the randomness are passed in.

mod assess;
mod extend;
mod foreign;
mod plan;
mod status;
#[cfg(test)]
mod tests;
mod timing;
mod vanished;

pub use assess::assess;
pub use foreign::ForeignKind;
pub use plan::{Before, Data, Load, Plan, after_moved_expiry, in_whole_seconds, plan};
pub use status::{ANNOUNCED_WITHIN, Assessment, KeyStatus, Moment, status_of_ours};
pub use timing::{backoff, grain, jittered, last_moment, record_life, unlisted_marker_life};
pub use vanished::{ENOUGH_TO_JUDGE, too_many_vanished};
