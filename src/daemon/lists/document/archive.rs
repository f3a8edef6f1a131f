//! Measures a workbook before it is opened. Its reader holds each cell, the shared strings and the styles in memory.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use quick_xml::events::Event;

const LARGEST_UNZIPPED: u64 = 512 << 20;
/// A spreadsheet allows a cell 32,767 characters.
const LARGEST_CELL: u64 = 1 << 20;
/// A part of this size can do no harm, and is spared the measuring.
const SMALL: u64 = 2 << 20;
const DEEPEST: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Damaged(String),
    #[error("unzips to more than {} MiB", LARGEST_UNZIPPED >> 20)]
    Unzipped,
    #[error("has a cell of more than {} MiB", LARGEST_CELL >> 20)]
    Cell,
    #[error("has too many different texts, styles or sheets")]
    Table,
}

fn damaged(error: impl ToString) -> Refusal {
    Refusal::Damaged(error.to_string())
}

/// The most bytes and entries of a part that is held whole. A sheet is not.
fn limits(name: &str) -> Option<(u64, usize)> {
    if name.ends_with("sharedstrings.xml") {
        Some((128 << 20, 4_000_000))
    } else if ["styles.xml", "workbook.xml", "theme1.xml", ".rels"].iter().any(|held| name.ends_with(held)) {
        Some((32 << 20, 500_000))
    } else {
        None
    }
}

pub fn measure(bytes: &[u8]) -> Result<(), Refusal> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut left = LARGEST_UNZIPPED;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        let (size, name) = (part.size(), String::from_utf8_lossy(part.name_raw()).to_ascii_lowercase());
        left = left.checked_sub(size).ok_or(Refusal::Unzipped)?;
        let (most_bytes, most_entries) = limits(&name).unwrap_or((u64::MAX, usize::MAX));
        // The size that an archive states need not be true.
        let mut part = BufReader::new(part.take(size + 1));
        if size > SMALL && (name.ends_with(".xml") || name.ends_with(".rels")) {
            measure_xml((&mut part).take(most_bytes), most_entries).map_err(|refusal| match refusal {
                Refusal::Damaged(_) if size > most_bytes => Refusal::Table,
                other => other,
            })?;
        }
        if size > most_bytes {
            return Err(Refusal::Table);
        }
        io::copy(&mut part, &mut io::sink()).map_err(damaged)?;
        if part.get_ref().limit() == 0 {
            return Err(damaged("a part is longer than it says"));
        }
    }
    Ok(())
}

/// A cell (`c`) or a shared string (`si`) is one entry, however many pieces it has. So is every other element.
fn measure_xml(part: impl BufRead, most_entries: usize) -> Result<(), Refusal> {
    let mut xml = quick_xml::Reader::from_reader(part.take(LARGEST_CELL));
    let (mut buffer, mut entries, mut depth, mut cell_depth) = (Vec::new(), 0, 0_usize, None);
    loop {
        buffer.clear();
        let event = xml.read_event_into(&mut buffer);
        if xml.get_ref().limit() == 0 {
            return Err(Refusal::Cell);
        }
        match event.map_err(damaged)? {
            Event::Eof => return Ok(()),
            Event::Start(tag) => {
                entries += usize::from(cell_depth.is_none());
                cell_depth = cell_depth.or(matches!(tag.local_name().as_ref(), "c" | "si").then_some(depth));
                depth += 1;
            }
            Event::End(_) => {
                depth = depth.saturating_sub(1);
                cell_depth.take_if(|start| *start == depth);
            }
            Event::Empty(_) => entries += usize::from(cell_depth.is_none()),
            _ => {}
        }
        if entries > most_entries || depth > DEEPEST {
            return Err(Refusal::Table);
        }
        if cell_depth.is_none() {
            xml.get_mut().set_limit(LARGEST_CELL);
        }
    }
}
