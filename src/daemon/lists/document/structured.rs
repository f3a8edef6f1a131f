//! A JSON or YAML array of ids, or a map from group name to such an array.
//!
//! Entries are taken as they were written, never through a number, so `007` and 19 digits survive.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::text::lines;
use crate::daemon::{
    lists::listing::{Collector, Listing, quoted, some_of},
    yaml::{self, Reading},
};

/// The YAML parser holds a whole document in memory, at many times its size.
const LARGEST_YAML: usize = 16 << 20;
const DEEPEST: usize = 64;
/// Of a name in a map. A longer one is no group's, and is not kept for the message.
const LONGEST_NAME: usize = 1000;

pub fn is_structured(text: &str) -> bool {
    let Some(line) = lines(text).map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#')) else {
        return false;
    };
    line.starts_with(['[', '{'])
        || ["- ", "---", "%YAML"].iter().any(|start| line.starts_with(start))
        || line == "-"
        || line.ends_with(':')
        || line.split(" #").next().is_some_and(|line| line.contains(": ") || line.trim_end().ends_with(':'))
}

pub fn parse(text: &str, group: &str, mut ids: Collector) -> Result<Listing, String> {
    check_depth(text)?;
    let mut refusal = None;
    let mut walk = |json| Walk { group: Some(group), json, ids: &mut ids, refusal: &mut refusal }.run(text);
    let walked = match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => walk(true),
        Err(error) if error.is_eof() => {
            Err(format!("is cut off at line {}: a bracket or a quote is never closed", error.line()))
        }
        Err(error) if text.len() > LARGEST_YAML => Err(format!(
            "is not JSON ({error}), and YAML may have at most {} MiB; put one id on each line",
            LARGEST_YAML >> 20
        )),
        Err(_) => match yaml::measure(text, Reading::OneEntry) {
            Ok(()) => walk(false),
            Err((line, excess)) => {
                Err(format!("line {line}: {excess}; write one array of ids, or one id on each line"))
            }
        },
    };
    walked.map_err(|error| refusal.unwrap_or(error))?;
    ids.finish()
}

/// Brackets that are never closed are too deep before they are cut off.
fn check_depth(text: &str) -> Result<(), String> {
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' if depth == DEEPEST => {
                return Err(format!("has brackets more than {DEEPEST} deep; a list is one array of ids"));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

struct Walk<'a, 'p> {
    /// The key to follow, until it has been followed.
    group: Option<&'a str>,
    json: bool,
    ids: &'a mut Collector<'p>,
    /// Our own reason to stop, kept apart from the parser's wording.
    refusal: &'a mut Option<String>,
}

impl Walk<'_, '_> {
    fn run(self, text: &str) -> Result<(), String> {
        if self.json {
            self.deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| error.to_string())
        } else {
            let walked = self.deserialize(serde_yaml::Deserializer::from_str(text));
            walked.map_err(|error| format!("is not a valid JSON or YAML list: {:.200}", error.to_string()))
        }
    }

    fn refuse<E: de::Error>(&mut self, reason: String) -> E {
        *self.refusal = Some(reason);
        E::custom("refused")
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of ids")
    }

    fn visit_unit<E: de::Error>(mut self) -> Result<(), E> {
        Err(self.refuse("has nothing where its array should be, as if cut off; write [] for an empty list".into()))
    }

    fn visit_str<E: de::Error>(mut self, text: &str) -> Result<(), E> {
        Err(self.refuse(format!("has the text {} where its array should be; write [1, 2, 3]", quoted(text))))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        const NO_ID: &str = "is neither text nor a number; an array holds only ids";
        loop {
            let number = self.ids.entries() + 1;
            let place = || format!("item {number}");
            let added = if self.json {
                let Some(item) = items.next_element::<&RawValue>()? else { return Ok(()) };
                match item.get() {
                    item if item.starts_with(|c: char| c.is_ascii_digit() || c == '-') => self.ids.add(item, place),
                    item => match serde_json::from_str::<String>(item) {
                        Ok(text) => self.ids.add(text.trim(), place),
                        Err(_) => self.ids.reject(item, NO_ID, place),
                    },
                }
            } else {
                match items.next_element::<Option<String>>()? {
                    Some(Some(text)) => self.ids.add(text.trim(), place),
                    Some(None) => self.ids.reject("null", NO_ID, place),
                    None => return Ok(()),
                }
            };
            added.map_err(|reason| self.refuse(reason))?;
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let Some(group) = self.group else { return Err(de::Error::invalid_type(de::Unexpected::Map, &self)) };
        let (mut found, mut others) = (false, Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            if key != group {
                map.next_value::<IgnoredAny>()?;
                others.extend((others.len() < 20 && key.len() < LONGEST_NAME).then_some(key));
            } else if std::mem::replace(&mut found, true) {
                return Err(self.refuse(format!("has {} twice; join the two arrays", quoted(group))));
            } else {
                map.next_value_seed(Walk { group: None, json: self.json, ids: self.ids, refusal: self.refusal })?;
            }
        }
        if found {
            return Ok(());
        }
        // An error reply such as {"code": 500} is a map too, and must not empty the list.
        let others = if others.is_empty() { String::new() } else { format!(", only {}", some_of(&others)) };
        let group = quoted(group);
        Err(self.refuse(format!("is a map with no key {group}{others}; add {group}: [] if the group has no ids")))
    }
}
