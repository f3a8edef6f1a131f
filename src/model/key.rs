//! Key templates such as `product:detail:{id}`.

use std::borrow::Cow;

use super::{
    ids::LONGEST_ID,
    parts::{MOST_PARTS, Parts, Placeholder},
};

/// The most ways of cutting a key into parts that are tried. Only a key that is full of separators needs more.
const MOST_CUTS: usize = 2000;

/// Text with a placeholder for each part of an id. Other braces are literal. Without a placeholder it
/// names one key, whose id is the empty string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyTemplate {
    text: String,
    parts: Parts,
    prefix: String,
    /// Each with the literal text that follows it.
    placeholders: Vec<(Placeholder, String)>,
}

impl KeyTemplate {
    /// With the one part `id`.
    pub fn new(text: &str) -> Self {
        Self::with_parts(text, Parts::default())
    }

    pub fn with_parts(text: &str, parts: Parts) -> Self {
        let mut pieces = text.split('{');
        let mut prefix = pieces.next().unwrap_or_default().to_owned();
        let mut placeholders: Vec<(Placeholder, String)> = Vec::new();
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, after)| Some((parts.placeholder(name)?, after.to_owned()))) {
                Some(placeholder) => placeholders.push(placeholder),
                None => placeholders.last_mut().map_or(&mut prefix, |(_, after)| after).extend(["{", piece]),
            }
        }
        Self { text: text.to_owned(), parts, prefix, placeholders }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> + Clone {
        self.placeholders.iter().map(|(placeholder, _)| *placeholder)
    }

    pub fn is_single(&self) -> bool {
        self.placeholders.is_empty()
    }

    /// Whether lists say which keys there are. Otherwise the one listed id is the empty string.
    pub fn is_listed(&self) -> bool {
        !self.is_single() && self.parts.listed_names().next().is_some()
    }

    /// What every key of this template starts with.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn key(&self, id: &str) -> String {
        self.fill(id, String::push_str)
    }

    /// The text, with what `write` appends for the value of each placeholder.
    pub fn fill(&self, id: &str, write: impl Fn(&mut String, &str)) -> String {
        let mut text = String::with_capacity(self.text.len() + id.len());
        text.push_str(&self.prefix);
        for (placeholder, after) in &self.placeholders {
            write(&mut text, &self.parts.value(*placeholder, id));
            text.push_str(after);
        }
        text
    }

    /// Whether two ids could give one key, as `1_2:3` and `1:2_3` do in `{x}_{y}`.
    pub fn is_ambiguous(&self) -> bool {
        self.parts.count() > 1 && self.placeholders.iter().rev().skip(1).any(|(_, after)| !after.contains(':'))
    }

    /// Every id that gives `key`.
    pub fn ids_of<'k>(&self, key: &'k str) -> Vec<Cow<'k, str>> {
        let Some(rest) = key.strip_prefix(&self.prefix) else { return Vec::new() };
        let mut search = Search { template: self, cuts: 0, ids: Vec::new() };
        search.read(0, rest, [""; MOST_PARTS]);
        if search.cuts > MOST_CUTS { Vec::new() } else { search.ids }
    }
}

struct Search<'t, 'k> {
    template: &'t KeyTemplate,
    cuts: usize,
    ids: Vec<Cow<'k, str>>,
}

impl<'k> Search<'_, 'k> {
    /// Reads `rest` from the placeholder at `index` on. `values` has the parts that are known.
    fn read(&mut self, index: usize, rest: &'k str, mut values: [&'k str; MOST_PARTS]) {
        let KeyTemplate { parts, placeholders, .. } = self.template;
        let Some((Placeholder::Part(position), after)) = placeholders.get(index) else {
            if rest.is_empty() {
                self.ids.push(if parts.count() == 1 {
                    values[0].into()
                } else {
                    values[..parts.count()].join(":").into()
                });
            }
            return;
        };
        let known = values[*position];
        let lengths = match rest.len().saturating_sub(after.len()) {
            room if index + 1 == placeholders.len() => room.max(1)..=room,
            room => 1..=room.min(LONGEST_ID),
        };
        for (value, rest) in lengths.filter_map(|length| rest.split_at_checked(length)) {
            if self.cuts > MOST_CUTS || (parts.count() > 1 && value.contains(':')) {
                return;
            }
            let Some(rest) = rest.strip_prefix(after) else { continue };
            self.cuts += 1;
            if (known.is_empty() || known == value) && parts.all()[*position].takes(value) {
                values[*position] = value;
                self.read(index + 1, rest, values);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::{super::parts::Part, *};

    /// Each part is its name, followed by its values if it is fixed.
    fn template(text: &str, parts: &[&str]) -> KeyTemplate {
        let part = |words: &&str| {
            let mut words: Vec<String> = words.split(' ').map(String::from).collect();
            Part { name: words.remove(0), fixed: (!words.is_empty()).then_some(words) }
        };
        KeyTemplate::with_parts(text, Parts::new(parts.iter().map(part).collect()))
    }

    #[test]
    fn only_the_placeholder_is_replaced_and_the_id_can_be_read_back() {
        for (template, key) in [("p:{{id}}", "p:{4:2}"), ("{a}:{id}:x", "{a}:4:2:x"), ("{id}:{id}", "4:2:4:2")] {
            let template = KeyTemplate::new(template);
            assert_eq!(template.key("4:2"), key);
            assert_eq!(template.ids_of(key), ["4:2"]);
            assert_eq!(template.ids_of("other"), [""; 0]);
        }
        assert_eq!(KeyTemplate::new("home").ids_of("home"), [""]);
        assert_eq!(KeyTemplate::new("p:{id}").ids_of("p:"), [""; 0]);
    }

    #[test]
    fn fixed_parts_multiply_a_listed_id_and_only_their_values_are_read_back() {
        let price = template("{p}:{track}_{locale}:{v}", &["locale de_DE fr", "track", "v 1 2"]);
        let ids = price.parts().expand_all(Arc::new(["A_7"].into_iter().collect()));
        assert!(ids.iter().eq(["fr:A_7:1", "fr:A_7:2", "de_DE:A_7:1", "de_DE:A_7:2"]));
        assert_eq!(price.key("de_DE:A_7:2"), "{p}:A_7_de_DE:2");
        assert_eq!(price.ids_of("{p}:A_7_de_DE:2"), ["de_DE:A_7:2"]);
        assert_eq!(price.ids_of("{p}:A_7_es:2"), [""; 0]);
        assert_eq!(price.parts().listed_id("de_DE:A_7:2"), "A_7");
    }

    #[test]
    fn every_id_that_gives_a_key_is_found_and_no_other() {
        let mut random = fastrand::Rng::with_seed(1);
        let values = ["a", "_", "é", "a_", "_a", "a_é"];
        let all: Vec<String> = (0..216).map(|n| [n / 36, n / 6 % 6, n % 6].map(|n| values[n]).join(":")).collect();
        for _ in 0..200 {
            let [a, b, c] = [(); 3].map(|()| ["", "_", ":", "a:_", "{"][random.usize(..5)]);
            let template = template(&format!("k{{y}}{a}{{x}}{b}{{z}}{c}"), &["x", "y", "z"]);
            let key = template.key(&all[random.usize(..all.len())]);
            let found = template.ids_of(&key);
            assert!(found.iter().all(|id| template.key(id) == key));
            assert!(all.iter().all(|id| template.key(id) != key || found.contains(&id.into())));
            assert!(found.len() == 1 || template.is_ambiguous());
        }
        let joined = template("{a}{b}{c}{d}{e}{f}", &["a", "b", "c", "d", "e", "f"]);
        assert_eq!(joined.ids_of(&"x".repeat(250)), [""; 0]);
    }
}
