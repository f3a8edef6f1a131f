//! A group's Bloom filter, as the bytes of one Redis string. Pure.
//!
//! The string is a header, the bitmap, and a journal of the ids that apps have added. They share a
//! key so that eviction takes all or none: a filter is never left with a part of its ids.

use crate::model::{KeyTemplate, Millis};

const MAGIC: &[u8; 4] = b"KWB1";
/// Below this, two 32-bit hashes give too few distinct patterns for the lowest rates.
const FEWEST_BITS: f64 = 65_536.0;
/// 256 MiB, which leaves room for the journal in a Redis string.
const MOST_BITS: f64 = 2_147_483_648.0;
/// Room for the ids that apps add before the next rebuild.
const GROWTH: f64 = 1.25;

pub fn key(template: &KeyTemplate) -> String {
    format!("keepwarm:bloom:{}", template.as_str())
}

/// The first eight bytes of an id's SHA-1, which is the one hash that Redis's Lua has.
/// It is also the id's entry in the journal.
pub type Hash = [u8; 8];

pub fn hash(id: &str) -> Hash {
    let [a, b, c, d, e, f, g, h, ..] = sha1_smol::Sha1::from(id).digest().bytes();
    [a, b, c, d, e, f, g, h]
}

/// The size of a bitmap. The default, with no bits, is a filter that is yet to be built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub hashes: u32,
    /// A multiple of eight.
    pub bits: u32,
}

impl Shape {
    /// `rate` is a ceiling, so the aim is half of it, with more ids than there are today.
    /// `None` if that takes too many bits.
    pub fn for_ids(count: usize, rate: f64) -> Option<Self> {
        let hashes = (2.0 / rate).log2().ceil();
        let bits = (count as f64 * GROWTH * hashes / std::f64::consts::LN_2).max(FEWEST_BITS);
        (bits <= MOST_BITS).then(|| Self { hashes: hashes as u32, bits: (bits as u32).next_multiple_of(8) })
    }

    /// The bits of an id, counted from the start of the bitmap. bloom.lua does the same sum.
    pub fn positions(self, hash: Hash) -> impl Iterator<Item = u64> {
        let both = u64::from_be_bytes(hash);
        let (a, b) = (both >> 32, both & 0xFFFF_FFFF);
        (0..u64::from(self.hashes)).map(move |i| (a + i * b + i * i * i) % u64::from(self.bits))
    }

    /// The bitmap of these ids. As in Redis, bit 0 is the highest of the first byte.
    pub fn bitmap(self, hashes: impl Iterator<Item = Hash>) -> Vec<u8> {
        let mut bitmap = vec![0; self.bits as usize / 8];
        for position in hashes.flat_map(|hash| self.positions(hash)) {
            bitmap[(position / 8) as usize] |= 0x80 >> (position % 8);
        }
        bitmap
    }
}

/// Apps read the magic and the shape. The rest is the service's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub shape: Shape,
    /// How many ids the query gave.
    pub ids: u32,
    /// A fingerprint of the query and the rate.
    pub settings: u32,
    /// This many entries of the journal were there at `marked_at`.
    pub marked: u32,
    /// When the query began.
    pub built_at: Millis,
    /// In a filter that is yet to be built, when the service first saw it.
    pub marked_at: Millis,
}

impl Header {
    pub const SIZE: usize = 40;

    pub fn encode(&self) -> Vec<u8> {
        let words = [self.shape.hashes, self.shape.bits, self.ids, self.settings, self.marked].map(u32::to_be_bytes);
        let instants = [self.built_at, self.marked_at].map(Millis::to_be_bytes);
        [MAGIC, words.as_flattened(), instants.as_flattened()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (words, instants) = bytes.strip_prefix(MAGIC)?.split_at_checked(20)?;
        let word = |n: usize| words.as_chunks().0.get(n).copied().map(u32::from_be_bytes);
        let instant = |n: usize| instants.as_chunks().0.get(n).copied().map(Millis::from_be_bytes);
        Some(Self {
            shape: Shape { hashes: word(0)?, bits: word(1)? },
            ids: word(2)?,
            settings: word(3)?,
            marked: word(4)?,
            built_at: instant(0)?.clamp(0, crate::model::NEVER),
            marked_at: instant(1)?.clamp(0, crate::model::NEVER),
        })
    }

    pub fn is_built(&self) -> bool {
        self.shape.hashes > 0
    }

    /// The offset of an entry of the journal in the string.
    pub fn journal_offset(&self, entry: usize) -> usize {
        Self::SIZE + self.shape.bits as usize / 8 + entry * size_of::<Hash>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_holds_at_every_size_even_after_a_quarter_more_ids() {
        for (count, rate) in [(0, 0.01), (3, 0.5), (2_000, 0.000_1), (20_000, 0.01), (20_000, 0.001), (50_000, 0.1)] {
            let shape = Shape::for_ids(count, rate).unwrap();
            let known = || (0..count + count / 4).map(|id| hash(&id.to_string()));
            let bitmap = shape.bitmap(known());
            let passes = |hash| shape.positions(hash).all(|at| bitmap[at as usize / 8] & (0x80 >> (at % 8)) != 0);
            assert!(known().all(passes));
            let strangers = (0..100_000).filter(|id| passes(hash(&format!("x{id}")))).count();
            assert!(strangers as f64 <= rate * 100_000.0, "{strangers} passed among {count} at {rate}");
        }
    }

    #[test]
    fn the_documented_vectors_hold() {
        for id in ["42", "007", "商品-1"] {
            let positions = Shape { hashes: 4, bits: 65_536 }.positions(hash(id)).map(|at| at.to_string());
            let both = u64::from_be_bytes(hash(id));
            let (a, b, positions) = (both >> 32, both as u32, positions.collect::<Vec<_>>().join(", "));
            let row = format!("| `{id}` | `{both:016x}` | {a} | {b} | {positions} |");
            assert!(include_str!("../docs/bloom.md").contains(&row), "{row}");
        }
    }

    #[test]
    fn a_filter_too_large_for_redis_is_refused() {
        assert!(Shape::for_ids(100_000_000, 0.01).is_some());
        assert_eq!(Shape::for_ids(200_000_000, 0.01), None);
    }

    #[test]
    fn a_header_reads_back_and_a_cut_one_does_not() {
        let shape = Shape { hashes: 8, bits: 65_536 };
        let header = Header { shape, ids: 1, settings: 2, marked: 3, built_at: 4, marked_at: 5 };
        let bytes = header.encode();
        assert_eq!((bytes.len(), &bytes[..12]), (Header::SIZE, &b"KWB1\0\0\0\x08\0\x01\0\0"[..]));
        assert_eq!(Header::decode(&bytes), Some(header));
        assert!((0..bytes.len()).all(|cut| Header::decode(&bytes[..cut]).is_none()));
    }
}
