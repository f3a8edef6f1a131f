//! Taking a sample of a Redis's keys, and measuring each template.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use redis::cmd;
use serde::Serialize;

use super::{
    purpose::Purpose,
    templates::{Ids, Template, templates},
};
use crate::{
    format,
    model::{Encoding, Millis, Value},
    store::{Access, IsLfu, RedisSettings, Store, StoreError, Topology},
};

const PAGE: usize = 500;
/// How long a sample may take. It rests for half of that time.
const SAMPLING: Duration = Duration::from_millis(2500);
const MOST_NAMES: usize = 5_000_000;
const MOST_TEMPLATES: usize = 200;
/// Of each template: how many keys are measured, how many values are read, and how much of each.
const MEASURED: usize = 40;
const VALUES: usize = 3;
const VALUE_BYTES: usize = 64 << 10;
/// How many of each template's keys compete to be its hottest, and how many are named.
const FINALISTS: usize = 100;
const HOTTEST: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Sample,
    AllKeys,
}

#[derive(Serialize)]
pub struct Survey {
    pub keys: usize,
    /// How many of them were looked at. If that is not all, the templates' counts are estimates.
    pub sampled: usize,
    pub templates: Vec<TemplateReport>,
    /// Of those sampled: keys whose names are not text, and those of the rarest templates.
    pub other_keys: usize,
    /// Why no hottest keys are given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads_unknown: Option<String>,
}

#[derive(Serialize)]
pub struct TemplateReport {
    pub key: String,
    pub keys: usize,
    #[serde(rename = "type")]
    pub kind: String,
    pub encoding: String,
    pub purpose: Purpose,
    /// The longest that any measured key had left, which is about what the app gives. `None` if most have no TTL.
    pub ttl_seconds: Option<i64>,
    /// The median of what a key takes in Redis.
    pub bytes: Option<usize>,
    /// Empty where ids are private.
    pub hottest: Vec<String>,
    pub ids_hidden: bool,
    #[serde(skip)]
    pub(super) parts: Vec<String>,
    #[serde(skip)]
    pub(super) has_numbers_as_ids: bool,
    /// Whether a query can give such values.
    #[serde(skip)]
    pub(super) is_plain_json: bool,
}

/// A store on `settings`, or on the whole Cluster if they name one of its nodes.
pub async fn connect(mut settings: RedisSettings) -> Result<Store, StoreError> {
    let store = Store::new(&settings)?;
    store.connect().await?;
    let is_node = async || store.query::<redis::Value>(cmd("CLUSTER").arg("SLOTS")).await.is_ok();
    // Behind a proxy every slot is at one address, whatever CLUSTER SLOTS says.
    let is_redirected = async || {
        let asks = ["{a}", "{b}", "{c}", "{d}"].map(|tag| cmd("EXISTS").arg(format!("keepwarm:{tag}")).take());
        let replies = join_all(asks.iter().map(|ask| store.query::<()>(ask))).await;
        replies.iter().any(|reply| reply.as_ref().is_err_and(StoreError::is_moved))
    };
    if let Topology::Single(url) = &settings.topology
        && is_redirected().await
        && is_node().await
    {
        settings.topology = Topology::Cluster(vec![url.clone()]);
        return Store::new(&settings);
    }
    Ok(store)
}

/// `progress` is told how far it is, from 0 to 1.
pub async fn survey(store: &Store, extent: Extent, progress: impl Fn(f64)) -> Result<Survey, StoreError> {
    let total: usize = store.query_primaries::<usize>(&cmd("DBSIZE")).await?.into_iter().sum();
    let (is_lfu, began) = (IsLfu::default(), Instant::now());
    let (mut scan, mut accesses, mut reads_unknown) = (store.start_scan().await?, HashMap::new(), None);
    let (mut sampled, mut other_keys, mut rested) = (0, 0, Duration::ZERO);
    while !scan.is_finished() && sampled < MOST_NAMES && (extent == Extent::AllKeys || began.elapsed() < SAMPLING) {
        let page = store.scan(&mut scan, "", PAGE).await?;
        let page: Vec<&[u8]> = page.iter().map(Vec::as_slice).collect();
        let is_text = |name: &&str| !name.contains(char::is_control);
        let mut names: Vec<&str> = page.iter().filter_map(|name| str::from_utf8(name).ok().filter(is_text)).collect();
        (sampled, other_keys) = (sampled + page.len(), other_keys + page.len() - names.len());
        names.retain(|name| !name.starts_with("keepwarm:"));
        let mut answers = if reads_unknown.is_none() { store.accesses(&names, &is_lfu).await } else { Vec::new() };
        if let Some(Err(error)) = answers.iter().find(|answer| answer.as_ref().is_err_and(StoreError::is_refusal)) {
            reads_unknown = Some(error.to_string());
        }
        answers.resize(names.len(), Ok(Access::Absent));
        accesses.extend(names.into_iter().map(str::to_owned).zip(answers.into_iter().map(|it| coldness(it.ok()))));

        let by_time = if extent == Extent::Sample { began.elapsed().div_duration_f64(SAMPLING) } else { 0.0 };
        progress(by_time.max(sampled as f64 / total.max(1) as f64).min(1.0));
        let rest = Instant::now();
        tokio::time::sleep(began.elapsed().saturating_sub(2 * rested)).await;
        rested += rest.elapsed();
    }
    let keys = if scan.is_finished() { sampled } else { total.max(sampled) };
    let (names, cold): (Vec<String>, Vec<u32>) = accesses.into_iter().unzip();
    let mut found = templates(&names);
    other_keys += found.iter().skip(MOST_TEMPLATES).map(|template| template.members.len()).sum::<usize>();
    found.truncate(MOST_TEMPLATES);

    let hottest = hottest(store, &is_lfu, &found, &names, &cold).await;
    // From Redis 7.2 on, reading a value then leaves no trace. Before that, it is the hottest that are read.
    let _ = store.query_primaries::<()>(cmd("CLIENT").arg("NO-TOUCH").arg("ON")).await;
    let mut reports = Vec::new();
    for (template, hottest) in found.iter().zip(hottest) {
        let some: Vec<&str> = template.members.iter().take(MEASURED).map(|&member| &*names[member]).collect();
        let Some(mut report) = measure(store, template, &some, &hottest).await? else { continue };
        report.keys = (template.members.len() as f64 * keys as f64 / sampled as f64).round() as usize;
        if !report.ids_hidden && reads_unknown.is_none() {
            report.hottest = hottest.into_iter().take(HOTTEST).map(str::to_owned).collect();
        }
        reports.push(report);
    }
    Ok(Survey { keys, sampled, templates: reports, other_keys, reads_unknown })
}

fn coldness(access: Option<Access>) -> u32 {
    match access {
        Some(Access::Idle(seconds)) => seconds,
        Some(Access::Frequency(counter)) => u32::from(u8::MAX - counter),
        Some(Access::Absent) | None => u32::MAX,
    }
}

/// Each template's hottest names, in order. Any key may just have been read, so the best are asked about again.
async fn hottest<'n>(
    store: &Store,
    is_lfu: &IsLfu,
    templates: &[Template],
    names: &'n [String],
    cold: &[u32],
) -> Vec<Vec<&'n str>> {
    let finalists = templates.iter().map(|template| {
        let mut ranked: Vec<(u32, &str)> = template.members.iter().map(|&it| (cold[it], &*names[it])).collect();
        ranked.sort_unstable();
        ranked.truncate(FINALISTS.max(template.members.len() / 50));
        ranked
    });
    let mut finalists: Vec<_> = finalists.collect();
    let is_tied = |ranked: &Vec<(u32, &str)>| ranked.get(1).is_some_and(|(cold, _)| *cold <= 1);
    for _ in 0..if finalists.iter().any(is_tied) { 3 } else { 0 } {
        tokio::time::sleep(Duration::from_millis(350)).await;
        let asked: Vec<&str> = finalists.iter().flatten().map(|(_, name)| *name).collect();
        for ((cold, _), access) in finalists.iter_mut().flatten().zip(store.accesses(&asked, is_lfu).await) {
            *cold = cold.saturating_add(coldness(access.ok()));
        }
    }
    finalists.iter_mut().for_each(|ranked| ranked.sort_unstable());
    finalists.into_iter().map(|ranked| ranked.into_iter().map(|(_, name)| name).collect()).collect()
}

async fn ask_each<T: redis::FromRedisValue>(
    store: &Store,
    names: &[&str],
    command: impl Fn(&str) -> redis::Cmd,
) -> Vec<Result<T, StoreError>> {
    join_all(names.iter().map(async |name| store.query(&command(name)).await)).await
}

fn most_common<T: Ord + Clone>(mut items: Vec<T>) -> Option<T> {
    items.sort();
    items.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map(|run| run[0].clone())
}

/// `None` if its keys have gone meanwhile.
async fn measure(
    store: &Store,
    template: &Template,
    names: &[&str],
    hottest: &[&str],
) -> Result<Option<TemplateReport>, StoreError> {
    let (kinds, lives, sizes) = tokio::join!(
        ask_each::<String>(store, names, |name| cmd("TYPE").arg(name).take()),
        ask_each::<Millis>(store, names, |name| cmd("PTTL").arg(name).take()),
        ask_each::<usize>(store, names, |name| cmd("MEMORY").arg("USAGE").arg(name).take()),
    );
    let kinds = kinds.into_iter().filter(|kind| kind.as_deref() != Ok("none")).collect::<Result<_, _>>()?;
    let Some(kind) = most_common(kinds) else { return Ok(None) };
    let lives: Vec<Millis> = lives.into_iter().collect::<Result<_, _>>()?;
    let has_ttl = lives.iter().filter(|&&life| life >= 0).count() >= lives.iter().filter(|&&life| life == -1).count();
    let ttl = lives.into_iter().max().filter(|&life| has_ttl && life >= 0);

    let few = &hottest[..if kind == "string" { hottest.len().min(VALUES) } else { 0 }];
    let values = ask_each::<Vec<u8>>(store, few, |name| cmd("GETRANGE").arg((name, 0, VALUE_BYTES - 1)).take()).await;
    let values: Vec<Vec<u8>> = values.into_iter().flatten().filter(|value| !value.is_empty()).collect();
    let mut sizes: Vec<usize> = sizes.into_iter().flatten().collect();
    if sizes.is_empty() {
        sizes.extend(values.iter().map(Vec::len));
    }
    sizes.sort_unstable();
    let (encoding, detail) = most_common(values.into_iter().map(encoding).collect()).unzip();
    let (encoding, detail) = (encoding.unwrap_or(if kind == "string" { "unknown" } else { &kind }), detail.flatten());
    Ok(Some(TemplateReport {
        key: template.key.clone(),
        keys: template.members.len(),
        purpose: Purpose::of(template, &kind, encoding, ttl.is_some() || detail == Some(Encoding::Wrapped)),
        encoding: encoding.into(),
        kind,
        ttl_seconds: ttl.map(|life| life.saturating_add(999) / 1000),
        bytes: sizes.get(sizes.len() / 2).copied(),
        hottest: Vec::new(),
        ids_hidden: template.ids >= Ids::Personal,
        parts: template.parts.clone(),
        has_numbers_as_ids: template.ids == Ids::Numbers,
        is_plain_json: matches!(detail, Some(Encoding::Object | Encoding::Array)),
    }))
}

/// A word for how a value is serialised, from at most its first [`VALUE_BYTES`].
fn encoding(mut bytes: Vec<u8>) -> (&'static str, Option<Encoding>) {
    if bytes.len() == VALUE_BYTES {
        // Some encodings are told by their last byte too.
        match bytes[..] {
            [b'{', b'"', ..] => return ("json", Some(Encoding::Object)),
            [b'[', b'{' | b'"', ..] => return ("json", Some(Encoding::Array)),
            [_, b':', ..] => bytes.push(b'}'),
            _ => bytes.push(b'.'),
        }
    }
    if str::from_utf8(&bytes).is_ok_and(|text| text.parse::<i64>().is_ok()) {
        return ("integer", None);
    }
    let encoding = format::encoding_of(&Value::from(bytes));
    let word = match encoding {
        Encoding::Object | Encoding::Array | Encoding::Wrapped | Encoding::Typed | Encoding::JsonString => "json",
        Encoding::Pickle => "pickle",
        Encoding::Java => "java",
        Encoding::Php => "php",
        Encoding::Ruby => "ruby",
        Encoding::Text => "text",
        _ => "binary",
    };
    (word, Some(encoding))
}
