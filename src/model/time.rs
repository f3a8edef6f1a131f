//! Instants and spans.

/// Milliseconds: a span, or an instant since the Unix epoch on Redis's clock.
pub type Millis = i64;

/// Later than any real instant, and small enough to add to and to store in six bytes.
pub const NEVER: Millis = 1 << 46;

/// A span as a [`std::time::Duration`]. A negative one is empty.
pub fn duration(span: Millis) -> std::time::Duration {
    std::time::Duration::from_millis(span.max(0).unsigned_abs())
}

/// A [`std::time::Duration`] as a span.
pub fn millis(span: std::time::Duration) -> Millis {
    Millis::try_from(span.as_millis()).map_or(NEVER, |span| span.min(NEVER))
}

/// The instants, on either side of some moment, at which an origin's answers change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cutovers {
    /// At or before the moment, or 0.
    pub last: Millis,
    /// After the moment, or [`NEVER`].
    pub next: Millis,
}

impl Cutovers {
    pub const NONE: Self = Self { last: 0, next: NEVER };
}
