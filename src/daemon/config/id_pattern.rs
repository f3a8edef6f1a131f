//! Which text may be an id.

use std::borrow::Cow;

use regex::Regex;

use crate::model::{KeyTemplate, LONGEST_ID, Parts};

/// What is wrong with an id, in words that follow it in a sentence.
pub type IdProblem = Cow<'static, str>;

/// Keeps a list from reaching other keys than its group's.
#[derive(Clone, Debug)]
pub struct IdPattern {
    custom: Option<Regex>,
    key: KeyTemplate,
}

impl Default for IdPattern {
    fn default() -> Self {
        Self { custom: None, key: KeyTemplate::new("{id}") }
    }
}

impl IdPattern {
    /// A regular expression that the whole of a listed id must match, or else each of its parts.
    pub fn new(pattern: &str) -> Result<Self, regex::Error> {
        Regex::new(pattern)?;
        Ok(Self { custom: Some(Regex::new(&format!("^(?:{pattern})$"))?), ..Self::default() })
    }

    pub fn for_key(self, key: &KeyTemplate) -> Self {
        Self { key: key.clone(), ..self }
    }

    /// Whether the group has an `id_pattern`.
    pub fn is_custom(&self) -> bool {
        self.custom.is_some()
    }

    pub fn parts(&self) -> &Parts {
        self.key.parts()
    }

    /// Checks an id as a list gives it.
    pub fn check(&self, listed_id: &str) -> Result<(), IdProblem> {
        if let Err(problem) = self.check_text(listed_id) {
            return Err(self.as_whole_key(listed_id).map_or(problem, Into::into));
        }
        let mut checked = Ok(());
        if self.key.is_ambiguous() {
            self.parts().expand(listed_id, |id| {
                if checked.is_ok() {
                    checked = self.check_only_reading(id);
                }
            });
        }
        checked
    }

    /// The id of `key`, or one that it looks like and why that is no id. `None` if the template does not fit.
    pub fn id_of<'k>(&self, key: &'k str) -> Option<(Cow<'k, str>, Result<(), IdProblem>)> {
        let checked = self.key.ids_of(key).into_iter().map(|id| {
            let checked = if self.key.is_listed() { self.check(&self.parts().listed_id(&id)) } else { Ok(()) };
            (id, checked)
        });
        checked.min_by_key(|(_, checked)| checked.is_err())
    }

    /// What to say of an entry that is a key of the group, where its id should be.
    pub fn as_whole_key(&self, entry: &str) -> Option<String> {
        let mut ids = self.key.ids_of(entry).into_iter().map(|id| self.parts().listed_id(&id).into_owned());
        let id = ids.find(|id| id != entry && self.check_text(id).is_ok())?;
        Some(match self.key.prefix() {
            prefix if entry.strip_prefix(prefix) == Some(&id) => {
                format!("is a whole key; remove the prefix {prefix:?}, and give only the id")
            }
            _ => format!("is a whole key; remove the prefix and the other fixed text, and give only the id {id:?}"),
        })
    }

    fn check_text(&self, id: &str) -> Result<(), IdProblem> {
        if self.parts().count() == 1 {
            return Ok(self.check_value(id)?);
        }
        let names = self.parts().listed_names();
        if id.split(':').count() != names.clone().count() {
            let names: Vec<&str> = names.collect();
            return Err(match names[..] {
                [only] => format!("must be the {only} alone, with no `:`; the fixed parts are added to it"),
                _ => format!("must be {}; in a table, set `column: [{}]`", names.join(":"), names.join(", ")),
            }
            .into());
        }
        let longest = |values: &Vec<String>| values.iter().map(|value| value.len() + 1).max();
        let added: usize = self.parts().all().iter().filter_map(|part| longest(part.fixed.as_ref()?)).sum();
        if id.len() + added > LONGEST_ID {
            return Err("is longer than 256 bytes, with all its parts".into());
        }
        let matches_whole = self.custom.is_some() && self.check_value(id).is_ok();
        for (value, name) in id.split(':').zip(names) {
            match self.check_value(value) {
                Err(problem) if value == id => return Err(problem.into()),
                Err(problem) if value.is_empty() || !matches_whole => {
                    return Err(format!("has a part {name} that {problem}").into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_value(&self, id: &str) -> Result<(), &'static str> {
        let usual = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | '@');
        match &self.custom {
            _ if id.is_empty() => Err("is empty"),
            _ if id.len() > LONGEST_ID => Err("is longer than 256 bytes"),
            // Most ids are such, and none of the slower checks can fail them.
            None if is_simple(id) => Ok(()),
            _ if id.contains(char::is_control) => Err("has a control character"),
            Some(pattern) if pattern.is_match(id) => Ok(()),
            Some(_) => Err("does not match id_pattern"),
            None if is_rounded(id) => {
                Err("is a number that a spreadsheet has rounded; format the column as text and enter the ids again")
            }
            None if id.chars().all(usual) => Ok(()),
            None => Err("has more than letters, digits and _ - . @; set id_pattern if it is a real id"),
        }
    }

    /// Two ids with one key would overwrite each other, and a request for the key could load the wrong one.
    fn check_only_reading(&self, id: &str) -> Result<(), IdProblem> {
        let key = self.key.key(id);
        let readings = self.key.ids_of(&key);
        match readings.iter().find(|other| *other != id && self.check_text(&self.parts().listed_id(other)).is_ok()) {
            Some(other) => Err(format!(
                "gives the key {key}, and so does {other}; set an id_pattern that only one of them matches"
            )
            .into()),
            None if readings.is_empty() => Err("gives a key that can be cut into its parts in too many ways".into()),
            None => Ok(()),
        }
    }
}

/// The one of `groups` whose template gives `key`, and what [`IdPattern::id_of`] says. Where several fit, as `p:{id}`
/// and `p:top-{id}` do, it is the one that says the most.
pub fn owner_of<'k, 'g, G>(
    key: &'k str,
    groups: impl Iterator<Item = &'g G>,
    pattern: impl Fn(&G) -> &IdPattern,
) -> Option<(&'g G, Cow<'k, str>, Result<(), IdProblem>)> {
    let fitting = groups.filter_map(|group| pattern(group).id_of(key).map(|(id, checked)| (group, id, checked)));
    fitting.min_by_key(|(group, id, checked)| (checked.is_err(), pattern(group).parts().listed_id(id).len()))
}

fn is_simple(id: &str) -> bool {
    id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
}

/// `1.23457E+18` and its kin.
fn is_rounded(id: &str) -> bool {
    let has_exponent = id.contains("E+") || id.contains("e+") || (id.contains('.') && id.contains(['E', 'e']));
    has_exponent && id.replace(',', ".").parse::<f64>().is_ok()
}

impl PartialEq for IdPattern {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.custom.as_ref().map(Regex::as_str) == other.custom.as_ref().map(Regex::as_str)
    }
}
