//! PostgreSQL's binary forms of values, which cost the server far less to send than JSON does.

use std::net::IpAddr;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use sqlx::{
    Column as _, Row as _, TypeInfo as _, ValueRef as _,
    postgres::{PgColumn, PgRow, PgTypeInfo, PgTypeKind},
};

use crate::daemon::origin::{
    cell::{BAD_TIME, Cell, Flaw, MALFORMED, utf8},
    sql::{decoder::Decoder, sink::Kind},
};

/// 2000-01-01, from which the server counts, in microseconds and as a day of the common era.
const EPOCH_MICROS: i64 = 946_684_800_000_000;
const EPOCH_DAY: i32 = 730_120;
/// The server's own limit.
const MAX_DIMENSIONS: usize = 6;

pub struct Binary;

impl Decoder for Binary {
    type Row = PgRow;
    type Codec = Codec;

    fn codec(&self, column: &PgColumn) -> (Kind, Codec) {
        let codec = Codec::of(column.type_info());
        (codec.kind(), codec)
    }

    fn cell<'r>(&self, codec: &Codec, row: &'r PgRow, at: usize) -> Result<Cell<'r>, Flaw> {
        let value = row.try_get_raw(at).map_err(|_| MALFORMED)?;
        if value.is_null() { Ok(Cell::Null) } else { codec.read(value.as_bytes().map_err(|_| MALFORMED)?) }
    }
}

pub enum Codec {
    Void,
    Bool,
    Int,
    Oid,
    Float,
    Double,
    Numeric,
    Text,
    Json,
    Jsonb,
    Bytes,
    Uuid,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    Inet,
    Array(Box<Codec>),
    Unsupported(String),
}

/// sqlx panics when asked for the kind of a type that it could not look up, and names it `?`.
fn kind_of(info: &PgTypeInfo) -> &PgTypeKind {
    if info.name() == "?" { &PgTypeKind::Pseudo } else { info.kind() }
}

pub fn element(array: &PgTypeInfo) -> Option<&PgTypeInfo> {
    if let PgTypeKind::Array(element) = kind_of(array) { Some(element) } else { None }
}

impl Codec {
    pub fn of(info: &PgTypeInfo) -> Self {
        match kind_of(info) {
            PgTypeKind::Array(element) => return Self::Array(Box::new(Self::of(element))),
            PgTypeKind::Domain(base) => return Self::of(base),
            PgTypeKind::Enum(_) => return Self::Text,
            _ => {}
        }
        // An extension's type may be named with its schema.
        match info.name().rsplit('.').next().unwrap_or_default() {
            "VOID" => Self::Void,
            "BOOL" => Self::Bool,
            "INT2" | "INT4" | "INT8" => Self::Int,
            "OID" => Self::Oid,
            "FLOAT4" => Self::Float,
            "FLOAT8" => Self::Double,
            "NUMERIC" => Self::Numeric,
            "TEXT" | "VARCHAR" | "CHAR" | "\"CHAR\"" | "NAME" | "UNKNOWN" | "citext" | "xml" => Self::Text,
            "JSON" => Self::Json,
            "JSONB" => Self::Jsonb,
            "BYTEA" => Self::Bytes,
            "UUID" => Self::Uuid,
            "DATE" => Self::Date,
            "TIME" => Self::Time,
            "TIMESTAMP" => Self::Timestamp,
            "TIMESTAMPTZ" => Self::TimestampTz,
            "INTERVAL" => Self::Interval,
            "INET" | "CIDR" => Self::Inet,
            other => Self::Unsupported(other.to_lowercase()),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Int => Kind::Integer,
            Self::Numeric => Kind::Decimal,
            Self::Uuid => Kind::Uuid,
            Self::Date => Kind::Date,
            Self::Timestamp => Kind::Local,
            Self::Array(element) => element.kind(),
            Self::Unsupported(name) => Kind::Unsupported(name.clone()),
            _ => Kind::Other,
        }
    }

    fn read<'r>(&self, mut bytes: &'r [u8]) -> Result<Cell<'r>, Flaw> {
        let input = &mut bytes;
        let endless = |positive| Cell::Text(if positive { "infinity" } else { "-infinity" }.into());
        Ok(match self {
            Self::Void => Cell::Null,
            Self::Bool => Cell::Bool(take(input)? != [0]),
            Self::Int => Cell::Int(match input.len() {
                2 => i16::from_be_bytes(take(input)?).into(),
                4 => i32::from_be_bytes(take(input)?).into(),
                _ => i64::from_be_bytes(take(input)?),
            }),
            Self::Oid => Cell::Int(u32::from_be_bytes(take(input)?).into()),
            Self::Float => Cell::Float(f32::from_be_bytes(take(input)?)),
            Self::Double => Cell::Double(f64::from_be_bytes(take(input)?)),
            Self::Numeric => numeric(bytes)?,
            Self::Text => Cell::text(bytes)?,
            Self::Json => Cell::Json(utf8(bytes)?),
            Self::Jsonb => Cell::Json(utf8(bytes.strip_prefix(&[1]).ok_or(MALFORMED)?)?),
            Self::Bytes => Cell::Bytes(bytes),
            Self::Uuid => Cell::Uuid(take(input)?),
            Self::Date => match i32::from_be_bytes(take(input)?) {
                days @ (i32::MIN | i32::MAX) => endless(days > 0),
                days => {
                    Cell::Date(NaiveDate::from_num_days_from_ce_opt(days.saturating_add(EPOCH_DAY)).ok_or(BAD_TIME)?)
                }
            },
            Self::Time => match i64::from_be_bytes(take(input)?) {
                86_400_000_000 => Cell::Text("24:00:00".into()),
                micros => Cell::Text((NaiveTime::MIN + TimeDelta::microseconds(micros)).to_string().into()),
            },
            Self::Timestamp | Self::TimestampTz => match i64::from_be_bytes(take(input)?) {
                micros @ (i64::MIN | i64::MAX) => endless(micros > 0),
                micros => {
                    let time =
                        DateTime::<Utc>::from_timestamp_micros(micros.saturating_add(EPOCH_MICROS)).ok_or(BAD_TIME)?;
                    if matches!(self, Self::Timestamp) { Cell::Local(time.naive_utc()) } else { Cell::Instant(time) }
                }
            },
            Self::Interval => Cell::Text(interval(input)?.into()),
            Self::Inet => Cell::Text(inet(input)?.into()),
            Self::Array(element) => array(element, input)?,
            Self::Unsupported(_) => return Err(MALFORMED),
        })
    }
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Flaw> {
    let (head, rest) = input.split_first_chunk().ok_or(MALFORMED)?;
    *input = rest;
    Ok(*head)
}

/// A count, the power of 10,000 of the first group, a sign, the scale, and then groups of four digits.
fn numeric(mut input: &[u8]) -> Result<Cell<'static>, Flaw> {
    let [_, weight, sign, scale] = [(); 4].map(|()| take(&mut input).map(u16::from_be_bytes));
    let (weight, scale) = (i32::from(weight?.cast_signed()), usize::from(scale?));
    let mut text = String::with_capacity(24);
    match sign? {
        0 => {}
        0x4000 => text.push('-'),
        0xD000 => return Ok(Cell::Double(f64::INFINITY)),
        0xF000 => return Ok(Cell::Double(f64::NEG_INFINITY)),
        _ => return Ok(Cell::Double(f64::NAN)),
    }
    let groups = input.as_chunks().0;
    let digits = |power: i32| {
        let group = usize::try_from(weight - power).ok().and_then(|n| groups.get(n));
        let group = group.map_or(0, |&group| u16::from_be_bytes(group));
        [1000, 100, 10, 1].map(|unit| char::from(b'0' + (group / unit % 10) as u8))
    };
    let start = text.len();
    text.extend((0..=weight).rev().flat_map(digits).skip_while(|&digit| digit == '0'));
    if text.len() == start {
        text.push('0');
    }
    if scale > 0 {
        text.push('.');
        text.extend((1..).flat_map(|n| digits(-n)).take(scale));
    }
    Ok(Cell::Decimal(text.into()))
}

/// In ISO 8601, as the server writes it with `intervalstyle = iso_8601`.
fn interval(input: &mut &[u8]) -> Result<String, Flaw> {
    let micros = i64::from_be_bytes(take(input)?);
    let (days, months) = (i32::from_be_bytes(take(input)?), i32::from_be_bytes(take(input)?));
    let part = |count: i64, unit| if count == 0 { String::new() } else { format!("{count}{unit}") };
    let date = part((months / 12).into(), 'Y') + &part((months % 12).into(), 'M') + &part(days.into(), 'D');
    let mut time = part(micros / 3_600_000_000, 'H') + &part(micros / 60_000_000 % 60, 'M');
    if micros % 60_000_000 != 0 || (date.is_empty() && time.is_empty()) {
        time += &format!("{}S", (micros % 60_000_000) as f64 / 1e6);
    }
    Ok(format!("P{date}{}{time}", if time.is_empty() { "" } else { "T" }))
}

fn inet(input: &mut &[u8]) -> Result<String, Flaw> {
    let [_, bits, is_network, size] = take(input)?;
    let address = if size == 4 { IpAddr::from(take::<4>(input)?) } else { IpAddr::from(take::<16>(input)?) };
    Ok(if is_network == 0 && bits / 8 == size { address.to_string() } else { format!("{address}/{bits}") })
}

fn array<'r>(element: &Codec, input: &mut &'r [u8]) -> Result<Cell<'r>, Flaw> {
    let dimensions = u32::from_be_bytes(take(input)?) as usize;
    if dimensions > MAX_DIMENSIONS {
        return Err(MALFORMED);
    }
    let _flags_and_type = take::<8>(input)?;
    let mut lengths = Vec::new();
    for _ in 0..dimensions {
        lengths.push(u32::from_be_bytes(take(input)?));
        let _lower_bound = take::<4>(input)?;
    }
    if lengths.is_empty() || lengths.contains(&0) {
        Ok(Cell::Array(Vec::new()))
    } else {
        nested(element, &lengths, input)
    }
}

fn nested<'r>(element: &Codec, lengths: &[u32], input: &mut &'r [u8]) -> Result<Cell<'r>, Flaw> {
    if let [length, inner @ ..] = lengths {
        return (0..*length).map(|_| nested(element, inner, input)).collect::<Result<_, _>>().map(Cell::Array);
    }
    let Ok(size) = usize::try_from(i32::from_be_bytes(take(input)?)) else { return Ok(Cell::Null) };
    element.read(input.split_off(..size).ok_or(MALFORMED)?)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{daemon::origin::cell::Clock, format::is_json};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_give_valid_json_or_a_flaw(bytes in prop::collection::vec(prop_oneof![0..3u8, any::<u8>()], 0..40)) {
            use Codec::*;
            let clock = Clock { zone: Some(chrono_tz::Asia::Tokyo), ..Clock::default() };
            for codec in [Int, Float, Numeric, Text, Date, Time, Timestamp, TimestampTz, Interval, Inet, Array(Int.into())] {
                let mut out = Vec::new();
                if codec.read(&bytes).and_then(|cell| cell.json(clock, &mut out)).is_ok() {
                    prop_assert!(is_json(&out));
                }
            }
        }
    }
}
