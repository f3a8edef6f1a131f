//! The scheduler against a model of Redis and the origin, on a clock that the tests move.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::{reason::MOST_MARKERS, *};
use crate::{
    model::{Content, Cutovers, Expiry, Format, GroupSpec, IdSet, Millis, Observed, State, TimingOptions},
    policy::{self, Before, Data, Load, Moment},
    refresh::{Interest, Job, Outcome, Report},
};

const START: Millis = 1_800_000_000_000;

struct World {
    spec: Arc<GroupSpec>,
    scheduler: Scheduler,
    now: Millis,
    redis: HashMap<String, Observed>,
    /// The origin takes this many ids in a request, one request at a time, and this long for each.
    batch_size: usize,
    load_time: Millis,
    failing: HashSet<String>,
    is_asking: bool,
    /// Other groups have urgent batches all the time, so only an urgent one gets a permit.
    is_crowded: bool,
    origin_free_at: Millis,
    /// The batches under way, by when they end, each with when it began.
    running: BTreeMap<(Millis, usize), (Batch, Millis)>,
    started: usize,
    loads: Vec<(Millis, String)>,
    summary: Summary,
}

fn ids(ids: impl IntoIterator<Item = impl ToString>) -> Arc<IdSet> {
    Arc::new(ids.into_iter().map(|id| id.to_string()).collect())
}

impl World {
    fn new(ttl: Millis, seed: u64) -> Self {
        let timing = TimingOptions { ttl, ..Default::default() }.resolve(true).unwrap();
        let spec = Arc::new(GroupSpec::new("p:{id}", Format::Envelope, timing));
        let settings = Settings {
            spec: spec.clone(),
            calendar: Arc::new(|_| Cutovers::NONE),
            sort_key: seed.is_multiple_of(2).then(|| Arc::new(|id: &str| id.len() as u16 % 2) as _),
            stagger: 0,
            pace: Arc::default(),
            evictions: Arc::default(),
            seed,
        };
        Self {
            spec,
            scheduler: Scheduler::new(settings, START),
            now: START,
            redis: HashMap::new(),
            batch_size: 10,
            load_time: 20,
            failing: HashSet::new(),
            is_asking: false,
            is_crowded: false,
            origin_free_at: 0,
            running: BTreeMap::new(),
            started: 0,
            loads: Vec::new(),
            summary: Summary::default(),
        }
    }

    fn tell(&mut self, event: Event) {
        self.scheduler.handle(event, self.now);
    }

    fn list(&mut self, listed: impl IntoIterator<Item = impl ToString>) {
        self.tell(Event::Listed(Listed { ids: ids(listed), leaving: None }));
    }

    fn request(&mut self, requested: impl IntoIterator<Item = impl ToString>) {
        self.tell(Event::Requested(requested.into_iter().map(|id| (id.to_string(), self.now + 1)).collect()));
    }

    fn run(&mut self, span: Millis) {
        self.run_checking(span, |_| {});
    }

    fn run_checking(&mut self, span: Millis, mut check: impl FnMut(&Self)) {
        let end = self.now + span;
        while self.now < end {
            let (actions, mut next) = self.scheduler.poll(self.now);
            actions.into_iter().for_each(|action| self.carry_out(action));
            if self.is_asking && self.origin_free_at <= self.now {
                self.is_asking = false;
                self.tell(Event::Permit { keys: self.batch_size, bytes: usize::MAX });
                continue;
            }
            next = next.min(self.running.keys().next().map_or(end, |&(at, _)| at));
            self.now = next.min(if self.is_asking { self.origin_free_at } else { end }).min(end);
            check(self);
            while let Some(entry) = self.running.first_entry().filter(|entry| entry.key().0 <= self.now) {
                let (mut batch, began) = entry.remove();
                let exist: Vec<bool> = batch.ids_to_find().map(|id| self.seen(id).content != Content::Absent).collect();
                batch.drop_found(exist.into_iter());
                let reports =
                    batch.jobs().map(|job| self.work(job, (batch.task == Task::Load).then_some(began))).collect();
                self.tell(Event::Done { batch, reports, value_size: 10 });
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::AskPermit(priority) => self.is_asking = !self.is_crowded || priority == Priority::Urgent,
            Action::Start(batch) => {
                let mut ends_at = self.now + 1;
                if batch.task == Task::Load {
                    let loading = self.running.values().filter(|(other, _)| other.task == Task::Load);
                    let busy: HashSet<&str> = loading.flat_map(|(other, _)| other.jobs().map(|job| job.id)).collect();
                    assert!(batch.jobs().all(|job| !busy.contains(job.id)), "a key is in two batches");
                    ends_at = self.now + self.load_time;
                    self.origin_free_at = ends_at;
                }
                self.started += 1;
                self.running.insert((ends_at, self.started), (batch, self.now));
            }
            Action::CollectRecords(ids) => ids.iter().for_each(|id| _ = self.redis.remove(id)),
            Action::Publish(summary) => self.summary = *summary,
            Action::Log(_) => {}
        }
    }

    fn moment(&self) -> Moment {
        Moment { now: self.now, cutovers: Cutovers::NONE, settings_since: 0, live_settings: [].into() }
    }

    fn seen(&self, id: &str) -> Observed {
        let seen = self.redis.get(id).cloned().unwrap_or(Observed::NOTHING);
        if seen.expiry.at > self.now { seen } else { Observed { record: seen.record, ..Observed::NOTHING } }
    }

    fn state(&self, id: &str) -> State {
        policy::assess(&self.spec, &self.seen(id), &self.moment(), 0.0).status.state
    }

    fn loads_of(&self, id: &str) -> Vec<Millis> {
        self.loads.iter().filter(|(_, loaded)| loaded == id).map(|(at, _)| at - START).collect()
    }

    /// Inspects the key, and loads it if it is due and a load `began`. An id that starts with `x` has no row.
    fn work(&mut self, job: Job<'_>, began: Option<Millis>) -> Report {
        let seen = self.seen(job.id);
        let assessment = policy::assess(&self.spec, &seen, &self.moment(), 0.0);
        let report = |outcome| Report { outcome, status: Some(assessment.status) };
        let is_asked_for = assessment.ours.map_or(0, |ours| ours.loaded_at) < job.loaded_since;
        let is_due =
            |began: &Millis| assessment.foreign.is_none() && (assessment.status.due_at <= *began || is_asked_for);
        let Some(began) =
            began.filter(is_due).filter(|_| job.interest != Interest::Confirmation || assessment.status.confirming)
        else {
            return report(Outcome::NotDue);
        };
        self.loads.push((began, job.id.into()));
        let value = (!job.id.starts_with('x')).then(|| "{}".into());
        if self.failing.contains(job.id) {
            return report(Outcome::Failed("down".into()));
        } else if value.is_none() && job.interest == Interest::UnlistedWithoutMarker {
            return report(Outcome::Unmarked);
        }
        let before =
            Before { content: &seen.content, assessment: &assessment, listed: job.interest == Interest::Listed };
        let load = Load { began, ended: self.now, cutovers: Cutovers::NONE, takeover: false, expected: None };
        let plan = policy::plan(&self.spec, Data { value, ttl: None }, before, &load, 0.5).unwrap();
        let expiry = Expiry::exactly(plan.record.expires_at);
        self.redis.insert(
            job.id.into(),
            Observed { content: Content::Value(plan.value.unwrap()), expiry, record: Some(plan.record) },
        );
        Report {
            outcome: Outcome::Written,
            status: Some(policy::status_of_ours(&self.spec, &plan.record, expiry, &self.moment())),
        }
    }
}

#[test]
fn a_listed_key_is_filled_confirmed_and_then_loaded_once_a_period() {
    let mut world = World::new(60_000, 1);
    world.list([1]);
    world.run(100_000);
    assert_eq!(world.loads_of("1").iter().map(|at| at / 1000).collect::<Vec<_>>(), [0, 2, 40, 78]);
    assert_eq!((world.summary.tally.count(State::Fresh), world.summary.unconfirmed), (1, 0));
}

#[test]
fn a_flood_of_requests_gets_only_what_the_list_leaves_of_the_budget() {
    let mut world = World::new(6000, 1);
    // The list needs 42 of 50 requests a second.
    world.batch_size = 1;
    world.list(0..160);
    world.run(20_000);
    world.request(1000..4000);
    world.run_checking(30_000, |world| {
        assert_eq!((0..160).find(|id| world.state(&id.to_string()) != State::Fresh), None)
    });
    assert!(world.loads.iter().filter(|(_, id)| id.len() == 4).count() > 100);
}

#[test]
fn a_request_goes_before_listed_keys_that_have_time() {
    let mut world = World::new(1_800_000, 1);
    world.list(0..5000);
    world.run(60_000);
    while world.summary.backlog < 500 {
        world.run(500);
    }
    world.request(["new"]);
    world.run(100);
    assert!(world.summary.backlog > 100 && world.state("new") == State::Fresh);
}

#[test]
fn a_request_that_comes_during_a_load_gets_another() {
    let mut world = World::new(600_000, 1);
    world.request([1]);
    world.run(30);
    world.request([1]);
    world.run(10);
    world.request([1]);
    world.run(100);
    assert!(world.loads_of("1").last().is_some_and(|&at| at > 40));
    world.run(600_000);
    assert_eq!((world.summary.tally.total(), world.scheduler.room_for_requests()), (0, 100_000));
    assert!(world.loads_of("1").iter().all(|&at| at < 5000), "it was kept warm");
}

#[test]
fn a_foreign_value_is_replaced_when_it_expires() {
    let mut world = World::new(600_000, 1);
    world.list(0..20_000);
    world.batch_size = 500;
    world.run(10_000);
    let (content, expiry) = (Content::Value("".into()), Expiry::exactly(world.now + 2000));
    world.redis.insert("7".into(), Observed { content, expiry, record: None });
    world.tell(Event::Changed(vec!["7".into()]));
    world.run(1900);
    assert_eq!(world.summary.tally.count(State::Foreign), 1);
    world.run(200);
    assert_eq!(world.state("7"), State::Fresh);
}

#[test]
fn a_key_that_fails_backs_off_and_shares_no_batch_with_the_others() {
    let mut world = World::new(3000, 1);
    world.failing.insert("5".into());
    world.list(0..10);
    world.run(60_000);
    let shared = world
        .loads_of("5")
        .into_iter()
        .filter(|at| world.loads.iter().any(|(other, id)| other - START == *at && id != "5"));
    assert_eq!((shared.count(), world.summary.failing, &*world.summary.failures[0].example_id), (1, 1, "5"));
    assert!(world.loads_of("5").len() < 240);
}

#[test]
fn made_up_ids_leave_a_bounded_number_of_markers_and_those_are_collected() {
    let mut world = World::new(60_000, 1);
    world.batch_size = 500;
    world.request((0..30_000).map(|id| format!("x{id}")));
    world.run(10_000);
    assert!((MOST_MARKERS..MOST_MARKERS + 1000).contains(&world.redis.len()), "{}", world.redis.len());
    world.run(2 * world.spec.timing.null_ttl);
    assert_eq!(world.redis.len(), 0);
}

#[test]
fn an_id_that_leaves_at_a_cutover_is_loaded_once_more_and_not_counted() {
    let mut world = World::new(600_000, 1);
    world.list([1, 2]);
    world.run(10_000);
    world.redis.remove("2");
    for _ in 0..2 {
        world.tell(Event::Listed(Listed { ids: ids([1, 2]), leaving: Some(ids([2])) }));
        world.run(600_000);
    }
    assert_eq!((world.loads_of("2").len(), world.summary.tally.total()), (4, 1));
}

#[test]
fn nothing_starts_during_a_pause_or_without_redis_and_then_all_catches_up() {
    for (stop, go_on) in [(Event::Paused(true), Event::Paused(false)), (Event::Disconnected, Event::Connected)] {
        let mut world = World::new(3000, 1);
        world.list(0..30);
        world.run(5000);
        world.tell(stop);
        world.run(100);
        let loads = world.loads.len();
        world.run(10_000);
        assert_eq!((world.loads.len(), world.summary.tally.count(State::Fresh)), (loads, 0));
        world.tell(go_on);
        world.run(500);
        assert_eq!(world.summary.tally.count(State::Fresh), 30);
    }
}

#[test]
fn warm_ends_after_one_confirmation_and_gives_up_a_key_that_fails() {
    let mut world = World::new(600_000, 1);
    world.failing.insert("2".into());
    world.tell(Event::Warm(ids([1, 2]), 0));
    world.run(600_000);
    let progress = world.scheduler.warm_progress();
    assert_eq!(
        ((progress.unfinished, progress.given_up), world.loads_of("1").len(), world.loads_of("2").len()),
        ((0, 1), 2, 3)
    );
}

#[test]
fn whatever_happens_listed_keys_end_up_fresh_requests_are_answered_and_the_rest_is_let_go() {
    for seed in 0..150 {
        let (mut world, mut random) = (World::new(9000, seed), fastrand::Rng::with_seed(seed));
        let (mut listed, mut requested) = (Vec::new(), HashMap::new());
        for _ in 0..60 {
            let id = random.u8(..40).to_string();
            match random.u8(..8) {
                0 => {
                    // A key that is unlisted and listed again during its load can be in two batches. Its lock settles that.
                    world.run(world.origin_free_at - world.now);
                    listed = (0..random.usize(..30)).map(|_| random.u8(..40).to_string()).collect();
                    world.list(&listed);
                }
                1 | 2 => {
                    requested.insert(id.clone(), world.now - START);
                    world.request([id]);
                }
                3 => {
                    world.redis.entry(id.clone()).and_modify(|seen| seen.expiry.at = 0);
                    world.tell(Event::Changed(vec![id]));
                }
                4 => _ = world.failing.remove(&id) || world.failing.insert(id),
                5 => world.tell(if random.bool() { Event::Disconnected } else { Event::Connected }),
                6 => world.tell(Event::Paused(random.u8(..4) == 0)),
                _ => world.run(random.i64(0..3000)),
            }
            world.run(random.i64(0..30));
        }
        world.failing.clear();
        world.tell(Event::Connected);
        world.tell(Event::Paused(false));
        world.run(30_000);
        let calm = world.loads.len();
        world.run_checking(20_000, |world| {
            assert!(listed.iter().all(|id| world.state(id) == State::Fresh), "seed {seed}")
        });
        assert!(world.loads[calm..].iter().all(|(_, id)| listed.contains(id)), "seed {seed}");
        assert!(world.loads.len() - calm <= 4 * ids(&listed).len(), "seed {seed}");
        assert!(requested.iter().all(|(id, at)| world.loads_of(id).last() >= Some(at)), "seed {seed}");
        assert_eq!(world.summary.tally.count(State::Fresh), ids(&listed).len(), "seed {seed}");
    }
}

impl World {
    fn change(&mut self, changed: impl IntoIterator<Item = impl ToString>) {
        let ids = changed.into_iter().map(|id| (id.to_string(), self.now)).collect();
        self.tell(Event::Rows(RowChanges { ids, all_since: None, told_at: self.now }));
    }

    fn gap(&mut self) {
        self.tell(Event::Rows(RowChanges { ids: Vec::new(), all_since: Some(self.now), told_at: self.now }));
    }

    /// With its keys filled and confirmed, and those loads forgotten.
    fn warm(ttl: Millis, count: usize) -> Self {
        let mut world = Self::new(ttl, 1);
        world.list(0..count);
        world.run(30_000);
        world.loads.clear();
        world
    }
}

#[test]
fn changes_are_merged_and_one_that_comes_during_a_load_gets_another() {
    let mut world = World::warm(1_800_000, 3);
    world.change([1, 1]);
    for _ in 0..3 {
        world.run(5);
        world.change([1]);
    }
    world.run(5000);
    assert_eq!((world.loads_of("1"), world.loads.len()), (vec![30_000, 30_020], 2));
    assert_eq!((world.summary.oldest_change, world.summary.changes_loaded_through), (None, START + 30_015));
}

#[test]
fn changes_get_a_small_share_of_a_budget_that_urgent_groups_use_up() {
    let mut world = World::warm(1_800_000, 100);
    world.is_crowded = true;
    world.change(0..100);
    world.run(1000);
    assert_eq!((world.loads[0].0, world.loads.len()), (START + 30_250, 30));
}

#[test]
fn a_change_that_another_replica_has_loaded_costs_no_load() {
    let mut world = World::warm(1_800_000, 3);
    let loaded_at = world.seen("1").record.unwrap().loaded_at;
    let ids = vec![("1".into(), loaded_at), ("2".into(), loaded_at + 1)];
    world.tell(Event::Rows(RowChanges { ids, ..RowChanges::default() }));
    world.run(5000);
    assert_eq!(world.loads, [(START + 30_000, "2".into())]);
}

#[test]
fn a_load_that_a_failover_of_redis_undoes_is_made_again_and_no_other() {
    // One node of a Cluster can be replaced with no event, and then a sweep finds it.
    for (is_gap, is_told) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut world = World::warm(1_800_000, 3);
        let replicated = world.seen("1");
        if is_gap {
            world.gap()
        } else {
            world.change([1, 2])
        }
        world.run(5000);
        world.loads.clear();
        world.redis.insert("1".into(), replicated);
        if is_told {
            world.tell(Event::Disconnected);
            world.tell(Event::Connected);
        }
        world.run(30_000);
        assert_eq!((world.loads_of("1").len(), world.loads.len()), (1, 1), "gap: {is_gap}, told: {is_told}");
    }
}

#[test]
fn a_changed_key_that_is_not_listed_is_loaded_and_not_kept() {
    let mut world = World::warm(60_000, 0);
    world.change([7]);
    world.run(600_000);
    assert_eq!((world.loads_of("7").len(), world.summary.tally.total()), (2, 0));
}

#[test]
fn a_change_that_cannot_be_loaded_shows_as_lag_until_it_is() {
    let mut world = World::warm(1_800_000, 3);
    world.failing.insert("1".into());
    world.change([1]);
    world.run(20_000);
    assert_eq!(world.summary.oldest_change, Some(START + 30_000));
    assert!(world.summary.changes_loaded_through < START + 30_000 && world.loads.len() < 12);
    world.failing.clear();
    world.run(20_000);
    assert_eq!(world.summary.oldest_change, None);
}

#[test]
fn a_change_goes_before_the_reload_that_follows_a_gap() {
    let mut world = World::warm(1_800_000, 5000);
    world.gap();
    world.run(100);
    world.change([4999]);
    world.run(50);
    assert!(world.loads_of("4999").len() == 1 && world.loads.len() < 100);
    world.run(30_000);
    assert_eq!((world.loads.len(), world.summary.oldest_change), (5000, None));
}

#[test]
fn gaps_that_keep_coming_are_spaced_out_and_the_last_is_not_lost() {
    let mut world = World::warm(36_000_000, 1);
    for _ in 0..100 {
        world.gap();
        world.run(1000);
    }
    world.run(1_000_000);
    world.gap();
    world.run(100);
    let seconds: Vec<Millis> = world.loads_of("0").iter().map(|at| at / 1000 - 30).collect();
    assert_eq!(seconds, [0, 2, 6, 14, 30, 62, 126, 1100]);
}

#[test]
fn a_gap_reaches_keys_that_are_listed_later_and_adds_no_load_to_a_fill() {
    let mut world = World::warm(1_800_000, 2);
    world.list([0, 5]);
    world.run(100);
    world.gap();
    world.run(5000);
    world.list([0, 1, 5]);
    world.run(5000);
    assert_eq!(["0", "1", "5"].map(|id| world.loads_of(id).len()), [1, 1, 2]);
}

#[test]
fn a_flood_of_changes_is_bounded_and_lets_no_listed_key_lapse() {
    let mut world = World::warm(6000, 1000);
    world.change((0..super::database::MOST_CHANGED + 10).map(|id| id + 5000));
    for _ in 0..20 {
        world.change(0..200);
        world.run(1000);
        assert_eq!((0..1000).find(|id| world.state(&id.to_string()) != State::Fresh), None);
    }
    assert_eq!(world.summary.last_gap, START + 30_000);
}
