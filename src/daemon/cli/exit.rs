//! How a command ends.

/// Whether a command that ran to its end found all well.
pub type AllWell = anyhow::Result<bool>;

/// The command was used wrongly.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
