//! The private note that goes with each key: whose value it holds, and when it is due.

use super::Millis;

/// What the key held when the record was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    /// A value that we loaded.
    Value = 1,
    /// Our marker for an id that does not exist.
    NullMarker,
    /// Nothing, because the id does not exist and the group has no marker.
    Absence,
    /// Somebody else's value, first seen at `loaded_at`.
    Theirs,
    /// Whatever was there, because what we loaded was not safe to put in its place.
    Withheld,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// After this the record may be collected.
    pub keep_until: Millis,
    /// When the load began. The value is at least this new.
    pub loaded_at: Millis,
    pub due_at: Millis,
    pub fresh_until: Millis,
    /// The Redis expiry that went with the write.
    pub expires_at: Millis,
    /// [`digest`] of the key's bytes.
    pub digest: u64,
    /// The fingerprint of the group's settings.
    pub settings: u32,
    pub held: Held,
    /// The write was a fill, and `due_at` is its confirmation.
    pub unconfirmed: bool,
    /// The origin had something for the id; see [`has_rows`].
    pub found: bool,
}

/// Recognises a key's bytes, or their absence.
pub fn digest(bytes: Option<&[u8]>) -> u64 {
    bytes.map_or(0, xxhash_rust::xxh3::xxh3_64)
}

/// Whether `data` is more than "no such id" or an empty list, which is what an emptied table gives.
pub fn has_rows(data: Option<&[u8]>) -> bool {
    data.is_some_and(|data| data != b"[]")
}

impl Record {
    pub const SIZE: usize = 44;

    /// Big-endian, in field order, with six bytes to an instant. The scripts read only the first.
    pub fn encode(&self, out: &mut Vec<u8>) {
        for instant in [self.keep_until, self.loaded_at, self.due_at, self.fresh_until, self.expires_at] {
            out.extend_from_slice(&instant.to_be_bytes()[2..]);
        }
        out.extend_from_slice(&self.digest.to_be_bytes());
        out.extend_from_slice(&self.settings.to_be_bytes());
        out.extend_from_slice(&[self.held as u8, u8::from(self.unconfirmed) | u8::from(self.found) << 1]);
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; Self::SIZE] = bytes.first_chunk()?;
        let instant = |n: usize| bytes[n * 6..][..6].iter().fold(0, |sum, &b| sum << 8 | Millis::from(b));
        let kinds = [Held::Value, Held::NullMarker, Held::Absence, Held::Theirs, Held::Withheld];
        Some(Self {
            keep_until: instant(0),
            loaded_at: instant(1),
            due_at: instant(2),
            fresh_until: instant(3),
            expires_at: instant(4),
            digest: u64::from_be_bytes(*bytes[30..].first_chunk()?),
            settings: u32::from_be_bytes(*bytes[38..].first_chunk()?),
            held: kinds.into_iter().find(|&kind| kind as u8 == bytes[42])?,
            unconfirmed: bytes[43] & 1 != 0,
            found: bytes[43] & 2 != 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_layout_is_fixed() {
        let record = Record {
            keep_until: crate::model::NEVER,
            loaded_at: 0x01A2_0000_0002,
            due_at: 3,
            fresh_until: 4,
            expires_at: 5,
            digest: digest(Some(b"")),
            settings: 6,
            held: Held::NullMarker,
            unconfirmed: true,
            found: false,
        };
        let mut bytes = Vec::new();
        record.encode(&mut bytes);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "40000000000001a2000000020000000000030000000000040000000000052d06800538d394c2000000060201");
        assert_eq!(Record::decode(&bytes), Some(record));
        assert_eq!(Record::decode(&bytes[1..]), None);
    }
}
