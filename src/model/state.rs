//! The state of a key.

/// What a reader of a key would find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Fresh,
    Stale,
    Missing,
    NotFound,
    Foreign,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Fresh, Self::Stale, Self::Missing, Self::NotFound, Self::Foreign];

    pub fn label(self) -> &'static str {
        match self {
            Self::Fresh => "fresh",
            Self::Stale => "stale",
            Self::Missing => "missing",
            Self::NotFound => "not_found",
            Self::Foreign => "foreign",
        }
    }

    /// Fresh, or known not to exist.
    pub fn is_warm(self) -> bool {
        matches!(self, Self::Fresh | Self::NotFound)
    }
}
