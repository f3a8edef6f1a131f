//! The Lua scripts. Each is safe to run twice, and parses no JSON.

use std::sync::LazyLock;

use redis::{Arg, Cmd};

pub(super) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    /// The start of a call: its `keys` keys and its arguments are to follow.
    pub fn call(&self, keys: usize) -> Cmd {
        self.call_of_size(keys, 0)
    }

    /// The same, with room for `bytes` of arguments.
    pub fn call_of_size(&self, keys: usize, bytes: usize) -> Cmd {
        let mut command = Cmd::with_capacity(3 * keys + 12, bytes + 64 * keys + 256);
        command.arg("EVALSHA").arg(&self.hash).arg(keys);
        command
    }
}

macro_rules! scripts {
    ($($name:ident = $($file:literal)+;)*) => {
        $(pub(super) static $name: LazyLock<Script> = LazyLock::new(|| {
            let source = concat!($(include_str!(concat!("lua/", $file, ".lua"))),+);
            Script { source, hash: redis::Script::new(source).get_hash().to_owned() }
        });)*
        static ALL: &[&LazyLock<Script>] = &[$(&$name),*];
    };
}

scripts! {
    LOCK = "clock" "lock";
    RENEW = "clock" "renew";
    COMMIT = "clock" "expiry" "value" "commit";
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
    if let [b"EVALSHA", hash, rest @ ..] = &args[..]
        && let Some(script) = ALL.iter().find(|script| script.hash.as_bytes() == *hash)
    {
        return redis::cmd("EVAL").arg(script.source).arg(rest).take();
    }
    command.clone()
}
