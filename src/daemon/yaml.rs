//! Measures a YAML document before it is loaded. The loader holds all of it in memory, at many times its size, takes
//! time with the square of its depth, and copies what each alias names.

use std::{
    collections::HashMap,
    io::{BufReader, Read as _},
};

use libyaml_safer::{EventData, Parser};

const DEEPEST: usize = 64;
const MOST_NODES: usize = 2_000_000;
/// The memory that the values may take once every alias is written out, by the estimates below.
const MOST_BYTES: usize = 192 << 20;
const SCALAR_BYTES: usize = 32;
const COLLECTION_BYTES: usize = 640;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("is nested more than {DEEPEST} deep")]
    Depth,
    #[error("has more than {MOST_NODES} YAML values")]
    Nodes,
    #[error("would take more than {} MiB with its aliases and merge keys written out", MOST_BYTES >> 20)]
    Aliases,
    /// The loader confuses anchors after one is given twice.
    #[error("gives an anchor's name a second time, or uses it inside itself")]
    Anchor,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Whole,
    /// Of a map at the top, one entry is read and the others are skipped.
    OneEntry,
}

/// The first limit that `text` exceeds, and on which line. Mistakes of syntax are left to the loader, which has the same
/// grammar and stops at the same place.
pub fn measure(text: &str, reading: Reading) -> Result<(), (usize, Excess)> {
    let mut parser = Parser::new();
    // The parser needs a line break at the end.
    parser.set_input(BufReader::new(text.as_bytes().chain(&b"\n"[..])));
    let mut sizes = Sizes { reading, nodes: 0, open: Vec::new(), anchors: HashMap::new() };
    for event in parser.map_while(Result::ok) {
        sizes.take(event.data).map_err(|excess| (event.start_mark.line as usize + 1, excess))?;
    }
    Ok(())
}

struct Sizes {
    reading: Reading,
    nodes: usize,
    open: Vec<Collection>,
    /// `None` until the anchor's node has ended.
    anchors: HashMap<String, Option<usize>>,
}

struct Collection {
    anchor: Option<String>,
    bytes: usize,
    /// Its entries are not all read.
    skimmed: bool,
}

impl Sizes {
    fn take(&mut self, event: EventData) -> Result<(), Excess> {
        let is_map = matches!(event, EventData::MappingStart { .. });
        let (anchor, bytes) = match event {
            EventData::SequenceStart { anchor, tag, .. } | EventData::MappingStart { anchor, tag, .. } => {
                self.begin(&anchor, &tag)?;
                let skimmed = is_map && self.open.is_empty() && self.reading == Reading::OneEntry;
                self.open.push(Collection { anchor, bytes: COLLECTION_BYTES, skimmed });
                return if self.open.len() > DEEPEST { Err(Excess::Depth) } else { Ok(()) };
            }
            EventData::SequenceEnd | EventData::MappingEnd => {
                self.begin(&None, &None)?;
                self.open.pop().map_or((None, 0), |ended| (ended.anchor, ended.bytes))
            }
            EventData::Scalar { anchor, tag, value, .. } => {
                self.begin(&anchor, &tag)?;
                (anchor, SCALAR_BYTES + value.len())
            }
            EventData::Alias { anchor } => {
                self.begin(&None, &None)?;
                (None, self.anchors.get(&anchor).map_or(Ok(0), |bytes| bytes.ok_or(Excess::Anchor))?)
            }
            _ => return self.begin(&None, &None),
        };
        self.anchors.extend(anchor.map(|anchor| (anchor, Some(bytes))));
        let Some(parent) = self.open.last_mut().filter(|parent| !parent.skimmed) else { return Ok(()) };
        parent.bytes += bytes;
        if parent.bytes > MOST_BYTES { Err(Excess::Aliases) } else { Ok(()) }
    }

    fn begin(&mut self, anchor: &Option<String>, tag: &Option<String>) -> Result<(), Excess> {
        // A %TAG directive can make each short tag a long one.
        self.nodes += 1 + tag.as_ref().map_or(0, |tag| tag.len() / 64);
        match anchor {
            _ if self.nodes > MOST_NODES => Err(Excess::Nodes),
            Some(anchor) if self.anchors.insert(anchor.clone(), None).is_some() => Err(Excess::Anchor),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_the_loader_accepts_is_measured_to_its_end() {
        let mut random = fastrand::Rng::with_seed(5);
        let pieces: Vec<_> =
            "- |: |? |[|]|{|}|,|\"|'|\\|\n|\r|\t| |  |#|a|é|>|>-|!|!!|!<|%|%TAG |---|...|\u{85}|\u{feff}|\0"
                .split('|')
                .chain(["|", "|2", "&b ", "*b"])
                .collect();
        let deep = format!("{}{}", "[".repeat(DEEPEST + 1), "]".repeat(DEEPEST + 1));
        for _ in 0..30_000 {
            let start: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let _ = measure(&start, Reading::Whole);
            let text = format!("k: {start}\nz: {deep}");
            if serde_yaml::from_str::<serde_yaml::Value>(&text).is_ok_and(|map| map["z"].is_sequence()) {
                assert!(measure(&text, Reading::Whole).is_err(), "{start:?}");
            }
        }
    }
}
