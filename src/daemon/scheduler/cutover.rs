//! How long a cutover takes to reach every key.

use super::row::{Reason, Row};
use crate::model::{Millis, State};

#[derive(Default)]
pub(super) struct FlipLag {
    cutover: Millis,
    took: Option<Millis>,
}

impl FlipLag {
    /// How long `cutover` took, or has taken so far.
    pub fn measure(&mut self, rows: &[Row], cutover: Millis, now: Millis) -> Millis {
        if self.cutover != cutover {
            *self = Self { cutover, took: None };
        }
        let is_behind = |row: &Row| {
            row.has(Reason::Leaving)
                || (row.is_kept() && row.fresh_until <= cutover && row.state != Some(State::Foreign))
        };
        self.took = self.took.or_else(|| (!rows.iter().any(is_behind)).then_some(now - cutover));
        self.took.unwrap_or(now - cutover)
    }
}
