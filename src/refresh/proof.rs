//! Proving that a server works, with the real lock and commit on scratch keys, before an origin is asked for anything.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{
    job::{Demand, Job, Loader, Outcome},
    refresher::Refresher,
};
use crate::{
    model::{Format, GroupSpec, Loaded, Mode, NEVER, RedisType, TimingOptions, Value},
    store::{Store, StoreError},
};

/// Enough keys that some are on another shard than the first.
const IDS: [&str; 8] = ["1", "2", "3", "4", "5", "6", "7", "8"];
const WRONG_SHARD: &str = "a key that a script wrote cannot be read back, so a proxy sends scripts to the wrong shard, \
                           as Envoy does; connect keepwarm to the Redis nodes themselves";

struct Constant(Value);

impl Loader for Constant {
    async fn load(&self, ids: &[&str]) -> Vec<Loaded> {
        vec![Loaded::Found(self.0.clone()); ids.len()]
    }
}

/// Makes `store` use no new connection until it has been proved for these groups.
pub fn require_proof<'a>(store: &Store, groups: impl IntoIterator<Item = &'a GroupSpec>) {
    let mut kinds = vec![RedisType::String];
    for group in groups {
        if group.mode != Mode::Extend && !kinds.contains(&group.kind) {
            kinds.push(group.kind);
        }
    }
    store.require(move |store| {
        let kinds = kinds.clone();
        async move { prove(&store, &kinds).await }
    });
}

/// Fails, with the cause in one sentence, on a server that can never work for groups of these `kinds`.
/// A server that is only full, or a shard that is only down, is reported where the work meets it.
async fn prove(store: &Store, kinds: &[RedisType]) -> Result<(), StoreError> {
    let mut proofs = Vec::new();
    for &kind in kinds {
        proofs.push(prove_kind(store, kind));
    }
    match join_all(proofs).await.into_iter().collect::<Result<(), _>>() {
        Err(error) if error.is_refusal() && !error.is_out_of_memory() => {
            Err(explain(store, kinds).await.unwrap_or(error))
        }
        Err(error) if error.is_moved() && !store.is_cluster() => {
            Err(StoreError::refusal("this address is a node of a Cluster; give it under `cluster` in place of `url`"))
        }
        _ => Ok(()),
    }
}

async fn prove_kind(store: &Store, kind: RedisType) -> Result<(), StoreError> {
    let timing = TimingOptions { ttl: 30_000, max_stale: Some(0), ..Default::default() };
    let timing = timing.resolve(true).map_err(|error| StoreError::new(error.to_string()))?;
    let format = if kind == RedisType::String { Format::Envelope } else { Format::Plain { json: false } };
    let key = format!("keepwarm:check:{}:{{id}}", uuid::Uuid::new_v4().simple());
    let spec = GroupSpec { kind, is_built_by_app: true, max_not_found: 1.0, ..GroupSpec::new(&key, format, timing) };
    let refresher = Refresher::new(store.clone(), Arc::new(spec), None);
    let (jobs, keys) = (IDS.map(|id| Job { id, loaded_since: NEVER, ..Job::default() }), refresher.keys(IDS));

    let proof = async {
        // A fill, a renewal and a new value.
        for item in ["1", "1", "2"] {
            let value = Value::from_items(kind, &[item; 2][..kind.width()]).unwrap_or_default();
            for report in refresher.refresh(&jobs, &Constant(value), Demand::default()).await {
                if let Outcome::Unreachable(error) = report.outcome {
                    return Err(error);
                }
            }
        }
        let mut reads = Vec::new();
        for key in &keys {
            let read = redis::cmd(if kind == RedisType::String { "GET" } else { "TYPE" }).arg(&key.name).take();
            reads.push(async move { store.query::<Option<String>>(&read).await });
        }
        let is_there =
            |read: &Option<String>| read.as_ref().is_some_and(|read| read == kind.name() || read.ends_with(":2}"));
        let reads = join_all(reads).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        // A Redis that evicts can lose any of them, and a Cluster sends each script where it belongs.
        let may_have_lost =
            async || store.is_cluster() || store.memory().await.is_ok_and(|it| it.is_some_and(|it| it.evicted > 0));
        if reads.iter().all(is_there) || may_have_lost().await { Ok(()) } else { Err(StoreError::refusal(WRONG_SHARD)) }
    };
    let proved = proof.await;
    if proved.as_ref().err().is_none_or(StoreError::is_refusal) {
        store.delete_with_records(&refresher.spec.key, &keys).await;
    }
    proved
}

/// A script's error does not always name the command that was refused, so each is tried by itself.
async fn explain(store: &Store, kinds: &[RedisType]) -> Option<StoreError> {
    const ALWAYS: &str = "EVAL return 1 K,EXISTS K,TYPE K,GET K,MGET K,SET K 1 XX PXAT 1,SETRANGE K x x,DEL K,PTTL K,PEXPIRE K 1,\
                          PEXPIREAT K 1,PERSIST K,HGET K x,HMGET K x,HGETALL K,HRANDFIELD K,HSET K x x x,HDEL K x";
    let of_kind = |kind: &RedisType| match kind {
        RedisType::String => "PEXPIRETIME K",
        RedisType::Hash => "HLEN K",
        RedisType::List => "LRANGE K 0 0,RPUSH K x,DEL K",
        RedisType::Set => "SCARD K,SMISMEMBER K x,SRANDMEMBER K,SADD K x,DEL K",
        RedisType::Zset => "ZCARD K,ZMSCORE K x,ZRANGE K 0 0,ZADD K x x",
    };
    let (key, mut denied) = (format!("keepwarm:check:{}", uuid::Uuid::new_v4().simple()), Vec::new());
    for words in kinds.iter().map(of_kind).chain([ALWAYS]).flat_map(|commands| commands.split(',')) {
        let mut command = redis::Cmd::new();
        words.split(' ').for_each(|word| _ = command.arg(if word == "K" { &key } else { word }));
        let name = words.split(' ').next().unwrap_or_default();
        match store.query::<redis::Value>(&command).await {
            Err(error) if error.is_denial() => denied.push((format!("+{}", name.to_lowercase()), error)),
            Err(error) if error.is_refusal() && ["SET", "HRANDFIELD"].contains(&name) => {
                let lacks = if name == "SET" { "SET with PXAT" } else { name };
                return Some(StoreError::refusal(format!(
                    "this server has no {lacks}, and keepwarm needs Redis 6.2 or later"
                )));
            }
            _ => {}
        }
    }
    let mut rights: Vec<&str> = denied.iter().map(|(right, _)| &**right).collect();
    rights.sort_unstable();
    rights.dedup();
    let lacks =
        if denied.iter().all(|(_, error)| error.is_denial_of_key()) { "~keepwarm:*".into() } else { rights.join(" ") };
    (!denied.is_empty()).then(|| {
        StoreError::refusal(format!("the user lacks a right that keepwarm needs; grant it with ACL SETUSER: {lacks}"))
    })
}
