//! A list at a URL.

use std::{sync::LazyLock, time::Duration};

use parking_lot::Mutex;
use reqwest::{
    Client, RequestBuilder, Response, StatusCode,
    header::{ETAG, HeaderValue, IF_NONE_MATCH},
};

use super::document::LARGEST;
use crate::{daemon::origin::client, model::Secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the server may be silent, which is longer than Nacos holds a long poll.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Http {
    client: Client,
    url: Secret,
    /// Of the last reply, if that was a whole document.
    etag: Mutex<Option<HeaderValue>>,
}

impl Http {
    pub fn new(url: &Secret, ca: Option<&[u8]>) -> Result<Self, String> {
        Ok(Self { client: client(ca)?, url: url.clone(), etag: Mutex::new(None) })
    }

    /// `None` if the server says that the document has not changed.
    pub async fn fetch(&self, afresh: bool) -> Result<Option<Vec<u8>>, String> {
        let known = self.etag.lock().take().filter(|_| !afresh);
        let mut request = self.client.get(self.url.expose());
        if let Some(etag) = &known {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = send(request).await?;
        let (etag, bytes) = match response.status() {
            StatusCode::OK => (response.headers().get(ETAG).cloned(), Some(body(response).await?)),
            StatusCode::NOT_MODIFIED if known.is_some() => (known, None),
            status if status.is_redirection() => {
                return Err(format!("the server answered {status}; give the URL that it redirects to"));
            }
            status => return Err(format!("the server answered {status}")),
        };
        *self.etag.lock() = etag;
        Ok(bytes)
    }
}

/// Lists with no `ca` share one, since making a client reads every certificate that the system trusts.
pub fn client(ca: Option<&[u8]>) -> Result<Client, String> {
    fn make(ca: Option<&[u8]>) -> Result<Client, String> {
        client::build(
            client::builder(DOWNLOAD_TIMEOUT, ca)?.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT),
        )
    }
    static SHARED: LazyLock<Result<Client, String>> = LazyLock::new(|| make(None));
    if ca.is_some() { make(ca) } else { SHARED.clone() }
}

pub async fn send(request: RequestBuilder) -> Result<Response, String> {
    request.send().await.map_err(|error| client::failure(error).message)
}

pub async fn body(response: Response) -> Result<Vec<u8>, String> {
    client::read_body(response, LARGEST).await.map_err(|error| error.message)
}
