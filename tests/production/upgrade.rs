//! What earlier releases stored opens whole.
//!
//! `stored/format_1.json` has the keys that a build of commit 480618e left after `run` and `pause plain`, with
//! `stored/format_1.yaml` as its config, the rows 1 to 3, and the list `1, 2, 4`. The budget and two more
//! Bloom filters are left out.

use std::collections::BTreeMap;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use keepwarm::{Reader, Source};
use serde::Deserialize;

use crate::support::*;

/// Bytes are in Base64.
#[derive(Deserialize)]
struct StoredKey {
    string: Option<String>,
    #[serde(default)]
    hash: BTreeMap<String, String>,
    /// Only for cached values.
    expires_at: Option<i64>,
}

fn restore(redis: &Redis, json: &str) {
    let (mut commands, bytes) = (redis::pipe(), |text: &str| STANDARD.decode(text).unwrap());
    for (name, key) in serde_json::from_str::<BTreeMap<String, StoredKey>>(json).unwrap() {
        key.string.iter().for_each(|value| _ = commands.cmd("SET").arg(&name).arg(bytes(value)));
        key.hash.iter().for_each(|(field, value)| _ = commands.cmd("HSET").arg(&name).arg(field).arg(bytes(value)));
        key.expires_at.iter().for_each(|at| _ = commands.cmd("PEXPIREAT").arg(&name).arg(at));
    }
    commands.exec(&mut redis.connect()).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn format_1_opens_whole() {
    let (redis, database) = (Redis::start(), Database::sqlite());
    restore(&redis, include_str!("stored/format_1.json"));
    database.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, version INT); INSERT INTO items VALUES (1, 2), (2, 2), (3, 2)",
    );
    let config = include_str!("stored/format_1.yaml");
    let project =
        Project::new(&config.replace("${REDIS_URL}", &redis.url()).replace("${DATABASE_URL}", &database.url()));
    let versions = || ["item:1", "item:2", "plain:1", "own:1"].map(|key| version(redis.get(key)));

    // The Bloom filter and the envelopes, as an app reads them.
    let reader = Reader::builder(redis.url(), "item:{id}", seconds(60.0)).bloom_filter().build().await.unwrap();
    for (id, source) in [(1, Source::Redis), (4, Source::Redis), (3, Source::Loaded), (99, Source::Filtered)] {
        let served = reader.get(id, async || Ok::<_, String>(Some(serde_json::json!({})))).await.unwrap();
        assert_eq!(served.source, source, "{id}");
    }

    // The list's source is down, so its ids come from the copy.
    assert_says(&project.keepwarm(&["warm", "item"]).text(), "item: 2 fresh, 1 not found");
    // Each record is known for ours, with the same settings, so nothing is due.
    for key in ["item:1", "plain:1", "own:1"] {
        assert_says(&project.keepwarm(&["explain", key]).stdout, "loaded by keepwarm");
    }
    project.keepwarm(&["warm", "own"]).expect(0);
    assert_says(&project.keepwarm(&["warm", "plain", "--force"]).expect(1).text(), "paused");
    assert_eq!(versions(), [Some(1); 4]);

    project.keepwarm(&["resume"]).expect(0);
    project.keepwarm(&["warm", "--force"]);
    assert_eq!(versions(), [Some(2); 4]);
}
