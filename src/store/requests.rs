//! The stream on which apps ask for keys to be reloaded.

use redis::Value;

use super::{Store, StoreError};
use crate::model::Millis;

const STREAM: &str = "keepwarm:requests";
const MOST_ENTRIES: usize = 100_000;
/// How long a request stays in the stream, and is tried.
pub const REQUEST_LIFE: Millis = 600_000;

/// An entry's id: when Redis took it, and its place within that millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId(pub u64, pub u64);

impl std::fmt::Display for EntryId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

pub struct Request {
    pub id: EntryId,
    /// The values of its fields that are named `key`.
    pub keys: Vec<Vec<u8>>,
}

fn request(entry: Value) -> Result<Request, StoreError> {
    type Field = (Vec<u8>, Vec<u8>);
    let (id, fields): (String, Vec<Field>) = redis::from_redis_value(entry)?;
    let id = id.split_once('-').and_then(|(time, place)| Some(EntryId(time.parse().ok()?, place.parse().ok()?)));
    let keys = fields.into_iter().filter(|(name, _)| name.eq_ignore_ascii_case(b"key")).map(|(_, key)| key).collect();
    Ok(Request { id: id.ok_or_else(StoreError::unexpected_reply)?, keys })
}

impl Store {
    /// Up to `most` entries, oldest first. Reading removes nothing, so every service sees every one.
    pub async fn requests_after(&self, after: EntryId, most: usize) -> Result<Vec<Request>, StoreError> {
        // Redis refuses a range that starts after the last possible id.
        if after == EntryId(u64::MAX, u64::MAX) {
            return Ok(Vec::new());
        }
        let read = redis::cmd("XRANGE").arg(STREAM).arg(format!("({after}")).arg("+").arg("COUNT").arg(most).take();
        self.query::<Vec<Value>>(&read).await?.into_iter().map(request).collect()
    }

    /// Drops the entries that are too old or too many, and returns the id of the newest before that.
    pub async fn trim_requests(&self) -> Result<Option<EntryId>, StoreError> {
        let last = redis::cmd("XREVRANGE").arg(STREAM).arg("+").arg("-").arg("COUNT").arg(1).take();
        let Some(last) = self.query::<Vec<Value>>(&last).await?.pop() else { return Ok(None) };
        self.query::<()>(redis::cmd("XTRIM").arg(STREAM).arg("MAXLEN").arg(MOST_ENTRIES)).await?;
        self.query::<()>(redis::cmd("XTRIM").arg(STREAM).arg("MINID").arg((self.now() - REQUEST_LIFE).max(0))).await?;
        Ok(Some(request(last)?.id))
    }
}
