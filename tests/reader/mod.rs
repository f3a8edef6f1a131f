//! `Reader`, as an application uses it, against a real Redis. The origin is a map that counts its loads.

mod bloom;
mod examples;
mod local;
mod outages;
mod provider;
mod reads;
mod requests;
mod service;
mod stampede;

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use keepwarm::{Error, Reader, ReaderBuilder, Served, Source};
use tokio::{sync::watch, task::JoinHandle};

use crate::support::{PATIENCE, now_ms};

pub const HOUR: Duration = Duration::from_secs(3600);

/// No timer of its own goes off within a test, unless the test sets it.
pub fn builder(redis: impl Into<keepwarm::Redis>) -> ReaderBuilder<String> {
    Reader::builder(redis, "p:{id}", HOUR).confirm_after(HOUR / 2).max_wait(PATIENCE).load_timeout(PATIENCE)
}

pub async fn reader(redis: impl Into<keepwarm::Redis>) -> Reader<String> {
    builder(redis).build().await.unwrap()
}

pub fn envelope(text: &str, fresh_for_ms: i64) -> String {
    format!(r#"{{"expire_at":{},"loaded_at":1,"data":"{text}"}}"#, now_ms() + fresh_for_ms)
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// A value and its source, in a form that is easy to compare.
pub type Seen = (Option<String>, Source);

pub fn some(text: &str, source: Source) -> Seen {
    (Some(text.into()), source)
}

pub fn seen(served: Served<String>) -> Seen {
    (served.value.as_deref().cloned(), served.source)
}

#[derive(Default)]
pub struct Origin {
    rows: Mutex<HashMap<String, String>>,
    batches: Mutex<Vec<Vec<String>>>,
    held: watch::Sender<bool>,
    pub failing: AtomicBool,
    running: AtomicUsize,
    pub most_running: AtomicUsize,
}

impl Origin {
    pub fn with(rows: &[(&str, &str)]) -> Arc<Self> {
        let origin = Arc::new(Self::default());
        rows.iter().for_each(|(id, text)| origin.set(id, text));
        origin
    }

    pub fn set(&self, id: &str, text: &str) {
        self.rows.lock().unwrap().insert(id.into(), text.into());
    }

    /// While held, a load reads its rows and then does not return.
    pub fn hold(&self, held: bool) {
        self.held.send_replace(held);
    }

    pub fn batches(&self) -> Vec<Vec<String>> {
        self.batches.lock().unwrap().clone()
    }

    pub fn loads(&self) -> usize {
        self.batches.lock().unwrap().len()
    }

    pub async fn wait_for_loads(&self, count: usize) {
        eventually(&format!("{count} loads"), async || self.loads() >= count).await;
    }

    async fn load(&self, ids: Vec<String>) -> std::io::Result<Vec<(String, String)>> {
        let row = |id: &String| Some((id.clone(), self.rows.lock().unwrap().get(id)?.clone()));
        let rows = ids.iter().filter_map(row).collect();
        self.most_running.fetch_max(self.running.fetch_add(1, SeqCst) + 1, SeqCst);
        self.batches.lock().unwrap().push(ids);
        self.held.subscribe().wait_for(|held| !held).await.unwrap();
        self.running.fetch_sub(1, SeqCst);
        if self.failing.load(SeqCst) { Err(std::io::ErrorKind::ConnectionRefused.into()) } else { Ok(rows) }
    }

    pub async fn try_get(self: &Arc<Self>, reader: &Reader<String>, id: &str) -> Result<Seen, Error> {
        let (origin, ids) = (self.clone(), vec![id.to_owned()]);
        let load = move || async move { origin.load(ids).await.map(|mut rows| rows.pop().map(|(_, text)| text)) };
        reader.get(id, load).await.map(seen)
    }

    pub async fn get(self: &Arc<Self>, reader: &Reader<String>, id: &str) -> Seen {
        self.try_get(reader, id).await.unwrap()
    }

    pub fn spawn_get(self: &Arc<Self>, reader: &Reader<String>, id: &str) -> JoinHandle<Result<Seen, Error>> {
        let (origin, reader, id) = (self.clone(), reader.clone(), id.to_owned());
        tokio::spawn(async move { origin.try_get(&reader, &id).await })
    }

    pub async fn get_many(
        self: &Arc<Self>,
        reader: &Reader<String>,
        ids: impl IntoIterator<Item = impl ToString>,
    ) -> Vec<Seen> {
        let (origin, ids) = (self.clone(), ids.into_iter().map(|id| id.to_string()));
        let answers = reader.get_many(ids, move |ids| async move { origin.load(ids).await }).await;
        answers.into_iter().map(|answer| seen(answer.unwrap())).collect()
    }
}
