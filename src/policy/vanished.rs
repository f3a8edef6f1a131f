//! The rule of the mass-deletion check.

use crate::model::GroupSpec;

/// From this many ids on, a share of them means something.
pub const ENOUGH_TO_JUDGE: usize = 20;

/// Whether so many ids have vanished at once that the origin is more likely broken than right.
pub fn too_many_vanished(spec: &GroupSpec, vanished: usize, formerly_found: usize) -> bool {
    match formerly_found {
        ENOUGH_TO_JUDGE.. => vanished as f64 > spec.max_not_found * formerly_found as f64,
        _ => formerly_found >= 2 && vanished == formerly_found && spec.max_not_found < 1.0,
    }
}
