//! The shops in tests/apps, as servers.

use std::{
    net::TcpStream,
    path::PathBuf,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
};

use tempfile::TempDir;

use super::{Answer, Api, Database, Process, Project, Redis, free_port, http_get, wait_until};

fn run_sh() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/apps/run.sh"))
}

/// One instance of an app.
pub struct Instance {
    pub port: u16,
    pub process: Process,
    args: [String; 5],
    dir: TempDir,
}

impl Instance {
    /// `data` is where the app finds its rows, and `ttl` is in seconds.
    pub fn start(app: &str, redis_port: u16, data: &str, ttl: i64) -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        if let Some((_, libraries)) = [("django_", "django"), (".js", "node")].iter().find(|it| app.contains(it.0)) {
            let _turn = ONE_AT_A_TIME.lock();
            assert!(run_sh().args(["install", libraries]).status().unwrap().success());
        }
        let (port, dir) = (free_port(), TempDir::new().unwrap());
        let args = [app, &port.to_string(), &format!("redis://127.0.0.1:{redis_port}"), data, &ttl.to_string()]
            .map(String::from);
        Self { process: launch(port, &args, dir.path().join("log")), port, args, dir }
    }

    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(self.port, &self.args, self.dir.path().join("log"));
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> serde_json::Value {
        let (status, body) = http_get(self.port, path);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }
}

fn launch(port: u16, args: &[String], log: PathBuf) -> Process {
    let mut process = Process::spawn(run_sh().args(args), &log);
    wait_until("the app to listen", || {
        assert!(process.exited().is_none(), "{}", std::fs::read_to_string(&log).unwrap());
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    process
}

/// An app that runs twice: for its readers, and on the capture port. The two differ only in their Redis address.
pub struct Pair {
    pub main: Instance,
    pub extra: Instance,
    pub capture: u16,
    pub project: Project,
    pub redis: Redis,
}

impl Pair {
    pub fn start(app: &str, data: &str, ttl: i64) -> Self {
        let (redis, capture) = (Redis::start(), free_port());
        let [main, extra] = [redis.port, capture].map(|port| Instance::start(app, port, data, ttl));
        Self { main, extra, capture, project: Project::new(""), redis }
    }

    /// The Django shop, with the products 1 to `count` at the price 100.
    pub fn django(count: usize, ttl: i64) -> (Self, Database) {
        let (database, rows) = (Database::sqlite(), (1..=count).map(|id| format!("({id}, 100)")).collect::<Vec<_>>());
        database.execute("CREATE TABLE products (id INTEGER PRIMARY KEY, price INT)");
        database.execute(&format!("INSERT INTO products VALUES {}", rows.join(",")));
        let url = database.url();
        let file = url.trim_start_matches("sqlite:").split('?').next().unwrap().replace("///", "/");
        (Self::start("django_shop", &file, ttl), database)
    }

    /// One group, with these fields of its origin and of its own.
    pub fn configure(&self, origin: &str, group: &str) {
        self.project.configure(&format!(
            "{}\norigins: {{app: {{url: '{}', capture: '127.0.0.1:{}', {origin}}}}}\n\
             groups: {{product: {{format: app, origin: app, {group}}}}}",
            self.redis.config(),
            self.extra.url(),
            self.capture
        ));
    }
}

/// Stands for the database of the shops that have none here. Every price is 100, until the function sets another.
pub fn prices() -> (Api, impl Fn(i64)) {
    let price = Arc::new(AtomicI64::new(100));
    let current = price.clone();
    (Api::start(move |_| Answer::json(format!("{}\n", current.load(SeqCst)))), move |new| price.store(new, SeqCst))
}

/// The first config under `heading` in docs/adopting.md.
pub fn documented_config(heading: &str) -> &'static str {
    let section = include_str!("../../docs/adopting.md").split_once(&format!("# {heading}")).unwrap().1;
    section.split_once("```yaml").unwrap().1.split_once("```").unwrap().0
}
