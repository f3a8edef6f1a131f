//! `null_value`: text exactly as it is written, or `{hex: ...}`.
//!
//! A parser that is asked for "text or a map" turns `NULL`, `~` and `1.50` into values, and their spelling is lost.
//! So those are read once more, this time as text.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::{
    error::{Field, Problem},
    raw,
    scalar::{Text, TextOrMap},
};

pub(super) fn bytes(at: &Field, raw: TextOrMap<raw::Hex>) -> Result<Vec<u8>, Problem> {
    let hex = match raw {
        TextOrMap::Text(text) => return Ok(text.0.into_bytes()),
        TextOrMap::Unquoted => return Err(at.problem("must be in quotes")),
        TextOrMap::Map(map) => map.hex.0,
    };
    let digits: Option<Vec<u32>> = hex.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_digit(16)).collect();
    match digits.as_deref().map(<[u32]>::as_chunks) {
        Some((pairs, [])) => Ok(pairs.iter().map(|[high, low]| (high * 16 + low) as u8).collect()),
        _ => Err(at.child("hex").problem("must be two hex digits for each byte, such as aced0005, with no 0x or \\x")),
    }
}

/// Gives each unquoted `null_value` of `file` its text.
pub(super) fn restore_spelling(file: &mut raw::File, text: &str) -> Result<(), serde_yaml::Error> {
    let is_unquoted = |group: &raw::Group| matches!(group.null_value, Some(TextOrMap::Unquoted));
    let chain = |group| std::iter::successors(Some(group), |group: &&raw::Group| group.base.as_deref());
    if !file.groups.0.iter().flat_map(|(_, group)| chain(group)).any(is_unquoted) {
        return Ok(());
    }
    Node::File(&mut file.groups.0).deserialize(serde_yaml::Deserializer::from_str(text))
}

/// A map in the file, with what the first reading made of it.
enum Node<'a> {
    File(&'a mut [(String, raw::Group)]),
    Groups(std::slice::IterMut<'a, (String, raw::Group)>),
    Group(&'a mut raw::Group),
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let inner = match (&mut self, &*key) {
                (Self::File(groups), "groups") => Some(Node::Groups(groups.iter_mut())),
                (Self::Groups(groups), _) => groups.next().map(|(_, group)| Node::Group(group)),
                (Self::Group(group), "<<") => group.base.as_deref_mut().map(Node::Group),
                (Self::Group(raw::Group { null_value: Some(value @ TextOrMap::Unquoted), .. }), "null_value") => {
                    *value = TextOrMap::Text(map.next_value::<Text>()?);
                    continue;
                }
                _ => None,
            };
            match inner {
                Some(inner) => map.next_value_seed(inner)?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
