//! Values that the app builds: a request to one of its pages, whose body is not used.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use reqwest::{Method, Response, StatusCode, header::LOCATION};

use super::{
    api::{Api, refusal},
    target::Target,
};
use crate::{
    daemon::{
        capture::{CaptureError, Port, Written},
        config::{AppRequest, LoadConfig},
        origin::{Fault, OriginError, client},
    },
    model::{Loaded, RedisType, Timing},
};

/// How long after its reply the app may begin to write.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same after a 404, which most apps do not cache.
const PATIENCE_IF_NOT_FOUND: Duration = Duration::from_millis(100);
/// Redis clients try to connect again about this often, at most.
const RECONNECT: Duration = Duration::from_secs(3);

pub struct AppFetcher {
    api: Api,
    target: Target,
    request: AppRequest,
    timing: Timing,
    batch_size: usize,
    timeout: Duration,
    /// Without one, the endpoint rewrites the real key by itself.
    port: Option<Arc<Port>>,
    /// The app has given a collection a TTL, so one without any is unfinished.
    collections_expire: AtomicBool,
}

impl AppFetcher {
    pub fn new(
        source: &LoadConfig,
        request: &AppRequest,
        timing: Timing,
        port: Option<Arc<Port>>,
    ) -> Result<Self, String> {
        let api = Api::for_pages(&source.origin)?;
        Ok(Self {
            target: Target::new(&api.base, &request.path, &source.parts)?,
            api,
            timing,
            request: request.clone(),
            batch_size: source.batch_size,
            timeout: source.origin.timeout,
            port,
            collections_expire: AtomicBool::new(false),
        })
    }

    pub fn max_ids(&self) -> usize {
        self.target.max_ids().min(self.batch_size)
    }

    pub fn fitting(&self, ids: &[&str]) -> usize {
        self.target.fitting(ids).min(self.batch_size)
    }

    pub async fn fetch(&self, ids: &[&str]) -> Result<Vec<Loaded>, OriginError> {
        if let Some(why) = ids.iter().find_map(|id| self.target.refusal(id)) {
            return Err(OriginError::new(Fault::Data, why));
        }
        let (Some(port), [id]) = (&self.port, ids) else {
            let reply = self.api.send(Method::GET, self.target.url(ids)?).await?;
            check(&reply)?;
            return drain(reply).await.map(|()| vec![Loaded::Rewritten; ids.len()]);
        };
        let loaded = match self.capture(port, id).await {
            Err(error) if error.fault != Fault::Unreachable && port.app_connects_late(RECONNECT).await => {
                self.capture(port, id).await
            }
            loaded => loaded,
        };
        Ok(vec![loaded?])
    }

    async fn capture(&self, port: &Port, id: &str) -> Result<Loaded, OriginError> {
        let (store, url) = (port.store(), self.target.url(&[id])?);
        store.connect().await.map_err(rejected)?;
        let health = store.health();
        let capture = port.begin(&self.request.key.key(id), self.timeout + 2 * PATIENCE).await.map_err(failure)?;
        let scratch = capture.scratch.clone();
        let build = async {
            let reply = self.api.send(Method::GET, url).await?;
            let (status, checked) = (reply.status(), check(&reply));
            drain(reply).await?;
            if let Err(error) = checked {
                // A gateway says these while the app behind it may still be at work.
                if !matches!(status.as_u16(), 502..=504) {
                    capture.cancel().await;
                }
                return Err(error);
            }
            let is_missing = is_missing(status);
            match capture.settle(id, if is_missing { PATIENCE_IF_NOT_FOUND } else { PATIENCE }).await {
                Ok(written) => self.read(port, &scratch, written).await,
                // It looked in the cache first, so the 404 is the app's own word on this id.
                Err(CaptureError::WroteNothing | CaptureError::Deleted) if is_missing => Ok(Loaded::NotFound),
                Err(CaptureError::NeverRead { .. } | CaptureError::PortUnused(_)) if is_missing => {
                    Err(rejected(format!("HTTP {status}, and the app never read the key; check path")))
                }
                Err(error) => Err(failure(error)),
            }
        };
        let loaded = build.await;
        // It would soon expire anyway.
        let _ = store.query::<()>(redis::cmd("DEL").arg(&scratch)).await;
        if store.health() != health {
            return Err(rejected("Redis changed during the load, so the value may be incomplete"));
        }
        loaded
    }

    async fn read(&self, port: &Port, scratch: &str, Written { ttl }: Written) -> Result<Loaded, OriginError> {
        let read =
            port.store().read_value(scratch).await.map_err(|error| OriginError::new(Fault::Data, error.to_string()));
        let (value, _) = read?.ok_or_else(|| failure(CaptureError::HalfBuilt))?;
        let is_unfinished =
            value.kind() != RedisType::String && self.collections_expire.fetch_or(ttl.is_some(), Relaxed);
        match (ttl, self.timing.refusal(ttl)) {
            (Some(..=0), _) => Err(OriginError::new(Fault::Data, "the app's TTL ran out before the load ended")),
            (None, _) if is_unfinished => Err(failure(CaptureError::HalfBuilt)),
            (_, Some(why)) => Err(OriginError::new(Fault::Data, why)),
            _ => Ok(Loaded::Built { value, ttl }),
        }
    }
}

fn is_missing(status: StatusCode) -> bool {
    matches!(status, StatusCode::NOT_FOUND | StatusCode::GONE)
}

/// Whether the page was served, or says that there is no such id.
fn check(reply: &Response) -> Result<(), OriginError> {
    let status = reply.status();
    if status.is_redirection() {
        // Its parameters may hold a token.
        let location =
            reply.headers().get(LOCATION).and_then(|location| reply.url().join(location.to_str().ok()?).ok());
        let to = location.map(|url| format!(" to {}", url.path().split(';').next().unwrap_or_default()));
        return Err(rejected(format!(
            "HTTP {status}{}: a redirect is not followed; give the final path, or a login in the origin's headers",
            to.unwrap_or_default()
        )));
    }
    refusal(reply)?;
    match status {
        _ if status.is_success() || is_missing(status) => Ok(()),
        StatusCode::BAD_REQUEST => {
            Err(rejected(format!("HTTP {status}; if the app checks its host name, set Host in the origin's headers")))
        }
        _ => Err(rejected(format!("HTTP {status}"))),
    }
}

/// A page that is streamed is finished only at its end.
async fn drain(mut reply: Response) -> Result<(), OriginError> {
    while reply.chunk().await.map_err(client::failure)?.is_some() {}
    Ok(())
}

fn rejected(cause: impl ToString) -> OriginError {
    OriginError::rejected(cause.to_string())
}

/// What can be true of one id alone does not hold up the group.
fn failure(error: CaptureError) -> OriginError {
    use CaptureError::*;
    let is_of_one_id = matches!(error, WroteNothing | Deleted | Counter | HalfBuilt | LateWrite | Busy);
    OriginError::new(if is_of_one_id { Fault::Data } else { Fault::Rejected }, error.to_string())
}
