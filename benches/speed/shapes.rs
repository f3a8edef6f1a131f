//! Keys with two parts against keys with one, and hashes against their own floor.

use sqlx::{AssertSqlSafe, Row as _};

use crate::{
    baselines::{IN_BATCHES, Rows, TTL_MS, timed},
    rig::{FIRST_ID, KEYS, Rate, Shop, at, forced, id_lines, key, race, rest},
    support::{Engine, Project, Redis},
};

const FIELDS: [&str; 10] = ["name", "price", "stock", "brand", "colour", "size", "origin", "shelf", "unit", "state"];

fn warmed(shop: &Shop, redis: &Redis, group: &str, listed: usize) -> Project {
    let project = Project::new(&format!(
        "{}\norigins:\n  shop: {{url: '{}'}}\ngroups:\n  product: {{format: plain, origin: shop, ttl: 30m, \
         lists: [{{file: ids.txt}}], {group}}}",
        at(redis),
        shop.database.url(),
    ));
    project.write("ids.txt", id_lines(0..listed));
    project.keepwarm(&["warm"]).expect(0);
    project
}

pub fn compare() {
    parts();
    hashes();
    largest();
}

/// The same rows, by their id and by a pair of other columns.
fn parts() {
    let (shop, [first, second]) = (Shop::new(Engine::Postgres, KEYS), [(); 2].map(|()| Redis::start()));
    shop.database.execute(&format!(
        "ALTER TABLE products ADD track bigint GENERATED ALWAYS AS ({FIRST_ID} + (id - {FIRST_ID}) / 4) STORED,
         ADD country text GENERATED ALWAYS AS ((ARRAY['DE', 'FR', 'JP', 'US'])[id % 4 + 1]) STORED,
         ADD UNIQUE (track, country); ANALYZE products"
    ));
    let one = "key: 'price:{id}', query: 'SELECT * FROM products WHERE id IN ({ids})'";
    let two = "key: 'price:{track}:{country}', parts: {track: listed, country: [DE, FR, JP, US]}, \
               query: 'SELECT * FROM products WHERE (track, country) IN ({ids})'";
    let (one, two) = (warmed(&shop, &first, one, KEYS), warmed(&shop, &second, two, KEYS / 4));
    race(&[
        ("warm --force, one part (the floor here)", &|| forced(&shop, &one, &[&first])),
        ("warm --force, two parts", &|| forced(&shop, &two, &[&second])),
    ]);
}

fn hashes() {
    let (shop, [bare, redis]) = (Shop::with_text(Engine::Postgres, KEYS, 0), [(); 2].map(|()| Redis::start()));
    let added = FIELDS[3..].iter().map(|name| format!("ADD {name} text DEFAULT substr(md5(random()::text), 1, 12)"));
    shop.database.execute(&format!("ALTER TABLE products {}; ANALYZE products", added.collect::<Vec<_>>().join(",")));
    let group = "key: 'product:detail:{id}', type: hash, omit: [id, description], \
                 query: 'SELECT * FROM products WHERE id IN ({ids})'";
    let project = warmed(&shop, &redis, group, KEYS);
    hash_floor(&shop, &bare);
    race(&[
        ("the floor, hashes of ten fields", &|| hash_floor(&shop, &bare)),
        ("warm --force, hashes of ten fields", &|| forced(&shop, &project, &[&redis])),
    ]);
}

/// A batched SELECT, and for each batch one MULTI with a DEL, an HSET and a PEXPIRE for each key.
fn hash_floor(shop: &Shop, redis: &Redis) -> Rate {
    timed(shop, redis, IN_BATCHES, async |rows, mut cache, indexes| {
        let Rows::Postgres(pool) = rows else { unreachable!() };
        let ids: Vec<i64> = indexes.map(|index| (FIRST_ID + index) as i64).collect();
        let query = format!("SELECT id, {}::text FROM products WHERE id = ANY($1)", FIELDS.join("::text, "));
        let mut writes = redis::pipe();
        for row in sqlx::query(AssertSqlSafe(query)).bind(&ids).fetch_all(&pool).await.unwrap() {
            let key = key(row.get_unchecked::<i64, _>(0) as usize - FIRST_ID);
            writes.cmd("DEL").arg(&key).ignore().cmd("HSET").arg(&key);
            for (at, field) in (1..).zip(FIELDS) {
                writes.arg(field).arg(row.get_unchecked::<&str, usize>(at));
            }
            writes.ignore().cmd("PEXPIRE").arg(&key).arg(TTL_MS).ignore();
        }
        writes.atomic().exec_async(&mut cache).await.unwrap();
    })
}

/// How long Redis is held by collections at both size limits, every element of which changes.
fn largest() {
    let shop = Shop::with_text(Engine::Postgres, 20, 0);
    let types = [
        ("hash", "{field: n, column: text}"),
        ("list", "{column: text}"),
        ("set", "{column: text}"),
        ("zset", "{column: text, score: n}"),
    ];
    for (kind, value) in types {
        let (redis, text) = (Redis::start(), "rpad(md5(random()::text), 256, '.')");
        let query =
            format!("SELECT id, n, {text} AS text FROM products, generate_series(1, 1000) n WHERE id IN ({{ids}})");
        let project =
            warmed(&shop, &redis, &format!("key: 'k:{{id}}', type: {kind}, value: {value}, query: \"{query}\""), 20);
        rest();
        redis.call::<()>(&["CONFIG", "SET", "slowlog-log-slower-than", "100"]);
        redis.call::<()>(&["CONFIG", "SET", "slowlog-max-len", "10000"]);
        project.keepwarm(&["warm", "--force"]).expect(0);
        let entries: Vec<Vec<redis::Value>> = redis.call(&["SLOWLOG", "GET", "10000"]);
        let micros = entries.iter().map(|entry| redis::from_redis_value_ref::<u64>(&entry[2]).unwrap());
        println!(
            "a {kind} at the size limit: the longest command took {:.1} ms",
            micros.max().unwrap_or(0) as f64 / 1e3
        );
    }
}
