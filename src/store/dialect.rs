//! The rules by which a server differs from one plain Redis. Each is found out by asking, so none needs a setting.

use redis::{Cmd, Pipeline, Value};

use super::{dial::Connection, error::StoreError};

pub(super) const SLOTS: usize = 16_384;

/// Which keys one command or script may have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Layout {
    /// Any.
    #[default]
    Single,
    /// Those of one slot, and the client finds the slot's node.
    Cluster,
    /// Those of one slot, at one address: a proxy finds the shard.
    Proxy(HashTag),
}

/// The part of a key that decides its slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HashTag {
    /// What is in the first pair of braces, as in Redis itself.
    First,
    /// What is in the last pair, as in the standard policy of Redis Cloud and Redis Software.
    Last,
}

impl HashTag {
    pub fn slot_of(self, key: &[u8]) -> u16 {
        let tag = match self {
            Self::First => key.iter().position(|&byte| byte == b'{').and_then(|open| {
                let rest = &key[open + 1..];
                Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
            }),
            Self::Last => key
                .iter()
                .rposition(|&byte| byte == b'}')
                .and_then(|close| Some(&key[key[..close].iter().rposition(|&byte| byte == b'{')? + 1..close])),
        };
        crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS as u16
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Dialect {
    pub layout: Layout,
    /// The server has `PEXPIRETIME`, which came with Redis 7.
    pub exact_expiry: bool,
    pub has_time: bool,
    /// An ACL may leave it out.
    pub has_getrange: bool,
    /// Tair's proxy takes `KEYS[1]` in a script but not `KEYS[i]`, so a script serves one key at a time.
    pub literal_keys: bool,
}

/// Names in the slots 15495, 3300 and 7365, which are on three nodes of a usual Cluster.
const PROBES: [&str; 3] = ["keepwarm:{a}", "keepwarm:{b}", "keepwarm:{c}"];

impl Dialect {
    /// It writes nothing.
    pub async fn of(connection: &Connection) -> Result<Self, StoreError> {
        let expiry = on_any_node(connection, |key| redis::cmd("PEXPIRETIME").arg(key).take());
        let range = on_any_node(connection, |key| redis::cmd("GETRANGE").arg((key, 0, 0)).take());
        let (expiry, range, time) = tokio::try_join!(expiry, range, on_any_node(connection, |_| redis::cmd("TIME")))?;
        let dialect = Self {
            exact_expiry: expiry.is_some(),
            has_time: time.is_some(),
            has_getrange: range.is_some(),
            ..Self::default()
        };
        if matches!(connection, Connection::Cluster(_)) {
            return Ok(Self { layout: Layout::Cluster, ..dialect });
        }
        let eval = async |script: &str, keys: &[&str]| match connection
            .command(redis::cmd("EVAL").arg(script).arg(keys.len()).arg(keys))
            .await
            .map_err(StoreError::from)
        {
            Err(error) if error.redial && !error.is_from_server() => Err(error),
            reply => Ok(reply.is_ok()),
        };
        let (alone, apart, by_last_tag, by_index) = tokio::try_join!(
            eval("return 1", &PROBES[..1]),
            eval("return 1", &PROBES),
            eval("return 1", &["keepwarm:{a}", "keepwarm:{b}:{a}"]),
            eval("for i = 1, #KEYS do redis.call('EXISTS', KEYS[i]) end", &PROBES[..1]),
        )?;
        // A user who may run no script can still read, and then it is enough to know whether slots matter.
        let is_sharded = if alone {
            !apart
        } else {
            connection
                .command(redis::cmd("MGET").arg(&PROBES))
                .await
                .is_err_and(|error| error.code() == Some("CROSSSLOT"))
        };
        let layout = if is_sharded {
            Layout::Proxy(if by_last_tag { HashTag::Last } else { HashTag::First })
        } else {
            Layout::Single
        };
        Ok(Self { layout, literal_keys: alone && !by_index, ..dialect })
    }
}

/// The first reply of any shard that works, or `None` if it refuses the command. `command` is given a key there.
pub(super) async fn on_any_node(
    connection: &Connection,
    command: impl Fn(&str) -> Cmd,
) -> Result<Option<Value>, StoreError> {
    let (mut asks, is_cluster) = (Vec::new(), matches!(connection, Connection::Cluster(_)));
    for key in &PROBES[..if is_cluster { 3 } else { 1 }] {
        let mut pipeline = Pipeline::new();
        pipeline.add_command(command(key));
        asks.push(Box::pin(async move {
            match connection.pipeline(HashTag::First.slot_of(key.as_bytes()), pipeline).await.map_err(StoreError::from)
            {
                Err(error) if error.is_refusal() || (error.is_moved() && !is_cluster) => Ok(None),
                replies => replies.map(|mut replies| replies.pop()),
            }
        }));
    }
    futures_util::future::select_ok(asks).await.map(|(reply, _)| reply)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_braces_hash_as_each_rule_says() {
        let same = |rule: HashTag, a: &str, b: &str| rule.slot_of(a.as_bytes()) == rule.slot_of(b.as_bytes());
        assert_eq!(HashTag::First.slot_of(b"123456789"), 0x31C3);
        assert!(
            same(HashTag::First, "a{b}c{d}", "b")
                && !same(HashTag::First, "a{}{b}", "b")
                && same(HashTag::First, "{{b}}", "{b")
        );
        assert!(
            same(HashTag::Last, "a{b}c{d}e{", "d")
                && same(HashTag::Last, "a{}{b}", "b")
                && same(HashTag::Last, "{{b}}", "b}")
        );
    }
}
