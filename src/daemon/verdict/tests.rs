use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use proptest::prelude::*;

use super::{Level::*, *};
use crate::{
    daemon::{
        changes::FollowingReport,
        config::{Config, GroupConfig},
        dry_run::Readiness,
        lists::ListReport,
        origin::{Fault, OriginError, Outage},
        scheduler::{Life, Summary},
    },
    model::{
        Millis,
        State::{self, *},
    },
    policy::ForeignKind,
    store::{Health, StoreError},
};

const NOW: Millis = 1_800_000_000_000;

fn life(state: State) -> Life {
    Life { state, fresh_until: NOW + 60_000, expires_at: NOW + 90_000 }
}

/// Parsing is slow, and some tests need a thousand groups.
static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let text = "redis: {url: 'redis://127.0.0.1:1'}\norigins: {shop: {url: 'http://127.0.0.1:1'}}\ngroups:
  p: {key: 'p:{id}', format: plain, origin: shop, path: '/{id}', ttl: 1m, lists: [{file: hot.txt}],
      lock: {kind: string, key: 'lock:{id}'}}";
    Config::parse(Path::new("hotkeys.yaml"), text).unwrap()
});

fn group(name: &str, origin: &str, states: &[State]) -> GroupFacts {
    let mut config = GroupConfig { name: name.into(), ..(*CONFIG.groups[0]).clone() };
    Arc::make_mut(&mut config.source.as_mut().unwrap().origin).name = origin.into();
    let list = ListReport {
        label: "hot.txt".into(),
        size: states.len(),
        from: None,
        until: None,
        excludes: false,
        ok: true,
        loaded: true,
        last_success: Some(NOW),
        error: None,
        bad_ids: 0,
        bad_id_samples: Vec::new(),
    };
    let mut summary = Summary { at: NOW, ..Summary::default() };
    for &state in states {
        summary.tally.add(state, || "7");
        summary.breakdown.add(life(state), Some(ForeignKind::Integer), || "7");
    }
    GroupFacts::new(config.into(), summary.into(), vec![list])
}

fn service(groups: Vec<GroupFacts>) -> ServiceFacts {
    let (config_path, redis) = ("hotkeys.yaml".into(), Health::Up(1));
    ServiceFacts { now: NOW, zone: None, config_path, redis, config_error: None, reported: Vec::new(), groups }
}

fn summary(group: &mut GroupFacts) -> &mut Summary {
    Arc::make_mut(&mut group.summary)
}

fn fail_list(group: &mut GroupFacts, loaded: bool) {
    (group.lists[0].error, group.lists[0].loaded) = (Some("HTTP 500".into()), loaded);
}

fn follow(group: &mut GroupFacts, up: bool, problems: &[&str], lag: Millis) {
    group.changes = Some(FollowingReport { up, problems: problems.iter().map(|&it| it.into()).collect(), lag });
}

fn fail_origin(group: &mut GroupFacts, is_confirmed: bool) {
    group.outage = Some(Outage { error: OriginError::new(Fault::Rejected, "HTTP 500"), is_confirmed });
}

fn fail_key(group: &mut GroupFacts, state: State) {
    summary(group).failing += 1;
    summary(group).breakdown.failing.add(life(state), || "7");
}

/// The state of one key among three, a fault, and the verdict.
type Case = (State, fn(&mut GroupFacts), Level, &'static str);
const CASES: &[Case] = &[
    (Fresh, |group| follow(group, true, &[], 900), Warm, "All warm"),
    (Fresh, |group| follow(group, false, &[], 0), Warming, "Starting to follow the database's changes"),
    (Fresh, |group| follow(group, false, &["refused"], 0), Attention, "The database's changes are not followed"),
    (Fresh, |group| follow(group, true, &[], 31_000), Attention, "The database's changes arrive late"),
    (NotFound, |_| {}, Warm, "All warm"),
    (
        NotFound,
        |group| (0..2).for_each(|_| summary(group).tally.add(NotFound, || "8")),
        Attention,
        "3 listed ids have no row",
    ),
    (Stale, |_| {}, Warming, "1 key is being loaded"),
    (Fresh, |group| summary(group).unknown = 1, Warming, "1 key has not been inspected yet"),
    (Missing, |group| summary(group).overdue = 1, Failing, "1 key is missing"),
    (Stale, |group| summary(group).overdue = 1, Failing, "1 key is stale"),
    (Foreign, |_| {}, Attention, "1 key holds a foreign value"),
    (Fresh, |group| fail_origin(group, true), Attention, "Loads from origin shop are failing"),
    (Stale, |group| fail_origin(group, true), Failing, "Loads from origin shop are failing"),
    (Fresh, |group| fail_origin(group, false), Warm, "All warm"),
    (Fresh, |group| fail_key(group, Fresh), Attention, "1 id cannot be loaded"),
    (Missing, |group| fail_key(group, Missing), Failing, "1 id cannot be loaded"),
    (
        Stale,
        |group| summary(group).breakdown.app_locked.add(life(Stale), || "7"),
        Failing,
        "1 key waits for the app's lock",
    ),
    (
        Fresh,
        |group| summary(group).breakdown.late.add(life(Fresh), || "7"),
        Attention,
        "1 key is late, and will soon go stale",
    ),
    (Fresh, |group| summary(group).paused = true, Attention, "1 group is paused"),
    (Stale, |group| summary(group).paused = true, Failing, "1 key is stale"),
    (Fresh, |group| summary(group).memory_pressure = true, Attention, "Redis is short of memory"),
    (Fresh, |group| summary(group).at = 0, Warming, "1 group is starting"),
    (Fresh, |group| summary(group).at = NOW - 60_000, Failing, "1 group has stopped reporting"),
    (
        Fresh,
        |group| group.background.bloom_error = Some("no table".into()),
        Attention,
        "1 Bloom filter cannot be rebuilt",
    ),
    (Fresh, |group| group.lists[0].loaded = false, Warming, "1 list is being read"),
    (Fresh, |group| group.lists[0].bad_ids = 3, Attention, "3 bad ids in lists are skipped"),
    (Fresh, |group| fail_list(group, false), Failing, "1 list has never loaded"),
    (Fresh, |group| fail_list(group, true), Attention, "1 list is failing, and keeps its last good ids"),
];

#[test]
fn each_fault_ends_the_green_and_is_named_before_its_effects() {
    for &(state, fault, level, summary) in CASES {
        let mut faulty = group("p", "shop", &[Fresh, Fresh, state]);
        fault(&mut faulty);
        let verdict = Verdict::of(&service(vec![group("q", "shop", &[Fresh]), faulty]));
        assert_eq!((verdict.level, &*verdict.summary), (level, summary));
        assert_eq!(verdict.group_levels, [Warm, level]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_mix_of_faults_is_as_bad_as_its_worst_and_says_what_to_do(picks in prop::collection::vec(0..CASES.len(), 1..12)) {
        let faulty = |(number, &pick): (usize, &usize)| {
            let mut faulty = group(&format!("g{number}"), "shop", &[Fresh, Fresh, CASES[pick].0]);
            CASES[pick].1(&mut faulty);
            faulty
        };
        let verdict = Verdict::of(&service(picks.iter().enumerate().map(faulty).collect()));
        prop_assert_eq!(Some(verdict.level), picks.iter().map(|&pick| CASES[pick].2).max());
        for Problem { finding, groups, .. } in verdict.problems.iter().filter(|problem| problem.finding.level > Warming) {
            prop_assert!(!finding.next_step.is_empty() && finding.command.is_some() && !groups.is_empty(), "{finding:?}");
        }
    }
}

#[test]
fn keeping_nothing_warm_is_not_green() {
    assert_eq!(Verdict::of(&service(vec![group("p", "shop", &[])])).summary, "No keys are listed now");
}

#[test]
fn a_fault_that_many_groups_share_is_said_once() {
    let groups = (0..1000).map(|number| group(&format!("g{number}"), "shop", &[Foreign, Foreign]));
    let verdict = Verdict::of(&service(groups.collect()));
    let [problem] = &verdict.problems[..] else { panic!("{verdict:?}") };
    assert_eq!((&*problem.summary, problem.more_groups), ("2000 keys hold foreign values", 995));
}

#[test]
fn different_causes_are_told_apart_up_to_a_limit() {
    let failing = |number| {
        let mut group = group(&format!("g{number}"), &format!("db{number}"), &[Fresh]);
        fail_origin(&mut group, true);
        group
    };
    let verdict = Verdict::of(&service((0..50).map(failing).collect()));
    let summaries: Vec<&str> = verdict.problems.iter().map(|problem| &*problem.summary).collect();
    assert_eq!((summaries.len(), summaries[1]), (6, "Loads from origin db1 are failing"));
    assert_eq!((summaries[5], verdict.problems[5].more_groups), ("Loads from origins are failing", 40));
}

#[test]
fn a_server_that_is_refused_is_not_called_unreachable() {
    let redis = Health::Down(StoreError::refusal("keepwarm needs Redis 6.2 or later"));
    let verdict = Verdict::of(&ServiceFacts { redis, ..service(vec![group("p", "shop", &[Fresh])]) });
    assert_eq!((&*verdict.summary, &verdict.group_levels[..]), ("Redis is not usable", &[Failing][..]));
}

#[test]
fn a_command_can_be_pasted_whatever_the_key_and_wherever_the_config() {
    let mut odd = group("p", "shop", &[Fresh; 3]);
    summary(&mut odd).breakdown.failing.add(life(Fresh), || "a b;$(c)");
    let verdict = Verdict::of(&ServiceFacts { config_path: "my shop.yaml".into(), ..service(vec![odd]) });
    let words = shlex::split(verdict.problems[0].finding.command.as_ref().unwrap()).unwrap();
    assert_eq!(words, ["keepwarm", "explain", "p:a b;$(c)", "-c", "my shop.yaml"]);
}

#[test]
fn each_kind_links_to_a_heading_of_the_runbook() {
    let runbook = include_str!("../../../docs/runbook.md").to_lowercase().replace(' ', "-");
    for kind in Kind::ALL {
        let heading = kind.runbook().replace("docs/runbook.md#", "\n##-") + "\n";
        assert!(runbook.contains(&heading), "{heading}");
    }
}

#[test]
fn each_kind_that_an_alert_names_exists() {
    let alerts = include_str!("../../../deploy/monitoring/alerts.yml");
    let named = alerts.split("{kind=").skip(1).flat_map(|rest| rest.split('"').nth(1).unwrap().split('|'));
    let unknown: Vec<&str> = named.filter(|name| Kind::ALL.iter().all(|kind| kind.label() != *name)).collect();
    assert!(unknown.is_empty() && alerts.contains("{kind="), "{unknown:?}");
}

#[test]
fn a_coming_list_that_passed_its_check_is_not_ready_while_nothing_can_be_loaded() {
    let said = |fault: fn(&mut ServiceFacts)| {
        let mut sale = group("p", "shop", &[Fresh]);
        Arc::make_mut(&mut sale.config).lists[0].from = Some(NOW + 3_600_000);
        let mut checked = Readiness { label: "hot.txt".into(), ids: 1, ..Readiness::default() };
        checked.sample.answers.add(Fresh, || "7");
        sale.background.coming.push(checked.into());
        let mut facts = service(vec![sale]);
        fault(&mut facts);
        let findings = Verdict::of(&facts).findings.into_iter().filter(|finding| finding.subject == "hot.txt");
        findings.map(|finding| finding.kind).collect::<Vec<_>>()
    };
    assert_eq!(said(|_| {}), [Kind::ListReady]);
    assert_eq!(said(|facts| fail_origin(&mut facts.groups[0], true)), [Kind::ListNotReady]);
    assert_eq!(said(|facts| summary(&mut facts.groups[0]).paused = true), [Kind::ListNotReady]);
    assert_eq!(said(|facts| facts.redis = Health::Down(StoreError::new("refused"))), []);
}
