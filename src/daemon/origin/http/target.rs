//! The URL for some ids. An id is only ever data in it.

use std::sync::atomic::{AtomicUsize, Ordering};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Position, Url};

use crate::{
    daemon::origin::{Fault, OriginError},
    model::{KeyTemplate, Part, Parts},
};

/// Tomcat and nginx take 8 KiB by default, and Tomcat counts the headers too.
const MAX_URL: usize = 7000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Target {
    /// In a batch's URL, the one placeholder takes all the ids.
    url: KeyTemplate,
    batched: bool,
    /// What stands before the `?`.
    route: KeyTemplate,
    /// What an id took of the last URL, with its comma.
    usual_size: AtomicUsize,
}

impl Target {
    /// `path` follows the path of `base`, and the parameters of both are kept.
    pub fn new(base: &Url, path: &str, parts: &Parts) -> Result<Self, String> {
        let batched = path.contains("{ids}");
        if path.contains('#') {
            return Err("path has a #, and nothing after one is sent; write it as %23".into());
        }
        let (route, parameters) = path.split_once('?').unwrap_or((path, ""));
        if route.contains("://") {
            return Err("path is a whole URL; give only what follows the origin's url".into());
        }
        let mut template = base[..Position::AfterPath].to_owned();
        if !route.is_empty() {
            template = format!("{}/{}", template.trim_end_matches('/'), route.trim_start_matches('/'));
        }
        for part in [base.query().unwrap_or_default(), parameters].into_iter().filter(|part| !part.is_empty()) {
            template.push(if template.contains('?') { '&' } else { '?' });
            template.push_str(part);
        }
        let parts = if batched { Parts::new(vec![Part { name: "ids".into(), fixed: None }]) } else { parts.clone() };
        let [url, route] = [&*template, route].map(|text| KeyTemplate::with_parts(text, parts.clone()));
        Ok(Self { url, batched, route, usual_size: AtomicUsize::new(1) })
    }

    pub fn takes_ids(&self) -> bool {
        !self.url.is_single()
    }

    pub fn is_batched(&self) -> bool {
        self.batched
    }

    /// How many bytes the ids at one placeholder may take.
    fn room(&self) -> usize {
        MAX_URL.saturating_sub(self.url.as_str().len()) / self.url.placeholders().count().max(1)
    }

    pub fn max_ids(&self) -> usize {
        if self.batched { (self.room() / self.usual_size.load(Ordering::Relaxed)).max(1) } else { 1 }
    }

    /// Why `id` cannot be sent, if so.
    pub fn refusal(&self, id: &str) -> Option<&'static str> {
        // Escaping does not help: URL parsers resolve %2e%2e, and proxies decode %2F before they resolve.
        let climbs = |value: &str| value.split(['/', '\\', ';']).any(|segment| matches!(segment, "" | "." | ".."));
        if !self.takes_ids() {
            None
        } else if self.route.placeholders().any(|placeholder| climbs(&self.route.parts().value(placeholder, id))) {
            Some("this id would change the path of the URL")
        } else if self.batched && id.contains(',') {
            Some("an id with a comma cannot be part of {ids}")
        } else if id.len() * 3 > self.room() {
            Some("this id is too long for a URL")
        } else {
            None
        }
    }

    /// How many ids from the start of `ids` fit in one URL.
    pub fn fitting(&self, ids: &[&str]) -> usize {
        if !self.batched {
            return 1;
        }
        let (room, mut used, mut count) = (self.room(), 0, 0_usize);
        for id in ids {
            let size = utf8_percent_encode(id, ESCAPED).map(str::len).sum::<usize>() + 1;
            if count > 0 && used + size > room {
                break;
            }
            (used, count) = (used + size, count + 1);
        }
        self.usual_size.store(used.div_ceil(count.max(1)).max(1), Ordering::Relaxed);
        count
    }

    pub fn url(&self, ids: &[&str]) -> Result<Url, OriginError> {
        if self.fitting(ids) < ids.len() {
            return Err(OriginError::new(Fault::Data, "too many ids for one URL"));
        }
        let escaped = |value: &str| utf8_percent_encode(value, ESCAPED).to_string();
        let url = match ids {
            [id] => self.url.fill(id, |url, value| url.push_str(&escaped(value))),
            _ => self.url.key(&ids.iter().map(|id| escaped(id)).collect::<Vec<_>>().join(",")),
        };
        Url::parse(&url).map_err(|error| OriginError::rejected(format!("path is not valid: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_id_is_refused_or_arrives_as_one_segment_and_one_parameter(id in r"([./\\%2eE?#&=+ @:é\t]|\{id\}){0,6}") {
            let target = Target::new(&"http://shop.test/v1/?key=k".parse().unwrap(), "/items/{id}/all?id={id}", &Parts::default()).unwrap();
            if target.refusal(&id).is_none() {
                let url = target.url(&[&id]).unwrap();
                let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8().unwrap();
                prop_assert_eq!(url.path_segments().unwrap().map(decode).collect::<Vec<_>>(), ["v1", "items", &id, "all"]);
                prop_assert_eq!(url.query_pairs().map(|(_, value)| value).collect::<Vec<_>>(), ["k", &id]);
            }
        }
    }
}
