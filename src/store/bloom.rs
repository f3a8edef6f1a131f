//! The commands on a group's Bloom filter. [`crate::bloom`] has its layout.

use redis::Pipeline;

use super::{Store, StoreError, keys, scripts};
use crate::{
    bloom::{self, Hash, Header},
    model::{KeyTemplate, Millis},
};

/// Ids in one script, and bytes in one command: each holds Redis for about a millisecond.
const IDS_AT_ONCE: usize = 100;
const BYTES_AT_ONCE: usize = 1 << 19;
const UNBUILT_LIFE: Millis = 86_400_000;
const DRAFT_LIFE: Millis = 60_000;

/// A filter to put in the place of another.
pub struct Draft<'a> {
    pub replaces: Header,
    /// How many entries of the old journal are in `bitmap`.
    pub replayed: usize,
    pub header: Header,
    pub bitmap: &'a [u8],
    /// The entries that the next build must replay again.
    pub journal: &'a [Hash],
    pub life: Millis,
}

impl Store {
    /// For each id, whether it may exist. Without a filter, all may.
    pub async fn bloom_check(&self, template: &KeyTemplate, ids: &[&str]) -> Result<Vec<bool>, StoreError> {
        self.bloom(template, "check", ids).await
    }

    pub async fn bloom_add(&self, template: &KeyTemplate, ids: &[&str]) -> Result<(), StoreError> {
        self.bloom(template, "add", ids).await.map(drop)
    }

    async fn bloom(&self, template: &KeyTemplate, verb: &str, ids: &[&str]) -> Result<Vec<bool>, StoreError> {
        let mut answers = Vec::with_capacity(ids.len());
        for ids in ids.chunks(IDS_AT_ONCE) {
            let call = scripts::BLOOM.call(1).arg(bloom::key(template)).arg(verb).arg(ids).take();
            answers.extend(self.query::<Vec<bool>>(&call).await?);
        }
        if answers.len() == ids.len() { Ok(answers) } else { Err(StoreError::unexpected_reply()) }
    }

    pub async fn bloom_header(&self, template: &KeyTemplate) -> Result<Option<Header>, StoreError> {
        let read = redis::cmd("GETRANGE").arg(bloom::key(template)).arg(0).arg(Header::SIZE - 1).take();
        Ok(Header::decode(&self.query::<Vec<u8>>(&read).await?))
    }

    /// The filter's header. An absent filter is begun, with no bits, so that its loss will show.
    pub async fn bloom_open(&self, template: &KeyTemplate) -> Result<Header, StoreError> {
        let begun = Header { marked_at: self.now(), settings: fastrand::u32(..), ..Header::default() };
        let mut call = scripts::BLOOM_OPEN.call(1);
        call.arg(bloom::key(template)).arg(Header::default().encode()).arg(begun.encode()).arg(UNBUILT_LIFE);
        Header::decode(&self.query::<Vec<u8>>(&call).await?).ok_or_else(StoreError::unexpected_reply)
    }

    /// The ids that apps have added. It means nothing if `header` no longer stands, but then
    /// [`bloom_replace`](Self::bloom_replace) is refused.
    pub async fn bloom_journal(&self, template: &KeyTemplate, header: &Header) -> Result<Vec<Hash>, StoreError> {
        let mut journal = Vec::new();
        loop {
            let from = header.journal_offset(journal.len());
            let call = redis::cmd("GETRANGE").arg(bloom::key(template)).arg(from).arg(from + BYTES_AT_ONCE - 1).take();
            let bytes: Vec<u8> = self.query(&call).await?;
            journal.extend_from_slice(bytes.as_chunks().0);
            if bytes.len() < BYTES_AT_ONCE {
                return Ok(journal);
            }
        }
    }

    /// Sends `draft` in pieces and swaps it in. `false` means that the old filter, or a piece, was
    /// lost meanwhile, so that ids may be missing and the build must start again.
    pub async fn bloom_replace(&self, template: &KeyTemplate, draft: &Draft<'_>) -> Result<bool, StoreError> {
        let filter = bloom::key(template);
        let slot = self.slot_of(&filter);
        let name = format!("keepwarm:bloom-draft:{{{}}}:{}", keys::tag(slot), uuid::Uuid::new_v4());
        let (session, header) = (self.link.session().await?, draft.header.encode());
        let mut length = 0;
        for piece in [&header, draft.bitmap, draft.journal.as_flattened()].iter().flat_map(|p| p.chunks(BYTES_AT_ONCE))
        {
            // A piece that is lost or sent twice shows in the length.
            let mut pipeline = Pipeline::new();
            pipeline.cmd("APPEND").arg(&name).arg(piece).cmd("PEXPIRE").arg(&name).arg(DRAFT_LIFE);
            session.run(slot, || pipeline.clone()).await?;
            length += piece.len();
        }
        let mut swap = scripts::BLOOM_SWAP.call(2);
        swap.arg(&filter).arg(&name).arg(draft.replaces.encode()).arg(draft.replaces.journal_offset(draft.replayed));
        let swapped = self.query(swap.arg(length).arg(draft.life)).await?;
        self.query::<()>(redis::cmd("UNLINK").arg(&name)).await?;
        Ok(swapped)
    }
}
