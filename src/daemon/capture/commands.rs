//! Where each Redis command has its keys, and what it does to them.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use parking_lot::Mutex;

use super::resp::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Read,
    /// Gives a string its whole value.
    Set,
    /// Changes a part of the value.
    Edit,
    Expire,
    /// May read and write, as a script does.
    Any,
    Delete,
    /// Adds to a number.
    Count,
}

/// Which words of a request are keys. The command's name is word 0.
#[derive(Clone, Copy)]
enum Keys {
    At(&'static [usize]),
    /// From this word to the end, in these steps.
    From(usize, usize),
    AllButLast,
    /// This word says how many follow it.
    Counted(usize),
    /// A destination, and then counted sources.
    Stored,
    /// The first word, and any after `STORE` or `STOREDIST`.
    FirstAndStore,
    /// The first half of what follows `STREAMS`.
    Streams,
}

const FIRST: Keys = Keys::At(&[1]);
const ALL: Keys = Keys::From(1, 1);

const TABLE: &[(Keys, Effect, &str)] = &[
    (
        FIRST,
        Effect::Read,
        "BITCOUNT BITFIELD_RO BITPOS DIGEST DUMP EXPIRETIME GEODIST GEOHASH GEOPOS GEORADIUSBYMEMBER_RO GEORADIUS_RO \
         GEOSEARCH GET GETBIT GETRANGE HEXISTS HEXPIRETIME HGET HGETALL HKEYS HLEN HMGET HPEXPIRETIME HPTTL HRANDFIELD \
         HSCAN HSTRLEN HTTL HVALS LINDEX LLEN LPOS LRANGE PEXPIRETIME PTTL SCARD SISMEMBER SMEMBERS SMISMEMBER SORT_RO \
         SRANDMEMBER SSCAN STRLEN SUBSTR TTL TYPE XLEN XPENDING XRANGE XREVRANGE ZCARD ZCOUNT ZLEXCOUNT ZMSCORE \
         ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE",
    ),
    (ALL, Effect::Read, "EXISTS MGET PFCOUNT SDIFF SINTER SUNION TOUCH WATCH"),
    (Keys::At(&[1, 2]), Effect::Read, "LCS"),
    (Keys::At(&[2]), Effect::Read, "OBJECT MEMORY XINFO"),
    (Keys::Counted(1), Effect::Read, "SINTERCARD ZDIFF ZINTER ZINTERCARD ZUNION"),
    (Keys::Counted(2), Effect::Read, "EVAL_RO EVALSHA_RO FCALL_RO"),
    (Keys::Streams, Effect::Read, "XREAD"),
    (FIRST, Effect::Set, "PSETEX RESTORE SET SETEX SETNX"),
    (Keys::From(1, 2), Effect::Set, "MSET MSETNX"),
    (
        FIRST,
        Effect::Edit,
        "APPEND BITFIELD GEOADD HDEL HEXPIRE HEXPIREAT HGETDEL HMSET HPERSIST HPEXPIRE HPEXPIREAT HSET HSETEX HSETNX \
         LINSERT LPOP LPUSH LPUSHX LREM LSET LTRIM MOVE PFADD RPOP RPUSH RPUSHX SADD SETBIT SETRANGE SPOP SREM XACK \
         XADD XAUTOCLAIM XCLAIM XDEL XSETID XTRIM ZADD ZPOPMAX ZPOPMIN ZREM ZREMRANGEBYLEX ZREMRANGEBYRANK \
         ZREMRANGEBYSCORE",
    ),
    (ALL, Effect::Edit, "PFMERGE SDIFFSTORE SINTERSTORE SUNIONSTORE"),
    (
        Keys::At(&[1, 2]),
        Effect::Edit,
        "BLMOVE BRPOPLPUSH COPY GEOSEARCHSTORE LMOVE RENAME RENAMENX RPOPLPUSH SMOVE ZRANGESTORE",
    ),
    (Keys::At(&[2]), Effect::Edit, "XGROUP"),
    (Keys::From(2, 1), Effect::Edit, "BITOP"),
    (Keys::AllButLast, Effect::Edit, "BLPOP BRPOP BZPOPMAX BZPOPMIN"),
    (Keys::Counted(1), Effect::Edit, "LMPOP ZMPOP"),
    (Keys::Counted(2), Effect::Edit, "BLMPOP BZMPOP"),
    (Keys::Stored, Effect::Edit, "ZDIFFSTORE ZINTERSTORE ZUNIONSTORE"),
    (Keys::FirstAndStore, Effect::Edit, "GEORADIUS GEORADIUSBYMEMBER SORT"),
    (Keys::Streams, Effect::Edit, "XREADGROUP"),
    (FIRST, Effect::Expire, "EXPIRE EXPIREAT PERSIST PEXPIRE PEXPIREAT"),
    (FIRST, Effect::Any, "GETEX GETSET HGETEX"),
    (Keys::Counted(2), Effect::Any, "EVAL EVALSHA FCALL"),
    (ALL, Effect::Delete, "DEL UNLINK"),
    (FIRST, Effect::Delete, "DELEX DELIFEQ GETDEL"),
    (FIRST, Effect::Count, "DECR DECRBY HINCRBY HINCRBYFLOAT INCR INCRBY INCRBYFLOAT ZINCRBY"),
];

/// What a request does, and the places of its keys among its words. `None` for a command with no known keys.
pub(super) fn keys_of(request: &Request) -> Option<(Effect, Vec<usize>)> {
    static BY_NAME: LazyLock<HashMap<&str, (Keys, Effect)>> = LazyLock::new(|| {
        TABLE
            .iter()
            .flat_map(|&(keys, effect, names)| names.split(' ').map(move |name| (name, (keys, effect))))
            .collect()
    });
    let &(keys, effect) = BY_NAME.get(&*request.name)?;
    let end = request.words.len();
    let counted = |at: usize| {
        let count = request.number(at).and_then(|count| usize::try_from(count).ok());
        (at + 1..end).take(count.unwrap_or(0))
    };
    let after = |word| (1..end).filter(move |&at| request.word_is(at, word)).map(|at| at + 1);
    let mut places: Vec<usize> = match keys {
        Keys::At(places) => places.to_vec(),
        Keys::From(first, step) => (first..end).step_by(step).collect(),
        Keys::AllButLast => (1..end - 1).collect(),
        Keys::Counted(at) => counted(at).collect(),
        Keys::Stored => [1].into_iter().chain(counted(2)).collect(),
        Keys::FirstAndStore => {
            [1].into_iter().chain(after("STORE").chain(after("STOREDIST")).filter(|&at| at > 2)).collect()
        }
        Keys::Streams => after("STREAMS").take(1).flat_map(|first| first..first + (end - first) / 2).collect(),
    };
    places.retain(|&at| at < end);
    let expires_now = effect == Effect::Expire && request.number(2).is_some_and(|time| time <= 0);
    Some((if expires_now { Effect::Delete } else { effect }, places))
}

/// Whether Redis may keep the request waiting.
pub(super) fn may_block(request: &Request) -> bool {
    ["BL", "BR", "BZ", "XREAD", "WAIT"].iter().any(|start| request.name.starts_with(start))
}

/// The scripts that were seen to do nothing but delete, by their SHA-1.
#[derive(Default)]
pub(super) struct DeletingScripts(Mutex<HashSet<Vec<u8>>>);

impl DeletingScripts {
    const MOST: usize = 1000;

    /// Learns from a request that has a script's text, and says whether the request runs such a script.
    pub fn include(&self, request: &Request) -> bool {
        let text = match (&*request.name, &request.words[..]) {
            ("EVALSHA", [_, sha, ..]) => return self.0.lock().contains(&sha.to_ascii_lowercase()),
            ("EVAL", [_, text, ..]) | ("SCRIPT", [_, _, text]) if only_deletes(text) => text,
            _ => return false,
        };
        let mut known = self.0.lock();
        if known.len() < Self::MOST {
            known.insert(sha1_smol::Sha1::from(text).digest().to_string().into());
        }
        true
    }
}

fn only_deletes(script: &[u8]) -> bool {
    let script = String::from_utf8_lossy(script).to_ascii_lowercase();
    let mut calls = script.split("call(").skip(1).map(|rest| rest.trim_start().split(['"', '\'']).nth(1)).peekable();
    calls.peek().is_some() && calls.all(|name| matches!(name, Some("del" | "unlink")))
}
