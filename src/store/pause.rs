//! A group's pause. It is a key in Redis, and the running replicas put it back if Redis loses it.

use super::{Store, StoreError};
use crate::model::{KeyTemplate, Millis};

/// How long a resume is on record for a replica that was cut off at the time.
const RESUME_LIFE: Millis = 7 * 86_400_000;

fn key(kind: &str, template: &KeyTemplate) -> String {
    format!("keepwarm:{kind}:{}", template.as_str())
}

impl Store {
    pub async fn is_paused(&self, template: &KeyTemplate) -> Result<bool, StoreError> {
        if self.remembers_pause(template) {
            return Ok(true);
        }
        self.query(redis::cmd("EXISTS").arg(key("pause", template))).await
    }

    pub fn remembers_pause(&self, template: &KeyTemplate) -> bool {
        self.known_pauses.lock().contains_key(template.as_str())
    }

    /// A resume leaves a key too, since the mere absence of the pause could be a flush.
    pub async fn set_paused(&self, template: &KeyTemplate, paused: bool) -> Result<(), StoreError> {
        self.connect().await?;
        let (pause, resume) = (key("pause", template), key("resume", template));
        if paused {
            self.query::<()>(redis::cmd("DEL").arg(resume)).await?;
            return self.query(redis::cmd("SET").arg(pause).arg(self.now())).await;
        }
        // A Redis that is full takes only the DEL, which makes it no worse.
        let noted = self.query(redis::cmd("SET").arg(resume).arg(self.now()).arg("PX").arg(RESUME_LIFE)).await;
        self.query::<()>(redis::cmd("DEL").arg(pause)).await.and(noted)
    }

    /// Whether the group is paused. From then on this process holds to that until it sees a resume.
    pub async fn follow_pause(&self, template: &KeyTemplate) -> Result<bool, StoreError> {
        let (pause, name) = (key("pause", template), template.as_str());
        let instant = |text: Option<String>| text.map(|text| text.parse().unwrap_or(0));
        let stored: Option<Millis> = instant(self.query(redis::cmd("GET").arg(&pause)).await?);
        let known = self.known_pauses.lock().get(name).copied();
        let Some(paused_at) = stored.or(known) else { return Ok(false) };
        let resumed_at = instant(self.query(redis::cmd("GET").arg(key("resume", template))).await?);
        if resumed_at.is_some_and(|resumed_at| resumed_at >= paused_at) {
            // A replica may have put the pause back just as it was lifted.
            if stored.is_some() {
                self.query::<()>(redis::cmd("DEL").arg(&pause)).await?;
            }
            self.known_pauses.lock().remove(name);
            return Ok(false);
        }
        self.known_pauses.lock().insert(name.to_owned(), paused_at);
        if stored.is_none() {
            self.query::<()>(redis::cmd("SET").arg(&pause).arg(paused_at).arg("NX")).await?;
        }
        Ok(true)
    }
}
