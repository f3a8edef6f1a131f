//! What one row or item adds to a value: the bytes of a string, or some items of a collection.

use super::cell::{Cell, Clock, Flaw};
use crate::{daemon::config::LoadConfig, model::RedisType};

/// Items, end to end.
#[derive(Clone, Default)]
pub struct Row {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Row {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    pub fn items(&self) -> Vec<&[u8]> {
        let starts = [0].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end]).collect()
    }

    /// What is appended here belongs to the next item.
    pub fn open_item(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn close_item(&mut self) {
        self.ends.push(self.bytes.len());
    }

    pub fn append(&mut self, other: &Self) {
        self.ends.extend(other.ends.iter().map(|end| self.bytes.len() + end));
        self.bytes.extend_from_slice(&other.bytes);
    }

    /// Adds the next of the columns that `value` names. False if it is null.
    pub fn cell(&mut self, cell: &Cell<'_>, clock: Clock, source: &LoadConfig) -> Result<bool, Flaw> {
        let start = self.bytes.len();
        if !cell.whole(clock, source.enveloped, &mut self.bytes)? {
            return Ok(false);
        }
        self.close_item();
        let score = || str::from_utf8(&self.bytes[start..]).ok()?.parse::<f64>().ok().filter(|score| !score.is_nan());
        if source.kind == RedisType::Zset && self.ends.len() == 2 && score().is_none() {
            return Err("has a score that is not a number; for a time, set time_format to epoch_ms or epoch_s");
        }
        Ok(true)
    }

    /// Adds a field of a hash, unless it is null.
    pub fn field(&mut self, name: &str, cell: &Cell<'_>, clock: Clock) -> Result<(), Flaw> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name.as_bytes());
        if cell.whole(clock, false, &mut self.bytes)? {
            self.ends.extend([start + name.len(), self.bytes.len()]);
        } else {
            self.bytes.truncate(start);
        }
        Ok(())
    }
}
