//! Problems of a group's lists, and of the ids in them.

use super::{
    facts::GroupFacts,
    finding::Finding,
    kind::{Kind, Level},
};
use crate::{
    daemon::{config::ListConfig, lists::ListReport, words},
    model::{Millis, State},
};

pub(super) fn findings(group: &GroupFacts, now: Millis) -> Vec<Finding> {
    let each = group.config.lists.iter().zip(&group.lists);
    let each = each.flat_map(|(config, list)| [unreadable(config, list, now), bad_ids(list)]);
    each.chain([mostly_no_row(group), overlap(group), not_deleted(group)]).flatten().collect()
}

fn unreadable(config: &ListConfig, list: &ListReport, now: Millis) -> Option<Finding> {
    let Some(error) = &list.error else {
        return (!list.loaded).then(|| Finding::passing(Kind::ListLoading, format!("list {}", list.label)));
    };
    let detail = format!("list {}: {error}", list.label);
    let finding = if list.loaded {
        let next_step = "Fix the list or its source. Until then, edits to it have no effect.";
        Finding::new(Kind::ListFailing, Level::Attention, format!("{detail} (its last good copy is used)"), next_step)
            .due("It was last read", list.last_success)
    } else {
        let next_step = match config.excludes {
            true => "Fix the list or its source. Until then the group takes on no new ids, since any may be excluded.",
            false => "Fix the list or its source. Until then its keys are not kept warm.",
        };
        Finding::new(Kind::ListNeverLoaded, Level::failing_if(config.is_open(now)), detail, next_step)
    };
    Some(finding.about(&list.label).due("It opens", list.from.filter(|&from| from > now)).run(&["check", "--connect"]))
}

fn bad_ids(list: &ListReport) -> Option<Finding> {
    (list.bad_ids > 0).then(|| {
        let mut lines: Vec<String> =
            list.bad_id_samples.iter().map(|bad| format!("list {}: {bad}", list.label)).collect();
        if let more @ 1.. = list.bad_ids.saturating_sub(lines.len()) {
            lines.push(format!("and {}", words::count(more, "more bad id")));
        }
        let next_step = "Fix these entries. If they are real ids, widen the group's id_pattern.";
        let finding = Finding::new(Kind::BadIds, Level::Attention, lines.join("\n"), next_step);
        finding.about(&list.label).counting(list.bad_ids).run(&["check", "--connect"])
    })
}

fn mostly_no_row(group: &GroupFacts) -> Option<Finding> {
    let (tally, config) = (&group.summary.tally, &group.config);
    let (no_row, listed) = (tally.count(State::NotFound), tally.total());
    (no_row as f64 > config.spec.max_not_found.max(0.5) * listed as f64).then(|| {
        let ids = tally.examples(State::NotFound);
        let detail = format!("The origin has no row for {no_row} of {}: {}.", words::count(listed, "id"), words::some_of(ids, no_row));
        let next_step = "Check the list's column, and that the origin is the right one. If this is normal, set max_not_found: 100%.";
        Finding::new(Kind::MostlyNoRow, Level::Attention, detail, next_step).of_ids_with_no_row().counting(no_row).naming(config, ids)
    })
}

fn overlap(group: &GroupFacts) -> Option<Finding> {
    let overlap = group.background.overlap.as_ref()?;
    let next_step = format!("Take the key off the list of {} or of {}.", group.config.name, overlap.owner);
    let finding = Finding::new(Kind::Overlap, Level::Attention, overlap.to_string(), next_step).about(&overlap.owner);
    Some(Finding { keys: vec![overlap.key.clone()], ..finding.counting(overlap.count).run(&["explain", &overlap.key]) })
}

fn not_deleted(group: &GroupFacts) -> Option<Finding> {
    let (keys, why) = group.background.not_deleted.as_ref()?;
    let next_step =
        "Readers still get these values. Remove the cause, or DEL the keys yourself: keepwarm will not load them.";
    Some(
        Finding::new(Kind::NotDeleted, Level::Attention, why, next_step)
            .counting(keys.count)
            .naming(&group.config, &keys.ids),
    )
}
