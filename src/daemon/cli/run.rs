//! `keepwarm run`.

use std::path::Path;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::{
    args::{LogFormat, RunArgs},
    exit::AllWell,
};
use crate::daemon::{
    stderr::{self, Stderr},
    supervisor::Supervisor,
};

pub async fn run(path: &Path, args: RunArgs) -> AllWell {
    stderr::start()?;
    start_log(args.log_format);
    let shutdown = interrupted()?;
    // Until the supervisor listens for it, a SIGHUP would end the process.
    let _hangups = signal(SignalKind::hangup())?;
    let (supervisor, socket) = Supervisor::start(path, args.shard).await?;
    supervisor.serve(socket, shutdown).await.map(|()| true)
}

/// Ends at the first SIGTERM or SIGINT from now on.
pub fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn start_log(format: LogFormat) {
    use tracing_subscriber::{Layer as _, filter::filter_fn, layer::SubscriberExt as _, util::SubscriberInitExt as _};

    let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    // The libraries' own lines can quote URLs, rows and replies.
    let own = filter_fn(|event| event.target().starts_with("keepwarm"));
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(console::colors_enabled_stderr()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(level).with(own).with(lines).init();
}
