//! Where a group's ids come from.

pub mod document;
pub mod listing;
