//! A PostgreSQL shop that logs each request it gets and can hold one open, and configs that use it.

use std::{
    collections::HashMap,
    fmt::Display,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::{Map, Value, json};

use super::{Database, Engine, Project, wait_until};

/// `request` runs once a query, after the query has taken its snapshot: a load that is held or slowed
/// returns what was true when it began. Loads are read-only, so both functions report to the server's log.
const SCHEMA: &str = "
    CREATE TABLE items (id bigint PRIMARY KEY, version int NOT NULL DEFAULT 1);
    CREATE TABLE knobs AS SELECT 0 AS gate, 0.0 AS delay, false AS broken;
    CREATE FUNCTION request(name text) RETURNS bool LANGUAGE plpgsql AS $$
    DECLARE seen knobs;
    BEGIN
        SELECT * INTO seen FROM knobs;
        RAISE LOG 'request % % gate=%.', name, (extract(epoch FROM clock_timestamp()) * 1000)::bigint, seen.gate;
        IF seen.broken THEN RAISE io_error; END IF;
        WHILE seen.gate > 0 AND seen.gate = (SELECT gate FROM knobs) LOOP PERFORM pg_sleep(0.01); END LOOP;
        PERFORM pg_sleep(seen.delay);
        RETURN true;
    END $$;
    CREATE FUNCTION loaded(id bigint, version int) RETURNS int LANGUAGE plpgsql AS $$
    BEGIN
        RAISE LOG 'loaded % %', id, (extract(epoch FROM now()) * 1000)::bigint;
        RETURN version;
    END $$;";

pub struct Shop {
    pub database: Database,
    gate: AtomicU32,
}

impl Shop {
    /// With the items 1 to `count`, each at version 1.
    pub fn with_items(count: u32) -> Self {
        let short_lines = ["-c", "log_min_error_statement=panic", "-c", "log_error_verbosity=terse"];
        let database = Database::start_with(Engine::Postgres, &short_lines);
        database.execute(&format!("{SCHEMA} INSERT INTO items SELECT generate_series(1, {count}); ANALYZE items"));
        Self { database, gate: AtomicU32::new(0) }
    }

    /// Lets a group follow the table `items`.
    pub fn published(mut self) -> Self {
        self.execute("CREATE PUBLICATION keepwarm FOR TABLE items");
        self.database.options.push("--wal_level=logical".into());
        self.database.restart();
        self
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.database.execute(sql);
    }

    /// Gives every item this version.
    pub fn set_version(&self, version: i64) {
        self.execute(&format!("UPDATE items SET version = {version}"));
    }

    /// While it is broken, every load fails.
    pub fn set_broken(&self, broken: bool) {
        self.execute(&format!("UPDATE knobs SET broken = {broken}"));
    }

    pub fn set_delay(&self, seconds: f64) {
        self.execute(&format!("UPDATE knobs SET delay = {seconds}"));
    }

    /// Holds the loads that begin from now on, and lets go of those held so far.
    pub fn hold(&self) {
        self.execute(&format!("UPDATE knobs SET gate = {}", self.gate.fetch_add(1, Ordering::SeqCst) + 1));
    }

    /// How many loads have begun since the last [`hold`](Self::hold), and are held.
    pub fn held(&self) -> usize {
        self.database.log().matches(&format!("gate={}.", self.gate.load(Ordering::SeqCst))).count()
    }

    #[track_caller]
    pub fn wait_for_a_held_load(&self) {
        wait_until("a load to begin", || self.held() > 0);
    }

    pub fn release(&self) {
        self.execute("UPDATE knobs SET gate = 0");
    }

    /// When each request arrived, in order.
    pub fn requests(&self) -> Vec<i64> {
        self.requests_of("")
    }

    /// The same, for the groups whose names start with `group`.
    pub fn requests_of(&self, group: &str) -> Vec<i64> {
        let mut times = self.logged(&format!("request {group}"), |rest| rest.split(' ').nth(1)?.parse().ok());
        times.sort_unstable();
        times
    }

    /// The id of every row that was returned, in order.
    pub fn loaded(&self) -> Vec<i64> {
        self.logged("loaded ", |rest| rest.split(' ').next()?.parse().ok())
    }

    /// When each id's row was asked for.
    pub fn load_times(&self) -> HashMap<i64, Vec<i64>> {
        let mut times = HashMap::<_, Vec<_>>::new();
        for (id, time) in self.logged("loaded ", |rest| {
            Some((rest.split_once(' ')?.0.parse().ok()?, rest.split_once(' ')?.1.parse().ok()?))
        }) {
            times.entry(id).or_default().push(time);
        }
        times
    }

    /// How often each id's row was returned.
    pub fn loads(&self) -> HashMap<i64, usize> {
        self.load_times().into_iter().map(|(id, times)| (id, times.len())).collect()
    }

    pub fn loads_of(&self, id: i64) -> usize {
        self.loaded().into_iter().filter(|&loaded| loaded == id).count()
    }

    fn logged<T>(&self, prefix: &str, parse: impl Fn(&str) -> Option<T>) -> Vec<T> {
        let (log, prefix) = (self.database.log(), format!("LOG:  {prefix}"));
        log.lines().filter_map(|line| parse(line.split_once(&prefix)?.1)).collect()
    }

    /// A config with this `redis:` line, and the shop as the origin `shop`.
    pub fn config(&self, redis: &str) -> ShopConfig {
        let origin = json!({"url": self.database.url(), "timeout": "60s"});
        ShopConfig { redis: redis.to_owned(), origins: json!({"shop": origin}), groups: json!({}) }
    }
}

/// A hotkeys.yaml in the making. `fields` is the inside of a YAML flow map, where `null` removes a field.
pub struct ShopConfig {
    redis: String,
    origins: Value,
    groups: Value,
}

impl ShopConfig {
    /// Changes an origin, or adds one.
    pub fn origin(mut self, name: &str, fields: &str) -> Self {
        merge(&mut self.origins[name], fields);
        self
    }

    /// Adds a group. Unless `fields` says otherwise it keeps items as envelopes at `NAME:{id}`, for ten minutes.
    pub fn group(mut self, name: &str, ids: impl IntoIterator<Item = impl Display>, fields: &str) -> Self {
        self.groups[name] = json!({
            "key": format!("{name}:{{id}}"),
            "format": "envelope",
            "origin": "shop",
            "query": format!(
                "SELECT id, loaded(id, version) AS version FROM items WHERE id IN ({{ids}}) AND (SELECT request('{name}'))"
            ),
            "ttl": "10m",
            "ids": ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>(),
        });
        merge(&mut self.groups[name], fields);
        self
    }

    pub fn text(&self) -> String {
        format!("{}\norigins: {}\ngroups: {}", self.redis, self.origins, self.groups)
    }

    pub fn project(&self) -> Project {
        Project::new(&self.text())
    }
}

fn merge(into: &mut Value, fields: &str) {
    let mut merged = into.as_object().cloned().unwrap_or_default();
    merged.extend(serde_yaml::from_str::<Map<String, Value>>(&format!("{{{fields}}}")).unwrap());
    merged.retain(|_, value| !value.is_null());
    *into = merged.into();
}

/// The version in a cached item, plain or in an envelope.
pub fn version(cached: Option<String>) -> Option<i64> {
    let value: Value = serde_json::from_str(&cached?).ok()?;
    value.get("data").unwrap_or(&value)["version"].as_i64()
}

/// A time in an envelope, such as `expire_at`. Nothing for a plain value.
pub fn stamp(cached: &str, member: &str) -> Option<i64> {
    cached.split_once(member)?.1.trim_start_matches(['"', ':']).split([',', '}']).next()?.parse().ok()
}

/// `NAME:1` to `NAME:count`.
pub fn keys_of(name: &str, count: u32) -> Vec<String> {
    (1..=count).map(|id| format!("{name}:{id}")).collect()
}

/// The most requests that any stretch of time holds beyond `rate` a second. That is the burst.
pub fn burst(times: &[i64], rate: f64) -> f64 {
    let (mut level, mut highest) = (0.0_f64, 0.0_f64);
    for (index, time) in times.iter().enumerate() {
        let gap = time - times[index.saturating_sub(1)];
        level = (level - gap as f64 * rate / 1000.0).max(0.0) + 1.0;
        highest = highest.max(level);
    }
    highest
}
