//! Keys that hold something which keepwarm leaves alone.

use super::{
    facts::GroupFacts,
    finding::Finding,
    kind::{Kind, Level},
};
use crate::policy::ForeignKind;

const WRONG_KEYS: &str =
    "Correct the group's key, type or list. If nothing reads the value, `keepwarm warm --takeover` replaces it.";
const WRONG_FORMAT: &str =
    "The app probably cannot read keepwarm's values either. Pause the group, and correct its format.";
const APP_FORMAT: &str = "Set format: app, so that the app builds the values, or mode: extend.";
const INTEGERS: &str = "If these are cached values, set integers: true. If they are counters, take them off the list.";

pub(super) fn findings(group: &GroupFacts) -> impl Iterator<Item = Finding> {
    group.summary.breakdown.foreign.iter().map(|(&kind, keys)| {
        let (subject, cause, next_step) = explain(kind);
        let detail = format!("{cause} keepwarm leaves such keys alone, and does not keep them warm.");
        Finding::new(Kind::Foreign, Level::Attention, detail, next_step).about(subject).of_keys(&group.config, keys)
    })
}

/// The subject, the cause and the next step.
pub(super) fn explain(kind: Option<ForeignKind>) -> (&'static str, &'static str, &'static str) {
    use ForeignKind::*;
    match kind {
        Some(OtherType) => ("other_type", "The key is of another Redis type than the group writes.", WRONG_KEYS),
        Some(TooLarge) => (
            "too_large",
            "The key is a collection that is too large to replace safely.",
            "Split it, or use mode: extend.",
        ),
        Some(Serialised) => {
            ("serialised", "The app serialises the value in its own way, such as a pickle.", APP_FORMAT)
        }
        Some(NotEnvelope) => ("not_envelope", "The value is not this group's envelope.", WRONG_FORMAT),
        Some(Envelope) => ("envelope", "The value is an envelope, and this group writes plain values.", WRONG_FORMAT),
        Some(NotJson) => ("not_json", "The value is not JSON, and this group writes JSON.", WRONG_FORMAT),
        Some(Integer) => ("integer", "The value is a bare integer, which may be a live counter.", INTEGERS),
        Some(LoadedInteger) => {
            ("loaded_integer", "The origin gives a bare integer, which may be a live counter.", INTEGERS)
        }
        Some(Mismatch) => (
            "mismatch",
            "The app's value is of another kind than the one that the origin gives.",
            "Compare them with `keepwarm warm --dry-run --diff`. Make the query match, or set format: app.",
        ),
        Some(Expected) => (
            "expected",
            "There is no key now, but the app keeps values here that this group does not write.",
            "Correct the group's format or type. If the app has changed, run `keepwarm warm --takeover`.",
        ),
        None => {
            ("other_settings", "A replica with other settings has refused to write the key.", "Finish the rollout.")
        }
    }
}
