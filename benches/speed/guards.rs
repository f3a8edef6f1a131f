//! Sketches of cheaper guards, beside keepwarm with no budget. Each reads and writes a record for each key, as keepwarm
//! does. None has a lock, a scheduler or a process to start, so each is a bound on what its guard could reach.

use std::{ops::Range, sync::Arc};

use parking_lot::Mutex;
use redis::{Pipeline, aio::MultiplexedConnection};

use crate::{
    baselines::{IN_BATCHES, Rows, TTL_MS, floor, timed},
    rig::{KEYS, NO_BUDGET, Rate, Shop, at, forced, key, race},
    support::{Engine, Redis},
    throughput::cold_fill,
};

const RECORD: [u8; 44] = [b'r'; 44];
const SET_IF_SAME: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end";

type Loaded = [(String, Vec<u8>)];

/// Reads the batch's records from the hash `records`, and then its rows.
async fn load(
    rows: &Rows,
    cache: &mut MultiplexedConnection,
    records: &str,
    indexes: Range<usize>,
) -> Vec<(String, Vec<u8>)> {
    redis::cmd("HMGET").arg(records).arg(indexes.clone().map(key).collect::<Vec<_>>()).exec_async(cache).await.unwrap();
    rows.select(indexes).await
}

fn keys(loaded: &Loaded) -> Vec<&str> {
    loaded.iter().map(|(key, _)| &**key).collect()
}

fn write_records(pipeline: &mut Pipeline, records: &str, loaded: &Loaded) {
    pipeline.cmd("HSET").arg(records);
    loaded.iter().for_each(|(key, _)| _ = pipeline.arg(key).arg(&RECORD[..]));
}

/// Reads the values and their expiries, after the commands that `pipeline` has.
async fn read(mut pipeline: Pipeline, cache: &mut MultiplexedConnection, loaded: &Loaded) -> Vec<Vec<u8>> {
    pipeline.cmd("MGET").arg(keys(loaded));
    loaded.iter().for_each(|(key, _)| _ = pipeline.cmd("PTTL").arg(key).ignore());
    pipeline.query_async::<(Vec<Vec<u8>>,)>(cache).await.unwrap().0
}

/// It can lengthen or cut the TTL of a value that the app writes between its two round trips.
fn native(shop: &Shop, redis: &Redis) -> Rate {
    let script: String = redis.call(&["SCRIPT", "LOAD", SET_IF_SAME]);
    shop.change_a_tenth();
    timed(shop, redis, IN_BATCHES, |rows, mut cache, indexes| {
        let script = script.clone();
        async move {
            let (loaded, mut writes) = (load(&rows, &mut cache, "records", indexes).await, redis::pipe());
            for ((key, new), old) in loaded.iter().zip(read(redis::pipe(), &mut cache, &loaded).await) {
                match *new == old {
                    true => writes.cmd("PEXPIRE").arg((key, TTL_MS)),
                    false => writes.cmd("EVALSHA").arg((&script, 1, key, old, new, TTL_MS)),
                };
            }
            write_records(&mut writes, "records", &loaded);
            writes.exec_async(&mut cache).await.unwrap();
        }
    })
}

/// It is exact, but needs connections of its own, and a transaction for each slot where keys are sharded.
fn watch(shop: &Shop, redis: &Redis) -> Rate {
    let (client, idle) = (redis::Client::open(redis.url()).unwrap(), Arc::new(Mutex::new(Vec::new())));
    shop.change_a_tenth();
    timed(shop, redis, IN_BATCHES, |rows, mut cache, indexes| {
        let (client, idle, own) = (client.clone(), idle.clone(), idle.lock().pop());
        async move {
            let mut own = match own {
                Some(own) => own,
                None => client.get_multiplexed_async_connection().await.unwrap(),
            };
            for loaded in load(&rows, &mut cache, "records", indexes).await.chunks(50) {
                let (mut reads, mut writes) = (redis::pipe(), redis::pipe());
                reads.cmd("WATCH").arg(keys(loaded)).ignore();
                for ((key, new), old) in loaded.iter().zip(read(reads, &mut own, loaded).await) {
                    match *new == old {
                        true => writes.cmd("PEXPIRE").arg((key, TTL_MS)),
                        false => writes.cmd("SET").arg((key, new, "PX", TTL_MS)),
                    };
                }
                write_records(&mut writes, "records", loaded);
                writes.atomic().exec_async(&mut own).await.unwrap();
            }
            idle.lock().push(own);
        }
    })
}

/// It cannot check the lock, so a replica that was frozen could write an old value. Each hash has `together` records.
fn set_nx(shop: &Shop, redis: &Redis, together: usize) -> Rate {
    redis.call::<()>(&["FLUSHALL"]);
    timed(shop, redis, IN_BATCHES, move |rows, mut cache, indexes| async move {
        let (first, mut writes) = (indexes.start, redis::pipe());
        let records = |index: usize| format!("records:{}", index / together);
        let loaded = load(&rows, &mut cache, &records(first), indexes).await;
        loaded.iter().for_each(|(key, new)| _ = writes.cmd("SET").arg((key, new, "NX", "PX", TTL_MS)));
        for (place, loaded) in loaded.chunks(together).enumerate() {
            write_records(&mut writes, &records(first + place * together), loaded);
        }
        writes.exec_async(&mut cache).await.unwrap();
    })
}

/// The bytes for each key that Redis gets back when the keys that match `pattern` are deleted.
fn memory_of(redis: &Redis, pattern: &str) -> f64 {
    let used = || redis.call::<redis::InfoDict>(&["INFO", "memory"]).get::<f64>("used_memory").unwrap();
    let (names, before) = (redis.call::<Vec<String>>(&["KEYS", pattern]), used());
    redis::cmd("DEL").arg(names).exec(&mut redis.connect()).unwrap();
    (before - used()) / KEYS as f64
}

pub fn compare() {
    let (shop, [bare, sketched, first, second]) = (Shop::new(Engine::Postgres, KEYS), [(); 4].map(|()| Redis::start()));
    let [plain, envelope] = [(&first, "plain"), (&second, "envelope")].map(|(redis, format)| {
        let project = shop.project(&at(redis), NO_BUDGET, &format!("format: {format}, ttl: 30m"));
        project.keepwarm(&["warm"]).expect(0);
        project
    });
    floor(&shop, &bare);
    floor(&shop, &sketched);
    race(&[
        ("the floor", &|| floor(&shop, &bare)),
        ("a sketch: native MGET and PEXPIRE", &|| native(&shop, &sketched)),
        ("a sketch: WATCH of 50 keys", &|| watch(&shop, &sketched)),
        ("keepwarm, plain", &|| forced(&shop, &plain, &[&first])),
        ("keepwarm, envelope", &|| forced(&shop, &envelope, &[&second])),
    ]);
    let cold_floor = || {
        bare.call::<()>(&["FLUSHALL"]);
        floor(&shop, &bare)
    };
    race(&[
        ("the floor, cold", &cold_floor),
        ("a sketch: native SET NX", &|| set_nx(&shop, &sketched, KEYS / 16)),
        ("the same, with 100 records to a hash", &|| set_nx(&shop, &sketched, 100)),
        ("keepwarm, plain", &|| cold_fill(&plain, &first, KEYS)),
    ]);
    let (own, packed) = (memory_of(&first, "keepwarm:*"), memory_of(&sketched, "records:*"));
    println!("records take {own:.0} bytes a key, and {packed:.0} with 100 to a hash");
}
