//! `keepwarm init`, `schema` and `completions`: the files that a user starts with.

use std::{
    fs::File,
    io::{self, ErrorKind, Write as _},
    path::Path,
};

use anyhow::{Context as _, bail};
use clap::CommandFactory as _;
use schemars::generate::SchemaSettings;

use super::{args::Cli, exit::AllWell, scan, text};
use crate::daemon::config::raw;

const STARTER: &str = include_str!("../../../hotkeys.yaml");
/// The starter's first line names this file.
const SCHEMA_FILE: &str = "hotkeys.schema.json";

pub async fn init(path: &Path, from_redis: Option<&str>) -> AllWell {
    let cannot = |path: &Path| format!("cannot write {}", path.display());
    let draft = match from_redis {
        Some(url) if !path.exists() => Some(scan::draft(url).await?),
        _ => None,
    };
    let drafted = draft.as_ref().map(|draft| format!("# yaml-language-server: $schema={SCHEMA_FILE}\n{}", draft.text));
    if !create(path, drafted.as_deref().unwrap_or(STARTER)).with_context(|| cannot(path))? {
        bail!("{} is there already, and was left as it is; name another file with -c", path.display());
    }
    text::ok(format_args!("wrote {}", path.display()));
    let beside = path.with_file_name(SCHEMA_FILE);
    if create(&beside, &format!("{:#}\n", schema())).with_context(|| cannot(&beside))? {
        text::ok(format_args!("wrote {}, for completion in editors", beside.display()));
    }
    match draft {
        Some(draft) => scan::explain(&draft),
        None => text::say("Next: set the key, the format and the query, and then run `keepwarm check --connect`."),
    }
    Ok(true)
}

/// Writes a new file. Returns false if something has that name.
fn create(path: &Path, content: &str) -> io::Result<bool> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(content.as_bytes()).map(|()| true),
    }
}

/// In draft 7, which is what editors know best.
fn schema() -> serde_json::Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<raw::File>();
    schema.insert("title".into(), "hotkeys.yaml".into());
    schema.to_value()
}

pub fn print_schema() -> AllWell {
    text::say(format_args!("{:#}", schema()));
    Ok(true)
}

pub fn print_completions(shell: clap_complete::Shell) -> AllWell {
    // Given stdout, clap_complete would panic when the reader has gone.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "keepwarm", &mut script);
    text::say(String::from_utf8(script)?.trim_end());
    Ok(true)
}

#[cfg(test)]
mod tests {
    use clap::Parser as _;

    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has no examples")).to_string();
            for line in help.lines().skip(1) {
                let typed = line.trim().split("  ").next().unwrap().split(" > ").next().unwrap();
                let words = typed.split('\'').enumerate().flat_map(|(place, part)| match place % 2 {
                    0 => part.split_whitespace().collect(),
                    _ => vec![part],
                });
                assert!(Cli::try_parse_from(words).is_ok(), "{typed}");
            }
        }
    }
}
