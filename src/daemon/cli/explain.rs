//! `keepwarm explain`: all that is known about one key. It only reads.

use std::{borrow::Cow, fmt::Display, path::Path};

use super::{
    context::{Access, Context, ListProblems},
    diff::{Findings, Pair},
    elements::show,
    exit::{AllWell, Usage},
    text,
};
use crate::{
    daemon::{config::owner_of, supervisor::Prepared, words::from_now},
    format::EXPIRED_INSIDE,
    model::{AppLock, Content, Loaded, LockKind, Millis, NEVER, State},
    store::{Store, StoreError},
};

/// The most characters of a value to show.
const SHOWN: usize = 4000;

pub async fn explain(path: &Path, key: &str) -> AllWell {
    let context = Context::open(path, None, Access::ReadOnly).await?;
    let (group, id) = owner(&context.groups, key)?;
    let (id, store, spec) = (&*id, &context.store, &group.config.spec);
    store.connect().await?;
    group.lists.read_all(false).await;
    ListProblems::of(group).unreadable.into_iter().for_each(text::warning);
    let is_excluded = group.lists.excluded_at(store.now()).ids.position(id).is_some();
    // Without a loader the origin is not asked.
    let group = &Prepared { loader: group.loader.clone().filter(|_| !is_excluded), ..group.clone() };
    let pairs = Pair::of(store, group, &[id]).await?;
    let [pair] = &pairs[..] else { return Ok(false) };
    let (seen, status, now) = (&pair.inspection.seen, pair.inspection.assessment.status, store.now());

    line("key", text::printable(key.as_bytes(), usize::MAX));
    line("group", &group.config.name);
    let parts = spec.key.parts();
    if parts.count() > 1 {
        let named = parts.names().zip(parts.split(id)).map(|(name, value)| format!("{name} = {value}"));
        line("parts", named.collect::<Vec<_>>().join(", "));
    }
    let lists = listed(group, &parts.listed_id(id), now);
    line("listed", if is_excluded { format!("excluded, so it is never loaded ({lists})") } else { lists });
    let foreign = pair.foreign(spec);
    line(
        "state",
        foreign.as_ref().map_or(status.state.label().into(), |why| format!("foreign, and left alone: {why}")),
    );
    if status.expires_inside && status.state == State::Stale {
        line("why", EXPIRED_INSIDE);
    }
    if store.is_paused(&spec.key).await? {
        line("paused", "nothing is written until `keepwarm resume`");
    }
    match pair.inspection.assessment.ours.filter(|_| pair.is_ours()) {
        Some(record) => line("age", format!("loaded by keepwarm {}", from_now(record.loaded_at, now))),
        None if seen.content != Content::Absent => line("age", "unknown: keepwarm has no record of loading it"),
        None => {}
    }
    line(
        "ttl",
        match seen.expiry.at {
            0 => "no key".into(),
            NEVER if group.lists.ids_at(now, now).position(id).is_none() => {
                "none, and it is not listed: it stays as it is until you DEL it or exclude it".into()
            }
            NEVER => "none: Redis keeps it for good".into(),
            at => text::span(at - now),
        },
    );
    let confirming = if status.confirming { ", to confirm a fill" } else { "" };
    match status.due_at {
        _ if is_excluded => {}
        NEVER.. => {}
        at if at <= now => line("due", format!("now{confirming}")),
        at => line("due", format!("{}{confirming}", from_now(at, now))),
    }
    let locked = store.is_locked(spec, &store.key(&spec.key, id)).await?;
    line("lock", if locked { "held: keepwarm is loading it" } else { "free" });
    if let Some(lock) = &spec.app_lock {
        line("app lock", app_lock(store, lock, id).await?);
    }
    match &seen.content {
        Content::Absent => line("stored", "nothing"),
        Content::Unread(name) => line("stored", format!("a Redis {name}")),
        Content::Value(value) => line("stored", show(value, SHOWN)),
    }
    let planned = pair.planned(spec, now).map(|value| show(&value, SHOWN));
    match (&pair.loaded, planned) {
        (None, _) if is_excluded => line("origin", "not asked, since the id is excluded"),
        (None, _) => line("origin", "none: this group only extends TTLs"),
        (Some(Loaded::Failed(reason)), _) => {
            text::error(reason);
            return Ok(false);
        }
        (Some(Loaded::Rewritten), _) => line("origin", "not asked, since its endpoint would rewrite the key"),
        (Some(Loaded::Built { ttl, .. }), Some(value)) => {
            line("origin", value);
            line("app's ttl", ttl.map_or("none, so the group's ttl is used".into(), text::span));
        }
        (Some(Loaded::NotFound), Some(marker)) => line("origin", format!("no such id, to be stored as: {marker}")),
        (_, Some(value)) => line("origin", value),
        (_, None) => line("origin", "no such id, so there is to be no key"),
    }
    Findings::of(&group.config, &pairs, now).print();
    Ok(true)
}

fn line(label: &str, words: impl Display) {
    text::say(format_args!("{label:<10}{words}"));
}

fn owner<'a>(groups: &'a [Prepared], key: &'a str) -> Result<(&'a Prepared, Cow<'a, str>), Usage> {
    let Some((group, id, checked)) = owner_of(key, groups.iter(), |group| &group.config.id_pattern) else {
        let known: Vec<String> = groups.iter().take(20).map(|group| group.config.spec.key.as_str().into()).collect();
        return Err(Usage(format!(
            "no group has the key {key:?}; their keys are {}",
            text::some_of(&known, groups.len())
        )));
    };
    let (name, listed_id) = (&group.config.name, group.config.id_pattern.parts().listed_id(&id));
    checked
        .map_err(|problem| Usage(format!("the key looks like group {name}'s, but the id {listed_id:?} {problem}")))?;
    Ok((group, id))
}

fn listed(group: &Prepared, id: &str, now: Millis) -> String {
    if group.config.spec.key.is_single() {
        return "always: the group is this one key".into();
    }
    if !group.config.spec.key.is_listed() {
        return "always: every part is fixed".into();
    }
    let inline = group.config.ids.position(id).map(|_| "in ids".to_owned());
    let lists = group.lists.having(id).map(|list| match (list.from, list.until) {
        (Some(from), _) if from > now => format!("not yet: {} opens {}", list.label, from_now(from, now)),
        (_, Some(until)) if until <= now => format!("no longer: {} closed {}", list.label, from_now(until, now)),
        _ => format!("in {}", list.label),
    });
    let places: Vec<String> = inline.into_iter().chain(lists).collect();
    if places.is_empty() { "no: it is loaded only when asked for".into() } else { places.join("; ") }
}

async fn app_lock(store: &Store, lock: &AppLock, id: &str) -> Result<String, StoreError> {
    let name = lock.key.key(id);
    let held_as: String = store.query(redis::cmd("TYPE").arg(&name)).await?;
    let left: Millis = store.query(redis::cmd("PTTL").arg(&name)).await?;
    Ok(match (&*held_as, lock.kind) {
        ("none", _) => format!("{name} is free"),
        ("string", LockKind::String) | ("hash", LockKind::Redisson) if left == -1 => {
            format!("{name} is held with no TTL; the key is not loaded until it is deleted")
        }
        ("string", LockKind::String) | ("hash", LockKind::Redisson) => {
            format!("{name} is held, for {}", text::span(left))
        }
        _ => format!("{name} is held as a {held_as}, which does not match lock.kind"),
    })
}
