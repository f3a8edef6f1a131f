//! The command line.

mod args;
mod check;
mod compare;
mod context;
mod demo;
mod diff;
mod dry_run;
mod elements;
mod exit;
mod explain;
mod facts;
mod pause;
mod run;
mod scan;
mod stand_ins;
mod starter;
mod status;
mod text;
mod warm;
mod warmed;

use std::{io::Write as _, process::ExitCode};

use clap::Parser as _;

use self::{
    args::{Cli, Command},
    exit::Usage,
};
use super::{config::ConfigError, stderr::Stderr};

/// Exits with 0 if all is well, 1 if the job failed, and 2 for bad usage or a bad config.
pub fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let verdict = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let verdict = runtime.block_on(async {
            match command {
                Command::Init { from_redis } => starter::init(&config, from_redis.as_deref()).await,
                Command::Scan(args) => scan::scan(&config, args).await,
                Command::Schema => starter::print_schema(),
                Command::Completions { shell } => starter::print_completions(shell),
                Command::Run(args) => run::run(&config, args).await,
                Command::Check { connect } => check::check(&config, connect).await,
                Command::Warm(args) => warm::warm(&config, args).await,
                Command::Status(args) => status::status(&config, args).await,
                Command::Explain { key } => explain::explain(&config, &key).await,
                Command::Pause { group } => pause::set(&config, group, true).await,
                Command::Resume { group } => pause::set(&config, group, false).await,
                Command::Demo { duration } => demo::demo(duration).await,
            }
        });
        // A read that hangs on a blocking thread must not hold up the exit.
        runtime.shutdown_background();
        verdict
    });
    let code = match verdict {
        Ok(well) => ExitCode::from(u8::from(!well)),
        Err(error) => {
            text::error(format_args!("{error:#}"));
            ExitCode::from(if error.is::<ConfigError>() || error.is::<Usage>() { 2 } else { 1 })
        }
    };
    let _ = Stderr.flush();
    code
}
