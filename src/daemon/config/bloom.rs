//! Checks a group's `bloom`.

use std::{sync::Arc, time::Duration};

use super::{
    Backend, LoadConfig, OriginConfig, Schedule,
    connections::within,
    error::{Field, Problem},
    parse_instant, raw,
    scope::Scope,
};
use crate::model::duration;

#[derive(Clone, Debug, PartialEq)]
pub struct BloomConfig {
    /// With the timeout of this query, which reads a whole table.
    pub origin: Arc<OriginConfig>,
    pub query: String,
    pub false_positive_rate: f64,
    pub schedule: Arc<Schedule>,
}

pub(super) fn resolve(
    at: &Field,
    raw: raw::Bloom,
    source: Option<&LoadConfig>,
    scope: &Scope<'_>,
) -> Result<BloomConfig, Problem> {
    let named = raw.origin.map(|name| scope.origin(&at.child("origin"), &name.0)).transpose()?;
    let origin = named.or_else(|| source.map(|source| source.origin.clone()));
    let origin = origin.filter(|origin| origin.backend != Backend::Http);
    let origin = origin
        .ok_or_else(|| at.child("origin").problem("must name a database under origins, for the query to run on"))?;
    let timeout = raw.timeout.map_or(origin.timeout.max(Duration::from_secs(60)), |span| duration(span.0.0));
    let timeout = within(&at.child("timeout"), timeout, Duration::from_millis(10)..=Duration::from_secs(3600))?;

    let query = raw.query.0;
    if query.trim().is_empty() || query.contains("{ids}") {
        return Err(at.child("query").problem("must give every id, as SELECT id FROM products does, with no {ids}"));
    }
    let false_positive_rate = raw.false_positive_rate.map_or(0.01, |rate| rate.0.0);
    if !(0.000_01..=0.5).contains(&false_positive_rate) {
        return Err(at.child("false_positive_rate").problem("must be from 0.001% to 50%"));
    }

    // The default is the same in any zone.
    let (cron, zone) = raw.schedule.map_or(("0 * * * *".into(), Some(chrono_tz::UTC)), |cron| (cron.0, scope.timezone));
    if parse_instant(&cron, Some(chrono_tz::UTC)).is_ok() || !cron.trim().contains([' ', '@']) {
        return Err(at.child("schedule").problem(format!("({cron}) must be cron, such as \"0 4 * * *\"")));
    }
    let mut schedule = Schedule::new(zone);
    schedule.add(&cron).map_err(|problem| at.child("schedule").problem(problem))?;

    let origin = Arc::new(OriginConfig { timeout, ..(*origin).clone() });
    Ok(BloomConfig { origin, query, false_positive_rate, schedule: Arc::new(schedule) })
}
