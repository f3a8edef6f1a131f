//! Guessing what the keys of a template are for. Pure.

use serde::Serialize;

use super::templates::{Ids, Template};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Cache,
    Session,
    Lock,
    Counter,
    Queue,
    /// It may be a cache, but a value cannot be loaded from such an id.
    Hashed,
    /// It never expires.
    Data,
}

impl Purpose {
    /// `expires` says whether most of its values have an end: a TTL, or an expiry inside.
    pub(super) fn of(template: &Template, kind: &str, encoding: &str, expires: bool) -> Self {
        let words = words(&template.key);
        let says = |some: &str| words.iter().any(|word| some.split(' ').any(|it| word.trim_end_matches('s') == it));
        match template.ids {
            Ids::Secret => Self::Session,
            _ if says("lock locked mutex redlock lease semaphore") => Self::Lock,
            _ if encoding == "integer" || says("counter ratelimit limiter limit throttle quota") => Self::Counter,
            _ if kind == "stream" || says("queue celery kombu sidekiq resque bull rq") => Self::Queue,
            Ids::Random => Self::Hashed,
            _ if expires => Self::Cache,
            _ => Self::Data,
        }
    }

    /// It follows "they look like".
    pub fn words(self) -> &'static str {
        match self {
            Self::Cache => "a cache",
            Self::Session => "sessions or tokens",
            Self::Lock => "locks",
            Self::Counter => "counters",
            Self::Queue => "a queue",
            Self::Hashed => "hashed or random ids",
            Self::Data => "data with no TTL",
        }
    }
}

/// In lower case, cut at anything but a letter and in the middle of `camelCase`.
pub(super) fn words(text: &str) -> Vec<String> {
    let is_one_word = |a: &u8, b: &u8| a.is_ascii_alphabetic() && b.is_ascii_alphabetic() && !(*a >= b'a' && *b < b'a');
    let words = text.as_bytes().chunk_by(is_one_word).filter(|word| word[0].is_ascii_alphabetic());
    words.map(|word| String::from_utf8_lossy(word).to_lowercase()).collect()
}
