//! Instants in the JSON forms that apps use.

use std::io::Write as _;

use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;

use crate::model::{Millis, TimeFormat};

/// Appends `instant` as a JSON value. Every text form shows the time in `zone`.
pub fn write_time(instant: DateTime<Utc>, format: TimeFormat, zone: Tz, out: &mut Vec<u8>) {
    let local = || instant.with_timezone(&zone);
    // Writing to a vector cannot fail.
    let _ = match format {
        TimeFormat::EpochMs => write!(out, "{}", instant.timestamp_millis()),
        TimeFormat::EpochS => write!(out, "{}", instant.timestamp()),
        TimeFormat::Rfc3339 => write!(out, "\"{}\"", local().to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        TimeFormat::IsoLocal => write!(out, "\"{:?}\"", local().naive_local()),
        TimeFormat::DatetimeLocal => write!(out, "\"{}\"", local().format("%Y-%m-%d %H:%M:%S")),
    };
}

/// The instant that clocks in `zone` show as `local`. A time that occurs twice is the first, and
/// one that is skipped is read with the offset from before the change.
pub fn in_zone(local: NaiveDateTime, zone: Tz) -> Option<DateTime<Utc>> {
    let day = TimeDelta::days(1);
    let instant = zone
        .from_local_datetime(&local)
        .earliest()
        .or_else(|| zone.from_local_datetime(&local.checked_sub_signed(day)?).earliest()?.checked_add_signed(day));
    instant.map(|instant| instant.to_utc())
}

/// Reads a JSON value as an instant. An app may write another form than it reads, so any is
/// accepted, Jackson's `[2027,1,2,3,4,5]` included. `format` only gives a number its unit.
pub(super) fn read_time(json: &str, format: TimeFormat, zone: Tz) -> Option<Millis> {
    let local = match serde_json::from_str(json).ok()? {
        serde_json::Value::Number(number) => {
            let unit = if format == TimeFormat::EpochS { 1000.0 } else { 1.0 };
            return Some((number.as_f64()? * unit) as Millis);
        }
        serde_json::Value::String(text) => {
            if let Ok(instant) = DateTime::parse_from_rfc3339(&text) {
                return Some(instant.timestamp_millis());
            }
            let forms = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M"];
            forms.iter().find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok())?
        }
        serde_json::Value::Array(parts) if (5..=7).contains(&parts.len()) => {
            let part = |n: usize| parts.get(n).map_or(Some(0), |part| u32::try_from(part.as_u64()?).ok());
            NaiveDate::from_ymd_opt(part(0)?.try_into().ok()?, part(1)?, part(2)?)?.and_hms_nano_opt(
                part(3)?,
                part(4)?,
                part(5)?,
                part(6)?,
            )?
        }
        _ => return None,
    };
    in_zone(local, zone).map(|instant| instant.timestamp_millis())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_written_exactly_and_read_back() {
        let zone = chrono_tz::Asia::Shanghai;
        let at = 1_798_859_045_678;
        for (format, json, read) in [
            (TimeFormat::EpochMs, "1798859045678", at),
            (TimeFormat::EpochS, "1798859045", at - 678),
            (TimeFormat::Rfc3339, "\"2027-01-02T11:04:05.678+08:00\"", at),
            (TimeFormat::IsoLocal, "\"2027-01-02T11:04:05.678\"", at),
            (TimeFormat::DatetimeLocal, "\"2027-01-02 11:04:05\"", at - 678),
        ] {
            let mut out = Vec::new();
            write_time(DateTime::from_timestamp_millis(at).unwrap(), format, zone, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), json);
            assert_eq!(read_time(json, format, zone), Some(read));
        }
        assert_eq!(read_time("[2027,1,2,11,4,5,678000000]", TimeFormat::IsoLocal, zone), Some(at));
    }

    #[test]
    fn a_skipped_local_time_lands_after_the_change() {
        let local = "2027-03-28T02:30:00".parse().unwrap();
        assert_eq!(in_zone(local, chrono_tz::Europe::Berlin).unwrap().to_rfc3339(), "2027-03-28T01:30:00+00:00");
    }
}
