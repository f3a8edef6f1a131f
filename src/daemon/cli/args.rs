//! The commands and their options.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::daemon::config::Shard;

/// Keeps hot Redis keys present and fresh.
#[derive(Parser)]
#[command(
    name = "keepwarm",
    version,
    after_help = "\
Examples:
  keepwarm demo                  see it work, with no set-up
  keepwarm scan                  see what your app keeps in Redis
  keepwarm init                  write a hotkeys.yaml to start from
  keepwarm check --connect       try hotkeys.yaml against Redis and the origins
  keepwarm run                   keep the listed keys warm
  keepwarm status                is everything warm?

Exit codes: 0 all is well, 1 the job failed, 2 bad usage or a bad config."
)]
pub struct Cli {
    /// The config file
    #[arg(short, long, global = true, value_name = "FILE", default_value = "hotkeys.yaml", env = "KEEPWARM_CONFIG")]
    pub config: PathBuf,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented hotkeys.yaml to start from
    #[command(after_help = "\
Examples:
  keepwarm init                                      hotkeys.yaml, and its schema for editors
  keepwarm init -c shop.yaml                         under another name
  keepwarm init --from-redis redis://cache:6379/0    with a group for each cache that is there")]
    Init {
        /// Draft a group for each likely cache in this Redis
        #[arg(long, value_name = "URL")]
        from_redis: Option<String>,
    },
    /// Sort a Redis's keys into templates, and show the hottest; it only reads, and needs no config
    #[command(after_help = "\
Examples:
  keepwarm scan --redis redis://cache:6379/0    a sample, in a few seconds
  keepwarm scan --all --json                    every key of the config's Redis, for a script")]
    Scan(ScanArgs),
    /// Keep the listed keys warm until stopped
    #[command(after_help = "\
Examples:
  keepwarm run                      every key of hotkeys.yaml; start it twice for two replicas
  keepwarm run --shard 0/3          the first third of the keys
  keepwarm run --log-format json    a JSON object on each line of the log")]
    Run(RunArgs),
    /// Validate the config and its list files
    #[command(after_help = "\
Examples:
  keepwarm check -c next.yaml    with no network, as in CI
  keepwarm check --connect       before the first run")]
    Check {
        /// Also try a lock in Redis, each origin and each remote list
        #[arg(long)]
        connect: bool,
    },
    /// Load what is missing or due, confirm it, and exit
    #[command(after_help = "\
Examples:
  keepwarm warm                                      every group
  keepwarm warm --force product 100001 100002        reload two keys now
  keepwarm warm --dry-run --diff                     would the app be able to read our values?
  keepwarm warm --dry-run --at '2027-11-11 00:00'    what would the sale's lists need?")]
    Warm(WarmArgs),
    /// Show what Redis holds; exit 1 unless every listed key is warm
    #[command(after_help = "\
Examples:
  keepwarm status                            a line for each group
  keepwarm status product --json             one group, for a script
  keepwarm status --at '2027-11-11 00:00'    will the sale's keys be warm then?")]
    Status(StatusArgs),
    /// Show one key: its group, lists, age, TTL and locks, and its value beside the origin's
    #[command(after_help = "\
Examples:
  keepwarm explain product:detail:100001    why is it stale, missing or foreign?")]
    Explain {
        /// The Redis key, such as product:detail:42
        key: String,
    },
    /// Stop all writes, on every replica, until `resume`
    #[command(after_help = "\
Examples:
  keepwarm pause            every group
  keepwarm pause product    one group, as while its table is migrated")]
    Pause {
        /// Only this group
        group: Option<String>,
    },
    /// Start writing again after `pause`
    #[command(after_help = "\
Examples:
  keepwarm resume            every group
  keepwarm resume product    one group")]
    Resume {
        /// Only this group
        group: Option<String>,
    },
    /// Watch it work, on a private Redis and a sample shop
    #[command(after_help = "\
Examples:
  keepwarm demo                   until Ctrl-C
  keepwarm demo --duration 15s    the same story, told faster")]
    Demo {
        /// Stop after this long, such as 30s; otherwise Ctrl-C stops it
        #[arg(long, value_parser = seconds_or_span)]
        duration: Option<std::time::Duration>,
    },
    /// Print the JSON Schema of hotkeys.yaml, for completion in editors
    #[command(after_help = "\
Examples:
  keepwarm schema > hotkeys.schema.json    after an upgrade")]
    Schema,
    /// Print a completion script for a shell
    #[command(after_help = "\
Examples:
  keepwarm completions bash > ~/.local/share/bash-completion/completions/keepwarm
  keepwarm completions zsh > ~/.zfunc/_keepwarm
  keepwarm completions fish > ~/.config/fish/completions/keepwarm.fish")]
    Completions { shell: clap_complete::Shell },
}

fn seconds_or_span(text: &str) -> Result<std::time::Duration, humantime::DurationError> {
    text.parse().map(std::time::Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

#[derive(Args)]
pub struct ScanArgs {
    /// Default: the config's Redis, or else REDIS_URL, or else the one on this machine
    #[arg(long, value_name = "URL")]
    pub redis: Option<String>,
    /// Go through every key, however long that takes
    #[arg(long)]
    pub all: bool,
    /// Print JSON in place of a table
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct RunArgs {
    /// Keep only part I of N of the keys, counted from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", env = "KEEPWARM_SHARD")]
    pub shard: Shard,
    /// How to write the log; RUST_LOG sets its level
    #[arg(long, value_enum, default_value = "text", env = "KEEPWARM_LOG_FORMAT")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct WarmArgs {
    /// Only this group
    pub group: Option<String>,
    /// Only these ids, listed or not
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Reload every key, due or not, and accept ids that have vanished
    #[arg(long)]
    pub force: bool,
    /// Overwrite foreign values, this once
    #[arg(long)]
    pub takeover: bool,
    /// Write nothing; estimate keys, memory and origin requests
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run: compare a sample of what Redis holds with what would be written
    #[arg(long, requires = "dry_run")]
    pub diff: bool,
    /// Use the lists as they will be at this time, and say whether it will be covered
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
}

#[derive(Args)]
pub struct StatusArgs {
    /// Only this group
    pub group: Option<String>,
    /// Print JSON in place of a table
    #[arg(long)]
    pub json: bool,
    /// Use the lists as they will be at this time, and say whether it will be covered
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
}
