//! Sketches of other homes for locks and records. Each reads the keys, locks them, loads, and
//! commits under the same guard of bytes and expiry as keepwarm.

use crate::{
    baselines::{IN_BATCHES, TTL_MS, floor, timed},
    rig::{KEYS, Rate, Shop, at, forced, key, race},
    support::{Engine, Redis},
};

/// Lua that takes the locks, reads them into `held`, and releases them. `side` has a private
/// name for each key, and `pairs_of` gives names and one value in turn.
struct Layout {
    lock: &'static str,
    held: &'static str,
    release: &'static str,
}

const IN_THE_ENVELOPE: Layout = Layout {
    lock: "for i = 1, #KEYS do redis.call('SET', side[i], token, 'NX', 'PX', '10000') end",
    held: "redis.call('MGET', unpack(side))",
    release: "redis.call('DEL', unpack(side))",
};

const ONE_SIDE_KEY: Layout = Layout {
    lock: "redis.call('MGET', unpack(side)) for i = 1, #KEYS do redis.call('SET', side[i], token, 'PX', '1800000') end",
    held: "redis.call('MGET', unpack(side))",
    release: "for i = 1, #KEYS do redis.call('SET', side[i], record, 'PX', '1800000') end",
};

const HASH_FIELDS: Layout = Layout {
    lock: "redis.call('HMGET', 'records', unpack(KEYS)) redis.call('HSET', 'records', unpack(pairs_of(token)))",
    held: "redis.call('HMGET', 'records', unpack(KEYS))",
    release: "redis.call('HSET', 'records', unpack(pairs_of(record)))",
};

fn sketch(shop: &Shop, redis: &Redis, layout: &Layout) -> Rate {
    let sides = if layout.held.contains("side") { "for i = 1, #KEYS do side[i] = 'side:' .. KEYS[i] end" } else { "" };
    let prelude = format!(
        "local KEYS, ARGV, token, record, side = KEYS, ARGV, ARGV[1], string.rep('r', 44), {{}} {sides}
         local function pairs_of(value) local t = {{}} for i = 1, #KEYS do t[2*i-1], t[2*i] = KEYS[i], value end return t end"
    );
    let commit = format!(
        "{prelude} local held, now = {}, redis.call('MGET', unpack(KEYS))
         for i = 1, #KEYS do
           if held[i] ~= token or now[i] ~= ARGV[2*i] or redis.call('PTTL', KEYS[i]) < 0 then return redis.error_reply('refused') end
           if ARGV[2*i+1] == '' then redis.call('PEXPIRE', KEYS[i], '{TTL_MS}') else redis.call('SET', KEYS[i], ARGV[2*i+1], 'PX', '{TTL_MS}') end
         end {}",
        layout.held, layout.release,
    );
    let [lock, commit] =
        [format!("{prelude} {}", layout.lock), commit].map(|script| redis.call::<String>(&["SCRIPT", "LOAD", &script]));
    redis.call::<()>(&["FLUSHALL"]);
    floor(shop, redis);
    let run = || {
        shop.change_a_tenth();
        timed(shop, redis, IN_BATCHES, |rows, mut cache, indexes| {
            let (lock, commit, token) = (lock.clone(), commit.clone(), fastrand::u64(..));
            async move {
                let keys: Vec<String> = indexes.clone().map(key).collect();
                let mut claim = redis::pipe();
                claim.cmd("EVALSHA").arg(lock).arg(keys.len()).arg(&keys).arg(token).ignore().cmd("MGET").arg(&keys);
                keys.iter().for_each(|key| _ = claim.cmd("PTTL").arg(key).ignore());
                let (seen,): (Vec<Vec<u8>>,) = claim.query_async(&mut cache).await.unwrap();
                let mut loaded = rows.select(indexes).await;
                loaded.sort();
                let mut write = redis::cmd("EVALSHA");
                write.arg(commit).arg(keys.len()).arg(&keys).arg(token);
                for (seen, (_, json)) in seen.iter().zip(&loaded) {
                    write.arg(seen).arg(if seen == json { &[][..] } else { json });
                }
                write.exec_async(&mut cache).await.unwrap();
            }
        })
    };
    // The first run makes the records.
    run();
    run()
}

pub fn compare() {
    let (shop, [bare, sketched, own]) = (Shop::new(Engine::Postgres, KEYS), [(); 3].map(|()| Redis::start()));
    let project = shop.project(&at(&own), "", "format: plain, ttl: 30m");
    project.keepwarm(&["warm"]).expect(0);
    floor(&shop, &bare);
    race(&[
        ("the floor", &|| floor(&shop, &bare)),
        ("a lock key each, the record in the value", &|| sketch(&shop, &sketched, &IN_THE_ENVELOPE)),
        ("lock and record in one key each", &|| sketch(&shop, &sketched, &ONE_SIDE_KEY)),
        ("lock and record in one hash field each", &|| sketch(&shop, &sketched, &HASH_FIELDS)),
        ("keepwarm", &|| forced(&shop, &project, &[&own])),
    ]);
}
