//! An application's HTTP API, which answers as a test tells it to and can do so badly.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

#[derive(Clone, Debug)]
pub struct ApiRequest {
    /// The path and the parameters, as they were sent.
    pub target: String,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
}

impl ApiRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| &**value)
    }

    /// The ids that end the target, as in `/items/7` and `/items?ids=7,8`.
    pub fn ids(&self) -> Vec<&str> {
        self.target.rsplit(['/', '=']).next().unwrap().split(',').collect()
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    Whole(Vec<u8>),
    /// These bytes, and then the connection closes.
    Closing(Vec<u8>),
    /// These bytes, and then nothing until the client gives up.
    Hanging(Vec<u8>),
}

impl Answer {
    pub fn json(body: impl AsRef<[u8]>) -> Self {
        Self::new(200, &["Content-Type: application/json"], body)
    }

    pub fn new(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
        Self::Whole([head.as_bytes(), body.as_ref()].concat())
    }

    /// Every way to fail that must leave a cached value alone, for a group with `expect: {/code: 0}`.
    pub fn failures(max_body: usize) -> Vec<(&'static str, Self)> {
        let large = format!(r#"{{"code":0,"data":{{"id":1,"pad":"{}"}}}}"#, "x".repeat(max_body));
        let begun = b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{\"code\":0,\"data\":{\"id\":1}}".to_vec();
        vec![
            ("500", Self::new(500, &[], r#"{"code":0,"data":{"id":1}}"#)),
            ("429", Self::new(429, &[], "")),
            ("hang", Self::Hanging(Vec::new())),
            ("hang in the body", Self::Hanging(begun.clone())),
            ("cut off", Self::Closing(begun)),
            ("cut off with no length", Self::Closing(b"HTTP/1.1 200 OK\r\n\r\n{\"code\":0,\"data\":{\"id\":1}".into())),
            ("oversized", Self::json(&large)),
            ("oversized with no length", Self::Closing(format!("HTTP/1.1 200 OK\r\n\r\n{large}").into())),
            ("html", Self::new(200, &["Content-Type: text/html"], "<html>Sign in</html>")),
            ("error code", Self::json(r#"{"code":50001,"msg":"busy","data":{"id":1}}"#)),
        ]
    }
}

type Handler = Arc<dyn Fn(&ApiRequest) -> Answer + Send + Sync>;

struct Shared {
    handler: RwLock<Handler>,
    requests: Mutex<Vec<ApiRequest>>,
    stopped: AtomicBool,
}

pub struct Api {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Api {
    pub fn start(handler: impl Fn(&ApiRequest) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let handler = RwLock::new(Arc::new(handler) as Handler);
        let shared = Arc::new(Shared { handler, requests: Mutex::default(), stopped: AtomicBool::new(false) });
        let api = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.stopped.load(Ordering::Relaxed)) {
                let shared = shared.clone();
                std::thread::spawn(move || serve(&stream, &shared));
            }
        });
        api
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn answer_with(&self, handler: impl Fn(&ApiRequest) -> Answer + Send + Sync + 'static) {
        *self.shared.handler.write().unwrap() = Arc::new(handler);
    }

    pub fn always(&self, answer: Answer) {
        self.answer_with(move |_| answer.clone());
    }

    pub fn requests(&self) -> Vec<ApiRequest> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.requests.lock().unwrap().len()
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Answers requests until either side closes the connection.
fn serve(mut stream: &TcpStream, shared: &Shared) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream);
    loop {
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let target = lines.next()?.split(' ').nth(1)?.to_owned();
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.into()));
        let request = ApiRequest { target, headers: lines.filter_map(header).collect() };
        shared.requests.lock().unwrap().push(request.clone());
        let handler = shared.handler.read().unwrap().clone();
        match handler(&request) {
            Answer::Whole(bytes) => stream.write_all(&bytes).ok()?,
            Answer::Closing(bytes) => return stream.write_all(&bytes).ok(),
            Answer::Hanging(bytes) => {
                stream.write_all(&bytes).ok()?;
                return reader.read_to_end(&mut Vec::new()).ok().map(drop);
            }
        }
    }
}
