//! The usual ways in which an API reports an error inside a 200, for groups that have no `expect`.
//!
//! A row may have a `code`, a `status` or an `error` of its own. So an object is an error only if a member says that
//! something failed, and the object does not look like a row.

use reqwest::StatusCode;

use crate::daemon::json::{Level, string};

/// What a member is for, going by its name.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// True when all went well.
    Success,
    /// Absent, empty or zero when all went well.
    Error,
    Code,
    Status,
    Message,
    Data,
    /// Goes with a reply of any kind.
    Context,
    Other,
}

fn role(name: &str) -> Role {
    let mut letters = [0; 16];
    let mut kept = name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase());
    let length = letters.iter_mut().zip(&mut kept).map(|(slot, byte)| *slot = byte).count();
    match std::str::from_utf8(&letters[..length]).unwrap_or_default() {
        "success" | "issuccess" | "succeeded" | "successful" | "ok" => Role::Success,
        "error" | "errors" | "err" | "exception" | "fault" | "errcode" | "errorcode" | "errno" | "errorno"
        | "errortype" | "errorresponse" | "iserror" | "haserror" => Role::Error,
        "code" | "statuscode" | "resultcode" | "retcode" | "returncode" | "respcode" | "responsecode" | "ret" => {
            Role::Code
        }
        "status" | "state" | "stat" | "httpstatus" => Role::Status,
        "msg" | "message" | "errmsg" | "errormsg" | "errormessage" | "errordescription" | "resultmsg" | "retmsg"
        | "returnmsg" | "respmsg" | "statusmsg" | "statusmessage" | "reason" | "detail" | "info" => Role::Message,
        "data" | "result" | "results" | "payload" | "body" | "items" | "rows" | "list" | "records" => Role::Data,
        "timestamp" | "time" | "path" | "requestid" | "traceid" | "logid" | "trace" | "stack" | "stacktrace"
        | "details" | "type" | "title" | "instance" | "jsonrpc" | "meta" | "extensions" | "total" | "count" => {
            Role::Context
        }
        _ => Role::Other,
    }
}

/// What the object was asked for.
pub struct Asked<'a> {
    pub ids: &'a [&'a str],
    pub id_column: &'a str,
    /// The member that `select` leads into, if any.
    pub selected: Option<&'a str>,
}

/// The name of the member by which `level` reports an error.
pub fn reported_by<'a>(level: &'a Level<'_>, asked: &Asked<'_>) -> Option<&'a str> {
    let Level::Object(members) = level else { return None };
    let members = members.iter().map(|(name, json)| {
        let role = role(name);
        (&**name, if role == Role::Other && asked.selected == Some(name) { Role::Data } else { role }, *json)
    });
    // Most rows end here.
    if members.clone().all(|(_, role, _)| matches!(role, Role::Other | Role::Context | Role::Data)) {
        return None;
    }
    let members: Vec<_> = members.collect();
    let of = |wanted| members.iter().filter(move |(_, role, _)| *role == wanted).map(|(_, _, json)| *json);
    let has_data = of(Role::Data).any(|json| !is_empty(json));
    let lacks_data = !has_data && of(Role::Data).next().is_some();
    let says_success = of(Role::Success).any(|json| json == "true") || of(Role::Message).any(is_success);
    // A code alone may be a row's. An error also has a message, or a place for data with nothing in it.
    let explained = !says_success && (lacks_data || of(Role::Message).any(|json| !is_empty(json)));
    let titled = level.get("title").is_some() && level.get("type").is_some();

    let (culprit, ..) = members.iter().find(|&&(name, role, json)| match role {
        Role::Success => matches!(json, "false" | "\"false\"" | "0"),
        Role::Error => !is_empty(json) && !is_success(json),
        Role::Code => explained && (is_failure(json) || !(has_data || is_success(json) || is_empty(json))),
        Role::Status if is_failure(json) => explained || titled,
        Role::Status => explained && lacks_data && text(json).parse::<i64>().is_ok() && !is_success(json),
        Role::Message => {
            (name.starts_with("err") && !has_data && !is_empty(json) && !is_success(json))
                || (!has_data && is_reason_phrase(json))
        }
        Role::Data => members.len() > 1 && explained && string(json).is_some() && is_failure(json),
        Role::Context | Role::Other => false,
    })?;

    let is_asked = |text: &str| !text.is_empty() && asked.ids.contains(&text);
    let names_the_row = |&(name, role, json): &(&str, Role, &str)| {
        // An error's code may equal an id by chance, if both are numbers.
        let may_be_id = role == Role::Other || (role == Role::Code && text(json).parse::<i64>().is_err());
        name == asked.id_column || is_asked(name) || (may_be_id && is_asked(text(json)))
    };
    let others = of(Role::Other).count();
    let is_row = if members.iter().any(names_the_row) {
        // All but `{"id": 7, "error": ...}`.
        let bare = |&(name, role, _): &(&str, Role, &str)| {
            name == asked.id_column || name == "jsonrpc" || (role == Role::Error && !is_asked(name))
        };
        !members.iter().all(bare) || *culprit == asked.id_column
    } else {
        others * 2 >= members.len() && !(lacks_data && asked.selected.is_some())
    };
    (!is_row).then_some(*culprit)
}

/// A scalar without its quotes.
fn text(json: &str) -> &str {
    json.trim_matches('"')
}

fn is_empty(json: &str) -> bool {
    let hollow = json.starts_with(['[', '{']) && json.get(1..json.len() - 1).is_some_and(|in_| in_.trim().is_empty());
    hollow || matches!(json, "null" | "false" | "\"\"")
}

fn is_success(json: &str) -> bool {
    let text = string(json).unwrap_or(json.into()).to_lowercase();
    match text.parse::<i64>() {
        Ok(code) => code == 0 || (200..300).contains(&code) || text.starts_with("200"),
        Err(_) => {
            matches!(text.trim_end_matches(['.', '!']), "ok" | "none" | "done" | "no error")
                || text.starts_with("succe")
                || text.ends_with(":ok")
                || (text.contains("成功") && !text.contains(['不', '未']))
        }
    }
}

/// A code that means failure in any API: a negative one, one that starts as HTTP's 4xx and 5xx do, or such a word.
fn is_failure(json: &str) -> bool {
    match text(json).parse::<i64>() {
        Ok(code) => code < 0 || (code >= 400 && text(json).starts_with(['4', '5'])),
        Err(_) => {
            let word = string(json).unwrap_or_default().to_ascii_lowercase();
            matches!(&*word, "err" | "nok" | "fail" | "failed" | "failure")
                || (word.ends_with("error") && !word.contains(' '))
                || is_reason_phrase(json)
        }
    }
}

/// Whether `json` is a string such as "Internal server error" or "SERVICE_UNAVAILABLE".
fn is_reason_phrase(json: &str) -> bool {
    let phrases = (400..=511).filter_map(|code| StatusCode::from_u16(code).ok()?.canonical_reason());
    let phrase = (json.len() < 40).then(|| text(json).trim_end_matches('.').replace('_', " "));
    // "Locked" and "Gone" are also states that a row can be in.
    let mut phrases = phrases.filter(|known| !matches!(*known, "Locked" | "Gone" | "Conflict" | "Payment Required"));
    phrase.is_some_and(|phrase| phrases.any(|known| known.eq_ignore_ascii_case(&phrase)))
}
