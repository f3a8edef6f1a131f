//! Takes ids from the events of a binlog.

use std::{
    collections::HashMap,
    io::{self, Read},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use mysql_common::binlog::{
    EventStreamReader,
    consts::{BinlogVersion, EventType},
    events::{BinlogEventHeader, Event, EventData, QueryEvent, RowsEventData, TableMapEvent},
    row::BinlogRow,
    value::BinlogValue,
};
use tokio::time::Instant;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    catalog::Layout,
    column::IdType,
    visibility::{Evidence, TransactionId},
};
use crate::daemon::{
    changes::{
        error::FollowError,
        hints::{Hints, Part},
        stream::{Commit, Decoded, TableReview, Touched},
    },
    config::{Backend, sql_text::tokens},
};

const WANTED: [EventType; 15] = {
    use EventType::*;
    [
        ROTATE_EVENT,
        GTID_EVENT,
        QUERY_EVENT,
        XID_EVENT,
        XA_PREPARE_LOG_EVENT,
        TRANSACTION_PAYLOAD_EVENT,
        INCIDENT_EVENT,
        EXECUTE_LOAD_QUERY_EVENT,
        WRITE_ROWS_EVENT,
        UPDATE_ROWS_EVENT,
        DELETE_ROWS_EVENT,
        PARTIAL_UPDATE_ROWS_EVENT,
        WRITE_ROWS_EVENT_V1,
        UPDATE_ROWS_EVENT_V1,
        DELETE_ROWS_EVENT_V1,
    ]
};
const MARIADB_GTID: u8 = 162;
/// Among its flags: the statement that follows is not part of a transaction.
const STANDALONE: u8 = 1;
const MARIADB_COMPRESSED: std::ops::RangeInclusive<u8> = 165..=171;
const MOST_PREPARED: usize = 10_000;

type Tables<'a> = &'a [TableReview<Layout>];

/// One number that orders the places of a binlog: the file's number above the offset.
pub fn position(file: &str, offset: u64) -> u64 {
    file.rsplit('.').next().and_then(|number| number.parse::<u64>().ok()).unwrap_or(0) << 38 | offset
}

pub struct Decoder {
    events: EventStreamReader,
    evidence: Evidence,
    commit_time: Duration,
    /// These four describe the transaction that is being read.
    touched: Touched,
    is_in_transaction: bool,
    gtid: Option<(Uuid, u64)>,
    xa_id: String,
    /// XA transactions, whose rows are logged before they commit.
    prepared: HashMap<String, Touched>,
}

fn layouts(tables: Tables<'_>) -> impl Iterator<Item = (usize, &Layout)> {
    tables.iter().enumerate().filter_map(|(table, review)| Some((table, review.layout.as_ref()?)))
}

impl Decoder {
    pub fn new(evidence: Evidence, commit_time: Duration) -> Self {
        Self {
            events: EventStreamReader::new(BinlogVersion::Version4),
            evidence,
            commit_time,
            touched: Touched::new(),
            is_in_transaction: false,
            gtid: None,
            xa_id: String::new(),
            prepared: HashMap::new(),
        }
    }

    pub fn decode(
        &mut self,
        bytes: &[u8],
        tables: Tables<'_>,
        decoded: &mut Decoded<TransactionId>,
    ) -> Result<(), FollowError> {
        if event_size(bytes) != Some(bytes.len()) {
            return Err(FollowError::Unreadable);
        }
        // The library panics on some damaged events. The decoder is dropped after any error.
        catch_unwind(AssertUnwindSafe(|| self.read(bytes, tables, decoded))).unwrap_or(Err(FollowError::Unreadable))
    }

    fn read(
        &mut self,
        bytes: &[u8],
        tables: Tables<'_>,
        decoded: &mut Decoded<TransactionId>,
    ) -> Result<(), FollowError> {
        let event = self.events.read(bytes).ok().flatten().ok_or(FollowError::Unreadable)?;
        // The header has 32 bits of an offset that can have more, or 0.
        let (offset, known) = (event.header().log_pos(), decoded.position as u32);
        if let step @ 1.. = offset.wrapping_sub(known).cast_signed()
            && offset != 0
        {
            decoded.position += step as u64;
        }
        self.take(&event, tables, decoded).or(Err(FollowError::Unreadable))
    }

    fn take(&mut self, event: &Event, tables: Tables<'_>, decoded: &mut Decoded<TransactionId>) -> io::Result<()> {
        // Others are not parsed, since the library trusts the counts in some of them.
        let is_wanted = event.header().event_type().is_ok_and(|kind| WANTED.contains(&kind));
        let ends = match if is_wanted { event.read_data()? } else { None } {
            Some(EventData::RotateEvent(next)) => {
                decoded.position = position(&next.name(), next.position());
                false
            }
            Some(EventData::GtidEvent(gtid)) => {
                self.gtid = Some((Uuid::from_bytes(gtid.sid()), gtid.gno()));
                false
            }
            Some(EventData::RowsEvent(rows)) => {
                let map = self.events.get_tme(rows.table_id());
                map.into_iter().for_each(|map| note_rows(&rows, map, tables, &mut self.touched));
                false
            }
            Some(EventData::QueryEvent(query)) => self.statement(&query, tables, decoded),
            Some(EventData::XidEvent(_)) => true,
            Some(EventData::XaPrepareLogEvent(data)) => data.first() == Some(&1) || self.prepare(),
            Some(EventData::TransactionPayloadEvent(payload)) => {
                self.take_compressed(payload.decompressed()?, tables, decoded)?;
                false
            }
            Some(EventData::IncidentEvent(_) | EventData::ExecuteLoadQueryEvent(_)) => self.touch_all(tables),
            None if MARIADB_COMPRESSED.contains(&event.header().event_type_raw()) => self.touch_all(tables),
            None if event.header().event_type_raw() == MARIADB_GTID => {
                self.is_in_transaction = event.data().get(12).is_some_and(|flags| flags & STANDALONE == 0);
                false
            }
            _ => false,
        };
        if ends {
            self.commit(event.header(), decoded);
        }
        Ok(())
    }

    fn take_compressed(
        &mut self,
        mut from: impl Read,
        tables: Tables<'_>,
        decoded: &mut Decoded<TransactionId>,
    ) -> io::Result<()> {
        loop {
            let mut bytes = Vec::new();
            if from.by_ref().take(BinlogEventHeader::LEN as u64).read_to_end(&mut bytes)? == 0 {
                return Ok(());
            }
            let size =
                event_size(&bytes).filter(|&size| size >= BinlogEventHeader::LEN).ok_or(io::ErrorKind::InvalidData)?;
            from.by_ref().take((size - BinlogEventHeader::LEN) as u64).read_to_end(&mut bytes)?;
            let event = if bytes.len() == size { self.events.read_decompressed(&bytes[..])? } else { None };
            self.take(&event.ok_or(io::ErrorKind::InvalidData)?, tables, decoded)?;
        }
    }

    /// This and the next two say whether a commit ends here.
    fn touch_all(&mut self, tables: Tables<'_>) -> bool {
        self.touched.extend(layouts(tables).map(|(table, _)| (table, Hints::everything())));
        !self.is_in_transaction
    }

    fn prepare(&mut self) -> bool {
        if self.prepared.len() >= MOST_PREPARED {
            self.prepared.clear();
        }
        self.prepared.insert(std::mem::take(&mut self.xa_id), std::mem::take(&mut self.touched));
        true
    }

    /// A statement that names a table may have changed any of its rows: TRUNCATE, ALTER, or a write by a session
    /// that does not log rows.
    fn statement(&mut self, query: &QueryEvent<'_>, tables: Tables<'_>, decoded: &mut Decoded<TransactionId>) -> bool {
        let text = query.query();
        let words = tokens(&text, &Backend::MySql);
        let word = |at: usize| words.get(at).map_or(String::new(), |word| word.text.to_ascii_uppercase());
        let xa_id = || words.get(2).map_or("", |first| &text[first.start..]).to_owned();
        match (&*word(0), &*word(1)) {
            ("BEGIN", _) | ("XA", "START") => self.is_in_transaction = true,
            ("COMMIT" | "ROLLBACK", "") => return true,
            ("XA", "END") => self.xa_id = xa_id(),
            ("XA", "ROLLBACK") => drop(self.prepared.remove(&xa_id())),
            ("XA", "COMMIT") => {
                match self.prepared.remove(&xa_id()) {
                    Some(touched) => self.touched = touched,
                    None => drop(self.touch_all(tables)),
                }
                return true;
            }
            ("SAVEPOINT" | "ROLLBACK" | "ANALYZE" | "OPTIMIZE" | "FLUSH" | "GRANT" | "REVOKE", _) => {}
            _ => {
                let (default_schema, name) = (query.schema(), |at: usize| words[at].identifier().unwrap_or_default());
                for (table, layout) in layouts(tables) {
                    let schema =
                        |at: usize| if at >= 2 && words[at - 1].is(".") { name(at - 2) } else { &default_schema };
                    if (0..words.len()).any(|at| layout.is(schema(at), name(at))) {
                        self.touched.insert(table, Hints::everything());
                        decoded.schema_may_differ = true;
                    }
                }
            }
        }
        !self.is_in_transaction
    }

    fn commit(&mut self, header: BinlogEventHeader, decoded: &mut Decoded<TransactionId>) {
        let (touched, gtid, position) = (std::mem::take(&mut self.touched), self.gtid.take(), decoded.position);
        self.is_in_transaction = false;
        if touched.is_empty() {
            return;
        }
        let name =
            xxh3_64_with_seed([header.timestamp(), header.server_id()].map(u32::to_be_bytes).as_flattened(), position);
        let mut hold = |name, id, touched| decoded.commits.push(Commit { name, position, id, touched });
        match (self.evidence, gtid) {
            (Evidence::Position, _) => hold(name, TransactionId::Position(position), touched),
            (Evidence::Gtid, Some((source, number))) => hold(name, TransactionId::Gtid(source, number), touched),
            // The first load nearly always sees it, and the second makes sure.
            _ => {
                hold(name, TransactionId::At(Instant::now()), touched.clone());
                hold(!name, TransactionId::At(Instant::now() + self.commit_time), touched);
            }
        }
    }
}

fn event_size(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(9..)?.first_chunk()?) as usize)
}

impl Layout {
    fn is(&self, schema: &str, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) && self.schema.eq_ignore_ascii_case(schema)
    }

    /// `present` are the places of the columns that `row` has.
    fn parts(&self, row: &BinlogRow, present: &[usize]) -> Vec<Part> {
        let part = |column: &Option<(usize, IdType)>| {
            let Some((place, kind)) = column else { return Part::Any };
            match present.binary_search(place).ok().and_then(|at| row.as_ref(at)) {
                Some(BinlogValue::Value(value)) => kind.part(value),
                _ => Part::Omitted,
            }
        };
        self.id_columns.iter().map(part).collect()
    }
}

fn note_rows(rows: &RowsEventData<'_>, map: &TableMapEvent<'_>, tables: Tables<'_>, touched: &mut Touched) {
    for (table, layout) in layouts(tables).filter(|(_, layout)| layout.is(&map.database_name(), &map.table_name())) {
        let hints = touched.entry(table).or_default();
        let [in_old, in_new] = [rows.columns_before_image(), rows.columns_after_image()]
            .map(|columns| columns.into_iter().flat_map(|columns| columns.iter_ones()).collect::<Vec<_>>());
        let mut rows = rows.rows(map);
        while !hints.all
            && let Some(row) = rows.next()
        {
            match row {
                Ok((None, Some(new))) => hints.inserted(&layout.parts(&new, &in_new)),
                Ok((Some(old), None)) => hints.deleted(&layout.parts(&old, &in_old)),
                Ok((Some(old), Some(new))) => {
                    hints.updated(Some(&layout.parts(&old, &in_old)), layout.parts(&new, &in_new))
                }
                Ok((None, None)) | Err(_) => *hints = Hints::everything(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

        #[test]
        fn no_event_makes_it_panic(kind in 0..45_u8, cut in 0..2_usize, body in vec(prop_oneof![0..3_u8, any::<u8>()], 0..90)) {
            let size = (BinlogEventHeader::LEN + body.len() + cut) as u32;
            let event = [&[0, 0, 0, 0, kind, 0, 0, 0, 0][..], &size.to_le_bytes(), &[0; 6], &body].concat();
            let mut decoded = Decoded { commits: Vec::new(), position: 0, schema_may_differ: false };
            let taken = Decoder::new(Evidence::Position, Duration::ZERO).decode(&event, &[], &mut decoded);
            prop_assert!(decoded.commits.is_empty() && (cut == 0 || taken.is_err()));
        }
    }
}
