//! Keys with several parts, and values that are collections, through the binary.

/// Declares a test for each database, from a function that takes a music shop on it.
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::{shapes::Music, support::Database};

            #[test]
            fn postgres() {
                super::$test(Music::on(Database::postgres()));
            }

            #[test]
            fn mysql() {
                super::$test(Music::on(Database::mysql()));
            }

            #[test]
            fn sqlite() {
                super::$test(Music::on(Database::sqlite()));
            }
        }
    )*};
}

mod collections;
mod config;
mod http;
mod indexes;
mod lists;
mod parts;
mod promises;
mod queries;

use crate::support::*;

const SCHEMA: &str = "
    CREATE TABLE tracks (id INT PRIMARY KEY, genre INT, name VARCHAR(40), plays INT);
    CREATE TABLE prices (track BIGINT, country CHAR(3), amount DECIMAL(6, 2), PRIMARY KEY (track, country));
    CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(40), city VARCHAR(40), credit DECIMAL(6, 2), secret TEXT);
    INSERT INTO tracks VALUES (1, 1, 'One', 30), (2, 1, 'Two', 10), (3, 1, 'Three', NULL), (4, 7, 'Four', 20), (5, 0, 'Five', 5);
    INSERT INTO prices VALUES (1, 'DE', 1.10), (1, 'FR', 1.20), (2, 'DE', 2.10), (2, 'FR', 2.20), (3, 'DE', 3.10),
        (1234567890123456788, 'DE', 8.80), (1234567890123456789, 'DE', 9.90);
    INSERT INTO users VALUES (1, 'Ann', 'Köln', 19.90, 'hunter2'), (2, 'Bo', NULL, 0.50, 'hunter2')";

const PRICE: &str = "key: 'price:{track}:{country}', parts: {track: listed, country: [DE, FR]}, \
    query: 'SELECT track, country, amount FROM prices WHERE (track, country) IN ({ids})', value: {column: amount}";
const PAGE: &str = "key: 'genre:{genre}:page:{page}', parts: {genre: listed, page: listed}, value: rows, \
    query: 'SELECT id FROM tracks WHERE genre = {genre} ORDER BY id LIMIT 2 OFFSET 2 * ({page} - 1)'";

/// A config with the origin `shop`. Each group is plain, and has the fields in the inside of a YAML flow map.
fn config(redis: &str, url: &str, groups: &[(&str, &str)]) -> String {
    let group = |(name, fields): &(&str, &str)| format!("  {name}: {{<<: {DEFAULTS}, {fields}}}\n");
    format!("{redis}\norigins: {{shop: {{url: '{url}'}}}}\ngroups:\n{}", groups.iter().map(group).collect::<String>())
}

const DEFAULTS: &str = "{format: plain, origin: shop, ttl: 10m, confirm_after: 50ms}";

struct Music {
    database: Database,
    redis: Redis,
}

impl Music {
    fn on(database: Database) -> Self {
        database.execute(SCHEMA);
        Self { database, redis: Redis::start() }
    }

    fn project(&self, groups: &[(&str, &str)]) -> Project {
        Project::new(&config(&self.redis.config(), &self.database.url(), groups))
    }

    #[track_caller]
    fn warm(&self, fields: &str) -> Ran {
        self.project(&[("group", fields)]).keepwarm(&["warm"]).expect(0)
    }

    fn cached(&self, pattern: &str) -> Vec<String> {
        cached(&self.redis, pattern)
    }
}

/// Each key that matches, with what it holds, as `key = value` or `key = type(items)`.
fn cached(redis: &Redis, pattern: &str) -> Vec<String> {
    let mut keys: Vec<String> = redis.call(&["KEYS", pattern]);
    keys.sort();
    let held = |key: &String| {
        let kind: String = redis.call(&["TYPE", key]);
        let mut items: Vec<String> = match &*kind {
            "hash" => redis
                .call::<Vec<(String, String)>>(&["HGETALL", key])
                .iter()
                .map(|(a, b)| format!("{a}: {b}"))
                .collect(),
            "list" => redis.call(&["LRANGE", key, "0", "-1"]),
            "set" => redis.call(&["SMEMBERS", key]),
            "zset" => {
                let members: Vec<(String, f64)> = redis.call(&["ZRANGE", key, "0", "-1", "WITHSCORES"]);
                members.iter().map(|(member, score)| format!("{member}: {score}")).collect()
            }
            _ => return format!("{key} = {}", redis.get(key).unwrap_or_default()),
        };
        if matches!(&*kind, "hash" | "set") {
            items.sort();
        }
        format!("{key} = {kind}({})", items.join(", "))
    };
    keys.iter().map(held).collect()
}
