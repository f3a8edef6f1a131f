//! A private Redis. `KEEPWARM_TEST_REDIS` names another server program than `redis-server`.

use std::process::Command;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::{Client, Process, StandIn, Vendor, free_port, wait_until};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    pub dir: TempDir,
    args: Vec<String>,
    /// What [`config`](Self::config) leads to, in a run that tests a hosted service.
    stand_in: Option<StandIn>,
}

pub fn redis_program() -> String {
    std::env::var("KEEPWARM_TEST_REDIS").unwrap_or_else(|_| "redis-server".into())
}

impl Redis {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more command-line options, such as `["--maxmemory", "8mb"]`.
    pub fn start_with(args: &[&str]) -> Self {
        Self::start_on(free_port(), args)
    }

    pub fn start_on(port: u16, args: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), port, &[args, &["--save", ""]].concat())
    }

    /// A Sentinel with these lines in its file.
    pub fn sentinel(config: &str) -> Self {
        let dir = TempDir::new().unwrap();
        std::fs::write(dir.path().join("sentinel.conf"), config).unwrap();
        Self::start_in(dir, free_port(), &["sentinel.conf", "--sentinel"])
    }

    fn start_in(dir: TempDir, port: u16, args: &[&str]) -> Self {
        let args: Vec<String> = args.iter().map(|&arg| arg.into()).collect();
        let stand_in = Vendor::of_this_run().map(|vendor| StandIn::start(vendor, port));
        Self { process: launch(port, &dir, &args), port, dir, args, stand_in }
    }

    pub fn stop(&mut self) {
        self.process.kill();
    }

    /// Starts again on the same port, empty unless it has saved.
    pub fn restart(&mut self) {
        self.stop();
        self.process = launch(self.port, &self.dir, &self.args);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn connect(&self) -> redis::Connection {
        redis::Client::open(self.url()).unwrap().get_connection().unwrap()
    }

    /// Runs one command, such as `["PTTL", key]`.
    #[track_caller]
    pub fn call<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_call(words).unwrap()
    }

    pub fn try_call<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut redis::Client::open(self.url())?.get_connection()?)
    }

    /// The `redis:` line of a hotkeys.yaml.
    pub fn config(&self) -> String {
        self.stand_in.as_ref().map_or_else(|| format!("redis: {{url: {:?}}}", self.url()), StandIn::config)
    }

    pub fn client(&self) -> Client {
        Client::single(self.port)
    }

    /// A section of `INFO`, or nothing if the server is down.
    pub fn info(&self, section: &str) -> String {
        self.try_call(&["INFO", section]).unwrap_or_default()
    }

    /// A number from `INFO`, such as `evicted_keys`.
    #[track_caller]
    pub fn stat(&self, name: &str) -> f64 {
        let info = self.info("all");
        info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().parse().unwrap()
    }

    /// How often a command has run, in scripts too.
    pub fn calls(&self, command: &str) -> u32 {
        let stats = self.info("commandstats");
        let found = stats.split_once(&format!("cmdstat_{command}:calls="));
        found.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
    }

    pub fn is_primary(&self) -> bool {
        self.info("replication").contains("role:master")
    }

    /// It is a replica, and has caught up.
    pub fn is_in_sync(&self) -> bool {
        self.info("replication").contains("master_link_status:up")
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.call(&["GET", key])
    }
}

fn launch(port: u16, dir: &TempDir, args: &[String]) -> Process {
    let mut command = Command::new(redis_program());
    command.args(args).args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
    let process = Process::spawn(command.current_dir(dir), &dir.path().join("redis.log"));
    wait_until("Redis to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}
