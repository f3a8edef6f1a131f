//! Takes ids from the messages of `pgoutput`.

use std::collections::HashMap;

use bytes::{Buf as _, Bytes};
use pg_walstream::protocol::{ColumnInfo, LogicalReplicationMessage as Message, LogicalReplicationParser, TupleData};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::catalog::Layout;
use crate::daemon::{
    changes::{
        error::FollowError,
        hints::{Hints, Part},
        stream::{Commit, Decoded, TableReview, Touched},
    },
    origin::Cell,
};

const BOOLEAN: u32 = 16;
const BYTEA: u32 = 17;
/// Two positions and a time come before the message itself.
const DATA_HEADER: usize = 24;

pub struct Decoder {
    parser: LogicalReplicationParser,
    /// The columns of each relation, as the stream has them at this point.
    relations: HashMap<u32, Vec<ColumnInfo>>,
    xid: u32,
    touched: Touched,
}

impl Decoder {
    pub fn new() -> Self {
        let parser = LogicalReplicationParser::with_protocol_version(1);
        Self { parser, relations: HashMap::new(), xid: 0, touched: Touched::new() }
    }

    pub fn decode(
        &mut self,
        mut data: Bytes,
        tables: &[TableReview<Layout>],
        decoded: &mut Decoded<u32>,
    ) -> Result<(), FollowError> {
        match data.try_get_u8() {
            // A sign of life has the position of the sender, which also moves while the tables are idle.
            Ok(b'k') => decoded.position = decoded.position.max(data.try_get_u64().or(Err(FollowError::Unreadable))?),
            Ok(b'w') if data.len() > DATA_HEADER => {
                let parsed = self.parser.parse_wal_message_bytes(data.slice(DATA_HEADER..));
                self.take(parsed.or(Err(FollowError::Unreadable))?.message, tables, decoded);
            }
            _ => return Err(FollowError::Unreadable),
        }
        Ok(())
    }

    fn take(&mut self, message: Message, tables: &[TableReview<Layout>], decoded: &mut Decoded<u32>) {
        match message {
            Message::Begin { xid, .. } => self.xid = xid,
            Message::Commit { end_lsn, timestamp, .. } => {
                decoded.position = decoded.position.max(end_lsn);
                if !self.touched.is_empty() {
                    let name = xxh3_64_with_seed(&timestamp.to_be_bytes(), end_lsn);
                    let touched = std::mem::take(&mut self.touched);
                    decoded.commits.push(Commit { name, position: end_lsn, id: self.xid, touched });
                }
            }
            Message::Relation { relation_id, columns, .. } => {
                decoded.schema_may_differ |= self.relations.get(&relation_id) != Some(&columns);
                self.relations.insert(relation_id, columns);
            }
            Message::Insert { relation_id, tuple } => {
                self.touch(relation_id, tables, |hints, row| hints.inserted(&row.parts(&tuple, false)));
            }
            Message::Update { relation_id, old_tuple, new_tuple, key_type } => {
                self.touch(relation_id, tables, |hints, row| {
                    let before = old_tuple.as_ref().map(|tuple| row.parts(tuple, key_type == Some('K')));
                    hints.updated(before.as_deref(), row.parts(&new_tuple, false));
                });
            }
            Message::Delete { relation_id, old_tuple, key_type } => {
                self.touch(relation_id, tables, |hints, row| hints.deleted(&row.parts(&old_tuple, key_type == 'K')));
            }
            Message::Truncate { relation_ids, .. } => {
                relation_ids.into_iter().for_each(|id| self.touch(id, tables, |hints, _| *hints = Hints::everything()));
            }
            _ => {}
        }
    }

    fn touch(&mut self, relation: u32, tables: &[TableReview<Layout>], note: impl Fn(&mut Hints, RowReader<'_>)) {
        let columns = self.relations.get(&relation).map_or(&[][..], Vec::as_slice);
        for (table, review) in tables.iter().enumerate() {
            if let Some(layout) = review.layout.as_ref().filter(|layout| layout.relations.contains(&relation)) {
                note(self.touched.entry(table).or_default(), RowReader { layout, columns });
            }
        }
    }
}

struct RowReader<'a> {
    layout: &'a Layout,
    columns: &'a [ColumnInfo],
}

impl RowReader<'_> {
    /// With `is_key`, the columns outside the replica identity are sent as NULL.
    fn parts(&self, tuple: &TupleData, is_key: bool) -> Vec<Part> {
        let part = |name: &Option<String>| {
            let Some(name) = name else { return Part::Any };
            let found = self.columns.iter().zip(&tuple.columns).find(|(column, _)| *column.name == **name);
            match found {
                Some((_, value)) if value.is_null() && !is_key => Part::Null,
                Some((column, value)) if value.is_text() => part(column.type_id, value.as_bytes()),
                _ => Part::Omitted,
            }
        };
        self.layout.id_columns.iter().map(part).collect()
    }
}

fn part(type_id: u32, text: &[u8]) -> Part {
    let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    match type_id {
        BOOLEAN => Part::of_cell(&Cell::Bool(text == b"t")),
        BYTEA => {
            let bytes: Option<Vec<u8>> = text.chunks(2).skip(1).map(byte).collect();
            bytes.map_or(Part::Null, |bytes| Part::of_cell(&Cell::Bytes(&bytes)))
        }
        _ => Part::text(text),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

        #[test]
        fn no_message_makes_it_panic(tag in "[BCRIUDYO]", body in vec(prop_oneof![0..3_u8, Just(b'N'), Just(b't'), any::<u8>()], 0..40)) {
            let mut decoded = Decoded { commits: Vec::new(), position: 0, schema_may_differ: false };
            let data = [&b"w"[..], &[0; DATA_HEADER], tag.as_bytes(), &body].concat();
            let _ = Decoder::new().decode(data.into(), &[], &mut decoded);
            prop_assert!(decoded.commits.is_empty());
        }
    }
}
