//! Checks a group's `key` and `parts`, and the placeholders in its other fields.

use std::collections::HashSet;

use super::{
    error::{Field, Problem},
    raw,
    scalar::{Named, Text, TextOr},
};
use crate::model::{AppLock, KeyTemplate, MOST_PARTS, Part, Parts, Placeholder};

/// The most keys that the fixed parts may make of one listed id.
const MOST_KEYS_PER_ID: usize = 10_000;

/// Takes `key` and `parts` out of `raw`.
pub(super) fn resolve(
    at: &Field,
    raw: &mut raw::Group,
    cluster: bool,
    warnings: &mut Vec<Problem>,
) -> Result<KeyTemplate, Problem> {
    let text = at.require("key", raw.key.take(), "the Redis key, such as \"product:{id}\"")?.0;
    let given = raw.parts.take().map(|raw| parts(&at.child("parts"), raw)).transpose()?;
    let at = at.child("key");
    let key = template(&at, &text, given.clone().unwrap_or_default())?;
    if let Some(parts) = given {
        if text.contains("{id}") && parts.names().all(|name| name != "id") {
            return Err(at.problem("has {id}, which is not under parts; add `id: listed` there, or use a part's name"));
        }
        if let Some(name) = parts.names().find(|name| !text.contains(&format!("{{{name}}}"))) {
            return Err(at.problem(format!("has no {{{name}}}, which is under parts; add it, or remove that part")));
        }
    }
    match probably_meant(&key, cluster) {
        Some(hint) if key.is_single() && (raw.ids.is_some() || raw.lists.is_some()) => return Err(at.problem(hint)),
        hint => warnings.extend(hint.map(|hint| at.problem(hint))),
    }
    Ok(key)
}

fn parts(at: &Field, raw: Named<TextOr<Vec<Text>>>) -> Result<Parts, Problem> {
    if !(1..=MOST_PARTS).contains(&raw.0.len()) {
        let example = "{track: listed, country: [DE, FR]}";
        return Err(at.problem(format!("must have from 1 to {MOST_PARTS} parts, such as {example}")));
    }
    let parts = raw.0.into_iter().map(|(name, values)| {
        let at = at.child(&name);
        if !is_name(&name) || name == "ids" {
            return Err(at.problem("needs a name of letters, digits and _, other than ids"));
        }
        let fixed = match values {
            TextOr::Text(word) if word.eq_ignore_ascii_case("listed") => None,
            TextOr::Other(values) if !values.is_empty() => Some(fixed_values(&at, values)?),
            _ => return Err(at.problem("must be listed, or an array of its values such as [DE, FR]")),
        };
        Ok(Part { name, fixed })
    });
    let parts = Parts::new(parts.collect::<Result<_, _>>()?);
    if parts.keys_per_id() > MOST_KEYS_PER_ID {
        return Err(at.problem(format!("would make over {MOST_KEYS_PER_ID} keys of each id; make a part listed")));
    }
    Ok(parts)
}

fn fixed_values(at: &Field, values: Vec<Text>) -> Result<Vec<String>, Problem> {
    let mut seen = HashSet::new();
    for (index, value) in values.iter().map(|value| &value.0).enumerate() {
        let refuse = |problem| Err(at.item(index).problem(format!("({value:?}) {problem}")));
        if !(1..=40).contains(&value.len()) || value.contains(|c: char| c == ':' || c.is_control()) {
            return refuse("must have from 1 to 40 bytes, and no `:` or control character");
        } else if !seen.insert(value) {
            return refuse("is given twice; remove one");
        }
    }
    Ok(values.into_iter().map(|value| value.0).collect())
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_numeric()) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Each name that stands in braces in `text`.
pub(super) fn braced(text: &str) -> impl Iterator<Item = &str> {
    text.split('{').skip(1).filter_map(|piece| Some(piece.split_once('}')?.0)).filter(|name| is_name(name))
}

fn template(at: &Field, text: &str, parts: Parts) -> Result<KeyTemplate, Problem> {
    let misspelt = ["{ids}", "{ID}", "{Id}", "{ id }", "%s", "%d"].into_iter().find(|wrong| text.contains(wrong));
    let template = KeyTemplate::with_parts(text, parts);
    match misspelt.filter(|_| template.is_single()) {
        _ if text.is_empty() => Err(at.problem("is empty")),
        _ if text.starts_with("keepwarm:") => {
            Err(at.problem("must not start with keepwarm:, which is kept for its own data"))
        }
        Some(wrong) => Err(at.problem(format!("has {wrong}, but the placeholder is {{id}}"))),
        None => Ok(template),
    }
}

/// What to say of a key with literal text that looks like a placeholder.
fn probably_meant(key: &KeyTemplate, cluster: bool) -> Option<String> {
    let (text, parts) = (key.as_str(), key.parts());
    if text.contains('*') {
        let fix =
            if key.is_single() { format!("write {:?}", text.replacen('*', "{id}", 1)) } else { "add parts".into() };
        return Some(format!("has a *, which is no wildcard but part of the key's name; for many keys, {fix}"));
    }
    // Redis takes the first braces for a hash tag.
    let is_tag = |name: &str| {
        let first = key.prefix().split_once('{').filter(|(before, _)| cluster || before.is_empty());
        first.is_some_and(|(_, rest)| rest.starts_with(&format!("{name}}}")))
    };
    let name = braced(text).find(|name| parts.placeholder(name).is_none() && !is_tag(name))?;
    let fix = match parts {
        _ if key.is_single() => "write {id}".to_owned(),
        _ if *parts == Parts::default() => format!("add `parts: {{id: listed, {name}: [A, B]}}`, or `{name}: listed`"),
        _ => format!("add {name} to parts"),
    };
    Some(format!("has {{{name}}}, which is no placeholder but part of the key's name; if it stands for a value, {fix}"))
}

/// Several keys may share a lock, so it need not have every part.
pub(super) fn app_lock(at: &Field, lock: raw::Lock, key: &KeyTemplate) -> Result<AppLock, Problem> {
    match template(at, &lock.key.0, key.parts().clone())? {
        own if own.key("1:2:3:4:5:6") == key.key("1:2:3:4:5:6") => Err(at.problem("must differ from the group's key")),
        own if own.is_single() != key.is_single() => {
            Err(at.problem("must have {id}, or a part's name, exactly if the group's key has"))
        }
        own => Ok(AppLock { key: own, kind: lock.kind.0 }),
    }
}

/// Checks the `names` that stand in braces in a query or a path. `example` shows how to take ids there.
pub(super) fn check_request(
    at: &Field,
    names: &[&str],
    key: &KeyTemplate,
    example: &str,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let parts = key.parts();
    let used: Vec<Placeholder> = names.iter().filter_map(|name| parts.placeholder(name)).collect();
    let one = names.iter().find(|name| parts.placeholder(name).is_some());
    match (names.contains(&"ids").then_some(&"ids"), one) {
        (None, None) if key.is_single() => return Ok(()),
        (Some(name), _) | (_, Some(name)) if key.is_single() => {
            let hint = probably_meant(key, false).unwrap_or_else(|| "has no {id}; add {id} to key".into());
            return Err(at.problem(format!("has {{{name}}}, but key {hint}")));
        }
        (None, None) => return Err(at.problem(format!("needs {example}"))),
        (Some(_), Some(name)) => return Err(at.problem(format!("has both {{ids}} and {{{name}}}; it takes {example}"))),
        (Some(_), None) => return Ok(()),
        (None, Some(_)) => {}
    }
    for (position, Part { name, fixed }) in parts.all().iter().enumerate() {
        let problem = at.problem(format!("has no {{{name}}}, so every {name} gets the same value; add it"));
        match fixed.as_deref() {
            _ if used.iter().any(|&placeholder| parts.covers(placeholder, position)) => {}
            None => return Err(problem),
            Some([_]) => {}
            Some(_) => warnings.push(problem),
        }
    }
    Ok(())
}
