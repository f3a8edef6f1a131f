//! What it takes for a Cluster to pass for a single Redis.

use redis::Value;

use super::resp::{Frame, Request};

/// The answer to a request that cannot work, because it would see one node only.
pub(super) fn refusal(request: &Request) -> Option<Frame> {
    match &*request.name {
        // A client that learned of the nodes would go round the port.
        "CLUSTER" | "READONLY" | "READWRITE" => Some(Frame::line("-ERR This instance has cluster support disabled")),
        name @ ("KEYS" | "SCAN" | "DBSIZE" | "RANDOMKEY" | "FLUSHDB" | "FLUSHALL" | "SSUBSCRIBE") => {
            Some(Frame::line(&format!("-ERR keepwarm's capture port cannot run {name} on a Cluster")))
        }
        _ => None,
    }
}

/// Whether every primary must get the request.
pub(super) fn is_for_all(request: &Request) -> bool {
    matches!(&*request.name, "SCRIPT" | "FUNCTION")
        && ["LOAD", "FLUSH", "DELETE"].iter().any(|word| request.word_is(1, word))
}

/// One request for each key, if the command is one that Cluster clients split too.
pub(super) fn split(request: &Request) -> Option<Vec<Request>> {
    let width = match &*request.name {
        "MGET" | "DEL" | "UNLINK" | "EXISTS" | "TOUCH" => 1,
        "MSET" => 2,
        _ => return None,
    };
    let (name, arguments) = request.words.split_first()?;
    let part = |words: &[Vec<u8>]| Request::new([name].into_iter().chain(words).cloned().collect());
    arguments.len().is_multiple_of(width).then(|| arguments.chunks(width).map(part).collect())
}

/// One reply from the replies to the parts of a request.
pub(super) fn merge(mut replies: Vec<Frame>) -> Frame {
    if let Some(error) = replies.iter().position(Frame::is_error) {
        replies.swap_remove(error)
    } else if let Some(sum) = replies.iter().map(Frame::as_integer).sum() {
        Frame::integer(sum)
    } else if let Some(elements) = replies.iter().map(Frame::elements).collect::<Option<Vec<_>>>() {
        Frame::array(&elements.concat())
    } else {
        replies.swap_remove(0)
    }
}

/// The reply to `HELLO` or `INFO`, as a single Redis would give it. Some clients switch to Cluster mode by these.
pub(super) fn disguise(request: &Request, reply: Frame) -> Frame {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let info = match (&*request.name, &reply.value) {
        ("HELLO", _) => {
            let raw = text(&reply.raw).replace("$7\r\ncluster\r\n", "$10\r\nstandalone\r\n");
            return Frame { raw: raw.into(), value: Value::Nil };
        }
        ("INFO", Value::BulkString(info)) => text(info),
        ("INFO", Value::VerbatimString { text, .. }) => text.clone(),
        _ => return reply,
    };
    Frame::bulk(
        info.replace("_mode:cluster", "_mode:standalone").replace("cluster_enabled:1", "cluster_enabled:0").as_bytes(),
    )
}

pub(super) fn cross_slot() -> Frame {
    Frame::line("-CROSSSLOT Keys in request don't hash to the same slot")
}
