//! A list in a file. It is polled by path, which follows a rename and a swapped symlink as a watch would not.

use std::{
    fs::Metadata,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    blocking,
    document::{LARGEST, too_large},
    source::{Content, Fetched},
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

#[derive(Clone, Copy)]
struct Seen {
    stamp: Stamp,
    since: Instant,
    settled: bool,
}

/// Changes whenever the content does. Unlike the modification time, no tool can keep the change time.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { inode: (file.dev(), file.ino()), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

impl File {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), seen: Mutex::new(None) }
    }

    pub fn next_look(&self, every: Duration) -> Duration {
        let unsettled = self.seen.lock().filter(|seen| !seen.settled);
        unsettled.map_or(every, |seen| every.min(SETTLE.saturating_sub(seen.since.elapsed())))
    }

    pub async fn fetch(&self, afresh: bool) -> Result<Option<Fetched>, String> {
        let (path, before) = (self.path.clone(), *self.seen.lock());
        let looked = blocking(move || look(&path, before, afresh).map_err(|error| unreadable(&error))).await;
        *self.seen.lock() = looked.as_ref().ok().map(|(seen, _)| *seen);
        let (seen, bytes) = looked?;
        Ok(bytes.map(|bytes| Fetched { content: Content::Document(bytes), settled: seen.settled }))
    }
}

/// Reads the file if it is new, or has just settled.
fn look(path: &Path, before: Option<Seen>, afresh: bool) -> io::Result<(Seen, Option<Vec<u8>>)> {
    let file = path.metadata()?;
    if !file.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let seen = match before.filter(|before| before.stamp == Stamp::of(&file)) {
        Some(before) => {
            let settled = before.since.elapsed() >= SETTLE;
            if settled == before.settled && !afresh {
                return Ok((before, None));
            }
            Seen { settled, ..before }
        }
        None => Seen { stamp: when_quiet(path, file, before.is_none())?, since: Instant::now(), settled: false },
    };
    if seen.stamp.size > LARGEST as u64 {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::with_capacity(seen.stamp.size as usize);
    std::fs::File::open(path)?.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    // A rewrite may have begun during the reading.
    let settled = seen.settled && Stamp::of(&path.metadata()?) == seen.stamp;
    Ok((Seen { settled, ..seen }, Some(bytes)))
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
