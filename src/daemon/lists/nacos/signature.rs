//! Requests signed with an AccessKey, as Alibaba Cloud's MSE wants them.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use reqwest::RequestBuilder;
use ring::hmac;

use crate::daemon::config::NacosSource;

/// Leaves the request as it is if `config` has no AccessKey.
pub fn signed(request: RequestBuilder, config: &NacosSource) -> RequestBuilder {
    let Some((access_key, secret_key)) = &config.access_key else { return request };
    let time = chrono::Utc::now().timestamp_millis().to_string();
    let parts: Vec<&str> = config.namespace.iter().chain([&config.group, &time]).map(String::as_str).collect();
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret_key.expose().trim().as_bytes());
    let signature = STANDARD.encode(hmac::sign(&key, parts.join("+").as_bytes()));
    request
        .header("Spas-AccessKey", access_key.expose().trim())
        .header("Timestamp", time)
        .header("Spas-Signature", signature)
}
