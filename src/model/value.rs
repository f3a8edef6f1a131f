//! What a key holds, of any Redis type that keepwarm writes.

/// The most elements in a collection. A field with its value is one, and so is a member with its score.
pub const MOST_ELEMENTS: usize = 1000;
/// The most bytes in the elements of a collection.
pub const LARGEST_COLLECTION: usize = 256 << 10;
/// The most bytes of values in one batch, unless it has only one key.
pub const LARGEST_BATCH: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "daemon", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum RedisType {
    #[default]
    String = 0,
    Hash,
    List,
    Set,
    Zset,
}

impl RedisType {
    pub const ALL: [Self; 5] = [Self::String, Self::Hash, Self::List, Self::Set, Self::Zset];

    /// As `TYPE` gives it.
    pub fn name(self) -> &'static str {
        ["string", "hash", "list", "set", "zset"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// How many items make one element.
    pub fn width(self) -> usize {
        if matches!(self, Self::Hash | Self::Zset) { 2 } else { 1 }
    }
}

/// Two values are equal exactly if a reader of Redis could not tell them apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value {
    kind: RedisType,
    /// A string as it is. A collection is its items, each after four bytes of length, and sorted unless it is a list.
    bytes: Vec<u8>,
}

impl Value {
    /// A hash takes fields and values in turn, and a sorted set members and scores. Of two elements with
    /// one field or member the last counts, as in Redis. A string takes one item.
    ///
    /// `None` if there is no element, since Redis has no empty collections, or if a score is not a number.
    pub fn from_items(kind: RedisType, items: &[impl AsRef<[u8]>]) -> Option<Self> {
        let mut elements: Vec<_> = items.chunks_exact(kind.width()).collect();
        match kind {
            _ if elements.is_empty() => return None,
            RedisType::String => return Some(items[0].as_ref().to_vec().into()),
            RedisType::List => {}
            RedisType::Hash | RedisType::Set | RedisType::Zset => {
                elements.reverse();
                elements.sort_by(|a, b| a[0].as_ref().cmp(b[0].as_ref()));
                elements.dedup_by(|a, b| a[0].as_ref() == b[0].as_ref());
            }
        }
        let mut bytes = Vec::with_capacity(items.iter().map(|item| item.as_ref().len() + 4).sum());
        let mut push = |item: &[u8]| {
            bytes.extend_from_slice(&(item.len() as u32).to_be_bytes());
            bytes.extend_from_slice(item);
        };
        for element in elements {
            match (kind, element) {
                (RedisType::Zset, [member, score]) => {
                    push(member.as_ref());
                    push(shortest_score(score.as_ref())?.as_bytes());
                }
                _ => element.iter().for_each(|item| push(item.as_ref())),
            }
        }
        Some(Self { kind, bytes })
    }

    pub fn kind(&self) -> RedisType {
        self.kind
    }

    /// The bytes of a string.
    pub fn as_string(&self) -> Option<&[u8]> {
        (self.kind == RedisType::String).then_some(&self.bytes)
    }

    /// The bytes of a string, or the packed items of a collection.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The items of a collection, as [`from_items`](Self::from_items) takes them. A string has none.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let mut rest = if self.kind == RedisType::String { &[][..] } else { &self.bytes };
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let item;
            (item, rest) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            Some(item)
        })
    }

    /// Whether it is a collection that would hold Redis up for too long.
    pub fn is_too_large(&self) -> bool {
        let items = self.items().count();
        items > 0 && (items > MOST_ELEMENTS * self.kind.width() || self.bytes.len() - 4 * items > LARGEST_COLLECTION)
    }
}

/// Redis versions print one score in several ways, so it is kept in the shortest form that reads back the same.
fn shortest_score(text: &[u8]) -> Option<String> {
    let score: f64 = str::from_utf8(text).ok()?.parse().ok().filter(|score: &f64| !score.is_nan())?;
    // Adding zero turns -0 into 0, which some versions do too.
    Some((score + 0.0).to_string())
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self { kind: RedisType::String, bytes }
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_equal_exactly_if_redis_would_hold_the_same() {
        let of = |kind, items: &[&str]| Value::from_items(kind, items);
        assert_eq!(of(RedisType::Hash, &["b", "0", "a", "1", "b", "2"]), of(RedisType::Hash, &["a", "1", "b", "2"]));
        assert_eq!(of(RedisType::Zset, &["a", "19.899999999999999"]), of(RedisType::Zset, &["a", "19.90"]));
        assert_ne!(of(RedisType::List, &["a", "b"]), of(RedisType::List, &["b", "a"]));
        assert_ne!(of(RedisType::List, &["a"]), of(RedisType::Set, &["a"]));
        assert_eq!((of(RedisType::Set, &[]), of(RedisType::Zset, &["a", "NaN"])), (None, None));
        assert!(of(RedisType::List, &["", "ab", ""]).unwrap().items().eq([&b""[..], b"ab", b""]));
    }
}
