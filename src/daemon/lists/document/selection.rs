//! What to take from a document.

use crate::daemon::config::IdPattern;

#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The key to follow in a map.
    pub group: &'a str,
    /// The headers of a table's id columns.
    pub columns: &'a [String],
    pub sheet: Option<&'a str>,
    pub pattern: &'a IdPattern,
}
