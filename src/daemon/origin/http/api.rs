//! One HTTP origin: its address, its login and its client.

use std::time::Duration;

use reqwest::{
    Client, ClientBuilder, Method, Response,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use url::Url;

use crate::daemon::{
    config::OriginConfig,
    origin::{Fault, OriginError, client},
};

pub struct Api {
    client: Client,
    /// Without credentials.
    pub(super) base: Url,
    pub(super) max_body: usize,
}

impl Api {
    pub fn new(config: &OriginConfig) -> Result<Self, String> {
        Self::with(config, "application/json", client::builder(config.timeout, config.ca.as_deref())?)
    }

    /// For requests whose replies are not read. It follows no redirect, which could end at a login page with a 200.
    pub(super) fn for_pages(config: &OriginConfig) -> Result<Self, String> {
        Self::with(config, "*/*", client::builder(config.timeout, config.ca.as_deref())?.redirect(Policy::none()))
    }

    fn with(config: &OriginConfig, accept: &'static str, builder: ClientBuilder) -> Result<Self, String> {
        let mut base = Url::parse(config.url.expose()).map_err(|error| format!("url is not valid: {error}"))?;
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(accept))]);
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
        let client = client::build(builder.default_headers(headers))?;
        Ok(Self { client, base, max_body: config.max_body })
    }

    /// `false` if the reply may be a gateway's, with nothing behind it.
    pub async fn ping(&self) -> Result<bool, OriginError> {
        let status = self.send(Method::HEAD, self.base.clone()).await?.status();
        Ok(!matches!(status.as_u16(), 500 | 502..=504))
    }

    pub(super) async fn send(&self, method: Method, url: Url) -> Result<Response, OriginError> {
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

/// Fails on a status that says to slow down, or that the request was not served.
pub(super) fn refusal(response: &Response) -> Result<(), OriginError> {
    let status = response.status();
    let refused = |fault, hint| Err(OriginError::new(fault, format!("HTTP {status}{hint}")));
    match (status.as_u16(), retry_after(response.headers())) {
        (429, wait) | (503, wait @ Some(_)) => refused(Fault::Throttled(wait), ""),
        (300..=399, _) => refused(Fault::Rejected, ": a redirect to another host, or in a loop, is not followed"),
        (401 | 403 | 407 | 408 | 500.., _) => refused(Fault::Rejected, ""),
        _ => Ok(()),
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
