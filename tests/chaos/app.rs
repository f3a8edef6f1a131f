//! The application: a writer that changes rows, and a reader that notes whatever breaks a promise.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{
    rows::Rows,
    site::{ELEMENTS, IDS, Kind, Site, TTL, cached, key},
    verdict::{Check, Finding, Observations},
};
use crate::support::*;

/// How long a key may be missing after the app deleted it, and a followed key may lack a change.
const REFILL: i64 = 3000;

/// What the app does to a key when its row changes. Each key has one habit: a `SET` and then a `DEL`
/// of an absent key would be a change and its undoing, which no guard can see.
#[derive(Clone, Copy, PartialEq)]
enum Habit {
    Nothing,
    Set,
    Delete,
}

fn habit(id: usize) -> Habit {
    if Kind::of(id) == Kind::Followed { Habit::Nothing } else { [Habit::Nothing, Habit::Set, Habit::Delete][id % 3] }
}

#[derive(Clone, Default)]
struct History {
    /// An instant by which each version, from 1 on, had been replaced in the database.
    replaced: Vec<i64>,
    /// Redis has confirmed that the app's own write removed every version before this one.
    floor: i64,
    deleted_at: i64,
}

#[derive(Default)]
struct Shared {
    histories: Vec<Mutex<History>>,
    stop_writing: AtomicBool,
    stop_reading: AtomicBool,
}

pub struct App {
    shared: Arc<Shared>,
    threads: Option<(JoinHandle<usize>, JoinHandle<Observations>)>,
    client: Client,
    database: Rows,
}

impl App {
    pub fn start(site: &Site, random: fastrand::Rng) -> Self {
        let histories = (0..=*IDS.end()).map(|_| Mutex::default()).collect();
        let shared = Arc::new(Shared { histories, ..Shared::default() });
        let (state, client, rows) = (shared.clone(), site.redis.client(), Rows::open(&site.shop));
        let writer = thread::spawn(move || write(&state, client, &rows, random));
        let (state, client) = (shared.clone(), site.redis.client());
        let reader = thread::spawn(move || read(&state, client));
        Self { shared, threads: Some((writer, reader)), client: site.redis.client(), database: Rows::open(&site.shop) }
    }

    /// Stops writing, and gives the cache one `ttl` to equal the database.
    pub fn finish(mut self) -> Observations {
        let (writer, reader) = self.threads.take().unwrap();
        self.shared.stop_writing.store(true, SeqCst);
        let writes = writer.join().unwrap();
        let (stopped, rows) = (now_ms(), self.database.versions());
        let unequal = loop {
            let is_last = now_ms() > stopped + TTL + stalled_between(stopped, now_ms());
            let differs = |id: &usize| version(cached(&mut self.client, *id).ok().flatten()) != Some(rows[id - 1]);
            let unequal: Vec<usize> = IDS.filter(differs).collect();
            if unequal.is_empty() || is_last {
                break unequal;
            }
            thread::sleep(Duration::from_millis(200));
        };
        self.shared.stop_reading.store(true, SeqCst);
        let mut seen = Observations { writes, ..reader.join().unwrap() };
        let finding = |id| Finding {
            check: Check::Converged,
            at: now_ms(),
            captured: Kind::of(id) == Kind::Page,
            what: format!("{} is not its row", key(id)),
        };
        seen.findings.extend(unequal.into_iter().map(finding));
        seen
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.shared.stop_writing.store(true, SeqCst);
        self.shared.stop_reading.store(true, SeqCst);
    }
}

fn write(shared: &Shared, mut client: Client, rows: &Rows, mut random: fastrand::Rng) -> usize {
    let mut writes = 0;
    while !shared.stop_writing.load(SeqCst) {
        let id = random.usize(IDS);
        let history = || shared.histories[id].lock().unwrap();
        let next = history().replaced.len() as i64 + 2;
        rows.set_version(id, next);
        history().replaced.push(now_ms());
        let took_effect = match habit(id) {
            Habit::Nothing => false,
            Habit::Set => wait_for("Redis to take a SET", || set(&mut client, id, next).then_some(true)),
            Habit::Delete => wait_for("Redis to take a DEL", || {
                history().deleted_at = now_ms();
                client.try_call(&["DEL", &key(id)]).ok()
            }),
        };
        if took_effect {
            history().floor = next;
        }
        writes += 1;
        thread::sleep(Duration::from_millis(random.u64(..30)));
    }
    writes
}

fn set(client: &mut Client, id: usize, version: i64) -> bool {
    let (item, now) = (format!(r#"{{"id":{id},"version":{version}}}"#), now_ms());
    let set = |value, life: i64| vec!["SET".into(), key(id), value, "PX".into(), life.to_string()];
    // A collection is changed in place and keeps its expiry, so only its content shows the write.
    let change = |verb: &str, elements: [[String; 2]; 5]| [vec![verb.into(), key(id)], elements.concat()].concat();
    let words = match Kind::of(id) {
        Kind::Envelope => set(format!(r#"{{"expire_at":{},"loaded_at":{now},"data":{item}}}"#, now + TTL), 600_000),
        Kind::Plain | Kind::Page | Kind::Followed => set(item, TTL),
        Kind::Hash => change("HSET", ELEMENTS.map(|name| [name.into(), format!("v{version}")])),
        Kind::Zset => change("ZADD", ELEMENTS.map(|name| [version.to_string(), name.into()])),
    };
    client.try_call::<()>(&words.iter().map(String::as_str).collect::<Vec<_>>()).is_ok()
}

fn read(shared: &Shared, mut client: Client) -> Observations {
    let mut seen = Observations { from: now_ms(), ..Observations::default() };
    while !shared.stop_reading.load(SeqCst) {
        for id in IDS {
            // The floor is read before the key, so a lower version can only have been written after it.
            let (floor, at) = (shared.histories[id].lock().unwrap().floor, now_ms());
            let Ok(cached) = cached(&mut client, id) else { continue };
            seen.reads += 1;
            if let Some((check, what)) = judge(id, cached, floor, &shared.histories[id].lock().unwrap(), at) {
                seen.findings.push(Finding {
                    check,
                    at,
                    captured: Kind::of(id) == Kind::Page,
                    what: format!("{} {what}", key(id)),
                });
            }
        }
        thread::sleep(Duration::from_millis(200));
    }
    Observations { until: now_ms(), ..seen }
}

fn judge(id: usize, cached: Option<String>, floor: i64, history: &History, at: i64) -> Option<(Check, String)> {
    let Some(cached) = cached else {
        let check = if habit(id) == Habit::Nothing { Check::Present } else { Check::Refilled };
        return (at - history.deleted_at > REFILL).then(|| (check, "is missing".into()));
    };
    let expired_for = stamp(&cached, "expire_at").map_or(0, |expiry| at - expiry);
    let Some(found) = version(Some(cached.clone())) else { return Some((Check::Whole, format!("holds {cached}"))) };
    let outdated_for = history.replaced.get(found as usize - 1).map_or(0, |replaced| at - replaced);
    if found < floor {
        Some((Check::Newest, format!("went back to version {found} after the app's write of {floor}")))
    } else if expired_for > 0 {
        Some((Check::Fresh, format!("expired {expired_for} ms ago")))
    } else {
        let (check, limit) =
            if Kind::of(id) == Kind::Followed { (Check::Followed, REFILL) } else { (Check::Fresh, TTL) };
        (outdated_for > limit).then(|| (check, format!("lacks a change made {outdated_for} ms ago")))
    }
}
