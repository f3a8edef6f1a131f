//! Commands that change the client's connection.

use super::state::{Relay, ReplyMode};
use crate::daemon::capture::{
    cluster,
    links::Hangup,
    pubsub,
    resp::{Frame, Request},
};

impl Relay {
    pub(super) async fn change_connection(&mut self, request: Request) -> Result<Option<Frame>, Hangup> {
        self.send_deletes(None).await?;
        if pubsub::is_subscription(&request) && !(self.is_cluster && cluster::refusal(&request).is_some()) {
            self.links.subscribe(&request).await?;
            self.links.pushed.clone().iter().for_each(|frame| self.note_login(frame));
            return Ok(None);
        }
        let modes = [("ON", ReplyMode::On), ("OFF", ReplyMode::Off), ("SKIP", ReplyMode::Skip)];
        if let Some((_, mode)) =
            modes.into_iter().find(|(word, _)| request.word_is(1, "REPLY") && request.word_is(2, word))
        {
            self.reply_mode =
                if (self.reply_mode, mode) == (ReplyMode::Off, ReplyMode::Skip) { ReplyMode::Off } else { mode };
            return Ok((mode == ReplyMode::On).then(|| Frame::line("+OK")));
        }
        if let Some(refusal) = cluster::refusal(&request).filter(|_| self.is_cluster) {
            return Ok(Some(refusal));
        }
        let reply = self.ask(None, request.clone()).await?;
        match &*request.name {
            _ if reply.is_error() => {}
            "SELECT" => self.database = request.number(1).unwrap_or(self.database),
            "RESET" => {
                (self.database, self.watched, self.reply_mode) = (0, None, ReplyMode::On);
                self.links.reset();
            }
            "AUTH" | "HELLO" | "CLIENT" if self.is_cluster => {
                self.links.greet_others_with(request.clone());
                return Ok(Some(cluster::disguise(&request, reply)));
            }
            _ => {}
        }
        Ok(Some(reply))
    }
}

/// Whether a request changes who the client is, which database it uses, or how it is answered.
pub(super) fn changes_connection(request: &Request) -> bool {
    let settings = ["REPLY", "SETNAME", "SETINFO", "TRACKING", "NO-EVICT", "NO-TOUCH"];
    matches!(&*request.name, "AUTH" | "HELLO" | "SELECT" | "RESET" | "QUIT")
        || (request.name == "CLIENT" && settings.iter().any(|word| request.word_is(1, word)))
        || pubsub::is_subscription(request)
}
