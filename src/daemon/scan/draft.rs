//! A hotkeys.yaml with a group for each likely cache. Pure.

use url::Url;

use super::{
    purpose::{Purpose, words},
    survey::{Survey, TemplateReport},
};
use crate::model::MOST_PARTS;

const MOST_GROUPS: usize = 30;
/// Words that say nothing of what is cached.
const FILLER: [&str; 7] = ["id", "cache", "cached", "redis", "key", "v", "database"];

pub struct Draft {
    pub text: String,
    /// Each group's name and template.
    pub groups: Vec<(String, String)>,
    /// Each template that has no group, and why.
    pub left_out: Vec<(String, String)>,
    pub uses_app: bool,
    /// The password was left out of the file.
    pub needs_password: bool,
}

/// As a YAML string in which nothing is taken for an environment variable.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text.replace("${", "$${")).to_string()
}

fn refusal(template: &TemplateReport) -> Option<String> {
    let fixed_text =
        template.parts.iter().fold(template.key.clone(), |key, part| key.replace(&format!("{{{part}}}"), ""));
    match template.purpose {
        Purpose::Cache if !fixed_text.contains(char::is_alphabetic) => {
            Some("has no fixed word to tell its keys by".into())
        }
        Purpose::Cache if template.parts.len() > MOST_PARTS => Some(format!("has more than {MOST_PARTS} parts")),
        Purpose::Cache => None,
        other => Some(format!("looks like {}", other.words())),
    }
}

/// `url` is the one that was scanned, and `is_cluster` says whether it is a node of a Cluster.
pub fn draft(survey: &Survey, url: &str, is_cluster: bool) -> Draft {
    let (mut groups, mut left_out, mut body) = (Vec::<(String, String)>::new(), Vec::new(), String::new());
    let (mut uses_app, mut uses_database) = (false, false);
    for template in &survey.templates {
        let too_many = (groups.len() == MOST_GROUPS).then(|| format!("is not among the {MOST_GROUPS} largest"));
        if let Some(why) = refusal(template).or(too_many) {
            left_out.push((template.key.clone(), why));
            continue;
        }
        let mut words = words(&template.key);
        words.retain(|word| !FILLER.contains(&&**word));
        words.drain(..words.len().saturating_sub(3));
        words.iter_mut().for_each(|word| word.truncate(18));
        words.extend(words.is_empty().then(|| "cache".into()));
        let names = (1..).map(|count| words.join("_") + &if count == 1 { String::new() } else { format!("_{count}") });
        let name = names.into_iter().find(|name| groups.iter().all(|(taken, _)| taken != name)).unwrap_or_default();
        body += &group(&name, &words, template);
        (uses_app, uses_database) = (uses_app || !is_from_query(template), uses_database || is_from_query(template));
        groups.push((name, template.key.clone()));
    }

    let mut address = Url::parse(url).ok();
    let needs_password = address.as_mut().is_some_and(|url| url.password().is_some() && url.set_password(None).is_ok());
    let url = quoted(address.as_ref().filter(|_| needs_password).map_or(url, Url::as_str));
    let mut text = String::from(
        "#\n# Drafted from the keys in Redis. Each line that is marked GUESS needs your answer.\n\
         # Then run `keepwarm check --connect`, and start with `keepwarm run`.\n\nredis:\n",
    );
    text += &if is_cluster { format!("  cluster: [{url}]\n") } else { format!("  url: {url}\n") };
    text.extend(needs_password.then_some("  password: ${REDIS_PASSWORD}\n"));
    text += "\n# Metrics, health checks and the status page.\nlisten: ${KEEPWARM_LISTEN:-127.0.0.1:9464}\n\norigins:\n";
    text.extend(uses_app.then_some(
        "  # Start one more instance of your app, outside the load balancer, and give it `capture` as its Redis\n  \
         # address. keepwarm asks it for a page, and so has the app's own code build each value.\n  app:\n    \
         url: ${APP_URL:-http://127.0.0.1:8001}    # GUESS: where that instance listens\n    \
         capture: ${KEEPWARM_CAPTURE:-127.0.0.1:6380}\n",
    ));
    text.extend(uses_database.then_some(
        "  database:\n    url: ${DATABASE_URL:-postgres://127.0.0.1/app}    # GUESS: postgres://, mysql:// or sqlite:\n",
    ));
    text += "\n# Delete the groups that you do not want.\ngroups:";
    text += &body;
    text.extend((!left_out.is_empty()).then_some("\n# Left out:\n"));
    text.extend(left_out.iter().map(|(key, why)| format!("#   {} {why}\n", quoted(key))));
    Draft { text, groups, left_out, uses_app, needs_password }
}

fn is_from_query(template: &TemplateReport) -> bool {
    template.is_plain_json && template.ttl_seconds.is_some()
}

fn group(name: &str, words: &[String], template: &TemplateReport) -> String {
    let TemplateReport { key, keys, encoding, parts, .. } = template;
    let mut lines = vec![format!("key: {}", quoted(key))];
    if parts.len() > 1 {
        lines.push(format!("parts: {{{}: listed}}", parts.join(": listed, ")));
    }
    let ttl = template.ttl_seconds.map(round_ttl);
    if is_from_query(template) {
        let filter = match &parts[..] {
            [] => String::new(),
            [_] => " WHERE id IN ({ids})".into(),
            _ => format!(" WHERE ({}) IN ({{ids}})", parts.join(", ")),
        };
        lines.extend([
            "format: plain".into(),
            "origin: database".into(),
            "# `keepwarm warm --dry-run --diff` compares its rows with what the app stores.".into(),
            format!("query: SELECT * FROM {}{filter}    # GUESS: the app's own query", words[0]),
        ]);
        lines.extend(ttl.map(|ttl| format!("ttl: {ttl}")));
    } else {
        let path: String = parts.iter().map(|part| format!("/{{{part}}}")).collect();
        lines.extend([
            "format: app".into(),
            "origin: app".into(),
            format!("path: /{}{path}    # GUESS: a page that reads this key", words.join("/")),
        ]);
        lines.extend(ttl.is_none().then(|| "ttl: 30m    # GUESS: the app gives these keys none".into()));
    }
    if template.has_numbers_as_ids && !parts.is_empty() {
        lines.push("id_pattern: \"[0-9]+\"".into());
    }
    if !parts.is_empty() {
        lines.push("lists:\n      - discover: {top: 1000, window: 10m}    # the keys that the app is reading".into());
    }
    format!("\n  # Keys: {keys}. Encoding: {encoding}.\n  {name}:\n    {}\n", lines.join("\n    "))
}

/// What is left of a TTL is a little less than the round figure that the app gave.
fn round_ttl(seconds: i64) -> String {
    let seconds = seconds.clamp(1, 365 * 86_400) as u64;
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let is_near = |size: u64| seconds.next_multiple_of(size) - seconds <= seconds / 10;
    let (size, unit) = units.into_iter().find(|(size, _)| is_near(*size)).unwrap_or((1, "s"));
    format!("{}{unit}", seconds.div_ceil(size))
}
