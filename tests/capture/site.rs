//! An app whose code each test writes, as the extra instance.

use std::sync::Arc;

use redis::Connection;

use crate::support::*;

/// What the app does for an id, with its connection to the capture port.
pub trait Page: Fn(&mut Connection, &str) -> Answer + Send + Sync + 'static {}
impl<F: Fn(&mut Connection, &str) -> Answer + Send + Sync + 'static> Page for F {}

pub struct Site {
    pub redis: Redis,
    pub app: Api,
    pub capture: u16,
    pub project: Project,
}

/// Runs commands, cut at `; `, one at a time. `KEY` stands for the key of `id`.
pub fn run(cache: &mut Connection, id: &str, commands: &str) {
    for command in commands.replace("KEY", &format!("k:{id}")).split("; ") {
        let words: Vec<&str> = command.split(' ').collect();
        let _ = redis::cmd(words[0]).arg(&words[1..]).exec(cache);
    }
}

/// A page that runs these commands, and answers with this status.
pub fn page(commands: &'static str, status: u16) -> impl Page {
    move |cache, id| {
        run(cache, id, commands);
        Answer::new(status, &["Location: /login?token=s3cret"], "<html>")
    }
}

pub fn connect(port: u16) -> redis::RedisResult<Connection> {
    redis::Client::open(("127.0.0.1", port))?.get_connection()
}

impl Site {
    /// One group `k:{id}` with the id 7, unless `group` says otherwise.
    pub fn new(group: &str, page: impl Page) -> Self {
        let site = Self {
            redis: Redis::start(),
            app: Api::start(|_| Answer::json("")),
            capture: free_port(),
            project: Project::new(""),
        };
        site.configure("timeout: 30s", group);
        site.serve(page);
        site
    }

    pub fn configure(&self, origin: &str, group: &str) {
        let ids = if group.contains("ids:") { "" } else { "ids: [7]," };
        self.project.configure(&format!(
            "{}\norigins: {{app: {{url: '{}', capture: '127.0.0.1:{}', {origin}}}}}\n\
             groups: {{k: {{key: 'k:{{id}}', format: app, origin: app, path: '/pages/{{id}}', {ids} {group}}}}}",
            self.redis.config(),
            self.app.url(),
            self.capture
        ));
    }

    pub fn serve(&self, page: impl Page) {
        let port = self.capture;
        self.app.answer_with(move |request| match connect(port) {
            Ok(mut cache) => page(&mut cache, request.ids()[0]),
            Err(_) => Answer::new(500, &[], ""),
        });
    }

    /// The app misses, waits while the lock is held for writing, and then runs `rest`.
    pub fn serve_gated(&self, rest: &'static str) -> (Arc<std::sync::RwLock<()>>, std::sync::mpsc::Receiver<()>) {
        let (gate, (arrived, arrivals)) = (Arc::new(std::sync::RwLock::new(())), std::sync::mpsc::channel());
        let passage = gate.clone();
        self.serve(move |cache, id| {
            run(cache, id, "GET KEY");
            let _ = arrived.send(());
            drop(passage.read());
            page(rest, 200)(cache, id)
        });
        (gate, arrivals)
    }

    pub fn warm(&self) -> Ran {
        self.project.keepwarm(&["warm", "--force"])
    }

    pub fn scratch_keys(&self) -> Vec<String> {
        self.redis.call(&["KEYS", "keepwarm:scratch:*"])
    }
}
