//! The parts of an id, such as the track and the country of `price:{track}:{country}`.
//!
//! An *id* has every part, joined by `:`, and names one key. A *listed id* is what lists give: it has
//! only the listed parts. The two are the same unless a part is fixed.

use std::{borrow::Cow, sync::Arc};

use super::ids::{IdSet, IdSetBuilder};

pub const MOST_PARTS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: String,
    /// The values that multiply the list. `None` if the part is listed.
    pub fixed: Option<Vec<String>>,
}

/// From one to [`MOST_PARTS`] parts. Where there are several, no value has a `:`. The default is one listed part, `id`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parts(Arc<[Part]>);

/// What a name in braces stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder {
    /// By its position.
    Part(usize),
    /// `{id}`, where several parts are listed and none has that name.
    ListedId,
}

impl Default for Parts {
    fn default() -> Self {
        Self::new(vec![Part { name: "id".into(), fixed: None }])
    }
}

impl Parts {
    pub fn new(parts: Vec<Part>) -> Self {
        Self(parts.into())
    }

    pub fn all(&self) -> &[Part] {
        &self.0
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|part| &*part.name)
    }

    pub fn listed_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().filter(|part| part.fixed.is_none()).map(|part| &*part.name)
    }

    fn fixed(&self) -> impl Iterator<Item = &Vec<String>> {
        self.0.iter().filter_map(|part| part.fixed.as_ref())
    }

    /// How many keys one listed id stands for.
    pub fn keys_per_id(&self) -> usize {
        self.fixed().fold(1, |count, values| count.saturating_mul(values.len()))
    }

    pub fn placeholder(&self, name: &str) -> Option<Placeholder> {
        let position = |name| self.names().position(|own| own == name).map(Placeholder::Part);
        let mut listed = self.listed_names();
        position(name).or_else(|| match (name, listed.next()?, listed.next()) {
            ("id", only, None) => position(only),
            ("id", ..) => Some(Placeholder::ListedId),
            _ => None,
        })
    }

    /// Whether `placeholder` gives the value of the part at `position`.
    pub fn covers(&self, placeholder: Placeholder, position: usize) -> bool {
        placeholder == Placeholder::Part(position)
            || (placeholder == Placeholder::ListedId && self.0[position].fixed.is_none())
    }

    /// The value of each part of `id`.
    pub fn split<'i>(&self, id: &'i str) -> impl Iterator<Item = &'i str> + Clone + use<'i> {
        id.splitn(self.count(), ':')
    }

    /// The value of the part at `position`.
    pub fn part<'i>(&self, position: usize, id: &'i str) -> &'i str {
        if self.count() == 1 { id } else { self.split(id).nth(position).unwrap_or_default() }
    }

    pub fn value<'i>(&self, placeholder: Placeholder, id: &'i str) -> Cow<'i, str> {
        match placeholder {
            Placeholder::Part(position) => self.part(position, id).into(),
            Placeholder::ListedId => self.listed_id(id),
        }
    }

    /// `id` without its fixed parts.
    pub fn listed_id<'i>(&self, id: &'i str) -> Cow<'i, str> {
        if self.fixed().next().is_none() {
            return id.into();
        }
        let listed = self.split(id).zip(self.all()).filter(|(_, part)| part.fixed.is_none());
        listed.map(|(value, _)| value).collect::<Vec<_>>().join(":").into()
    }

    /// Whether `id` has every part, and one of the given values for each that is fixed.
    pub fn is_whole(&self, id: &str) -> bool {
        self.split(id).count() == self.count() && self.split(id).zip(self.all()).all(|(value, part)| part.takes(value))
    }

    /// Gives `each` the id of every key that `listed_id` stands for.
    pub fn expand(&self, listed_id: &str, mut each: impl FnMut(&str)) {
        let mut id = String::new();
        for mut choice in 0..self.keys_per_id() {
            let mut listed = self.split(listed_id);
            id.clear();
            for part in self.all() {
                id.push_str(match &part.fixed {
                    None => listed.next().unwrap_or_default(),
                    Some(values) => {
                        let value = &values[choice % values.len()];
                        choice /= values.len();
                        value
                    }
                });
                id.push(':');
            }
            each(&id[..id.len() - 1]);
        }
    }

    /// The ids of all the keys that `listed` stands for.
    pub fn expand_all(&self, listed: Arc<IdSet>) -> Arc<IdSet> {
        if self.fixed().next().is_none() {
            return listed;
        }
        let mut ids = IdSetBuilder::default();
        listed.iter().for_each(|listed_id| self.expand(listed_id, |id| ids.push(id)));
        Arc::new(ids.build())
    }
}

impl Part {
    pub fn takes(&self, value: &str) -> bool {
        self.fixed.as_ref().is_none_or(|values| values.iter().any(|own| own == value))
    }
}
