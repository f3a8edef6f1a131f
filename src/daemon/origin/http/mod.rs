//! HTTP origins: a GET for each id, or for each batch.

mod api;
mod app;
mod error_form;
mod item;
mod reply;
mod target;

use std::sync::Arc;

use reqwest::{Method, StatusCode};

pub use self::{api::Api, app::AppFetcher};
use self::{reply::Reply, target::Target};
use super::{Fault, OriginError, client};
use crate::{
    daemon::config::{HttpRequest, LoadConfig},
    model::Loaded,
};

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
            return self.api.ping().await.map(drop);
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
        api::refusal(&response)?;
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
