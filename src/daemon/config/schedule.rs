//! Instants and cron expressions. What has passed is a pure function of the time.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone};
use chrono_tz::Tz;
use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use parking_lot::Mutex;

use crate::{
    format::in_zone,
    model::{Cutovers, Millis, NEVER},
};

/// Reads `2027-11-10 23:30`, with or without seconds and an offset. The error follows the
/// field's name in a sentence.
pub fn parse_instant(text: &str, zone: Option<Tz>) -> Result<Millis, String> {
    let plain = text.trim().to_ascii_uppercase().replace('/', "-").replace('T', " ");
    let forms = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"];
    let instant = match forms.iter().find_map(|form| DateTime::parse_from_str(&plain, &format!("{form} %#z")).ok()) {
        Some(instant) => Some(instant.to_utc()),
        None => {
            let local = forms.iter().find_map(|form| NaiveDateTime::parse_from_str(&plain, form).ok());
            let local =
                local.or_else(|| Some(NaiveDate::parse_from_str(&plain, "%Y-%m-%d").ok()?.and_time(NaiveTime::MIN)));
            let no_zone = || {
                format!(
                    "({text}) names no zone; add one, as in 2027-11-10 23:30+08:00, or set timezone at the top of the file"
                )
            };
            match local {
                Some(local) => in_zone(local, zone.ok_or_else(no_zone)?),
                None => None,
            }
        }
    };
    let instant = instant.map(|instant| instant.timestamp_millis()).filter(|instant| (1..NEVER).contains(instant));
    instant.ok_or_else(|| format!("({text}) is not a time such as 2027-11-10 23:30 or 2027-11-10T23:30:00+08:00"))
}

#[derive(Debug, Default)]
pub struct Schedule {
    zone: Option<Tz>,
    entries: Vec<String>,
    instants: Vec<Millis>,
    crons: Vec<Cron>,
    /// The last answer, which holds until the next occurrence.
    known: Mutex<Option<Cutovers>>,
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        (self.zone, &self.entries) == (other.zone, &other.entries)
    }
}

impl Schedule {
    pub fn new(zone: Option<Tz>) -> Self {
        Self { zone, ..Self::default() }
    }

    /// Adds an instant, or a cron expression of 5 or 6 fields. The error follows the field's name
    /// in a sentence.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        if text.split_whitespace().count() < 4 && !text.starts_with('@') {
            self.instants.push(parse_instant(text, self.zone)?);
        } else {
            let parser =
                CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed).sloppy_ranges(true).build();
            let cron =
                parser.parse(text).map_err(|error| format!("({text}) is not cron with 5 or 6 fields: {error}"))?;
            let zone = self
                .zone
                .ok_or_else(|| format!("({text}) is cron, which needs a zone; set timezone at the top of the file"))?;
            cron.find_next_occurrence(&DateTime::UNIX_EPOCH.with_timezone(&zone), true)
                .map_err(|_| format!("({text}) never occurs"))?;
            self.crons.push(cron);
        }
        self.entries.push(text.to_owned());
        Ok(())
    }

    /// As they were written.
    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    /// The entries that are not cron.
    pub fn instants(&self) -> &[Millis] {
        &self.instants
    }

    /// The occurrences on either side of `moment`.
    pub fn around(&self, moment: Millis) -> Cutovers {
        let mut known = self.known.lock();
        if let Some(known) = known.filter(|known| (known.last..known.next).contains(&moment)) {
            return known;
        }
        let mut candidates = self.instants.clone();
        if let Some(second) = self.zone.unwrap_or_default().timestamp_opt(moment.div_euclid(1000), 0).single() {
            for cron in &self.crons {
                let sides = [cron.find_previous_occurrence(&second, true), cron.find_next_occurrence(&second, false)];
                candidates.extend(sides.into_iter().flatten().map(|instant| instant.timestamp_millis()));
            }
        }
        *known.insert(Cutovers {
            last: candidates.iter().copied().filter(|&instant| instant <= moment).max().unwrap_or(0),
            next: candidates.iter().copied().filter(|&instant| instant > moment).min().unwrap_or(NEVER),
        })
    }
}

#[cfg(test)]
mod tests {
    use chrono_tz::{Asia::Shanghai, Europe::Berlin};

    use super::*;

    fn at(text: &str) -> Millis {
        parse_instant(text, None).unwrap()
    }

    fn berlin(entry: &str) -> Schedule {
        let mut schedule = Schedule::new(Some(Berlin));
        schedule.add(entry).unwrap();
        schedule
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        for text in
            ["2027-11-11 00:00", "2027-11-11", "2027/11/11 0:00:00", "2027-11-10T16:00:00Z", "2027-11-11 00:00 +08:00"]
        {
            assert_eq!(parse_instant(text, Some(Shanghai)), Ok(1_825_862_400_000), "{text}");
        }
        assert!(parse_instant("2027-11-11 00:00", None).unwrap_err().contains("names no zone"));
        assert!(parse_instant("11/10/27", Some(Shanghai)).is_err());
    }

    #[test]
    fn midnight_stays_midnight_across_a_change_of_the_clocks() {
        let around = berlin("0 0 * * *").around(at("2027-03-28 12:00Z"));
        assert_eq!(around, Cutovers { last: at("2027-03-27 23:00Z"), next: at("2027-03-28 22:00Z") });
    }

    #[test]
    fn a_skipped_or_repeated_time_occurs_once_seen_from_either_side() {
        let schedule = berlin("0 30 2 * * ?");
        for (day, once) in [("2027-03-28", "01:00Z"), ("2027-10-31", "00:30Z")] {
            let once = at(&format!("{day} {once}"));
            assert_eq!(berlin("30 2 * * *").around(once - 1).next, once);
            for later in [0, 1, 3_600_000, 7_200_000] {
                let around = berlin("30 2 * * *").around(once + later);
                assert_eq!((around.last, around.next > once + 80_000_000), (once, true));
                assert_eq!(schedule.around(once + later), around);
            }
        }
    }
}
