//! Nacos: a real r-nacos, and a mock for the APIs and faults that r-nacos lacks.

use std::{
    collections::{HashMap, VecDeque},
    io::{Read, Write},
    net::TcpStream,
    process::Command,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::{Form, Query, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::prelude::*;
use serde_json::json;
use tempfile::TempDir;

use super::{Process, free_port, wait_until};

/// A real r-nacos. `KEEPWARM_TEST_NACOS` names the program, which `make test-nacos` installs.
pub struct RealNacos {
    pub port: u16,
    process: Option<Process>,
    dir: TempDir,
    /// With a login of admin and admin, whose tokens last this many seconds.
    token_life: Option<u32>,
}

impl RealNacos {
    pub fn start(token_life: Option<u32>) -> Self {
        let mut nacos = Self { port: free_port(), process: None, dir: TempDir::new().unwrap(), token_life };
        nacos.restart();
        nacos
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let mut command = Command::new(std::env::var("KEEPWARM_TEST_NACOS").unwrap_or_else(|_| "rnacos".into()));
        command.current_dir(&self.dir).env("RNACOS_DATA_DIR", self.dir.path()).env("RNACOS_SDK_HOST", "127.0.0.1");
        command.env("RNACOS_HTTP_PORT", self.port.to_string()).env("RNACOS_GRPC_PORT", free_port().to_string());
        command.env("RNACOS_HTTP_CONSOLE_PORT", "0");
        if let Some(seconds) = self.token_life {
            command.env("RNACOS_ENABLE_OPEN_API_AUTH", "true").env("RNACOS_API_LOGIN_TIMEOUT", seconds.to_string());
        }
        self.process = Some(Process::spawn(&mut command, &self.dir.path().join("nacos.log")));
        self.publish("", "ready", "yes");
    }

    /// Publishes in DEFAULT_GROUP, trying until the server is ready.
    pub fn publish(&self, namespace: &str, data_id: &str, content: &str) {
        let form = [("tenant", namespace), ("dataId", data_id), ("group", "DEFAULT_GROUP"), ("content", content)];
        wait_until("Nacos to take a config", || {
            let token = self.token_life.and_then(|_| {
                let reply = self.post("auth/users/login", "", &[("username", "admin"), ("password", "admin")])?;
                Some(serde_json::from_str::<serde_json::Value>(&reply).ok()?["accessToken"].as_str()?.to_owned())
            });
            let published = self.post("cs/configs", &token.unwrap_or_default(), &form).as_deref() == Some("true");
            // It limits the rate of logins.
            std::thread::sleep(Duration::from_millis(if published { 0 } else { 500 }));
            published
        });
    }

    fn post(&self, path: &str, token: &str, form: &[(&str, &str)]) -> Option<String> {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = format!(
            "POST /nacos/v1/{path} HTTP/1.0\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut stream, mut reply) = (TcpStream::connect(("127.0.0.1", self.port)).ok()?, String::new());
        stream.write_all(request.as_bytes()).ok()?;
        stream.read_to_string(&mut reply).ok()?;
        Some(reply.split_once("\r\n\r\n")?.1.to_owned())
    }
}

/// A stand-in for Nacos with one config, `hot` in DEFAULT_GROUP. It also serves that at `/list`, with an ETag.
pub struct MockNacos {
    pub port: u16,
    state: Shared,
    runtime: Option<tokio::runtime::Runtime>,
}

type Shared = Arc<Mutex<NacosState>>;
type Fields = HashMap<String, String>;

#[derive(Default)]
pub struct NacosState {
    pub content: Option<String>,
    /// The id of the config's namespace. The default one has none.
    pub namespace: Option<String>,
    /// Only the v3 API, as from 3.2. Otherwise only v1.
    pub v3: bool,
    /// The password of any user. With none there is no login.
    pub password: Option<String>,
    /// The user may read only the config's namespace, which the server takes from the request's parameters.
    pub limited: bool,
    pub refuses_long_poll: bool,
    /// The secret of the AccessKey `id`, with which each request must be signed.
    pub secret_key: Option<String>,
    /// The one token that is accepted.
    pub token: Option<String>,
    /// What the next reads get instead of the config. The last stays if `stuck`.
    pub faults: VecDeque<NacosFault>,
    pub stuck: bool,
    /// The long poll announces a change at once, whether or not there is one.
    pub cries_wolf: bool,
    /// The path and query of every request.
    pub requests: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum NacosFault {
    Status(u16),
    /// 409 over v1, and code 20004 over v3.
    Editing,
    HtmlPage,
    /// The connection breaks after the first id.
    CutOff,
}

impl MockNacos {
    pub fn start(content: &str) -> Self {
        let state = Arc::new(Mutex::new(NacosState { content: Some(content.into()), ..NacosState::default() }));
        let mut nacos = Self { port: free_port(), state, runtime: None };
        nacos.restart();
        nacos
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn state(&self) -> MutexGuard<'_, NacosState> {
        self.state.lock().unwrap()
    }

    pub fn publish(&self, content: &str) {
        self.state().content = Some(content.into());
    }

    /// Answers every read with `fault`, or with the config again.
    pub fn fail(&self, fault: Option<NacosFault>) {
        let mut state = self.state();
        (state.faults, state.stuck) = (fault.into_iter().collect(), true);
    }

    /// How many requests had `part` in their path or query.
    pub fn requests(&self, part: &str) -> usize {
        self.state().requests.iter().filter(|request| request.contains(part)).count()
    }

    pub fn stop(&mut self) {
        self.runtime = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let router = Router::new()
            .route("/list", get(plain))
            .route("/nacos/v1/cs/configs", get(read))
            .route("/nacos/v3/client/cs/config", get(read))
            .route("/nacos/v1/cs/configs/listener", post(listen))
            .route("/nacos/v1/auth/users/login", post(log_in))
            .with_state(self.state.clone());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", self.port))).unwrap();
        runtime.spawn(async { axum::serve(listener, router).await });
        self.runtime = Some(runtime);
    }
}

impl NacosState {
    /// Stands in for the MD5, which a client only hands back.
    fn digest(&self) -> String {
        format!("{:x}", xxhash_rust::xxh3::xxh3_64(self.content.as_deref().unwrap_or_default().as_bytes()))
    }

    fn turn_away(&mut self, uri: &Uri, headers: &HeaderMap) -> Option<StatusCode> {
        self.requests.push(uri.to_string());
        let token = headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        if uri.path().contains("/v3/") != self.v3 {
            return Some(StatusCode::NOT_FOUND);
        }
        let query: Fields =
            url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let (namespace, group) =
            (query.get("tenant").or(query.get("namespaceId")), query.get("group").or(query.get("groupName")));
        let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
        let is_signed = |secret: &String| {
            let resource: String = namespace.into_iter().chain(group).map(|part| format!("{part}+")).collect();
            let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
            let signature = ring::hmac::sign(&key, (resource + header("timestamp")).as_bytes());
            header("spas-accesskey") == "id" && header("spas-signature") == BASE64_STANDARD.encode(signature)
        };
        if (self.limited && namespace != self.namespace.as_ref())
            || (self.refuses_long_poll && uri.path().ends_with("listener"))
            || !self.secret_key.as_ref().is_none_or(is_signed)
        {
            return Some(StatusCode::FORBIDDEN);
        }
        (self.password.is_some() && (token.is_none() || token != self.token.as_deref()))
            .then_some(StatusCode::FORBIDDEN)
    }

    fn fault(&mut self) -> Option<Response> {
        let fault = if self.stuck && self.faults.len() == 1 { self.faults[0] } else { self.faults.pop_front()? };
        Some(match fault {
            NacosFault::Status(status) => StatusCode::from_u16(status).unwrap().into_response(),
            NacosFault::Editing if self.v3 => v3_not_found(),
            NacosFault::Editing => (StatusCode::CONFLICT, "requested file is being modified").into_response(),
            NacosFault::HtmlPage => "<html>\n<body>\nMaintenance\n</body>\n</html>".into_response(),
            NacosFault::CutOff => Body::from_stream(futures_util::stream::unfold(false, async |sent| {
                // The pause lets the first part leave before the connection breaks.
                tokio::time::sleep(Duration::from_millis(20)).await;
                Some((if sent { Err(std::io::Error::other("cut")) } else { Ok("1\n") }, true))
            }))
            .into_response(),
        })
    }
}

fn v3_not_found() -> Response {
    Json(json!({"code": 20004, "message": "resource not found", "data": null})).into_response()
}

async fn plain(State(state): State<Shared>, uri: Uri, headers: HeaderMap) -> Response {
    let mut state = state.lock().unwrap();
    let etag = format!("\"{}\"", state.digest());
    let is_known = headers.get("if-none-match").is_some_and(|known| *known == etag);
    state.requests.push(format!("{uri}{}", if is_known { " (not modified)" } else { "" }));
    state.fault().unwrap_or_else(|| match state.content.clone() {
        Some(_) if is_known => StatusCode::NOT_MODIFIED.into_response(),
        Some(content) => ([("etag", etag)], content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    })
}

async fn read(State(state): State<Shared>, uri: Uri, headers: HeaderMap, Query(query): Query<Fields>) -> Response {
    let mut state = state.lock().unwrap();
    if let Some(status) = state.turn_away(&uri, &headers) {
        return status.into_response();
    }
    let (group, namespace) = if state.v3 { ("groupName", "namespaceId") } else { ("group", "tenant") };
    let is_ours =
        query["dataId"] == "hot" && query[group] == "DEFAULT_GROUP" && query.get(namespace) == state.namespace.as_ref();
    state.fault().unwrap_or_else(|| match (state.content.clone().filter(|_| is_ours), state.v3) {
        (Some(content), true) => {
            Json(json!({"code": 0, "data": {"content": content, "md5": state.digest()}})).into_response()
        }
        (Some(content), false) => ([("content-md5", state.digest())], content).into_response(),
        (None, true) => v3_not_found(),
        (None, false) => (StatusCode::NOT_FOUND, "config data not exist").into_response(),
    })
}

async fn listen(State(state): State<Shared>, uri: Uri, headers: HeaderMap, Form(form): Form<Fields>) -> Response {
    if let Some(status) = state.lock().unwrap().turn_away(&uri, &headers) {
        return status.into_response();
    }
    let hold = Duration::from_millis(headers["long-pulling-timeout"].to_str().unwrap().parse().unwrap());
    let is_current = || {
        let state = state.lock().unwrap();
        let tenant = state.namespace.as_ref().map_or(String::new(), |namespace| format!("\x02{namespace}"));
        let current = format!("hot\x02DEFAULT_GROUP\x02{}{tenant}\x01", state.digest());
        form["Listening-Configs"] == current && !state.cries_wolf && state.faults.is_empty() && !state.v3
    };
    let changed = tokio::time::timeout(hold, async {
        while is_current() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
    changed.await.map_or("", |()| "hot%02DEFAULT_GROUP%01\n").into_response()
}

async fn log_in(State(state): State<Shared>, uri: Uri, Form(form): Form<Fields>) -> Response {
    let mut state = state.lock().unwrap();
    state.requests.push(uri.to_string());
    if form.get("password") != state.password.as_ref() {
        return StatusCode::FORBIDDEN.into_response();
    }
    state.token = Some(format!("secret-token-{}", state.requests.len()));
    Json(json!({"accessToken": state.token, "tokenTtl": 18_000})).into_response()
}
