//! Which text may be an id.

use regex::Regex;

use crate::model::LONGEST_ID;

/// Keeps a list from reaching other keys than its group's.
#[derive(Clone, Debug, Default)]
pub struct IdPattern {
    custom: Option<Regex>,
}

impl IdPattern {
    /// A regular expression that the whole id must match.
    pub fn new(pattern: &str) -> Result<Self, regex::Error> {
        Regex::new(pattern)?;
        Ok(Self { custom: Some(Regex::new(&format!("^(?:{pattern})$"))?) })
    }

    /// Says what is wrong with `id`, in words that follow it in a sentence.
    pub fn check(&self, id: &str) -> Result<(), &'static str> {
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
        self.custom.as_ref().map(Regex::as_str) == other.custom.as_ref().map(Regex::as_str)
    }
}
