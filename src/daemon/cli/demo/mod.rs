//! `keepwarm demo`: the real service, a story told to its shop, and what a reader of Redis sees.

mod screen;
mod stage;

use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};

use self::{screen::Screen, stage::Stage};
use super::{exit::AllWell, run::interrupted, text};
use crate::daemon::{config::Shard, supervisor::Supervisor, web::SharedState};

/// How long the story takes. A shorter demo tells it faster, with a shorter ttl.
const STORY_SECONDS: f64 = 30.0;
const TTL_SECONDS: f64 = 6.0;
/// At which second each scene begins, what it does to the shop, and what is said of it.
const STORY: [(f64, &str, &str); 5] = [
    (0.0, "", "Listed keys are reloaded before they run out. The unlisted key just expires."),
    (
        8.0,
        "UPDATE products SET price = 14.95, updated_at = datetime('now', 'subsec') WHERE id = 100001",
        "The kettle's price drops in the database. keepwarm follows its changes, so the cache has it at once.",
    ),
    (
        15.0,
        "ALTER TABLE products RENAME TO products_away",
        "Origin outage: every query fails. The keys turn stale, but none goes missing.",
    ),
    (24.0, "ALTER TABLE products_away RENAME TO products", "The origin is back, and the keys are reloaded."),
    (29.0, "", "Your turn: add an id from 100005 to 100009 to hot.txt, and watch it warm."),
];

pub async fn demo(duration: Option<Duration>) -> AllWell {
    let (interrupted, mut hangups) = (interrupted()?, signal(SignalKind::hangup())?);
    let speed = duration.map_or(1.0, |duration| (STORY_SECONDS / duration.as_secs_f64()).clamp(1.0, TTL_SECONDS));
    let mut stage = Stage::set((TTL_SECONDS / speed) as u64).await?;
    let (supervisor, socket) = Supervisor::start(&stage.path("hotkeys.yaml"), Shard::WHOLE).await?;
    let address = socket.local_addr()?;
    let (config, list) = (stage.path("hotkeys.yaml"), stage.path("hot.txt"));
    text::say(format_args!(
        "{}\n{}
Status page   http://{address}/
Metrics       http://{address}/metrics
Read a key    redis-cli -p {} get product:detail:100001
List an id    echo 100005 >> {}
Is it warm?   keepwarm status -c {}
Stop          Ctrl-C
",
        console::style(format_args!("# {}", config.display())).dim(),
        stage.config,
        stage.redis_port,
        list.display(),
        config.display(),
    ));

    let (shared_state, mut told) = (supervisor.shared_state(), Ok(()));
    let served = supervisor.serve(socket, async {
        tokio::select! {
            ended = tell(&mut stage, &shared_state, duration, speed) => told = ended,
            () = interrupted => {}
            _ = hangups.recv() => {}
        }
    });
    let served = served.await;
    stage.strike().await;
    text::say("\nThe demo's Redis is stopped and its files are removed.");
    told.and(served).map(|()| true)
}

async fn tell(
    stage: &mut Stage,
    shared_state: &SharedState,
    duration: Option<Duration>,
    speed: f64,
) -> anyhow::Result<()> {
    let mut screen = Screen::new(shared_state).await?;
    let (start, mut scenes) = (Instant::now(), STORY.into_iter().peekable());
    while duration.is_none_or(|duration| start.elapsed() < duration) {
        if let Some((_, sql, words)) = scenes.next_if(|(at, ..)| start.elapsed().as_secs_f64() * speed >= *at) {
            stage.execute(sql).await?;
            screen.narrate(words);
        }
        screen.draw(shared_state).await?;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
