//! HTTP origins: a GET for each id, or for each batch.

mod error_form;
mod item;
mod reply;
mod target;

use std::{sync::Arc, time::Duration};

use reqwest::{
    Client, Method, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
};
use url::Url;

use self::{reply::Reply, target::Target};
use super::{Fault, OriginError, client};
use crate::{
    daemon::config::{HttpRequest, LoadConfig, OriginConfig},
    model::Loaded,
};

pub struct Api {
    client: Client,
    /// Without credentials.
    base: Url,
    max_body: usize,
}

impl Api {
    pub fn new(config: &OriginConfig) -> Result<Self, String> {
        let mut base = Url::parse(config.url.expose()).map_err(|error| format!("url is not valid: {error}"))?;
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        let login = basic_login(config, &base).map(|login| (AUTHORIZATION.as_str(), login));
        let given = config.headers.iter().map(|(name, value)| (name.as_str(), value.expose().to_owned()));
        for (name, value) in login.into_iter().chain(given) {
            let header = HeaderName::try_from(name).map_err(|_| format!("headers: {name:?} is not a header's name"))?;
            // A secret that was read from a file often ends in a line break.
            let mut value = HeaderValue::try_from(value.trim())
                .map_err(|_| format!("headers.{name} has a line break or another control character"))?;
            value.set_sensitive(true);
            headers.insert(header, value);
        }
        // These fail only for a URL that cannot have credentials.
        let _ = (base.set_username(""), base.set_password(None));
        let client = client::build(client::builder(config.timeout, config.ca.as_deref())?.default_headers(headers))?;
        Ok(Self { client, base, max_body: config.max_body })
    }

    async fn send(&self, method: Method, url: Url) -> Result<Response, OriginError> {
        self.client.request(method, url).send().await.map_err(client::failure)
    }
}

fn basic_login(config: &OriginConfig, url: &Url) -> Option<String> {
    use base64::Engine as _;
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let username = config.username.clone().unwrap_or_else(|| decode(url.username()));
    let password = config.password.as_ref().map(|password| password.expose().to_owned()).or(url.password().map(decode));
    (!username.is_empty() || password.is_some()).then(|| {
        let pair = format!("{username}:{}", password.unwrap_or_default());
        format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))
    })
}

pub struct Fetcher {
    api: Arc<Api>,
    target: Target,
    source: LoadConfig,
    request: HttpRequest,
}

impl Fetcher {
    pub fn new(api: &Arc<Api>, source: &LoadConfig, request: &HttpRequest) -> Result<Self, String> {
        let target = Target::new(&api.base, &request.path, &source.parts)?;
        Ok(Self { api: api.clone(), target, source: source.clone(), request: request.clone() })
    }

    pub fn max_ids(&self) -> usize {
        self.target.max_ids().min(self.source.batch_size)
    }

    pub fn fitting(&self, ids: &[&str]) -> usize {
        self.target.fitting(ids).min(self.source.batch_size)
    }

    pub async fn fetch(&self, ids: &[&str]) -> Result<Vec<Loaded>, OriginError> {
        let refusals: Vec<_> = ids.iter().map(|id| self.target.refusal(id)).collect();
        let sent: Vec<_> =
            ids.iter().zip(&refusals).filter(|(_, refusal)| refusal.is_none()).map(|(id, _)| *id).collect();
        let mut answers = if sent.is_empty() { Vec::new() } else { self.ask(&sent).await? }.into_iter();
        let answer = |refusal: Option<&str>| refusal.map(|why| Loaded::Failed(why.into())).or_else(|| answers.next());
        Ok(refusals.into_iter().filter_map(answer).collect())
    }

    /// Loads a single key. Otherwise there is no id to ask for, and any reply shows that the server is there.
    pub async fn probe(&self) -> Result<(), OriginError> {
        if self.target.takes_ids() {
            return self.api.send(Method::HEAD, self.api.base.clone()).await.map(drop);
        }
        match self.ask(&[""]).await?.pop() {
            Some(Loaded::Failed(reason)) => Err(OriginError::rejected(reason)),
            _ => Ok(()),
        }
    }

    async fn ask(&self, ids: &[&str]) -> Result<Vec<Loaded>, OriginError> {
        let response = self.api.send(Method::GET, self.target.url(ids)?).await?;
        let status = response.status();
        let refused = |fault, hint| Err(OriginError::new(fault, format!("HTTP {status}{hint}")));
        match (status.as_u16(), retry_after(response.headers())) {
            (429, wait) | (503, wait @ Some(_)) => return refused(Fault::Throttled(wait), ""),
            (300..=399, _) => {
                return refused(Fault::Rejected, ": a redirect to another host, or in a loop, is not followed");
            }
            (401 | 403 | 407 | 408 | 500.., _) => return refused(Fault::Rejected, ""),
            _ => {}
        }
        let body = client::read_body(response, self.api.max_body).await?;
        let reply = Reply::parse(&body, &self.source, &self.request);
        let batched = self.target.is_batched();
        if (status == StatusCode::NOT_FOUND && !batched) || reply.as_ref().is_ok_and(Reply::says_not_found) {
            return match ids {
                [_] => Ok(vec![Loaded::NotFound]),
                _ => Err(OriginError::new(Fault::Data, "the reply matches not_found, but does not say for which id")),
            };
        }
        match status.as_u16() {
            206 => refused(Fault::Rejected, ""),
            200..300 if batched => reply?.many(ids),
            200..300 => reply?.one(ids).map(|answer| vec![answer]),
            // A batch leaves out the ids that it lacks, so this says that the endpoint itself is gone.
            404 => refused(Fault::Rejected, " for a whole batch; check path, or set not_found"),
            400 | 413 | 414 | 422 | 431 if batched => refused(Fault::Data, ""),
            _ => refused(Fault::Rejected, ""),
        }
    }
}

/// `Retry-After`, which is a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let until = chrono::DateTime::parse_from_rfc2822(text).ok()?;
        (until.to_utc() - chrono::Utc::now()).to_std().ok()
    })
}
