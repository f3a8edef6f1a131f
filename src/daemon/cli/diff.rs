//! `keepwarm warm --dry-run --diff`: what Redis holds, beside what we would write. It only reads.

use std::collections::{BTreeMap, HashSet};

use futures_util::{StreamExt as _, TryStreamExt as _, stream};

use super::{
    compare::Change,
    context::{Context, GROUPS_AT_ONCE},
    elements::compare_values,
    exit::AllWell,
    text,
};
use crate::{
    daemon::{
        config::{GroupConfig, Shape},
        driver,
        supervisor::Prepared,
    },
    format,
    model::{Format, GroupSpec, Held, IdSet, Loaded, Millis, Value},
    refresh::Inspection,
    store::{Key, Store, StoreError},
};

/// The most keys of a group to compare,
const SAMPLE: usize = 100;
/// and to look for at a time.
const SEARCH: usize = 10_000;
/// The sample is smaller where it would take more than this many seconds of the origin's budget.
const BUDGET_SECONDS: f64 = 5.0;
/// The most lines for a group, and characters of an example.
const MOST_LINES: usize = 50;
const EXAMPLE: usize = 60;

/// One key, in Redis and at the origin.
pub struct Pair {
    pub key: String,
    pub inspection: Inspection,
    /// `None` in a group with no origin.
    pub loaded: Option<Loaded>,
}

impl Pair {
    pub async fn of(store: &Store, group: &Prepared, ids: &[&str]) -> Result<Vec<Self>, StoreError> {
        let mut loaded = match &group.loader {
            Some(_) if group.config.source.as_ref().is_some_and(|source| source.rewrites_key()) => {
                vec![Loaded::Rewritten; ids.len()]
            }
            Some(loader) => loader.load_all(ids).await,
            None => Vec::new(),
        }
        .into_iter();
        let refresher = driver::refresher(store, &group.config);
        let keys: Vec<Key<'_>> = ids.iter().map(|id| refresher.key(id)).collect();
        let inspections = refresher.inspect(&keys.iter().collect::<Vec<_>>()).await;
        let pair = |(id, inspection): (&&str, Result<_, _>)| {
            Ok(Self { key: group.config.spec.key.key(id), inspection: inspection?, loaded: loaded.next() })
        };
        ids.iter().zip(inspections).map(pair).collect()
    }

    /// What a load at `now` gives, if it gives a key at all.
    pub fn planned(&self, spec: &GroupSpec, now: Millis) -> Option<Value> {
        match self.loaded.as_ref()? {
            Loaded::NotFound => format::encode(spec, None, now, now + spec.timing.null_ttl),
            loaded => format::encode(spec, Some(loaded.value()?.clone()), now, now + spec.timing.ttl),
        }
    }

    pub fn is_ours(&self) -> bool {
        self.inspection.assessment.ours.is_some_and(|record| record.held != Held::Withheld)
    }

    /// Why the key would be left as it is.
    pub fn foreign(&self, spec: &GroupSpec) -> Option<String> {
        let Inspection { seen, assessment } = &self.inspection;
        let loaded = self.loaded.as_ref().and_then(Loaded::value);
        if let Some(foreign) = assessment.foreign {
            return Some(foreign.to_string());
        }
        if !spec.format.is_envelope() && loaded.is_some_and(|value| format::is_counter(spec, value)) {
            return Some("the origin gives a bare integer, which may be a live counter; see `integers`".into());
        }
        let is_comparable = !self.is_ours() && !spec.is_built_by_app && !spec.format.is_envelope();
        let has_data = |value: &&Value| format::decode(spec, value).is_ok_and(|it| it.data.is_some());
        let theirs = seen.content.value().filter(has_data).filter(|_| is_comparable)?;
        let has_answer = matches!(self.loaded, Some(Loaded::Found(_) | Loaded::NotFound));
        format::mismatch(spec, theirs, loaded).filter(|_| has_answer).map(|mismatch| mismatch.to_string())
    }
}

/// Each way in which the app's own values differ in kind from the group's, with the keys that show it.
pub async fn mismatches(
    store: &Store,
    group: &Prepared,
    ids: &IdSet,
) -> Result<BTreeMap<String, Vec<String>>, StoreError> {
    let refresher = driver::refresher(store, &group.config);
    let keys = refresher.keys(sample(store, group, ids).await?);
    let (mut theirs, mut found) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (key, inspection) in keys.iter().zip(refresher.inspect(&keys.iter().collect::<Vec<_>>()).await) {
        theirs.extend(inspection?.assessment.app_encoding.map(|_| key.id));
    }
    for pair in Pair::of(store, group, &theirs).await? {
        if let Some(why) = pair.foreign(&group.config.spec) {
            found.entry(why).or_default().push(pair.key);
        }
    }
    Ok(found)
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Failed(String),
    Foreign(String),
    Member {
        change: Change,
        path: String,
    },
    /// One side has a value, and the other says that there is no such id.
    Existence(&'static str),
}

/// What differs in some keys: each finding, with how many keys have it and an example.
pub struct Findings(BTreeMap<Finding, (usize, String)>);

impl Findings {
    pub fn of(group: &GroupConfig, pairs: &[Pair], now: Millis) -> Self {
        let (spec, has_columns) =
            (&*group.spec, group.source.as_ref().is_some_and(|source| source.value == Shape::Row));
        let (mut all, mut shared) = (BTreeMap::<_, (usize, String)>::new(), HashSet::new());
        for pair in pairs {
            let mut own = BTreeMap::new();
            let key = text::printable(pair.key.as_bytes(), usize::MAX);
            if let Some(why) = pair.foreign(spec) {
                own.insert(Finding::Foreign(why), key.clone());
            }
            let stored = pair.inspection.seen.content.value();
            let stored_none = stored.is_some_and(|value| format::decode(spec, value).is_ok_and(|it| it.data.is_none()));
            match (&pair.loaded, stored, pair.planned(spec, now)) {
                (Some(Loaded::Failed(reason)), ..) => _ = own.insert(Finding::Failed(reason.clone()), key),
                // The app's bytes are never parsed.
                _ if spec.format == Format::App => {}
                (_, Some(stored), planned) if !own.is_empty() && !is_comparable(stored, planned.as_ref()) => {}
                (Some(Loaded::NotFound), Some(_), _) if !stored_none => {
                    own.insert(Finding::Existence("in Redis, but the origin has no such id"), key);
                }
                (Some(Loaded::Found(_)), ..) if stored_none => {
                    own.insert(Finding::Existence("cached as not existing, but the origin has it"), key);
                }
                (_, Some(stored), Some(planned)) => {
                    let comparison = compare_values(&spec.format, has_columns, stored, &planned);
                    let show = |side: Option<&[u8]>| side.map_or("(none)".into(), |it| text::printable(it, EXAMPLE));
                    for found in comparison.differences {
                        let example = || format!("{key}: {} -> {}", show(found.stored), show(found.loaded));
                        own.entry(Finding::Member { change: found.change, path: found.path }).or_insert_with(example);
                    }
                    shared.extend(comparison.shared);
                }
                _ => {}
            }
            for (finding, example) in own {
                all.entry(finding).or_insert((0, example)).0 += 1;
            }
        }
        // The app knows a member that it has written in another key.
        all.retain(
            |it, _| !matches!(it, Finding::Member { change: Change::NullLeftOut, path } if shared.contains(path)),
        );
        Self(all)
    }

    /// Whether the app can be expected to read all that we would write.
    fn formats_match(&self) -> bool {
        self.0.keys().all(|finding| match finding {
            Finding::Failed(_) | Finding::Foreign(_) => false,
            Finding::Member { change, .. } => !change.is_format(),
            Finding::Existence(_) => true,
        })
    }

    pub fn print(&self) {
        for (finding, (count, example)) in self.0.iter().take(MOST_LINES) {
            let (label, words) = match finding {
                Finding::Failed(reason) => ("failed", reason.clone()),
                Finding::Foreign(why) => ("foreign", format!("left alone: {why}")),
                Finding::Existence(words) => ("value", (*words).into()),
                Finding::Member { change, path } => {
                    let path = if path.is_empty() { "(whole)".into() } else { text::printable(path.as_bytes(), 200) };
                    (if change.is_format() { "format" } else { "value" }, format!("{path}  {change}"))
                }
            };
            text::say(format_args!("  {label:<8}{words}, in {}\n{:10}{example}", text::count(*count, "key"), ""));
        }
        if let more @ 1.. = self.0.len().saturating_sub(MOST_LINES) {
            text::say(format_args!("  and {}", text::count(more, "more difference")));
        }
    }
}

/// Whether the differences of a foreign value say more than that it is foreign.
fn is_comparable(stored: &Value, planned: Option<&Value>) -> bool {
    stored.as_string().map_or(planned.is_some_and(|planned| planned.kind() == stored.kind()), format::is_json)
}

pub async fn diff(context: &Context, listed: &[std::sync::Arc<IdSet>]) -> AllWell {
    let (mut compared, mut matching) = (0, true);
    let store = &context.store;
    let each =
        context.groups.iter().zip(listed).filter(|(group, _)| group.loader.is_some()).map(async |(group, ids)| {
            Ok::<_, StoreError>((group, ids, Pair::of(store, group, &sample(store, group, ids).await?).await?))
        });
    let mut each = stream::iter(each).buffered(GROUPS_AT_ONCE);
    while let Some((group, ids, pairs)) = each.try_next().await? {
        let name = &group.config.name;
        let ours = match pairs.iter().filter(|pair| pair.is_ours()).count() {
            0 if pairs.is_empty() => ", as none is in Redis".into(),
            0 => String::new(),
            ours => format!(" ({ours} written by keepwarm, not by the app)"),
        };
        text::say(format_args!("{name}: compared {} of {}{ours}", pairs.len(), text::count(ids.len(), "listed key")));
        let findings = Findings::of(&group.config, &pairs, store.now());
        findings.print();
        matching &= findings.formats_match();
        compared += pairs.iter().filter(|pair| pair.loaded != Some(Loaded::NotFound)).count();
    }
    match (matching, compared) {
        (false, _) => text::error("the formats are not shown to match; `keepwarm explain KEY` shows a key in full"),
        (true, 0) => {
            text::error("nothing to compare: no listed key is both in Redis and at its origin; let the app cache some")
        }
        (true, _) => text::ok(format_args!("the formats match in {}", text::count(compared, "key"))),
    }
    Ok(matching && compared > 0)
}

/// Ids whose keys are in Redis, from all over the list.
async fn sample<'a>(store: &Store, group: &Prepared, ids: &'a IdSet) -> Result<Vec<&'a str>, StoreError> {
    let (stride, mut present) = (ids.len().div_ceil(SEARCH), Vec::new());
    for offset in 0..stride {
        let places = (offset..ids.len()).step_by(stride);
        let keys: Vec<Key<'_>> = places.map(|place| store.key(&group.config.spec.key, ids.get(place))).collect();
        for (key, there) in keys.iter().zip(store.exist(&keys).await) {
            present.extend(there?.then_some(key.id));
        }
        if present.len() >= SAMPLE {
            break;
        }
    }
    let rate = group.config.source.as_ref().map_or(0.0, |source| source.origin.max_requests_per_second);
    let per_request = group.loader.as_ref().map_or(1, |loader| loader.max_ids());
    let count = present.len().min(SAMPLE).min(((rate * BUDGET_SECONDS).ceil() as usize).saturating_mul(per_request));
    Ok((0..count).map(|n| present[n * present.len() / count]).collect())
}
