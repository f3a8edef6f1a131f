//! The demo's live view. On a terminal it is redrawn in place; elsewhere it is printed every two seconds.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::Context as _;
use console::{Term, style};

use crate::{
    daemon::{
        cli::text,
        web::{GroupView, SharedState},
    },
    format,
    model::{Millis, Value},
};

/// The key that an app has cached and nobody has listed.
const UNLISTED: &str = "100009";

const BAR: Millis = 16;
const MOST_KEYS: usize = 12;

pub struct Screen {
    term: Term,
    words: &'static str,
    lines_drawn: usize,
    next_print: Instant,
    /// For each key, its last logical expiry and how often that has changed.
    renewals: HashMap<String, (Millis, usize)>,
}

fn group(shared_state: &SharedState) -> anyhow::Result<GroupView> {
    shared_state.view.borrow().groups.first().cloned().context("the demo's config has no group")
}

impl Screen {
    /// Also plays the app that caches the unlisted key, once.
    pub async fn new(shared_state: &SharedState) -> anyhow::Result<Self> {
        let (spec, now) = (group(shared_state)?.config.spec.clone(), shared_state.store.now());
        let row = format!(r#"{{"id":{UNLISTED},"name":"Egg timer","price":3.25}}"#);
        let value = format::encode(&spec, Some(row.into()), now, now + spec.timing.ttl).map(Value::into_bytes);
        shared_state
            .store
            .query::<()>(redis::cmd("SET").arg(spec.key.key(UNLISTED)).arg(value).arg("PX").arg(spec.timing.ttl))
            .await?;
        Ok(Self {
            term: Term::stdout(),
            words: "",
            lines_drawn: 0,
            next_print: Instant::now(),
            renewals: HashMap::new(),
        })
    }

    pub fn narrate(&mut self, words: &'static str) {
        (self.words, self.next_print) = (words, Instant::now() + Duration::from_millis(200));
    }

    pub async fn draw(&mut self, shared_state: &SharedState) -> anyhow::Result<()> {
        let (group, now) = (group(shared_state)?, shared_state.store.now());
        let listed = group.lists.ids_at(now, now);
        let unlisted = listed.position(UNLISTED).is_none().then_some(UNLISTED);
        let mut lines = vec![style(self.words).bold().to_string(), String::new()];
        for id in listed.iter().take(MOST_KEYS).chain(unlisted) {
            let key = group.config.spec.key.key(id);
            let value: Option<Vec<u8>> =
                shared_state.store.query(redis::cmd("GET").arg(&key)).await.unwrap_or_default();
            let state = self.describe(&group, &key, value.as_deref(), now);
            lines.push(format!("{key}  {:8}  {state}", if Some(id) == unlisted { "unlisted" } else { "listed" }));
        }
        let summary = group.summary();
        let failure = summary.failures.last().filter(|failure| now - failure.at < 1000);
        lines.push(failure.map_or(String::new(), |failure| style(&failure.cause).yellow().to_string()));

        if self.term.is_term() {
            let width = usize::from(self.term.size().1).saturating_sub(1);
            let frame: String =
                lines.iter().map(|line| format!("{}\x1b[K\n", console::truncate_str(line, width, ""))).collect();
            self.term.move_cursor_up(std::mem::replace(&mut self.lines_drawn, lines.len()))?;
            self.term.write_str(&frame)?;
            self.term.clear_to_end_of_screen()?;
        } else if Instant::now() >= self.next_print {
            self.next_print = Instant::now() + Duration::from_secs(2);
            text::say(lines.join("\n"));
        }
        Ok(())
    }

    fn describe(&mut self, group: &GroupView, key: &str, value: Option<&[u8]>, now: Millis) -> String {
        let spec = &group.config.spec;
        let value = value.map(Value::from);
        let decoded = match value.as_ref().map(|value| format::decode(spec, value)) {
            None if self.renewals.contains_key(key) => {
                return style("expired: every request now goes to the database").red().to_string();
            }
            None => return "loading".into(),
            Some(Err(foreign)) => return style(format!("foreign: {foreign}")).red().to_string(),
            Some(Ok(decoded)) => decoded,
        };
        let (last, renewals) = self.renewals.entry(key.to_owned()).or_insert((decoded.expire_at, 0));
        *renewals += usize::from(std::mem::replace(last, decoded.expire_at) != decoded.expire_at);
        let left = (decoded.expire_at - now).clamp(0, spec.timing.ttl);
        let filled = ((left * BAR + spec.timing.ttl - 1) / spec.timing.ttl) as usize;
        let bar = format!("{}{}", "█".repeat(filled), "░".repeat(BAR as usize - filled));
        let clock = if left > 0 {
            style(format!("{bar} {:>5}", text::span(left))).green()
        } else {
            style(format!("{bar} stale")).yellow()
        };
        let row: serde_json::Value =
            decoded.data.and_then(|data| serde_json::from_slice(data).ok()).unwrap_or_default();
        let product = row["name"]
            .as_str()
            .map_or("no such row".into(), |name| format!("{} {}", name.escape_debug(), row["price"]));
        format!("{clock}  renewed {renewals:>2}×  {product}")
    }
}
