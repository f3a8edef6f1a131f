//! A list in a file. It is polled by path, which follows a rename and a swapped symlink as a watch would not.

use std::{
    fs::Metadata,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use axum::body::Bytes;
use parking_lot::Mutex;

use super::{
    document::{LARGEST, too_large},
    fetched::{Content, Fetched, blocking},
};

/// A file that is written in place passes through shorter states that look whole. So it adds ids at
/// once, but removes them only when it has not changed for this long.
const SETTLE: Duration = Duration::from_secs(2);
/// A file is read when it has been left alone for this long, which spares most half-written ids.
const QUIET: Duration = Duration::from_millis(50);
/// A file that is never left alone is read after this long.
const MOST_DELAY: Duration = Duration::from_millis(300);

pub struct File {
    path: PathBuf,
    seen: Mutex<Option<Seen>>,
}

#[derive(Clone)]
struct Seen {
    stamp: Stamp,
    since: Instant,
    /// `None` once the file has settled.
    draft: Option<Draft>,
}

/// The last reading of a file that has not settled.
#[derive(Clone)]
struct Draft {
    bytes: Bytes,
    /// It was written in place, so its last line may be half of one.
    in_place: bool,
    /// A later look found it the same.
    steady: bool,
    /// Since when no reading has been taken for whole.
    doubted_since: Instant,
}

/// Changes whenever the content does. Unlike the modification time, no tool can keep the change time.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    /// With the time of its creation, since a number is soon used again.
    inode: (u64, u64, Option<SystemTime>),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            inode: (file.dev(), file.ino(), file.created().ok()),
            size: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

impl File {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), seen: Mutex::new(None) }
    }

    pub fn next_look(&self, every: Duration) -> Duration {
        let unsettled = self.seen.lock().as_ref().filter(|seen| seen.draft.is_some()).map(|seen| seen.since);
        unsettled.map_or(every, |since| every.min(SETTLE.saturating_sub(since.elapsed())))
    }

    pub async fn fetch(&self, afresh: bool) -> Result<Option<Fetched>, String> {
        let (path, before) = (self.path.clone(), self.seen.lock().clone());
        let looked = blocking(move || look(&path, before, afresh).map_err(|error| unreadable(&error))).await;
        *self.seen.lock() = looked.as_ref().ok().map(|(seen, _)| seen.clone());
        Ok(looked?.1)
    }
}

/// Reads the file if it is new, or has just settled.
fn look(path: &Path, before: Option<Seen>, afresh: bool) -> io::Result<(Seen, Option<Fetched>)> {
    let file = path.metadata()?;
    if !file.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let Some(mut same) = before.clone().filter(|before| before.stamp == Stamp::of(&file)) else {
        return look_at_change(path, when_quiet(path, file, before.is_none())?, before, afresh);
    };
    match &mut same.draft {
        Some(draft) if same.since.elapsed() < SETTLE => {
            draft.steady = true;
            let again = afresh.then(|| draft.so_far()).flatten();
            Ok((same, again))
        }
        None if !afresh => Ok((same, None)),
        _ => {
            let bytes = read(path, same.stamp)?;
            // A rewrite may have begun during the reading.
            if Stamp::of(&path.metadata()?) != same.stamp {
                return Ok((same, None));
            }
            Ok((Seen { draft: None, ..same }, Some(Fetched::document(bytes))))
        }
    }
}

fn look_at_change(
    path: &Path,
    stamp: Stamp,
    before: Option<Seen>,
    afresh: bool,
) -> io::Result<(Seen, Option<Fetched>)> {
    let (bytes, now) = (read(path, stamp)?, Instant::now());
    let in_place = before.as_ref().is_some_and(|before| before.stamp.inode == stamp.inode);
    let last = before.and_then(|before| before.draft);
    let mut draft = Draft { bytes: bytes.into(), in_place, steady: false, doubted_since: now };
    // A file that is replaced again and again never settles. But when a new version begins, the one before was whole.
    let is_superseded = |last: &Draft| {
        let restarted = !draft.bytes.starts_with(&last.bytes) && last.doubted_since.elapsed() >= SETTLE;
        !afresh && !last.bytes.is_empty() && (!in_place || restarted)
    };
    let fetched = match last {
        Some(last) if is_superseded(&last) => {
            let whole = if last.steady { last.bytes.clone() } else { last.whole_lines() };
            Fetched { content: Content::Versions(whole, draft.whole_lines()), settled: false }.into()
        }
        last => {
            draft.doubted_since = last.map_or(now, |last| last.doubted_since);
            draft.so_far()
        }
    };
    Ok((Seen { stamp, since: now, draft: Some(draft) }, fetched))
}

fn read(path: &Path, stamp: Stamp) -> io::Result<Vec<u8>> {
    if stamp.size > LARGEST as u64 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::with_capacity(stamp.size as usize);
    std::fs::File::open(path)?.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Draft {
    fn so_far(&self) -> Option<Fetched> {
        let lines = self.whole_lines();
        // The start of a YAML map, whose first id is yet to come.
        let is_opening = lines.len() < self.bytes.len() && lines.trim_ascii_end().ends_with(b":");
        (!is_opening).then(|| Fetched { content: Content::Document(lines), settled: false })
    }

    /// The bytes without an id that may be half written. A zip and an array in brackets show where they end.
    fn whole_lines(&self) -> Bytes {
        let bytes = &self.bytes;
        let in_brackets = bytes.trim_ascii_start().starts_with(b"[") || bytes.trim_ascii_start().starts_with(b"{");
        if !self.in_place || in_brackets || bytes.starts_with(b"PK\x03\x04") || bytes.ends_with(b"]") {
            return bytes.clone();
        }
        let last = |marks: &[u8]| bytes.iter().rposition(|byte| marks.contains(byte));
        let end = last(b"\r\n").or_else(|| last(b",")).map_or(0, |at| at + 1);
        // In UTF-16 a character has two bytes.
        let end = if bytes.starts_with(b"\xff\xfe") { end.next_multiple_of(2).min(bytes.len()) } else { end };
        bytes.slice(..end)
    }
}

/// Waits for a writer to finish. At the first look there are no earlier ids to fall back on, so a file
/// that has just been emptied is given longer to fill.
fn when_quiet(path: &Path, mut file: Metadata, is_first_look: bool) -> io::Result<Stamp> {
    let start = Instant::now();
    loop {
        let (quiet, most_delay) = if is_first_look && file.len() == 0 { (SETTLE, SETTLE) } else { (QUIET, MOST_DELAY) };
        let is_young = file.modified()?.elapsed().is_ok_and(|age| age < quiet);
        if !is_young || start.elapsed() >= most_delay {
            return Ok(Stamp::of(&file));
        }
        std::thread::sleep(QUIET / 2);
        file = path.metadata()?;
    }
}

fn unreadable(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "the file does not exist; create it (an empty one will do), or fix the path".into(),
        io::ErrorKind::FileTooLarge => too_large(),
        _ => format!("cannot read the file: {error}"),
    }
}
