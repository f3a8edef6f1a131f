//! The Lua scripts. Each is safe to run twice, and parses no JSON.
//!
//! Tair's proxy reads a script before it runs it, and takes only `redis.call` with a literal command and a key
//! such as `KEYS[1]`. So every call is written as `redis.call('GET', KEYS[name])`, and a call with the fewest keys
//! that a script can have gets a copy in which each name is replaced by its number.

use std::sync::LazyLock;

use redis::{Arg, Cmd};

struct Source {
    text: String,
    hash: String,
}

impl Source {
    fn new(text: String) -> Self {
        Self { hash: redis::Script::new(&text).get_hash().to_owned(), text }
    }
}

pub(super) struct Script {
    general: Source,
    literal: Source,
    fewest_keys: usize,
}

impl Script {
    /// `names` has the names of each key after the first, for a call with the fewest keys.
    fn new(source: &str, names: &[&[&str]]) -> Self {
        let general: String =
            source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("--")).collect();
        let mut pieces = general.split("KEYS[");
        let mut literal = pieces.next().unwrap_or_default().to_owned();
        for (name, rest) in pieces.filter_map(|piece| piece.split_once(']')) {
            let named = || names.iter().position(|names| names.contains(&name)).map_or(1, |place| place + 2);
            literal += &format!("KEYS[{}]{rest}", name.parse().unwrap_or_else(|_| named()));
        }
        Self { general: Source::new(general), literal: Source::new(literal), fewest_keys: names.len() + 1 }
    }

    /// The start of a call: its `keys` keys and its arguments are to follow.
    pub fn call(&self, keys: usize) -> Cmd {
        self.call_of_size(keys, 0)
    }

    /// The same, with room for `bytes` of arguments.
    pub fn call_of_size(&self, keys: usize, bytes: usize) -> Cmd {
        let source = if keys == self.fewest_keys { &self.literal } else { &self.general };
        let mut command = Cmd::with_capacity(3 * keys + 12, bytes + 64 * keys + 256);
        command.arg("EVALSHA").arg(&source.hash).arg(keys);
        command
    }
}

macro_rules! scripts {
    ($($name:ident = $($file:literal)+ $(, $names:expr)*;)*) => {
        $(pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            Script::new(concat!($(include_str!(concat!("lua/", $file, ".lua"))),+), &[$(&$names),*])
        });)*
        static ALL: &[&LazyLock<Script>] = &[$(&$name),*];
    };
}

scripts! {
    LOCK = "clock" "lock";
    RENEW = "clock" "renew";
    COMMIT = "clock" "expiry" "value" "commit", ["hash", "records", "own"], ["locks"];
    EXTEND = "clock" "expiry" "extend";
    NOTE = "clock" "note";
    COLLECT = "clock" "collect";
    APP_LOCK = "app_lock";
    BUDGET = "clock" "budget";
    BLOOM = "bloom";
    BLOOM_OPEN = "bloom_open";
    BLOOM_SWAP = "bloom_swap";
}

/// `command`, with `EVAL` in place of `EVALSHA`. That also caches the script, on the very node
/// that lacked it, and needs no `SCRIPT LOAD`.
pub(super) fn with_source(command: &Cmd) -> Cmd {
    let args: Vec<&[u8]> =
        command.args_iter().filter_map(|arg| if let Arg::Simple(arg) = arg { Some(arg) } else { None }).collect();
    let mut sources = ALL.iter().flat_map(|script| [&script.general, &script.literal]);
    if let [b"EVALSHA", hash, rest @ ..] = &args[..]
        && let Some(source) = sources.find(|source| source.hash.as_bytes() == *hash)
    {
        return redis::cmd("EVAL").arg(&source.text).arg(rest).take();
    }
    command.clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_of_every_script_names_its_key_as_tair_wants() {
        for script in ALL {
            for (at, _) in script.literal.text.match_indices("call") {
                let (before, call) = script.literal.text.split_at(at);
                let after_command =
                    call.strip_prefix("call('").and_then(|rest| rest.split_once('\'')).map(|(_, rest)| rest);
                let is_literal = after_command.is_some_and(|rest| {
                    [")", ", KEYS[1]", ", KEYS[2]", ", KEYS[3]"].iter().any(|key| rest.starts_with(key))
                });
                assert!(is_literal && (before.ends_with("redis.") || before.ends_with("redis.p")), "{call:.60}");
            }
        }
    }
}
