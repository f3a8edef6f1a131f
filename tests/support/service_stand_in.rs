//! Stands in for a hosted Redis, none of which can run here: a proxy in front of a real Redis that enforces the rules
//! in the vendor's documentation. It shares no code with keepwarm.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use regex::bytes::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// Redis Cloud, Redis Software and Azure Managed Redis: a script's keys share a slot, by the last pair of braces.
    Enterprise,
    /// In proxy mode: a script's keys share a slot, and each is written as `KEYS[1]`.
    Tair,
    /// The keys of a script and of `EXISTS` share a slot, and there is no RESP3.
    Tencent,
    /// ElastiCache Serverless: all keys of a command share a slot, it has at most 3,999 arguments, and there is no tracking.
    Serverless,
    /// No tracking.
    Upstash,
    /// Azure Cache Basic to Premium, Garnet and Codis.
    Before62,
    /// Neither `TIME` nor `PEXPIRETIME`.
    NoClock,
    /// Two shards, which are two databases here. A script goes where its first key belongs.
    Envoy,
}

impl Vendor {
    pub const SHARDED: [Self; 4] = [Self::Enterprise, Self::Tair, Self::Tencent, Self::Serverless];

    /// The one that `KEEPWARM_TEST_SERVICE` names, to stand in front of every Redis.
    pub fn of_this_run() -> Option<Self> {
        let name = std::env::var("KEEPWARM_TEST_SERVICE").ok()?;
        Some(Self::SHARDED.into_iter().find(|vendor| format!("{vendor:?}").eq_ignore_ascii_case(&name)).unwrap())
    }

    fn slot(self, key: &[u8]) -> u16 {
        thread_local! {
            static TAGS: [Regex; 2] = [r"(?s-u)^[^{]*\{([^}]+)\}", r"(?s-u).*\{(.*)\}.*"].map(|tag| Regex::new(tag).unwrap());
        }
        let tag = TAGS.with(|tags| {
            key.contains(&b'{').then(|| tags[usize::from(self == Self::Enterprise)].captures(key)).flatten()
        });
        crc16::State::<crc16::XMODEM>::calculate(tag.as_ref().map_or(key, |tag| &tag[1])) % 16_384
    }

    fn refusal(self, name: &str, words: &[Vec<u8>]) -> Option<&'static str> {
        let is_script = name.starts_with("EVAL");
        let shares_a_slot = match self {
            Self::Enterprise | Self::Tair => is_script || name == "RENAME",
            Self::Tencent => is_script || ["EXISTS", "RENAME"].contains(&name),
            Self::Serverless => true,
            _ => false,
        };
        let keys = keys(name, words);
        Some(match (self, name) {
            _ if shares_a_slot && keys.iter().any(|key| self.slot(key) != self.slot(&keys[0])) => match self {
                Self::Tair => "ERR eval/evalsha command keys must be in same slot",
                _ => "CROSSSLOT Keys in request don't hash to the same slot",
            },
            (Self::Tair, "EVAL" | "EVALSHA") if keys.is_empty() => {
                "ERR for redis cluster, eval/evalsha number of keys can't be negative or zero"
            }
            (Self::Tair, "EVAL") if !names_its_keys(&words[1]) => "ERR bad lua script for redis cluster",
            (Self::Serverless, _) if words.len() > 3999 => "ERR too many arguments",
            (Self::Tencent, "HELLO")
            | (Self::Serverless | Self::Upstash | Self::Envoy, "CLIENT")
            | (Self::Before62, "HRANDFIELD" | "PEXPIRETIME")
            | (Self::NoClock, "TIME" | "PEXPIRETIME") => "ERR unknown command",
            (Self::Before62, "SET" | "EVAL") if words.iter().any(|word| word.windows(4).any(|it| it == b"PXAT")) => {
                "ERR syntax error"
            }
            _ => return None,
        })
    }
}

fn keys<'a>(name: &str, words: &'a [Vec<u8>]) -> &'a [Vec<u8>] {
    match name {
        "EVAL" | "EVALSHA" => &words[3..][..String::from_utf8_lossy(&words[2]).parse().unwrap()],
        "MGET" | "EXISTS" | "DEL" | "UNLINK" | "RENAME" => &words[1..],
        _ => &words[1..words.len().min(2)],
    }
}

fn names_its_keys(script: &[u8]) -> bool {
    let count = |pattern| Regex::new(pattern).unwrap().find_iter(script).count();
    count(r"\bp?call\b") == count(r"redis\.p?call\('\w+'(\)|, KEYS\[\d+\])")
}

pub struct StandIn {
    pub port: u16,
    closed: Arc<AtomicBool>,
}

impl StandIn {
    pub fn start(vendor: Vendor, redis_port: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", 0)).unwrap();
        let stand_in = Self { port: listener.local_addr().unwrap().port(), closed: Arc::default() };
        let closed = stand_in.closed.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !closed.load(Relaxed)) {
                let Ok(redis) = TcpStream::connect(("127.0.0.1", redis_port)) else { continue };
                let ends = Arc::new([client, redis]);
                ends.iter().for_each(|end| drop(end.set_nodelay(true)));
                let close = |ends: &[TcpStream; 2]| ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
                let replies = ends.clone();
                thread::spawn(move || (std::io::copy(&mut &replies[1], &mut &replies[0]).is_ok(), close(&replies)));
                thread::spawn(move || (pass_on(vendor, &ends[0], &ends[1]), close(&ends)));
            }
        });
        stand_in
    }

    /// The `redis:` line of a hotkeys.yaml.
    pub fn config(&self) -> String {
        format!("redis: {{url: 'redis://127.0.0.1:{}'}}", self.port)
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.closed.store(true, Relaxed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// A refused command is swapped for a script that gives the error, which keeps the replies in order.
fn pass_on(vendor: Vendor, client: &TcpStream, mut redis: &TcpStream) -> Option<()> {
    let (mut client, mut out) = (BufReader::new(client), Vec::new());
    let length = |client: &mut BufReader<_>| client.lines().next()?.ok()?.get(1..)?.parse::<usize>().ok();
    loop {
        let mut words = Vec::new();
        for _ in 0..length(&mut client)? {
            let mut word = vec![0; length(&mut client)? + 2];
            client.read_exact(&mut word).ok()?;
            word.truncate(word.len() - 2);
            words.push(word);
        }
        let name = String::from_utf8_lossy(words.first()?).to_uppercase();
        let mut send = |command: &mut redis::Cmd| out.extend(command.get_packed_command());
        if let (Vendor::Envoy, [key, ..]) = (vendor, keys(&name, &words)) {
            send(redis::cmd("CLIENT").arg(("REPLY", "SKIP")));
            send(redis::cmd("SELECT").arg(vendor.slot(key) >> 13));
        }
        match vendor.refusal(&name, &words) {
            Some(error) => send(redis::cmd("EVAL").arg(("return {err = ARGV[1]}", 0, error))),
            None => send(redis::Cmd::new().arg(&words)),
        }
        if client.buffer().is_empty() {
            redis.write_all(&std::mem::take(&mut out)).ok()?;
        }
    }
}
