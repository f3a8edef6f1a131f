//! The private note that goes with each key: whose value it holds, and when it is due.

use super::{AppEncoding, Encoding, Millis};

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
    /// [`Content::digest`](super::Content::digest) of the key.
    pub digest: u64,
    /// The fingerprint of the group's settings.
    pub settings: u32,
    pub held: Held,
    /// The write was a fill, and `due_at` is its confirmation.
    pub unconfirmed: bool,
    /// How many confirmations a value that followed the app's delete, or a cutover, has been given
    /// times for. The last of them is at `due_at`. It is 0 once they are over.
    pub confirmations: u8,
    /// The origin had something for the id; see [`has_rows`].
    pub found: bool,
    /// Only where the key does not hold what we loaded. It shares its bits with `confirmations`.
    pub app_encoding: Option<AppEncoding>,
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
        let detail =
            self.app_encoding.map_or(self.confirmations, |app| app.encoding as u8 | u8::from(app.foreign) << 5);
        out.extend_from_slice(&[self.held as u8, u8::from(self.unconfirmed) | u8::from(self.found) << 1 | detail << 2]);
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; Self::SIZE] = bytes.first_chunk()?;
        let instant = |n: usize| bytes[n * 6..][..6].iter().fold(0, |sum, &b| sum << 8 | Millis::from(b));
        let kinds = [Held::Value, Held::NullMarker, Held::Absence, Held::Theirs, Held::Withheld];
        let (held, detail) = (kinds.into_iter().find(|&kind| kind as u8 == bytes[42])?, bytes[43] >> 2);
        let is_ours = !matches!(held, Held::Theirs | Held::Withheld);
        let encoding = Encoding::numbered(detail & 31).filter(|_| !is_ours);
        Some(Self {
            keep_until: instant(0),
            loaded_at: instant(1),
            due_at: instant(2),
            fresh_until: instant(3),
            expires_at: instant(4),
            digest: u64::from_be_bytes(*bytes[30..].first_chunk()?),
            settings: u32::from_be_bytes(*bytes[38..].first_chunk()?),
            held,
            unconfirmed: bytes[43] & 1 != 0,
            found: bytes[43] & 2 != 0,
            confirmations: if is_ours { detail } else { 0 },
            app_encoding: encoding.map(|encoding| AppEncoding { encoding, foreign: detail & 32 != 0 }),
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
            digest: crate::model::digest(Some(&"".into())),
            settings: 6,
            held: Held::NullMarker,
            unconfirmed: true,
            found: false,
            confirmations: 0,
            app_encoding: None,
        };
        let mut bytes = Vec::new();
        record.encode(&mut bytes);
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "40000000000001a2000000020000000000030000000000040000000000052d06800538d394c2000000060201");
        assert_eq!(Record::decode(&bytes), Some(record));
        assert_eq!(Record::decode(&bytes[1..]), None);

        let pickle = Some(AppEncoding { encoding: Encoding::Pickle, foreign: true });
        for (record, flags) in [
            (Record { confirmations: 5, ..record }, 0x15),
            (Record { held: Held::Theirs, app_encoding: pickle, ..record }, 0xA1),
        ] {
            bytes.clear();
            record.encode(&mut bytes);
            assert_eq!((bytes[43], Record::decode(&bytes)), (flags, Some(record)));
        }
    }
}
