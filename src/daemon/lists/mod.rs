//! Where a group's ids come from.
