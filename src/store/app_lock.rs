//! The app's own rebuild lock. It only saves duplicate work: no write depends on it.

use super::{Key, PerKey, Store, inspect::flags, scripts};
use crate::model::{GroupSpec, LockKind};

#[derive(Clone, Copy)]
pub(super) enum Action {
    Take,
    Renew,
    Release,
}

impl Store {
    /// For each id, whether its lock is ours.
    pub(super) async fn app_locks(
        &self,
        spec: &GroupSpec,
        token: &str,
        action: Action,
        ids: &[String],
    ) -> PerKey<bool> {
        let Some(lock) = &spec.app_lock else { return Vec::new() };
        let action = match action {
            Action::Take => "take",
            Action::Renew => "renew",
            Action::Release => "release",
        };
        // Redisson's fields are `<uuid>:<thread>`.
        let (kind, token) = match lock.kind {
            LockKind::String => ("string", token.to_owned()),
            LockKind::Redisson => ("redisson", format!("{token}:1")),
        };
        let locks: Vec<Key<'_>> = ids.iter().map(|id| self.key(&lock.key, id)).collect();
        let ours = self.for_each_script(
            &locks,
            |_| 2000,
            |part, _, pipeline| {
                pipeline.add_command(scripts::APP_LOCK.call(part.items.len()));
                part.items.iter().for_each(|lock| _ = pipeline.arg(&lock.name));
                pipeline.arg(action).arg(kind).arg(&token).arg(spec.timing.lease);
            },
            |part, mut replies| Ok(flags(part.items.len(), replies.pop())?.into_iter().map(|theirs| !theirs).collect()),
        );
        ours.await
    }

    pub(super) async fn release_app_locks(&self, spec: &GroupSpec, token: &str, ids: &[String]) {
        let released = self.app_locks(spec, token, Action::Release, ids).await;
        let Some(lock) = spec.app_lock.as_ref().filter(|lock| lock.kind == LockKind::Redisson) else { return };
        // Without this message Redisson's waiters sleep out the TTL that they saw. Which of the
        // two kinds of channel they listen on depends on their version.
        let verbs: &[&str] = if self.is_cluster() { &["PUBLISH", "SPUBLISH"] } else { &["PUBLISH"] };
        let mut messages = Vec::new();
        for (id, _) in ids.iter().zip(released).filter(|(_, released)| *released == Ok(true)) {
            let name = lock.key.key(id);
            let name = if name.contains('{') { name } else { format!("{{{name}}}") };
            messages.extend(
                verbs.iter().map(|verb| redis::cmd(verb).arg(format!("redisson_lock__channel:{name}")).arg(0).take()),
            );
        }
        self.attempt(messages).await;
    }
}
