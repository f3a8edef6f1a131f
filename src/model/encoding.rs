//! The ways in which apps serialise what they cache.

/// Records store these numbers, so none may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Encoding {
    Object = 1,
    Array = 2,
    /// JSON that has an expiry beside its data.
    Wrapped = 3,
    /// JSON that names a class.
    Typed = 4,
    JsonString = 5,
    Text = 6,
    Binary = 7,
    Pickle = 8,
    Java = 9,
    Php = 10,
    Ruby = 11,
    Hash = 12,
    List = 13,
    Set = 14,
    Zset = 15,
    /// A stream, a module's type, or a collection that was not read.
    OtherType = 16,
}

impl Encoding {
    pub(super) fn numbered(number: u8) -> Option<Self> {
        use Encoding::*;
        let strings = [Object, Array, Wrapped, Typed, JsonString, Text, Binary, Pickle, Java, Php, Ruby];
        strings.into_iter().chain([Hash, List, Set, Zset, OtherType]).find(|&encoding| encoding as u8 == number)
    }
}

impl std::fmt::Display for Encoding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Object => "a JSON object",
            Self::Array => "a JSON array",
            Self::Wrapped => "JSON in an envelope",
            Self::Typed => "JSON with a class name",
            Self::JsonString => "a JSON string",
            Self::Text => "text that is not JSON",
            Self::Binary => "binary data",
            Self::Pickle => "a Python pickle",
            Self::Java => "a JDK-serialised object",
            Self::Php => "a PHP-serialised value",
            Self::Ruby => "a Ruby Marshal or Rails value",
            Self::Hash => "a Redis hash",
            Self::List => "a Redis list",
            Self::Set => "a Redis set",
            Self::Zset => "a Redis zset",
            Self::OtherType => "another Redis type",
        })
    }
}

/// How the app's own value at a key was serialised. It shows what the app expects there, even after that value has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AppEncoding {
    pub encoding: Encoding,
    /// It is known not to be what the group writes. If not, that is decided when there is something to write.
    pub foreign: bool,
}

impl AppEncoding {
    /// Whether the app could not read a value in the `loaded` encoding.
    pub fn conflicts_with(self, loaded: Option<Encoding>) -> bool {
        self.foreign || loaded.is_some_and(|loaded| loaded != self.encoding)
    }
}
