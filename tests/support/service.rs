//! The real binary, run as a user runs it. `KEEPWARM_TEST_BINARY` names another build of it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use super::{PATIENCE, Process, free_port, wait_until};

/// A folder with a hotkeys.yaml.
pub struct Project {
    pub dir: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.text());
        self
    }
}

impl Project {
    pub fn new(config: &str) -> Self {
        let project = Self { dir: TempDir::new().unwrap() };
        project.configure(config);
        project
    }

    /// Replaces hotkeys.yaml. A last line gives each service its own port.
    pub fn configure(&self, config: &str) {
        self.write("hotkeys.yaml", format!("{config}\nlisten: ${{TEST_LISTEN:-127.0.0.1:0}}\n"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Replaces a file in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(".next"), content).unwrap();
        std::fs::rename(self.path(".next"), self.path(name)).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command =
            Command::new(std::env::var("KEEPWARM_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_keepwarm").into()));
        command.args(args).current_dir(&self.dir);
        command
    }

    /// Runs a command to its end.
    pub fn keepwarm(&self, args: &[&str]) -> Ran {
        let output = self.command(args).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Starts `keepwarm run`, and waits until it answers.
    pub fn run(&self) -> Service {
        self.run_with(&[])
    }

    pub fn run_with(&self, args: &[&str]) -> Service {
        let port = free_port();
        let log = self.path(&format!("run-{port}.log"));
        let mut command = self.command(&["run"]);
        command.args(args).env("TEST_LISTEN", format!("127.0.0.1:{port}"));
        let mut service = Service { process: Process::spawn(&mut command, &log), port, log };
        wait_until("keepwarm to listen", || {
            assert!(service.process.exited().is_none(), "keepwarm exited");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        service
    }
}

/// A running `keepwarm run`. Its log is printed if the test fails.
pub struct Service {
    pub process: Process,
    pub port: u16,
    log: PathBuf,
}

impl Service {
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        http_get(self.port, path)
    }

    /// The sum of the series of `name` that have all of `labels`, written as `state="fresh"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let (_, page) = self.get("/metrics");
        page.lines()
            .filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' '])))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// How many keys, of all groups, are in `state`.
    pub fn keys(&self, state: &str) -> usize {
        self.metric("keepwarm_keys", &[&format!("state=\"{state}\"")]) as usize
    }

    /// How many refreshes, in all groups, ended in `outcome`.
    pub fn refreshes(&self, outcome: &str) -> usize {
        self.metric("keepwarm_refreshes_total", &[&format!("outcome=\"{outcome}\"")]) as usize
    }

    #[track_caller]
    pub fn wait_for_refreshes(&self, outcome: &str, at_least: usize) {
        wait_until(&format!("{at_least} refreshes to end as {outcome}"), || self.refreshes(outcome) >= at_least);
    }

    #[track_caller]
    pub fn wait_for_readyz(&self, status: u16) {
        wait_until(&format!("/readyz to answer {status}"), || self.get("/readyz").0 == status);
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log to say {text:?}"), || self.log().contains(text));
    }

    #[track_caller]
    pub fn wait_for_keys(&self, state: &str, count: usize) {
        wait_until(&format!("{count} {state} keys"), || self.keys(state) == count);
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of keepwarm on port {}\n{}", self.port, self.log());
        }
    }
}

/// The status and the body of a page on loopback.
pub fn http_get(port: u16, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), body.to_owned())
}
