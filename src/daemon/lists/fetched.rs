//! What a source gives.

use axum::body::Bytes;

use super::listing::Listing;

pub struct Fetched {
    pub content: Content,
    /// If not, the source may be in the middle of a rewrite: ids may be added, but none removed.
    pub settled: bool,
}

pub enum Content {
    Document(Bytes),
    /// A version of a document that is now known to have been whole, and the one that has begun to replace it.
    Versions(Bytes, Bytes),
    Ids(Listing),
}

impl Fetched {
    pub fn document(bytes: Vec<u8>) -> Self {
        Self { content: Content::Document(bytes.into()), settled: true }
    }
}

/// Runs slow work off the async threads. A panic in a parser refuses the document and ends nothing else.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err("cannot be parsed; save it again as CSV".into()))
}
