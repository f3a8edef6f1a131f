//! Errors that name the file, the line and the field.

use std::{fmt, path::Path};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::redact::{redacted, without_split_value};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    pub(super) fn new(path: &Path, line: Option<usize>, message: String) -> Self {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Self(format!("{}{line}: {}", path.display(), redacted(message)))
    }

    pub(super) fn from_yaml(path: &Path, text: &str, error: &serde_yaml::Error) -> Self {
        let line = error.location().map(|location| location.line());
        let written = line.and_then(|line| text.lines().nth(line.checked_sub(1)?)).unwrap_or_default();
        let mut message = redacted(without_split_value(error.to_string(), written));
        if message.contains("unknown field `<<`") {
            message = "a merge key (<<) works only directly inside a group; write the fields out here".into();
        } else if message.contains("cannot start any token") || message.contains("tab character") {
            message.push_str("; indent with spaces, not tabs, and quote a value that starts with @, % or `");
        }
        // Text pasted from a page or typed with an input method can have look-alikes of YAML's punctuation.
        let has_look_alike = |line: &str| {
            let key = line.split(": ").next().unwrap_or(line);
            !key.trim_start().starts_with('#') && key.contains(['\u{a0}', '\u{3000}', '：'])
        };
        if let Some(line) = text.lines().position(has_look_alike) {
            message += &format!("; line {} has a no-break or full-width space or colon, so type it again", line + 1);
        }
        Self::new(path, line, message)
    }
}

/// The path of a field, such as `groups.product.lists[0].file`.
#[derive(Clone, Debug, Default)]
pub(super) struct Field(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Index(usize),
}

#[derive(Debug)]
pub(super) struct Problem {
    field: Field,
    /// Words that follow the field's path in a sentence.
    message: String,
}

impl Field {
    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn child(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn item(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    /// The child that a user has named. The name is shown in metrics and typed in commands.
    pub fn named(&self, name: &str) -> Result<Self, Problem> {
        let usual = |c: char| c.is_alphanumeric() || "_-.:".contains(c);
        match self.child(name) {
            child if name.chars().all(usual) && (1..=100).contains(&name.len()) => Ok(child),
            child => Err(child.problem("needs a name of up to 100 letters, digits and _ - . :")),
        }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { field: self.clone(), message: message.into() }
    }

    /// The value of a child that must be there. `hint` says what to write.
    pub fn require<T>(&self, key: &str, value: Option<T>, hint: &str) -> Result<T, Problem> {
        value.ok_or_else(|| self.child(key).problem(format!("is required: {hint}")))
    }

    /// Refuses the first of these children that is given.
    pub fn forbid(&self, children: &[(&str, bool)], why: &str) -> Result<(), Problem> {
        match children.iter().find(|(_, given)| *given) {
            Some((key, _)) => Err(self.child(key).problem(format!("{why}; remove it"))),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, key.escape_debug()),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}

impl Problem {
    /// Adds the line of the field, or of the nearest parent that is written out.
    pub fn locate(self, path: &Path, text: &str) -> ConfigError {
        let line = (1..=self.field.0.len()).rev().find_map(|depth| {
            let found = Seek(&self.field.0[..depth]).deserialize(serde_yaml::Deserializer::from_str(text));
            Some(found.err()?.location()?.line())
        });
        ConfigError::new(path, line, format!("{} {}", self.field, self.message))
    }
}

/// Walks to a field and fails there, since the parser tells a position only in an error.
struct Seek<'a>(&'a [Step]);

/// Says whether a key is the one wanted, and fails on it if the path ends there.
struct SeekKey<'a>(&'a [Step]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let [_, rest @ ..] = self.0 else { return Err(de::Error::custom("here")) };
        while let Some(wanted) = map.next_key_seed(SeekKey(self.0))? {
            if wanted { map.next_value_seed(Seek(rest))? } else { map.next_value::<IgnoredAny>().map(drop)? }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let [Step::Index(index), rest @ ..] = self.0 else { return Err(de::Error::custom("here")) };
        for _ in 0..*index {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest))?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for SeekKey<'_> {
    type Value = bool;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for SeekKey<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        match self.0 {
            [Step::Key(wanted)] if wanted == key => Err(E::custom("here")),
            [Step::Key(wanted), ..] => Ok(wanted == key),
            _ => Ok(false),
        }
    }
}
