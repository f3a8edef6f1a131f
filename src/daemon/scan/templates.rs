//! Sorting the names of keys into templates such as `product:{id}`. Pure.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;

/// Stands for a variable piece of a name. No name that is sorted has it.
const HOLE: &str = "\0";
const SEPARATORS: [char; 3] = [':', '/', '|'];
/// What follows this many separators counts as one segment.
const MOST_SEGMENTS: usize = 12;
/// Words are ids where at least this many different ones stand in one place, each in no more than this many names.
const MANY: usize = 8;

/// What follows such a word may let somebody log in.
static SECRET_WORD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let anywhere = "sessions?|tokens?|secrets?|passw(?:or)?ds?|csrf|captcha|api[_-]?keys?";
    let alone = "sess|sid|o?auth|jwt|otp|nonce|login|reset|verify|verification";
    Regex::new(&format!("(?i)({anywhere})|(?:^|[^a-z])({alone})(?:[^a-z]|$)")).ok()
});

#[derive(Debug)]
pub struct Template {
    /// With `{id}`, or `{id1}`, `{id2}` and so on.
    pub key: String,
    pub parts: Vec<String>,
    /// The places of its keys among the names.
    pub members: Vec<usize>,
    pub ids: Ids,
}

/// What the variable pieces look like. Each is more private than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ids {
    Numbers,
    Words,
    /// UUIDs or email addresses.
    Personal,
    /// Hashes or random text.
    Random,
    /// The name speaks of sessions or tokens.
    Secret,
}

/// The most common first. The names must have no control characters.
pub fn templates(names: &[String]) -> Vec<Template> {
    // Most names differ only in their numbers, so the slower steps work on their few shapes.
    let mut by_shape = HashMap::<String, Vec<usize>>::new();
    for (place, name) in names.iter().enumerate() {
        by_shape.entry(shape(name)).or_default().push(place);
    }
    let mut shapes = HashMap::<String, Vec<usize>>::new();
    for (shape, members) in by_shape {
        shapes.entry(without_secret(shape)).or_default().extend(members);
    }
    let (shapes, members): (Vec<String>, Vec<Vec<usize>>) = shapes.into_iter().unzip();
    let shapes = shapes.iter().zip(members).map(|(shape, members)| Shape { rest: shape, members }).collect();
    let mut found = Vec::new();
    merge(String::new(), shapes, &mut found);
    let mut templates: Vec<_> = found.into_iter().map(|(shape, members)| finish(&shape, members, names)).collect();
    templates.sort_by(|a, b| b.members.len().cmp(&a.members.len()).then(a.key.cmp(&b.key)));
    templates
}

/// `name`, with a hole for each piece that looks like an id by itself.
fn shape(name: &str) -> String {
    let (mut shape, mut rest) = (String::with_capacity(name.len()), name);
    for place in 0..MOST_SEGMENTS {
        let (segment, separator, after) = first_segment(rest);
        let is_in_braces = segment.len() > 2 && segment.starts_with('{') && segment.ends_with('}');
        shape.extend(is_in_braces.then_some('{'));
        shape_segment(if is_in_braces { &segment[1..segment.len() - 1] } else { segment }, place == 0, &mut shape);
        shape.extend(is_in_braces.then_some('}'));
        shape.push_str(separator);
        rest = after;
        if rest.is_empty() {
            return shape;
        }
    }
    shape + HOLE
}

fn first_segment(text: &str) -> (&str, &str, &str) {
    match text.find(SEPARATORS) {
        Some(at) => (&text[..at], &text[at..=at], &text[at + 1..]),
        None => (text, "", ""),
    }
}

fn shape_segment(mut rest: &str, is_first: bool, shape: &mut String) {
    let starts_with_a_word = rest.bytes().take_while(u8::is_ascii_lowercase).count() >= 4;
    if rest.contains('@') || (!starts_with_a_word && is_base64(rest)) {
        return shape.push_str(HOLE);
    }
    while let Some(first) = rest.chars().next() {
        let word = &rest[..rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(rest.len())];
        let letters = word.bytes().take_while(u8::is_ascii_lowercase).count();
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        let (kept, taken) = match word.len() {
            0 => (first.len_utf8(), first.len_utf8()),
            _ if rest.get(..36).is_some_and(is_uuid) => (0, 36),
            // Base64 has `-` and `_` in it.
            _ if letters < word.len() && digits < word.len() && is_base64(rest) => (0, rest.len()),
            length if is_first && letters >= 3 && digits > 0 && letters + digits == length => (letters, length),
            length if digits == length || digits >= 3 || is_random(word) => (0, length),
            length => (length, length),
        };
        shape.push_str(&rest[..kept]);
        shape.extend((kept < taken).then_some(HOLE));
        rest = &rest[taken..];
    }
}

fn is_uuid(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

/// Whether its characters change their kind more often than those of words do.
fn is_random(text: &str) -> bool {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = || text.as_bytes().windows(2).filter(|pair| kind(&pair[0]) != kind(&pair[1])).count();
    let is_one_long_run =
        text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    text.len() >= 16 && !is_number && (is_one_long_run || is_hex || changes() * 8 >= text.len() * 3)
}

fn is_base64(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_uppercase()) && !text.contains('.') && is_random(text)
}

/// Makes one hole of everything after a word such as `session`.
fn without_secret(shape: String) -> String {
    let Some(end) = secret_word_end(&shape) else { return shape };
    let after = &shape[end..];
    // In `session_cache:` the words up to the separator are still a name.
    let name = after.find(SEPARATORS).filter(|&at| !after[..at].contains(HOLE)).map(|at| at + 1);
    let kept = end + name.unwrap_or_else(|| after.find(|c: char| !c.is_ascii_punctuation()).unwrap_or(after.len()));
    if kept == shape.len() { shape } else { [&shape[..kept], HOLE].concat() }
}

fn secret_word_end(text: &str) -> Option<usize> {
    let found = SECRET_WORD.as_ref()?.captures(text)?;
    Some(found.get(1).or(found.get(2))?.end())
}

struct Shape<'a> {
    /// What follows the segments that have been dealt with.
    rest: &'a str,
    members: Vec<usize>,
}

/// Goes through the shapes segment by segment, and makes a hole where many rare words share a place.
fn merge(start: String, shapes: Vec<Shape<'_>>, found: &mut Vec<(String, Vec<usize>)>) {
    let (ended, shapes): (Vec<_>, Vec<_>) = shapes.into_iter().partition(|shape| shape.rest.is_empty());
    if !ended.is_empty() {
        found.push((start.clone(), ended.into_iter().flat_map(|shape| shape.members).collect()));
    }
    let mut counts = HashMap::<(&str, &str), usize>::new();
    for shape in &shapes {
        let (segment, separator, _) = first_segment(shape.rest);
        *counts.entry((segment, separator)).or_default() += shape.members.len();
    }
    // At the start of a name stand the app's own words, of which there may well be a few dozen.
    let many = if start.contains(char::is_alphabetic) { MANY } else { 8 * MANY };
    let has_many = counts.values().filter(|&&count| count <= MANY).count() >= many;
    let mut branches = HashMap::<_, Vec<_>>::new();
    for Shape { rest, members } in shapes {
        let (segment, separator, rest) = first_segment(rest);
        let is_id = has_many && counts[&(segment, separator)] <= MANY && secret_word_end(segment).is_none();
        branches.entry((if is_id { HOLE } else { segment }, separator)).or_default().push(Shape { rest, members });
    }
    for ((segment, separator), shapes) in branches {
        merge([&start, segment, separator].concat(), shapes, found);
    }
}

/// What `name` has in each hole between the pieces of fixed text.
fn values<'n>(fixed: &[&str], name: &'n str) -> Option<Vec<&'n str>> {
    let (mut rest, mut values) = (name.strip_prefix(fixed.first()?)?, Vec::new());
    for (place, after) in fixed.iter().enumerate().skip(1) {
        let first = rest.chars().next()?.len_utf8();
        let end = if place + 1 == fixed.len() {
            rest.strip_suffix(after)?.len()
        } else {
            first + rest[first..].find(after)?
        };
        values.push(&rest[..end]);
        rest = &rest[end + after.len()..];
    }
    Some(values)
}

/// Names the holes. One that always holds the same small number, as Django's version does, is fixed text after all.
fn finish(shape: &str, members: Vec<usize>, names: &[String]) -> Template {
    let fixed: Vec<&str> = shape.split(HOLE).collect();
    let spread = members.iter().step_by(members.len().div_ceil(2000).max(1));
    let seen: Vec<Vec<&str>> = spread.filter_map(|&member| values(&fixed, &names[member])).collect();
    let is_secret = secret_word_end(shape).is_some();
    let constant = |hole: usize| {
        let (value, is_last) = (*seen.first()?.get(hole)?, hole + 2 == fixed.len());
        let is_small = value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit());
        let is_before_any_word = !fixed[..=hole].iter().any(|text| text.contains(char::is_alphabetic));
        let is_believable = is_before_any_word || (!is_secret && (seen.len() > 1 || !is_last));
        (is_small && is_believable && seen.iter().all(|values| values[hole] == value)).then_some(value)
    };
    let holes: Vec<usize> = (0..fixed.len() - 1).filter(|&hole| constant(hole).is_none()).collect();
    let part = |place: usize| if holes.len() == 1 { "id".into() } else { format!("id{}", place + 1) };
    let mut key = fixed[0].to_owned();
    for (hole, after) in fixed[1..].iter().enumerate() {
        match holes.iter().position(|&open| open == hole) {
            Some(place) => key.extend(["{", &part(place), "}"]),
            None => key.extend(constant(hole)),
        }
        key.push_str(after);
    }
    let look = |value: &str| match value {
        _ if value.bytes().all(|byte| byte.is_ascii_digit()) => Ids::Numbers,
        _ if is_uuid(value) || value.contains('@') => Ids::Personal,
        _ if is_base64(value) || value.split(|c: char| !c.is_alphanumeric()).any(is_random) => Ids::Random,
        _ => Ids::Words,
    };
    let looks = seen.iter().flat_map(|values| holes.iter().map(|&hole| look(values[hole])));
    let ids = if is_secret { Ids::Secret } else { looks.max().unwrap_or(Ids::Words) };
    Template { key, parts: (0..holes.len()).map(part).collect(), members, ids }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(random: &mut fastrand::Rng, alphabet: &str, length: usize) -> String {
        (0..length).filter_map(|_| random.choice(alphabet.chars().collect::<Vec<_>>())).collect()
    }

    const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
    const BASE64: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

    #[test]
    fn the_keys_of_common_frameworks_are_told_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut names = vec![":1:homepage".to_owned()];
        for n in 0..200 {
            let (uuid, hex) = (uuid::Uuid::from_u128(random.u128(..)), format!("{:032x}", random.u128(..)));
            names.extend([
                format!(":1:product:{n}"),
                format!(":1:stock-page:{n}"),
                format!(":1:django.contrib.sessions.cache{}", text(&mut random, LOWER, 32)),
                format!("spring:session:sessions:{uuid}"),
                format!("users::{uuid}"),
                format!("post:{}-{}", text(&mut random, LOWER, 5), text(&mut random, LOWER, 7)),
                format!("train_price:{}_{}", n / 10, n % 10),
                format!("{{shop}}:v2:item:{{{n}}}"),
                format!("fastapi-cache:{hex}"),
                format!("laravel_cache_:{}", text(&mut random, BASE64, 40)),
                format!("author{n}"),
            ]);
        }
        let found: Vec<_> = templates(&names).into_iter().map(|it| (it.key, it.members.len(), it.ids)).collect();
        let expected = [
            (":1:django.contrib.sessions.{id}", 200, Ids::Secret),
            (":1:product:{id}", 200, Ids::Numbers),
            (":1:stock-page:{id}", 200, Ids::Numbers),
            ("author{id}", 200, Ids::Numbers),
            ("fastapi-cache:{id}", 200, Ids::Random),
            ("laravel_cache_:{id}", 200, Ids::Random),
            ("post:{id}", 200, Ids::Words),
            ("spring:session:{id}", 200, Ids::Secret),
            ("train_price:{id1}_{id2}", 200, Ids::Numbers),
            ("users::{id}", 200, Ids::Personal),
            ("{shop}:v2:item:{{id}}", 200, Ids::Numbers),
            (":1:homepage", 1, Ids::Words),
        ];
        assert_eq!(found, expected.map(|(key, count, ids)| (key.to_owned(), count, ids)));
    }

    #[test]
    fn no_piece_of_a_token_ends_up_in_a_template_however_few_there_are() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let start = random.choice(["sess:", "app:session_", "PHPREDIS_SESSION:", "user:7:token.", "otp/"]).unwrap();
            let (alphabet, length) = (random.choice([LOWER, BASE64, "0123456789"]).unwrap(), random.usize(6..44));
            let token = text(&mut random, LOWER, 1) + &text(&mut random, alphabet, length);
            let [template] = &templates(&[format!("{start}{token}")])[..] else { panic!() };
            assert!(template.ids == Ids::Secret && !template.key.contains(&token[..5]), "{token}: {template:?}");
        }
    }

    #[test]
    fn any_name_is_in_exactly_one_template() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let names: Vec<String> = (0..100).map(|n| text(&mut random, "ab1Zé商:/{}@_-. ", n % 40)).collect();
            let mut members: Vec<usize> = templates(&names).into_iter().flat_map(|it| it.members).collect();
            members.sort_unstable();
            assert!(members.into_iter().eq(0..100));
        }
    }
}
