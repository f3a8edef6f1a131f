//! What `keepwarm warm` says when it has ended.

use std::sync::Arc;

use super::{args::WarmArgs, context::Context, exit::AllWell, facts, text};
use crate::{
    daemon::{
        driver::Completion,
        supervisor::Prepared,
        verdict::{Level, Verdict},
        words,
    },
    model::{IdSet, Millis, State},
};

/// Says what state the keys are in, and returns whether all are warm.
pub fn report_keys(name: &str, Completion { summary, progress }: &Completion) -> bool {
    let (tally, given_up) = (&summary.tally, progress.given_up + progress.unfinished);
    if summary.paused {
        text::error(format_args!("{name} is paused; run `keepwarm resume` first"));
        return false;
    }
    let counts = State::ALL.into_iter().filter(|&state| state == State::Fresh || tally.count(state) > 0);
    let counts: Vec<String> =
        counts.map(|state| format!("{} {}", tally.count(state), state.label().replace('_', " "))).collect();
    text::say(format_args!("{name}: {}", counts.join(", ")));
    text::name_keys(name, tally).into_iter().for_each(text::say);
    if given_up > 0 {
        let cause =
            if summary.failures.is_empty() { ", because the app holds their lock or keeps changing them" } else { "" };
        text::error(format_args!("{name}: {} not loaded{cause}", text::count(given_up, "key")));
        summary.failures.iter().for_each(|failure| text::error(format_args!("{name}: {}", failure.cause)));
    }
    given_up == 0 && tally.cold() == 0
}

/// Says what was and was not reloaded. Returns `false` if the user has reason to expect more.
pub fn report_reloads(group: &Prepared, Completion { summary, progress }: &Completion, args: &WarmArgs) -> bool {
    let (name, tally) = (&group.config.name, &summary.tally);
    if summary.paused || tally.total() == 0 {
        return true;
    }
    if group.loader.is_none() {
        text::say(format_args!("{name}: reloaded 0, and extended the TTL of {}", progress.extended));
        let wants_reload = args.force || !args.ids.is_empty();
        if wants_reload {
            let why = "no value was reloaded, since mode: extend has no origin";
            text::warning(format_args!(
                "{name}: {why}; to replace a wrong value, DEL its key and let the app write it"
            ));
        }
        return !wants_reload;
    }
    let untouched = (tally.total() - tally.cold()).saturating_sub(progress.loaded + progress.given_up);
    let rest = match untouched {
        0 => String::new(),
        _ if args.force => format!(", and another keepwarm reloaded {untouched} meanwhile"),
        1 => ", and did not reload 1 that was not due".into(),
        _ => format!(", and did not reload {untouched} that were not due"),
    };
    text::say(format_args!("{name}: reloaded {}{rest}", progress.loaded));
    let is_as_expected = untouched == 0 || args.force || args.ids.is_empty();
    if !is_as_expected {
        let ids = args.ids.iter().map(String::as_str);
        let command = words::command(["keepwarm", "warm", "--force", name].into_iter().chain(ids));
        text::warning(format_args!("{name}: a value that was not reloaded may be wrong; to reload it, run: {command}"));
    }
    is_as_expected
}

/// Whether the keys that have just been loaded will still be warm at `at`.
pub async fn report_coverage(context: &Context, listed: &[Arc<IdSet>], at: Millis) -> AllWell {
    let (facts, _) = facts::read(context, listed, Some(at)).await?;
    let verdict = Verdict::of(&facts);
    verdict.problems.iter().for_each(|problem| text::problem(problem, &facts));
    text::coverage(&verdict, &facts, at);
    Ok(verdict.level == Level::Warm)
}
