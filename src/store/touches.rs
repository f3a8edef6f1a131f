//! The stream in which keepwarm's processes say which keys they have just read or written.
//!
//! Redis notes an access to a key without noting who made it. With this stream, the app's can be told from ours.

use std::time::Duration;

use redis::{Pipeline, Value, cmd};

use super::{
    AFTER_REFUSAL, Health, Key, Store, StoreError,
    touch_log::{Role, Touches, any_key_during, key_hash},
};
use crate::model::{Millis, duration};

pub(super) const STREAM: &str = "keepwarm:touches";
/// How long an entry stays in the stream.
pub const TOUCHES_LIFE: Millis = 10_000;
/// A touch is in the stream this long after it began, unless its process has stalled.
pub const TOUCHES_DELAY: Millis = 1500;
const SEND_EVERY: Duration = Duration::from_millis(500);
const STREAM_LIFE: Millis = 60_000;
/// For how long a command remembers that no service reads the stream.
const RECHECK: Millis = 2000;
const ANY_KEY: &[u8] = b"*";

/// Commands that are on their way. They count even if their caller stops waiting.
struct UnderWay<'a> {
    store: &'a Store,
    from: Millis,
    keys: Vec<u32>,
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        let keys = Some(std::mem::take(&mut self.keys));
        self.store.touches.add(Touches { from: self.from, until: self.store.now(), keys });
    }
}

impl Store {
    /// Runs `work`, which reads or writes the values of `keys`, or moves their expiry.
    pub(super) async fn touching<'k, T>(&self, keys: &[impl AsRef<Key<'k>>], work: impl Future<Output = T>) -> T {
        let role = self.touches.0.lock().role;
        if role == Role::App || keys.is_empty() {
            return work.await;
        }
        let keys = keys.iter().map(|key| key_hash(key.as_ref().name.as_bytes())).collect();
        let under_way = UnderWay { store: self, from: self.now(), keys };
        let done = work.await;
        drop(under_way);
        if role == Role::Command {
            self.send_touches_if_wanted().await;
        }
        done
    }

    /// Somebody else is about to read this key on keepwarm's behalf.
    pub fn note_touch(&self, name: &[u8]) {
        const ROUND_TRIP: Millis = 100;
        if self.touches.0.lock().role != Role::App {
            let from = self.now();
            self.touches.add(Touches { from, until: from + ROUND_TRIP, keys: Some(vec![key_hash(name)]) });
        }
    }

    /// For a one-off command: from now on its touches are reported, but only while a service keeps the stream.
    pub fn report_touches_at_once(&self) {
        self.touches.0.lock().role = Role::Command;
    }

    async fn send_touches_if_wanted(&self) {
        let (touches, unwanted_until) = (self.touches.take(), self.touches.0.lock().unwanted_until);
        if touches.is_empty() || self.now() < unwanted_until {
            return;
        }
        let send = async {
            let is_wanted: bool = self.query(cmd("EXISTS").arg(STREAM)).await?;
            if is_wanted { self.query::<Value>(&self.entry(&touches, false)).await.map(|_| true) } else { Ok(false) }
        };
        match send.await {
            Ok(true) => {}
            Ok(false) => self.touches.0.lock().unwanted_until = self.now() + RECHECK,
            Err(_) => self.touches.0.lock().unwanted_until = self.now() + AFTER_REFUSAL,
        }
    }

    /// For a service: from now on its touches are collected, and the future keeps sending them. It never ends.
    pub fn report_touches(&self) -> impl Future<Output = ()> + use<> {
        self.touches.0.lock().role = Role::Service;
        let store = self.clone();
        async move {
            let mut renewed_at = 0;
            loop {
                let renews = store.now() > renewed_at + STREAM_LIFE / 3;
                match store.send_touches(renews).await {
                    // Each refusal is an entry in the server's ACL log.
                    Err(error) if error.is_refusal() && matches!(store.health(), Health::Up(_)) => {
                        tokio::time::sleep(duration(STREAM_LIFE)).await;
                    }
                    Ok(()) if renews => renewed_at = store.now(),
                    _ => {}
                }
                tokio::time::sleep(SEND_EVERY).await;
            }
        }
    }

    /// Sends what a service has collected. With `renews` it keeps the stream alive even if that is nothing.
    pub async fn send_touches(&self, renews: bool) -> Result<(), StoreError> {
        let mut touches = self.touches.take();
        if touches.is_empty() {
            if !renews {
                return Ok(());
            }
            touches.push(Touches { from: 0, until: 0, keys: Some(Vec::new()) });
        }
        let send = async {
            if !renews && self.query::<Value>(&self.entry(&touches, false)).await? != Value::Nil {
                return Ok(());
            }
            let mut pipeline = Pipeline::new();
            pipeline.add_command(self.entry(&touches, true)).cmd("PEXPIRE").arg(STREAM).arg(STREAM_LIFE);
            self.link.session().await?.run(self.slot_of(STREAM), || pipeline.clone()).await.map(drop)
        };
        let sent = send.await;
        if sent.is_err() {
            self.touches.add(any_key_during(&touches));
        }
        self.touches.0.lock().failure = sent.clone().err();
        sent
    }

    /// Each field is the two instants, and its value four bytes for each key.
    fn entry(&self, touches: &[Touches], creates: bool) -> redis::Cmd {
        let mut add = cmd("XADD");
        add.arg(STREAM).arg((!creates).then_some("NOMKSTREAM"));
        add.arg("MINID").arg((self.now() - TOUCHES_LIFE).max(0)).arg("*");
        // Some services take only a few thousand arguments.
        for run in touches.chunks(touches.len().div_ceil(1000).max(1)) {
            let Touches { from, until, .. } = any_key_during(run);
            let keys: Option<Vec<&Vec<u32>>> = run.iter().map(|it| it.keys.as_ref()).collect();
            let bytes = |keys: Vec<&Vec<u32>>| keys.into_iter().flatten().flat_map(|key| key.to_be_bytes()).collect();
            add.arg(format!("{from} {until}")).arg::<Vec<u8>>(keys.map_or(ANY_KEY.into(), bytes));
        }
        add
    }

    /// What all processes have reported since the entry `after`, which is moved on. It fails while this process
    /// cannot report its own.
    pub async fn touches_after(&self, after: &mut Option<String>) -> Result<Vec<Touches>, StoreError> {
        self.touches.0.lock().failure.clone().map_or(Ok(()), Err)?;
        let start = after.as_ref().map_or("-".into(), |id| format!("({id}"));
        let mut touches = Vec::new();
        for entry in self.query::<Vec<Value>>(cmd("XRANGE").arg(STREAM).arg(start).arg("+")).await? {
            let (id, fields): (String, Vec<(String, Vec<u8>)>) = redis::from_redis_value(entry)?;
            touches.extend(fields.iter().filter_map(|(span, keys)| {
                let (from, until) = span.split_once(' ')?;
                let hashes = || keys.as_chunks().0.iter().map(|&bytes| u32::from_be_bytes(bytes)).collect();
                let instant = |text: &str| text.parse().ok().filter(|&at| at < self.now() + TOUCHES_LIFE);
                Some(Touches { from: instant(from)?, until: instant(until)?, keys: (keys != ANY_KEY).then(hashes) })
            }));
            *after = Some(id);
        }
        Ok(touches)
    }
}
