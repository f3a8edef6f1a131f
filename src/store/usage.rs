//! What Redis remembers of the accesses to a key. Asking for that is no access.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis::{Value, cmd};

use super::{Key, PerKey, Store, StoreError, inspect::KEY_WEIGHT, touches::STREAM};
use crate::model::KeyTemplate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Absent,
    /// `OBJECT IDLETIME`: how often the clock's second has changed since the last one.
    Idle(u32),
    /// `OBJECT FREQ`, under an LFU policy: a counter that rises ever more slowly, and falls by one a minute.
    Frequency(u8),
}

/// Whether the server was last seen to have an LFU policy. Each policy refuses the other's command.
#[derive(Debug, Default)]
pub struct IsLfu(AtomicBool);

impl Store {
    pub async fn accesses(&self, names: &[&str], is_lfu: &IsLfu) -> PerKey<Access> {
        let whole = KeyTemplate::new("{id}");
        let keys: Vec<Key<'_>> = names.iter().map(|name| self.key(&whole, name)).collect();
        let was_lfu = is_lfu.0.load(Relaxed);
        let mut accesses = self.ask_accesses(&keys, was_lfu).await;
        let is_other_policy = |&index: &usize| accesses[index].as_ref().is_err_and(|it| it.to_string().contains("LFU"));
        let again: Vec<usize> = (0..keys.len()).filter(is_other_policy).collect();
        if !again.is_empty() {
            is_lfu.0.store(!was_lfu, Relaxed);
            let keys: Vec<Key<'_>> = again.iter().map(|&index| keys[index].clone()).collect();
            for (index, access) in again.into_iter().zip(self.ask_accesses(&keys, !was_lfu).await) {
                accesses[index] = access;
            }
        }
        accesses
    }

    async fn ask_accesses(&self, keys: &[Key<'_>], is_lfu: bool) -> PerKey<Access> {
        let what = if is_lfu { "FREQ" } else { "IDLETIME" };
        let read = |reply| match reply {
            Value::Nil => Ok(Access::Absent),
            Value::Int(count) if is_lfu => Ok(Access::Frequency(count.clamp(0, 255) as u8)),
            Value::Int(idle) => Ok(Access::Idle(idle.clamp(0, u32::MAX.into()) as u32)),
            _ => Err(StoreError::unexpected_reply()),
        };
        let accesses = self.for_each_part(
            keys,
            |_| KEY_WEIGHT,
            |part, _, pipeline| part.items.iter().for_each(|key| _ = pipeline.cmd("OBJECT").arg(what).arg(&key.name)),
            |_, replies| replies.into_iter().map(read).collect(),
        );
        accesses.await
    }

    /// Fails, with the fix, where the app's reads cannot be seen. With `scans`, also where keys cannot be searched
    /// for. It changes nothing.
    pub async fn prove_reads_show(&self, scans: bool) -> Result<(), StoreError> {
        const ABSENT: &str = "keepwarm:check";
        let probes = [
            cmd("OBJECT").arg("IDLETIME").arg(ABSENT).take(),
            cmd("XADD").arg(ABSENT).arg(&["NOMKSTREAM", "*", "0 0", ""]).take(),
            cmd("XRANGE").arg(STREAM).arg(&["0", "0"]).take(),
        ];
        let mut refused = Vec::new();
        for (name, probe) in ["object", "xadd", "xrange"].into_iter().zip(probes) {
            refused.extend(refusal(self.query::<Value>(&probe).await)?.map(|error| (name, error)));
        }
        if scans {
            let scan = async { self.scan(&mut self.start_scan().await?, "keepwarm:", 1).await };
            refused.extend(refusal(scan.await)?.map(|error| ("scan", error)));
        }
        if let Some((name, _)) = refused.iter().find(|(_, error)| !error.is_denial()) {
            let name = name.to_uppercase();
            return Err(StoreError::refusal(format!("this server has no {name}, so the app's reads cannot be seen")));
        } else if !refused.is_empty() {
            let rights: Vec<String> = refused.iter().map(|(name, _)| format!("+{name}")).collect();
            return Err(StoreError::refusal(format!(
                "the user lacks a right that is needed to see the app's reads; grant it with ACL SETUSER: {}",
                rights.join(" ")
            )));
        }
        match self.memory().await? {
            Some(memory) if memory.ignores_reads => Err(StoreError::refusal(
                "under an LRM maxmemory-policy it does not note reads; choose an LRU or LFU policy",
            )),
            _ => Ok(()),
        }
    }
}

/// Tells a "no" from a failure.
fn refusal<T>(reply: Result<T, StoreError>) -> Result<Option<StoreError>, StoreError> {
    match reply {
        Err(error) if error.is_refusal() => Ok(Some(error)),
        Err(error) if !error.is_out_of_memory() => Err(error),
        _ => Ok(None),
    }
}
