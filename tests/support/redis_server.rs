//! A private Redis. `KEEPWARM_TEST_REDIS` names another server program than `redis-server`.

use std::process::Command;

use redis::FromRedisValue;
use tempfile::TempDir;

use super::{Process, free_port, wait_until};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    pub dir: TempDir,
    args: Vec<String>,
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
        let (port, dir) = (free_port(), TempDir::new().unwrap());
        let args: Vec<String> = args.iter().map(|&arg| arg.into()).collect();
        Self { process: launch(port, &dir, &args), port, dir, args }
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
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connect()).unwrap()
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.call(&["GET", key])
    }
}

fn launch(port: u16, dir: &TempDir, args: &[String]) -> Process {
    let mut command = Command::new(redis_program());
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]).args(args);
    let process = Process::spawn(command.current_dir(dir), &dir.path().join("redis.log"));
    wait_until("Redis to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}
