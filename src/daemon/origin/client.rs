//! The one way to make an HTTP client, and to read a reply within a limit.

use std::{error::Error as _, time::Duration};

use reqwest::{Certificate, Client, ClientBuilder, Response, redirect};

use super::{Fault, OriginError};

const MAX_REDIRECTS: usize = 5;

/// A client whose requests end within `timeout`, body included, and that also trusts the PEM certificates in `ca`.
pub fn client(timeout: Duration, ca: Option<&[u8]>) -> Result<Client, String> {
    build(builder(timeout, ca)?)
}

/// The settings of [`client`], to add to. Redirects are followed only on the same scheme, host and port,
/// since a header may be a credential; any other is returned as the 3xx reply that it is.
pub fn builder(timeout: Duration, ca: Option<&[u8]>) -> Result<ClientBuilder, String> {
    crate::store::choose_tls_provider();
    let same_origin = redirect::Policy::custom(|attempt| {
        let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if stays && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    });
    let builder = Client::builder()
        .user_agent(concat!("keepwarm/", env!("CARGO_PKG_VERSION")))
        .timeout(timeout)
        .redirect(same_origin)
        .referer(false)
        // HTTP/2 shares one connection, which a timeout does not close: pings find it once it is silent.
        .http2_keep_alive_interval(timeout)
        .http2_keep_alive_timeout(timeout);
    match ca.map(Certificate::from_pem_bundle) {
        None => Ok(builder),
        Some(Ok(certificates)) if !certificates.is_empty() => Ok(builder.tls_certs_merge(certificates)),
        Some(_) => Err("ca must be a PEM file with at least one certificate".into()),
    }
}

pub fn build(builder: ClientBuilder) -> Result<Client, String> {
    builder.build().map_err(|error| failure(error).message)
}

/// The whole body, unless it is cut off or, once decompressed, longer than `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, OriginError> {
    let too_large = || OriginError::new(Fault::TooLarge, format!("the reply is larger than {limit} bytes"));
    let declared = usize::try_from(response.content_length().unwrap_or(0)).ok().filter(|&length| length <= limit);
    let mut body = Vec::with_capacity(declared.ok_or_else(too_large)?);
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        if chunk.len() > limit - body.len() {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Says what went wrong, without the path of the URL, which may hold a secret.
pub fn failure(error: reqwest::Error) -> OriginError {
    let address = error.url().and_then(|url| Some(format!(" to {}:{}", url.host()?, url.port_or_known_default()?)));
    let error = error.without_url();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let cause = cause.map_or_else(|| error.to_string(), ToString::to_string);
    if error.is_timeout() {
        OriginError::new(Fault::Timeout, "no complete reply within the timeout")
    } else if error.is_connect() {
        OriginError::new(Fault::Unreachable, format!("cannot connect{}: {cause}", address.unwrap_or_default()))
    } else if error.is_body() || error.is_decode() {
        OriginError::rejected(format!("the reply is cut off or damaged: {cause}"))
    } else {
        OriginError::rejected(format!("the request failed: {cause}"))
    }
}
