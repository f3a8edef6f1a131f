//! Key templates such as `product:detail:{id}`.

const PLACEHOLDER: &str = "{id}";

/// A key with `{id}` for the id. Other braces are literal. Without `{id}` it names one key,
/// whose id is the empty string.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyTemplate {
    text: String,
    /// The literal text around the placeholders: one more than there are of them.
    parts: Vec<String>,
}

impl KeyTemplate {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), parts: text.split(PLACEHOLDER).map(str::to_owned).collect() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn is_single(&self) -> bool {
        self.parts.len() == 1
    }

    /// What every key of this template starts with.
    pub fn prefix(&self) -> &str {
        &self.parts[0]
    }

    pub fn key(&self, id: &str) -> String {
        let mut key = String::with_capacity(self.text.len() + id.len());
        key.push_str(self.prefix());
        for part in &self.parts[1..] {
            key.push_str(id);
            key.push_str(part);
        }
        key
    }

    /// The id that gives `key`, if there is one.
    pub fn id_of<'k>(&self, key: &'k str) -> Option<&'k str> {
        if self.is_single() {
            return (key == self.text).then_some("");
        }
        let literal: usize = self.parts.iter().map(String::len).sum();
        let length = key.len().checked_sub(literal)? / (self.parts.len() - 1);
        let id = key.strip_prefix(self.prefix())?.get(..length)?;
        let rest = self.parts[1..]
            .iter()
            .try_fold(&key[self.prefix().len()..], |rest, part| rest.strip_prefix(id)?.strip_prefix(part));
        (!id.is_empty() && rest == Some("")).then_some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_placeholder_is_replaced_and_the_id_can_be_read_back() {
        for (template, key) in [("p:{{id}}", "p:{42}"), ("{a}:{id}:x", "{a}:42:x"), ("{id}:{id}", "42:42")] {
            let template = KeyTemplate::new(template);
            assert_eq!(template.key("42"), key);
            assert_eq!(template.id_of(key), Some("42"));
            assert_eq!(template.id_of("other"), None);
        }
        assert_eq!(KeyTemplate::new("home").id_of("home"), Some(""));
    }
}
