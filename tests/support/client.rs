//! The application's side of Redis, on any topology. It shares no code with keepwarm's own client.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};

use redis::{Connection, ErrorKind, FromRedisValue, RedisResult, ServerErrorKind};

use super::{MASTER_NAME, wait_for};

pub struct Client {
    /// The data nodes to try, in order.
    ports: Vec<u16>,
    sentinel: Option<u16>,
    /// Where a cluster last sent us for a key.
    homes: HashMap<String, u16>,
    open: HashMap<u16, Connection>,
}

impl Client {
    pub fn single(port: u16) -> Self {
        Self::cluster(vec![port])
    }

    pub fn cluster(ports: Vec<u16>) -> Self {
        Self { ports, sentinel: None, homes: HashMap::new(), open: HashMap::new() }
    }

    pub fn sentinel(port: u16) -> Self {
        Self { sentinel: Some(port), ..Self::cluster(Vec::new()) }
    }

    /// Runs a command whose first argument is a key, again and again until Redis takes it.
    #[track_caller]
    pub fn call<T: FromRedisValue>(&mut self, words: &[&str]) -> T {
        wait_for(&format!("Redis to take {words:?}"), || self.try_call(words).ok())
    }

    pub fn get(&mut self, key: &str) -> Option<String> {
        self.call(&["GET", key])
    }

    /// Tries once, following redirects.
    pub fn try_call<T: FromRedisValue>(&mut self, words: &[&str]) -> RedisResult<T> {
        if let (Some(sentinel), true) = (self.sentinel, self.ports.is_empty()) {
            let (_, port): (String, u16) =
                self.send(sentinel, &["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER_NAME])?;
            self.ports.push(port);
        }
        let key = words[1];
        let mut reply = self.send(self.homes.get(key).copied().unwrap_or(self.ports[0]), words);
        for _ in 0..3 {
            let Err(error) = &reply else { break };
            let Some((address, _)) = error.redirect_node() else { break };
            let port = address.rsplit(':').next().unwrap().parse().unwrap();
            if error.kind() == ErrorKind::Server(ServerErrorKind::Ask) {
                self.send::<()>(port, &["ASKING"])?;
            } else {
                self.homes.insert(key.to_owned(), port);
            }
            reply = self.send(port, words);
        }
        if reply.is_err() {
            self.homes.remove(key);
            self.ports.rotate_left(1);
            if self.sentinel.is_some() {
                self.ports.clear();
            }
        }
        reply
    }

    fn send<T: FromRedisValue>(&mut self, port: u16, words: &[&str]) -> RedisResult<T> {
        let connection = match self.open.entry(port) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let connection = redis::Client::open(("127.0.0.1", port))?.get_connection()?;
                connection.set_read_timeout(Some(Duration::from_secs(10)))?;
                entry.insert(connection)
            }
        };
        let reply = redis::cmd(words[0]).arg(&words[1..]).query(connection);
        if reply.as_ref().is_err_and(|error| error.code().is_none()) {
            self.open.remove(&port);
        }
        reply
    }
}
