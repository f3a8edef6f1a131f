use super::*;
use crate::daemon::{changes::FollowingReport, lists::ListReport};

const NOW: Millis = 1_000_000;

fn group(states: &[State]) -> Group {
    let list = ListReport {
        label: "hot.txt".into(),
        size: states.len(),
        from: None,
        until: None,
        ok: true,
        loaded: true,
        last_success: Some(NOW),
        error: None,
        bad_ids: 0,
        bad_id_samples: Vec::new(),
    };
    let mut group = Group { name: "product".into(), lists: vec![list], ..Group::default() };
    group.summary.at = NOW;
    states.iter().for_each(|&state| group.summary.tally.add(state, || "7"));
    group
}

fn judge(groups: &[Group]) -> Verdict {
    let mut findings = of_service(&Health::Up(1), None, groups);
    findings.extend(groups.iter().flat_map(|group| of_group(group, NOW)));
    Verdict::new(findings)
}

#[test]
fn each_fault_ends_the_green_and_is_named_before_its_effects() {
    use {Level::*, State::*};
    fn fail_list(group: &mut Group, loaded: bool, from: Option<Millis>) {
        let list = &mut group.lists[0];
        (list.error, list.loaded, list.from) = (Some("HTTP 500".into()), loaded, from);
    }
    fn follow(group: &mut Group, up: bool, problems: &[&str], lag: Millis) {
        group.changes = Some(FollowingReport { up, problems: problems.iter().map(|&it| it.into()).collect(), lag });
    }
    type Case = (State, fn(&mut Group), Level, &'static str);
    let cases: [Case; 21] = [
        (Fresh, |group| follow(group, true, &[], 900), Warm, "All warm"),
        (Fresh, |group| follow(group, false, &[], 0), Warming, "Starting to follow the database's changes"),
        (Fresh, |group| follow(group, false, &["refused"], 0), Attention, "The database's changes are not followed"),
        (Fresh, |group| follow(group, true, &[], 31_000), Attention, "The database's changes arrive late"),
        (NotFound, |_| {}, Warm, "All warm"),
        (Stale, |_| {}, Warming, "1 key is being loaded"),
        (Missing, |group| group.summary.unknown = 1, Warming, "1 key has not been inspected yet"),
        (Missing, |group| group.summary.overdue = 1, Failing, "1 key is stale or missing"),
        (Foreign, |_| {}, Attention, "1 key holds a foreign value"),
        (Fresh, |group| group.summary.failing = 2, Attention, "Loads from an origin are failing"),
        (Stale, |group| group.summary.failing = 1, Failing, "Loads from an origin are failing"),
        (Fresh, |group| group.summary.paused = true, Attention, "1 group is paused"),
        (Stale, |group| group.summary.paused = true, Failing, "1 key is stale or missing"),
        (Fresh, |group| group.summary.memory_pressure = true, Attention, "Redis is short of memory"),
        (Fresh, |group| group.summary.at = 0, Warming, "1 group is starting"),
        (Fresh, |group| group.summary.at -= 60_000, Failing, "1 group has stopped reporting"),
        (Fresh, |group| group.lists[0].loaded = false, Warming, "1 list is being read"),
        (Fresh, |group| group.lists[0].bad_ids = 3, Attention, "3 bad ids in lists are skipped"),
        (Fresh, |group| fail_list(group, false, None), Failing, "1 list has never loaded"),
        (Fresh, |group| fail_list(group, false, Some(NOW + 1)), Attention, "1 list has never loaded"),
        (Fresh, |group| fail_list(group, true, None), Attention, "1 list is failing, and keeps its last good ids"),
    ];
    for (state, change, level, summary) in cases {
        let mut faulty = group(&[Fresh, state]);
        change(&mut faulty);
        let verdict = judge(&[group(&[Fresh]), faulty]);
        assert_eq!((verdict.level, &*verdict.summary), (level, summary));
    }
}

#[test]
fn keeping_nothing_warm_is_not_green() {
    assert_eq!(judge(&[group(&[])]).summary, "No keys are listed now");
}

#[test]
fn a_fault_that_many_groups_share_is_said_once() {
    let named = |number| Group { name: format!("g{number}"), ..group(&[State::Foreign, State::Foreign]) };
    let verdict = judge(&(0..1000).map(named).collect::<Vec<_>>());
    let [problem] = &verdict.problems[..] else { panic!("{verdict:?}") };
    assert_eq!((&*problem.summary, problem.more_groups), ("2000 keys hold foreign values", 995));
}
