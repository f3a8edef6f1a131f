//! Looking into JSON without rewriting any of it.

use std::borrow::Cow;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// One level of a JSON value. What is inside stays text.
pub enum Level<'a> {
    Object(Vec<(Cow<'a, str>, &'a str)>),
    Array(Vec<&'a str>),
    Scalar,
}

impl<'a> Level<'a> {
    /// `None` unless all of `json` is valid.
    pub fn parse(json: &'a str) -> Option<Self> {
        if json.starts_with(['{', '[']) {
            serde_json::from_str(json).ok()
        } else {
            serde_json::from_str::<&RawValue>(json).ok().map(|_| Self::Scalar)
        }
    }

    /// A member by name, or an item by position. Of two members with one name, the last counts.
    pub fn get(&self, step: &str) -> Option<&'a str> {
        match self {
            Self::Object(members) => members.iter().rfind(|(name, _)| name == step).map(|(_, value)| *value),
            Self::Array(items) => items.get(step.parse::<usize>().ok()?).copied(),
            Self::Scalar => None,
        }
    }

    /// What a JSON pointer other than the empty one leads to.
    pub fn pointer(&self, pointer: &str) -> Option<&'a str> {
        let mut steps = pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        let first = self.get(&steps.next()?)?;
        steps.try_fold(first, |json, step| Self::parse(json)?.get(&step))
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text of `json`, if it is a string.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    json.starts_with('"').then(|| serde_json::from_str::<Text<'_>>(json).ok())?.map(|text| text.0)
}

impl<'de> Deserialize<'de> for Level<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Container)
    }
}

struct Container;

impl<'de> Visitor<'de> for Container {
    type Value = Level<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
            members.push((name, value.get()));
        }
        Ok(Level::Object(members))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element::<&RawValue>()? {
            items.push(item.get());
        }
        Ok(Level::Array(items))
    }
}
