//! What a database's error means, in words that hold none of its data.

use std::{ops::ControlFlow, sync::LazyLock};

use regex::Regex;
use sqlx::{error::DatabaseError, mysql::MySqlDatabaseError, sqlite::SqliteError};

use crate::daemon::origin::{Fault, OriginError};

/// Whether a session is used again after a request. A batch with bad data in it is about to be tried in parts.
pub(super) fn keeps_session(ended: &Result<ControlFlow<()>, OriginError>) -> bool {
    matches!(ended, Ok(ControlFlow::Continue(())) | Err(OriginError { fault: Fault::Data, .. }))
}

impl From<sqlx::Error> for OriginError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(error) => from_server(&*error),
            sqlx::Error::Io(error) => Self::new(Fault::Unreachable, error.to_string()),
            sqlx::Error::Tls(error) => Self::new(Fault::Unreachable, format!("TLS: {error}")),
            other => Self::rejected(other.to_string()),
        }
    }
}

fn from_server(error: &dyn DatabaseError) -> OriginError {
    let code = error.code().unwrap_or_default();
    let fault = if let Some(error) = error.try_downcast_ref::<MySqlDatabaseError>() {
        mysql_fault(error.number()).unwrap_or_else(|| standard_fault(&code))
    } else if error.try_downcast_ref::<SqliteError>().is_some() {
        sqlite_fault(code.parse().unwrap_or(0), error.message())
    } else {
        standard_fault(&code)
    };
    // A stored function's message may be anything.
    let message = match fault {
        Fault::Data if matches!(&*code, "P0001" | "P0004" | "45000") => "a stored function raised an error".into(),
        Fault::Data => without_data(error.message()),
        _ => error.message().into(),
    };
    OriginError::new(fault, format!("{message} (code {code})"))
}

/// An error about data quotes the data. So only its opening words are kept, and the name of a type that follows them
/// or that ends the message.
fn without_data(message: &str) -> String {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let opening = r"^[a-zA-Z /-]*\b(?:type|enum|domain) (?:[a-z]+ )*[\w.]+(?:\([\d,]+\))?(?:\[\])?|^[\p{L} /-]*";
        Some([Regex::new(opening).ok()?, Regex::new(r#"^value ".*"( is out of range for type [a-z0-9 ]+)$"#).ok()?])
    });
    let Some([opening, closing]) = &*PATTERNS else { return String::new() };
    let closing = closing.captures(message).and_then(|found| found.get(1)).map_or("", |words| words.as_str());
    opening.find(message).map_or("", |words| words.as_str().trim_end()).to_owned() + closing
}

/// By SQLSTATE.
fn standard_fault(code: &str) -> Fault {
    match (code.get(..2).unwrap_or_default(), code) {
        (_, "57014") => Fault::Timeout,
        ("08" | "28" | "3D" | "57", _) | (_, "53300") => Fault::Unreachable,
        ("21" | "22" | "38" | "45" | "54" | "P0" | "XX", _) => Fault::Data,
        _ => Fault::Rejected,
    }
}

/// The errors for which MySQL's SQLSTATE says too little.
fn mysql_fault(number: u16) -> Option<Fault> {
    match number {
        1969 | 3024 => Some(Fault::Timeout),
        // The connection was killed.
        1927 | 4031 => Some(Fault::Unreachable),
        // An id that the column's character set cannot hold, or a value that a function cannot take.
        1267 | 1270 | 1271 | 1300 | 1366 | 1411 | 1525 | 3854 | 3988 => Some(Fault::Data),
        _ => None,
    }
}

fn sqlite_fault(code: i32, message: &str) -> Fault {
    match code & 0xFF {
        // Busy for the whole timeout, or interrupted.
        5 | 9 => Fault::Timeout,
        // Cannot be read, cannot be opened, not a database.
        10 | 14 | 26 => Fault::Unreachable,
        18 | 20 => Fault::Data,
        // One code stands for both a mistake in the query and a value that a function cannot take.
        1 if ["malformed JSON", "bad JSON", "JSON ", "integer overflow"].iter().any(|s| message.starts_with(s)) => {
            Fault::Data
        }
        _ => Fault::Rejected,
    }
}
