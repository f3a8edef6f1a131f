//! A group's settings, as the refresh path needs them.

use chrono_tz::Tz;

use super::{KeyTemplate, Millis, NEVER, RedisType};

#[derive(Clone, Debug, PartialEq)]
pub struct GroupSpec {
    pub key: KeyTemplate,
    pub mode: Mode,
    pub format: Format,
    /// Any type but a string is in the plain format.
    pub kind: RedisType,
    pub timing: Timing,
    /// What to store for an id that does not exist, where the format has no marker of its own.
    pub null_value: Option<Vec<u8>>,
    /// The share of the group's formerly found ids that may vanish at once, from 0 to 1.
    pub max_not_found: f64,
    /// Bare integers are cached values here, not counters.
    pub integers: bool,
    pub app_lock: Option<AppLock>,
    /// The app itself makes the values, so it can read them whatever the key held before.
    pub is_built_by_app: bool,
    /// Changes with the settings that decide what is stored. 0 matches any other.
    pub fingerprint: u32,
}

impl GroupSpec {
    /// A reloading group with every other setting at its default.
    pub fn new(key: &str, format: Format, timing: Timing) -> Self {
        Self {
            key: KeyTemplate::new(key),
            mode: Mode::Reload,
            is_built_by_app: format == Format::App,
            format,
            kind: RedisType::String,
            timing,
            null_value: None,
            max_not_found: 0.5,
            integers: false,
            app_lock: None,
            fingerprint: 0,
        }
    }

    /// Whether the group has a use for what is in a key of this type.
    pub fn reads(&self, kind: RedisType) -> bool {
        self.mode == Mode::Reload && (kind == self.kind || self.format == Format::App)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "daemon", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Load the value again from an origin.
    #[default]
    Reload,
    /// Only reset the TTL of keys that have one.
    Extend,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    /// `{"expire_at":…,"loaded_at":…,"data":…}`.
    Envelope,
    /// The two-member envelope that an app already reads.
    Custom(CustomEnvelope),
    /// The bare value. `json` is false where it may be any bytes.
    Plain { json: bool },
    /// Whatever the app builds, of any Redis type. It is never parsed.
    App,
}

impl Format {
    pub fn is_envelope(&self) -> bool {
        matches!(self, Self::Envelope | Self::Custom(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CustomEnvelope {
    pub data_field: String,
    pub expiry_field: String,
    pub time: TimeFormat,
    /// The zone of the local time formats.
    pub zone: Tz,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "daemon", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    /// `1798859045678`
    EpochMs,
    /// `1798859045`
    EpochS,
    /// `"2027-01-02T03:04:05.678Z"`
    #[default]
    Rfc3339,
    /// `"2027-01-02T03:04:05.678"`
    IsoLocal,
    /// `"2027-01-02 03:04:05"`
    DatetimeLocal,
}

impl TimeFormat {
    pub fn is_local(self) -> bool {
        matches!(self, Self::IsoLocal | Self::DatetimeLocal)
    }
}

/// The app's own rebuild lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppLock {
    pub key: KeyTemplate,
    pub kind: LockKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "daemon", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LockKind {
    /// A string, taken with `SET NX PX`.
    String,
    /// Redisson's hash, with its unlock message.
    Redisson,
}

/// Timings that are known to work together. Made by [`TimingOptions::resolve`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub ttl: Millis,
    pub refresh_ahead: Millis,
    /// The most that a write's life is shortened by, as a share of it.
    pub jitter: f64,
    /// [`NEVER`] for `forever`.
    pub max_stale: Millis,
    pub confirm_after: Millis,
    pub null_ttl: Millis,
    pub lease: Millis,
    /// No `ttl` was given, since the app gives each value its own. `ttl` then only sets the pace of retries and leases.
    pub is_nominal: bool,
    /// The most that [`ahead_of`](Self::ahead_of) gives.
    longest_ahead: Millis,
}

impl Timing {
    /// The time between two loads of a key, before jitter.
    pub fn period(&self) -> Millis {
        self.ttl - self.refresh_ahead
    }

    /// `refresh_ahead` for a value that is fresh for `life`.
    pub fn ahead_of(&self, life: Millis) -> Millis {
        ((life as f64 * self.refresh_ahead as f64 / self.ttl as f64) as Millis).min(self.longest_ahead)
    }

    /// How much of a `life` that the app gave counts as fresh.
    pub fn within_ttl(&self, life: Millis) -> Millis {
        if self.is_nominal { life } else { life.min(self.ttl) }
    }

    /// How long to expect that a value may be fresh for.
    pub fn longest_life(&self) -> Millis {
        if self.is_nominal { DAY } else { self.ttl }
    }

    /// Why a value cannot be stored, if the app gave it `ttl`.
    pub fn refusal(&self, ttl: Option<Millis>) -> Option<&'static str> {
        (ttl.is_none() && self.is_nominal).then_some("the app gave the key no TTL; set ttl in the group")
    }
}

/// Timings as a user states them. What is `None` takes its default.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimingOptions {
    pub ttl: Millis,
    pub refresh_ahead: Option<Millis>,
    pub jitter: Option<f64>,
    pub max_stale: Option<Millis>,
    pub confirm_after: Option<Millis>,
    pub null_ttl: Option<Millis>,
    pub lease: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct TimingError {
    pub field: &'static str,
    pub problem: String,
}

const SHORTEST_LIFE: Millis = 100;
const SHORTEST_STEP: Millis = 10;
const CONFIRM_AFTER: Millis = 2000;
const NULL_TTL: Millis = 120_000;
const DAY: Millis = 86_400_000;
const LONGEST: Millis = 3650 * DAY;

/// A span in its largest whole unit.
fn span(span: Millis) -> String {
    let units = [(DAY, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| span % size == 0 && span > 0).unwrap_or((1, "ms"));
    format!("{}{unit}", span / size)
}

impl TimingOptions {
    /// For values that come with the app's own TTL, in place of `ttl`. A `refresh_ahead` holds up to half of that.
    pub fn resolve_without_ttl(self) -> Result<Timing, TimingError> {
        const NOMINAL: Millis = 12_000;
        let nominal = self.refresh_ahead.map_or(NOMINAL, |ahead| ahead.saturating_mul(2).max(SHORTEST_LIFE));
        // The odd millisecond keeps a given `max_stale` apart from the default, which equals `ttl`.
        let (ttl, null_ttl) = (nominal.min(LONGEST) | 1, self.null_ttl.or(Some(NULL_TTL)));
        let timing = Self { ttl, null_ttl, confirm_after: None, ..self }.resolve(false)?;
        Ok(Timing {
            confirm_after: self.confirm_after.map_or(CONFIRM_AFTER, |given| given.max(SHORTEST_STEP)),
            is_nominal: true,
            longest_ahead: self.refresh_ahead.unwrap_or(NEVER),
            ..timing
        })
    }

    /// Fills in the defaults, and refuses timings that would load a key in a loop or let it lapse.
    pub fn resolve(self, envelope: bool) -> Result<Timing, TimingError> {
        let ttl = self.ttl;
        let refresh_ahead = self.refresh_ahead.unwrap_or(ttl / 3);
        let period = ttl.saturating_sub(refresh_ahead);
        let max_stale = self.max_stale.unwrap_or(if envelope { DAY } else { ttl });
        let timing = Timing {
            ttl,
            refresh_ahead,
            jitter: self.jitter.unwrap_or(0.1),
            max_stale,
            confirm_after: self.confirm_after.unwrap_or(period.min(CONFIRM_AFTER)),
            null_ttl: self.null_ttl.unwrap_or(ttl.min(NULL_TTL)),
            lease: self.lease.unwrap_or((refresh_ahead / 2).clamp(SHORTEST_STEP, 10_000)),
            is_nominal: false,
            longest_ahead: NEVER,
        };
        let refuse = |field, problem| Err(TimingError { field, problem });
        let within = |field, value, least| match value {
            _ if value < least => refuse(field, format!("({}) must be at least {}", span(value), span(least))),
            _ if value > LONGEST => refuse(field, format!("must be at most {}", span(LONGEST))),
            _ => Ok(()),
        };
        within("ttl", ttl, SHORTEST_LIFE)?;
        within("refresh_ahead", refresh_ahead, SHORTEST_STEP)?;
        if refresh_ahead >= ttl {
            refuse("refresh_ahead", format!("({}) must be shorter than ttl ({})", span(refresh_ahead), span(ttl)))?;
        }
        if !(0.0..1.0).contains(&timing.jitter) {
            refuse("jitter", "must be from 0% to below 100%".into())?;
        }
        let shortest = (ttl as f64 * (1.0 - timing.jitter)).round() as Millis;
        if shortest <= refresh_ahead {
            let field = if self.jitter.is_some() { "jitter" } else { "refresh_ahead" };
            let problem = format!(
                "would make a key due as soon as it is written: with {:.0}% jitter a value may be fresh for \
                 only {}, and refresh_ahead is {}; lower jitter or refresh_ahead",
                timing.jitter * 100.0,
                span(shortest),
                span(refresh_ahead),
            );
            refuse(field, problem)?;
        }
        within("null_ttl", timing.null_ttl, SHORTEST_LIFE)?;
        within("lease", timing.lease, SHORTEST_STEP)?;
        within("confirm_after", timing.confirm_after, SHORTEST_STEP.min(period))?;
        if timing.confirm_after > period {
            let (given, period) = (span(timing.confirm_after), span(period));
            refuse("confirm_after", format!("({given}) must be at most ttl less refresh_ahead ({period})"))?;
        }
        if timing.max_stale != NEVER {
            within("max_stale", timing.max_stale, 0)?;
        }
        Ok(timing)
    }
}
