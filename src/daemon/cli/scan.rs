//! `keepwarm scan`, and the scan behind `keepwarm init --from-redis`.

use std::path::Path;

use anyhow::bail;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::{
    args::ScanArgs,
    exit::{AllWell, Usage},
    text,
};
use crate::{
    daemon::{
        config::Config,
        scan::{self, Draft, Extent, Purpose, Survey},
    },
    store::{RedisSettings, Store},
};

const LOCAL: &str = "redis://127.0.0.1:6379";
/// The table shows this many templates, and JSON all.
const SHOWN: usize = 40;

/// `HOST:PORT` will do.
fn with_scheme(address: &str) -> String {
    if address.contains("://") { address.into() } else { format!("redis://{address}") }
}

async fn take(settings: RedisSettings, extent: Extent) -> anyhow::Result<(Survey, Store)> {
    Store::new(&settings).map_err(|error| Usage(format!("{error}; give a URL such as {LOCAL}/0")))?;
    let store = scan::connect(settings).await?;
    let bar = ProgressBar::new(1000).with_style(ProgressStyle::with_template("scanning {wide_bar} {percent}%")?);
    let survey = scan::survey(&store, extent, |share| bar.set_position((share * 1000.0) as u64)).await;
    bar.finish_and_clear();
    Ok((survey?, store))
}

/// What to say where no key of the app's was found. An app often has a database of its own.
async fn why_empty(store: &Store) -> String {
    let info: String = store.query(redis::cmd("INFO").arg("keyspace")).await.unwrap_or_default();
    let mut numbers = info.lines().filter_map(|line| line.strip_prefix("db")?.split_once(':')?.0.parse::<i64>().ok());
    let here = store.database();
    match numbers.find(|&number| number != here) {
        Some(other) => {
            format!("database {here} has no keys of an app, but database {other} has keys; end the URL with /{other}")
        }
        None => "this Redis has no keys of an app; use the app for a while, and try again".into(),
    }
}

pub async fn scan(config: &Path, args: ScanArgs) -> AllWell {
    let settings = match &args.redis {
        Some(url) => RedisSettings::url(&with_scheme(url)),
        None if config.exists() => Config::load(config)?.redis,
        None => RedisSettings::url(&std::env::var("REDIS_URL").unwrap_or(LOCAL.into())),
    };
    let (survey, store) = take(settings, if args.all { Extent::AllKeys } else { Extent::Sample }).await?;
    if args.json {
        text::say(serde_json::to_string_pretty(&survey)?);
    } else if survey.templates.is_empty() {
        text::warning(why_empty(&store).await);
    } else {
        print(&survey);
    }
    Ok(true)
}

fn print(survey: &Survey) {
    let (shown, about) = (survey.templates.iter().take(SHOWN), if survey.sampled < survey.keys { "~" } else { "" });
    let name = |key: &str| text::printable(key.as_bytes(), 70);
    let head = ["template", "keys", "type", "encoding", "TTL", "size", "looks like"].map(String::from).to_vec();
    let rows = shown.clone().map(|template| {
        vec![
            name(&template.key),
            format!("{about}{}", template.keys),
            template.kind.clone(),
            template.encoding.clone(),
            template.ttl_seconds.map_or("none".into(), |seconds| text::span(seconds.saturating_mul(1000))),
            template.bytes.map_or("?".into(), |bytes| HumanBytes(bytes as u64).to_string()),
            template.purpose.words().into(),
        ]
    });
    text::table(&[head].into_iter().chain(rows).collect::<Vec<_>>());
    if let more @ 1.. = survey.templates.len().saturating_sub(SHOWN) {
        text::say(format_args!("and {}; --json gives them", text::count(more, "smaller template")));
    }
    if survey.other_keys > 0 {
        text::say(format_args!("and {} with a rare or binary name", text::count(survey.other_keys, "key")));
    }

    let named: Vec<_> = shown.filter(|template| template.keys > 1 && !template.hottest.is_empty()).collect();
    if !named.is_empty() {
        text::say("\nHottest keys:");
    }
    for template in named {
        text::say(format_args!("  {}", template.hottest.iter().map(|key| name(key)).collect::<Vec<_>>().join("  ")));
    }
    if let Some(why) = &survey.reads_unknown {
        text::warning(format_args!("the hottest keys are not known, since OBJECT is refused: {why}"));
    }
    if survey.sampled < survey.keys {
        let Survey { sampled, keys, .. } = survey;
        text::say(format_args!("\nThis is from a sample of {sampled} of {keys} keys. --all goes through all of them."));
    }
    if survey.templates.iter().any(|template| template.purpose == Purpose::Cache) {
        text::say("\nNext: `keepwarm init --from-redis URL` drafts a group for each cache.");
    }
}

/// A config with at least one group.
pub async fn draft(url: &str) -> anyhow::Result<Draft> {
    let url = with_scheme(url);
    let (survey, store) = take(RedisSettings::url(&url), Extent::Sample).await?;
    let draft = scan::draft(&survey, &url, store.is_cluster());
    match draft.left_out.first() {
        _ if !draft.groups.is_empty() => Ok(draft),
        None => bail!(why_empty(&store).await),
        Some((key, why)) => bail!(
            "no keys look like a cache: {key} {why}; see `keepwarm scan`, or start from the example with `keepwarm init`"
        ),
    }
}

/// Says what the draft has, and what is left to do.
pub fn explain(draft: &Draft) {
    const NAMED: usize = 10;
    draft.groups.iter().for_each(|(name, key)| text::say(format_args!("  group {name}: {key}")));
    draft.left_out.iter().take(NAMED).for_each(|(key, why)| text::say(format_args!("  left out: {key} {why}")));
    if draft.left_out.len() > NAMED {
        text::say("  The end of the file names more that were left out.");
    }
    let steps = [
        (draft.needs_password, "Set REDIS_PASSWORD. The password was not written into the file."),
        (
            draft.uses_app,
            "Start one more instance of your app, with 127.0.0.1:6380 in place of its Redis host and port.",
        ),
        (true, "Correct the lines that are marked GUESS."),
        (true, "Run `keepwarm check --connect`, and then `keepwarm run`."),
    ];
    text::say("Next:");
    for (number, (_, step)) in (1..).zip(steps.into_iter().filter(|(is_needed, _)| *is_needed)) {
        text::say(format_args!("  {number}. {step}"));
    }
}
