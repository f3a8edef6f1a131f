//! The capture port by itself, in this process, in front of real servers.

mod access;
mod passing;
mod swapping;
mod topologies;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

use keepwarm::{
    daemon::capture::{Capture, CaptureError, Port, Written},
    store::{RedisSettings, Store},
};
use tokio::runtime::Runtime;

use crate::support::*;

struct Rig {
    port: Arc<Port>,
    address: SocketAddr,
    runtime: Runtime,
}

impl Rig {
    fn new(redis: &Redis) -> Self {
        Self::with(&RedisSettings::url(&redis.url()))
    }

    fn with(settings: &RedisSettings) -> Self {
        let rig = Self::at(([127, 0, 0, 1], free_port()).into(), settings);
        rig.runtime.block_on(async { rig.port.open().unwrap() });
        rig
    }

    /// It does not listen yet.
    fn at(address: SocketAddr, settings: &RedisSettings) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { port: Port::new(address, Store::new(settings).unwrap()).into(), address, runtime }
    }

    fn app(&self) -> Wire {
        Wire::to(self.address.port())
    }

    /// A client on loopback, which the port is told is on another machine.
    fn distant_app(&self) -> Wire {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Wire::to(listener.local_addr().unwrap().port());
        let (stream, port) = (listener.accept().unwrap().0, self.port.clone());
        stream.set_nonblocking(true).unwrap();
        self.runtime.spawn(async move { port.serve(stream.try_into().unwrap(), ([192, 0, 2, 1], 1).into()).await });
        wire
    }

    fn begin(&self, key: &str) -> Capture<'_> {
        self.runtime.block_on(self.port.begin(key, Duration::from_secs(30))).unwrap()
    }

    fn settle(&self, capture: Capture<'_>) -> Result<Written, CaptureError> {
        self.runtime.block_on(capture.settle("7", Duration::ZERO))
    }

    /// The TTL that the app gave the key, to the nearest minute.
    #[track_caller]
    fn minutes(&self, capture: Capture<'_>) -> Option<i64> {
        self.settle(capture).unwrap().ttl.map(|ttl| (ttl + 30_000) / 60_000)
    }
}

/// A client that shows the exact bytes of replies, with a space for each line end.
struct Wire(BufReader<TcpStream>);

impl Wire {
    fn to(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    /// Sends commands, cut at `; `, in one piece. Their words are quoted as in a shell.
    fn send(&mut self, commands: &str) -> usize {
        let pack = |command| {
            redis::pack_command(&shlex::split(command).unwrap().into_iter().map(String::into_bytes).collect::<Vec<_>>())
        };
        self.write(&commands.split("; ").flat_map(pack).collect::<Vec<_>>());
        commands.split("; ").count()
    }

    /// Sends commands, and reads a reply for each.
    fn call(&mut self, commands: &str) -> String {
        let count = self.send(commands);
        self.read(count)
    }

    /// The next messages. The end of the connection shows as `closed`.
    fn read(&mut self, mut count: usize) -> String {
        let mut words = Vec::new();
        while count > 0 {
            let mut line = Vec::new();
            match self.0.read_until(b'\n', &mut line) {
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("no reply after {words:?}"),
                Ok(0) | Err(_) => return [words, vec!["closed".into()]].concat().join(" "),
                Ok(_) => words.push(line.trim_ascii_end().escape_ascii().to_string().replace("\\'", "'")),
            }
            count -= 1;
            match (line[0], words.last().unwrap()[1..].parse::<usize>()) {
                (b'*' | b'>' | b'~', Ok(length)) => count += length,
                (b'%', Ok(length)) => count += 2 * length,
                (b'$' | b'=', Ok(length)) => {
                    let mut text = vec![0; length + 2];
                    self.0.read_exact(&mut text).unwrap();
                    words.push(text[..length].escape_ascii().to_string());
                }
                _ => {}
            }
        }
        words.join(" ")
    }
}
