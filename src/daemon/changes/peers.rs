//! What replicas that follow a database tell each other. Losing it costs loads, and never a change.

use std::collections::HashMap;

use futures_util::future::try_join_all;

use crate::{
    model::{KeyTemplate, Millis},
    store::{Store, StoreError},
};

const NAMES_AT_ONCE: usize = 500;
const MOST_NAMES: i64 = 50_000;
const FOLLOWERS_LIFE: Millis = 60_000;

/// One replica that follows one entry of a group's `changes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Follower {
    pub replica: u64,
    /// Equal for those that see the same changes and keep the same keys.
    pub tag: u64,
    /// It has seen every change after this instant.
    pub since: Millis,
    /// Every change from before this instant is in Redis.
    pub loaded_through: Millis,
    /// It has stopped unless it has announced itself again by then.
    pub until: Millis,
}

impl Store {
    /// For each named change, the instant given by the first replica that saw it. Those that are new get `seen_at`,
    /// and are remembered for `life`.
    pub async fn first_seen(
        &self,
        template: &KeyTemplate,
        names: &[u64],
        seen_at: Millis,
        life: Millis,
    ) -> Result<Vec<Millis>, StoreError> {
        let (key, mut instants) = (format!("keepwarm:changes:{}", template.as_str()), Vec::with_capacity(names.len()));
        let command = |name| redis::cmd(name).arg(&key).take();
        for names in names.chunks(NAMES_AT_ONCE) {
            let entries: Vec<(Millis, u64)> = names.iter().map(|&name| (seen_at, name)).collect();
            let known: Vec<Option<f64>> = match self.query::<usize>(command("ZADD").arg("NX").arg(entries)).await? {
                added if added == names.len() => Vec::new(),
                _ => self.query(command("ZMSCORE").arg(names)).await?,
            };
            let instant = |at| known.get(at).copied().flatten().map_or(seen_at, |instant: f64| instant as Millis);
            instants.extend((0..names.len()).map(instant));
        }
        let trims = [
            command("ZREMRANGEBYSCORE").arg(0).arg(seen_at - life).take(),
            command("ZREMRANGEBYRANK").arg(0).arg(-1 - MOST_NAMES).take(),
            command("PEXPIRE").arg(life).take(),
        ];
        try_join_all(trims.iter().map(|trim| self.query::<()>(trim))).await?;
        Ok(instants)
    }

    /// Announces `own`, and returns every follower of the group that still runs.
    pub async fn followers(&self, template: &KeyTemplate, own: &[Follower]) -> Result<Vec<Follower>, StoreError> {
        let key = format!("keepwarm:followers:{}", template.as_str());
        let mut announce = redis::cmd("HSET").arg(&key).take();
        for it in own {
            announce.arg(format!("{} {}", it.replica, it.tag));
            announce.arg(format!("{} {} {}", it.since, it.loaded_through, it.until));
        }
        self.query::<()>(&announce).await?;
        self.query::<()>(redis::cmd("PEXPIRE").arg(&key).arg(FOLLOWERS_LIFE)).await?;

        let (mut running, mut stopped) = (Vec::new(), Vec::new());
        for (field, value) in self.query::<HashMap<String, String>>(redis::cmd("HGETALL").arg(&key)).await? {
            match follower(&field, &value) {
                Some(follower) if follower.until > self.now() => running.push(follower),
                _ => stopped.push(field),
            }
        }
        if !stopped.is_empty() {
            self.query::<()>(redis::cmd("HDEL").arg(&key).arg(stopped)).await?;
        }
        Ok(running)
    }
}

fn follower(field: &str, value: &str) -> Option<Follower> {
    let (replica, tag) = field.split_once(' ')?;
    let mut instants = value.split(' ').map(|number| number.parse().ok());
    Some(Follower {
        replica: replica.parse().ok()?,
        tag: tag.parse().ok()?,
        since: instants.next()??,
        loaded_through: instants.next()??,
        until: instants.next()??,
    })
}
