//! A list in a Nacos config, over the HTTP APIs of 1.x to 3.x.

mod signature;

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use serde::Deserialize;

use self::signature::signed;
use super::http::{self, body, send};
use crate::{daemon::config::NacosSource, model::Secret};

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long the server holds a long poll. It holds none for less.
const HOLD: Duration = Duration::from_secs(10);
/// A config that is being rewritten is asked for this many times, this far apart.
const EDIT_TRIES: u32 = 3;
const EDIT_PAUSE: Duration = Duration::from_millis(100);
/// Checking a password is costly for the server, so a refused one is not sent again for this long.
const LOGIN_PAUSE: Duration = Duration::from_secs(5);
/// The v3 code for a config that does not exist, or is being rewritten.
const V3_NOT_FOUND: i64 = 20004;

const V1_NAMES: [&str; 3] = ["dataId", "group", "tenant"];

pub struct Nacos {
    config: NacosSource,
    /// Base URLs, with the context path.
    servers: Vec<String>,
    client: Client,
    state: Mutex<NacosState>,
}

#[derive(Default)]
struct NacosState {
    /// The server to ask first.
    server: usize,
    /// Set by a fetch that worked over v1. A failure clears it, since servers get upgraded.
    v1: Option<V1>,
    /// The digest that the server last called out of date.
    outdated: Option<String>,
    login: Option<Login>,
}

#[derive(Clone)]
struct V1 {
    /// The server's digest of the config, even of one that did not parse.
    md5: Option<String>,
}

#[derive(Clone)]
struct Login {
    token: Result<Secret, String>,
    good_until: Instant,
}

enum Failure {
    /// Another server may do better.
    Server(String),
    /// The config may be in the middle of an edit.
    Editing(String),
    Final(String),
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Server(message)
    }
}

impl Nacos {
    pub fn new(config: &NacosSource, ca: Option<&[u8]>) -> Result<Self, String> {
        let servers = config.urls.iter().map(|url| {
            let url = url::Url::parse(url).map_err(|error| format!("the Nacos url is not valid: {error}"))?;
            let context = if url.path() == "/" { "/nacos" } else { "" };
            Ok(format!("{}{context}", url.as_str().trim_end_matches('/')))
        });
        let mut config = config.clone();
        // The default namespace has the empty id. Asked for as `public`, 2.x does not find it.
        config.namespace.take_if(|namespace| namespace.is_empty() || namespace == "public");
        let client = http::client(ca)?;
        Ok(Self { config, servers: servers.collect::<Result<_, String>>()?, client, state: Mutex::default() })
    }

    pub async fn fetch(&self) -> Result<Vec<u8>, String> {
        let (first, mut speaks_v1) = {
            let mut state = self.state.lock();
            (state.server, state.v1.take().is_some())
        };
        let mut first_error = None;
        for server in (0..self.servers.len()).map(|step| (first + step) % self.servers.len()) {
            for tries in 1.. {
                let result = self.fetch_from(&self.servers[server], std::mem::take(&mut speaks_v1)).await;
                if !matches!(result, Err(Failure::Server(_))) {
                    self.state.lock().server = server;
                }
                match result {
                    Ok(content) => return Ok(content),
                    Err(Failure::Editing(_)) if tries < EDIT_TRIES => tokio::time::sleep(EDIT_PAUSE).await,
                    Err(Failure::Editing(error) | Failure::Final(error)) => return Err(error),
                    Err(Failure::Server(error)) => {
                        first_error.get_or_insert(error);
                        break;
                    }
                }
            }
        }
        Err(first_error.unwrap_or_else(|| "has no server; set url".into()))
    }

    async fn fetch_from(&self, server: &str, speaks_v1: bool) -> Result<Vec<u8>, Failure> {
        if !speaks_v1 {
            let response = self.get(server, "v3/client/cs/config", ["dataId", "groupName", "namespaceId"]).await?;
            if !matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE) {
                return self.v3_content(response).await;
            }
        }
        let response = self.get(server, "v1/cs/configs", V1_NAMES).await?;
        match response.status() {
            // After an upgrade, it is the API that is missing.
            StatusCode::NOT_FOUND | StatusCode::GONE if speaks_v1 => {
                return Err(Failure::Editing(self.missing()));
            }
            StatusCode::NOT_FOUND => return Err(Failure::Final(self.missing())),
            StatusCode::OK => {}
            status => return Err(self.refusal(status)),
        }
        let md5 = response.headers().get("content-md5").and_then(|md5| md5.to_str().ok()).map(str::to_owned);
        let content = body(response).await?;
        self.state.lock().v1 = Some(V1 { md5 });
        Ok(content)
    }

    async fn v3_content(&self, response: Response) -> Result<Vec<u8>, Failure> {
        #[derive(Deserialize)]
        struct Reply {
            code: i64,
            data: Option<serde_json::Value>,
        }
        if response.status() != StatusCode::OK {
            return Err(self.refusal(response.status()));
        }
        let not_nacos = || Failure::Server("the reply is not from Nacos; check url".into());
        let reply: Reply = serde_json::from_slice(&body(response).await?).map_err(|_| not_nacos())?;
        match reply.code {
            0 => reply.data.and_then(|data| Some(data.get("content")?.as_str()?.into())).ok_or_else(not_nacos),
            V3_NOT_FOUND => Err(Failure::Editing(self.missing())),
            code => Err(Failure::Server(format!("Nacos answered with code {code}"))),
        }
    }

    fn missing(&self) -> String {
        let NacosSource { data_id, group, namespace, .. } = &self.config;
        let namespace = namespace.as_deref().unwrap_or("public");
        format!(
            "Nacos has no config {data_id:?} in group {group:?} of namespace {namespace:?}; \
             publish it, and check that namespace is the id and not the name"
        )
    }

    async fn get(&self, server: &str, path: &str, names: [&str; 3]) -> Result<Response, Failure> {
        self.send(server, || self.naming(self.client.get(format!("{server}/{path}")), names).timeout(TIMEOUT)).await
    }

    /// Names the config in the request's parameters, by which the server decides who may ask. Each API has its own
    /// `names` for the data id, the group and the namespace.
    fn naming(&self, request: RequestBuilder, names: [&str; 3]) -> RequestBuilder {
        let values = [Some(&self.config.data_id), Some(&self.config.group), self.config.namespace.as_ref()];
        let query: Vec<_> = names.into_iter().zip(values).filter_map(|(name, value)| Some((name, value?))).collect();
        signed(request.query(&query), &self.config)
    }

    fn refusal(&self, status: StatusCode) -> Failure {
        match status {
            StatusCode::CONFLICT => Failure::Editing("Nacos says that the config is being rewritten".into()),
            status if is_denied(status) => Failure::Final(String::from(match self.config.access_key {
                Some(_) => {
                    "Nacos refused the AccessKey; check access_key, secret_key, their rights and this machine's clock"
                }
                None => "Nacos wants a login; set username and password, or on MSE access_key and secret_key",
            })),
            status => Failure::Server(format!("Nacos answered {status}")),
        }
    }

    /// Sends a request with the token, and once more after a new login if the token is refused.
    async fn send(&self, server: &str, request: impl Fn() -> RequestBuilder) -> Result<Response, Failure> {
        let Some(username) = &self.config.username else { return Ok(send(request()).await?) };
        let login = self.state.lock().login.clone().filter(|login| Instant::now() < login.good_until);
        if let Some(login) = login {
            let response = send(request().bearer_auth(login.token.map_err(Failure::Final)?.expose())).await?;
            if !is_denied(response.status()) {
                return Ok(response);
            }
        }
        let mut login = self.log_in(server, username).await?;
        self.state.lock().login = Some(login.clone());
        let response = send(request().bearer_auth(login.token.clone().map_err(Failure::Final)?.expose())).await?;
        if is_denied(response.status()) {
            login = Login::refused("Nacos does not let this user read the config; grant it read access".into());
            self.state.lock().login = Some(login.clone());
        }
        login.token.map(|_| response).map_err(Failure::Final)
    }

    async fn log_in(&self, server: &str, username: &str) -> Result<Login, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Grant {
            access_token: String,
            token_ttl: u32,
        }
        let form = [("username", username), ("password", self.config.password.as_ref().map_or("", Secret::expose))];
        let request = self.client.post(format!("{server}/v1/auth/users/login")).form(&form);
        let response = send(request.timeout(TIMEOUT)).await?;
        match response.status() {
            StatusCode::OK => {}
            status if is_denied(status) => {
                return Ok(Login::refused("Nacos refused the login; check username and password".into()));
            }
            status => {
                return Err(format!("Nacos answered {status} to the login; check url, username and password").into());
            }
        }
        let grant: Grant = serde_json::from_slice(&body(response).await?)
            .map_err(|_| "the reply to the login has no token; check url".to_owned())?;
        let life = Duration::from_secs(grant.token_ttl.into()).mul_f64(0.8);
        Ok(Login { token: Ok(grant.access_token.into()), good_until: Instant::now() + life })
    }

    /// Waits on the long poll, or for `every` where there is none.
    pub async fn wait(&self, every: Duration) {
        let due = tokio::time::sleep(every);
        let (server, v1) = {
            let state = self.state.lock();
            (state.server, state.v1.clone())
        };
        if let Some(V1 { md5: Some(md5) }) = v1 {
            let start = Instant::now();
            // A server that does not hold the poll, or announces a change that never comes, must not make this spin.
            match self.listen(&self.servers[server], &md5).await {
                Ok(true) if self.state.lock().outdated.replace(md5.clone()) != Some(md5) => return,
                Ok(false) if start.elapsed() > HOLD / 2 => return,
                _ => {}
            }
        }
        due.await;
    }

    /// Whether the server announced a change.
    async fn listen(&self, server: &str, md5: &str) -> Result<bool, Failure> {
        let NacosSource { data_id, group, namespace, .. } = &self.config;
        let tenant = namespace.as_ref().map_or(String::new(), |namespace| format!("\x02{namespace}"));
        let form = [("Listening-Configs", format!("{data_id}\x02{group}\x02{md5}{tenant}\x01"))];
        let mut request =
            self.naming(self.client.post(format!("{server}/v1/cs/configs/listener")), V1_NAMES).form(&form);
        // The read just before has renewed the token. A refusal here says nothing of reads, which then poll.
        if let Some(Login { token: Ok(token), .. }) = &self.state.lock().login {
            request = request.bearer_auth(token.expose());
        }
        let response =
            send(request.header("Long-Pulling-Timeout", HOLD.as_millis().to_string()).timeout(HOLD + TIMEOUT)).await?;
        Ok(response.status() == StatusCode::OK && !body(response).await?.trim_ascii().is_empty())
    }
}

impl Login {
    fn refused(reason: String) -> Self {
        Self { token: Err(reason), good_until: Instant::now() + LOGIN_PAUSE }
    }
}

fn is_denied(status: StatusCode) -> bool {
    matches!(status, StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED)
}
