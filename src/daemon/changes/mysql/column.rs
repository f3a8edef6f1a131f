//! An id column. The binlog has only its bare bytes, so what they mean comes from the catalog.

use encoding_rs::Encoding;
use mysql_common::value::Value;

use crate::daemon::{changes::hints::Part, origin::Cell};

#[derive(Clone, Debug, Hash)]
pub enum IdType {
    Integer {
        bits: u32,
        is_unsigned: bool,
    },
    Text(&'static Encoding),
    /// With the length to which the server pads it.
    Bytes(usize),
    /// MariaDB's own type.
    Uuid,
    Enum(Vec<String>),
    Date,
}

impl IdType {
    /// `declared` is as in `int(10) unsigned`. `None` if such a column cannot be read as an id.
    pub fn of(declared: &str, charset: &str) -> Option<Self> {
        let (name, rest) = declared.split_once(['(', ' ']).unwrap_or((declared, ""));
        let integer = |bits| Some(Self::Integer { bits, is_unsigned: rest.contains("unsigned") });
        match name {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" | "year" => Some(Self::Text(encoding_rs::UTF_8)),
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => encoding(charset).map(Self::Text),
            "binary" => rest.trim_end_matches(')').parse().ok().map(Self::Bytes),
            "varbinary" => Some(Self::Bytes(0)),
            "uuid" => Some(Self::Uuid),
            "enum" => {
                let labels = rest.strip_prefix('\'')?.strip_suffix("')")?.split("','");
                Some(Self::Enum(labels.map(|label| label.replace("''", "'")).collect()))
            }
            "date" => Some(Self::Date),
            _ => None,
        }
    }

    pub fn part(&self, value: &Value) -> Part {
        // The binlog drops the zeros at the end.
        let padded = |bytes: &[u8], length: usize| [bytes, &vec![0; length.saturating_sub(bytes.len())]].concat();
        match (self, value) {
            (_, Value::NULL) => Part::Null,
            (Self::Integer { .. }, Value::UInt(number)) => Part::Text(number.to_string()),
            (&Self::Integer { bits, is_unsigned }, Value::Int(number)) => Part::Text(match number << (64 - bits) {
                high if is_unsigned => (high.cast_unsigned() >> (64 - bits)).to_string(),
                high => (high >> (64 - bits)).to_string(),
            }),
            (Self::Text(encoding), Value::Bytes(bytes)) => {
                Part::text(encoding.decode_without_bom_handling(bytes).0.as_bytes())
            }
            (Self::Bytes(length), Value::Bytes(bytes)) => Part::of_cell(&Cell::Bytes(&padded(bytes, *length))),
            (Self::Uuid, Value::Bytes(bytes)) => {
                padded(bytes, 16).try_into().map_or(Part::Omitted, |it| Part::of_cell(&Cell::Uuid(it)))
            }
            (Self::Enum(_), Value::Int(0)) => Part::Null,
            (Self::Enum(labels), Value::Int(number)) => labels
                .get((*number as usize).wrapping_sub(1))
                .map_or(Part::Omitted, |label| Part::text(label.as_bytes())),
            (Self::Date, Value::Date(year, month, day, ..)) => Part::Text(format!("{year:04}-{month:02}-{day:02}")),
            _ => Part::Omitted,
        }
    }
}

fn encoding(charset: &str) -> Option<&'static Encoding> {
    Encoding::for_label(match charset {
        "utf8mb3" | "utf8mb4" => b"utf-8",
        "utf16" | "ucs2" => b"utf-16be",
        "ujis" => b"euc-jp",
        "cp932" => b"sjis",
        "euckr" => b"euc-kr",
        other => other.as_bytes(),
    })
}
