//! Which listed keys the app reads, and the expiries that were prevented.

use serde_json::Value;

use super::app::*;
use crate::support::*;

/// It only makes "lately" short.
const SHORT_WINDOW: &str = "lists: [{discover: {top: 1, window: 3s}}]";

fn counts(service: &Service) -> [usize; 2] {
    ["keepwarm_read_keys", "keepwarm_unread_keys"].map(|name| service.metric(name, &[]) as usize)
}

fn prevented(service: &Service) -> usize {
    service.metric("keepwarm_expiries_prevented_total", &[]) as usize
}

#[test]
fn read_keys_and_their_refreshes_are_counted_under_either_policy() {
    let counted = |policy| {
        let (shop, redis) = (Shop::with_items(8), Redis::start_with(&["--maxmemory-policy", policy]));
        let project = items(&shop, &redis.config(), "ids: [1, 2, 3, 4, 5, 6, 7, 8]");
        let (replicas, app) = ([project.run(), project.run()], App::start(redis.client(), None));
        replicas.iter().for_each(|replica| wait_until("the first counts", || counts(replica) == [0, 8]));
        let all_prevented = || replicas.iter().map(prevented).sum::<usize>();
        throughout(seconds(8.0), || assert_eq!((counts(&replicas[0]), all_prevented()), ([0, 8], 0)));

        app.read(1..=2);
        replicas.iter().for_each(|replica| wait_until("two read keys", || counts(replica) == [2, 6]));
        let loads = || shop.loads_of(1) + shop.loads_of(2);
        let before = (all_prevented(), loads());
        wait_until("six prevented expiries", || all_prevented() >= before.0 + 6);
        assert!(loads() >= before.1 + 4, "refreshes of unread keys were counted");

        wait_until("status to have the counts", || {
            let status: Value = serde_json::from_str(&project.keepwarm(&["status", "--json"]).stdout).unwrap();
            let reads = &status["groups"][0]["reads"];
            reads["read"] == 2 && reads["unread"] == 6 && reads["expiries_prevented"].as_u64() >= Some(6)
        });
        assert_says(&project.keepwarm(&["status"]).stdout, "EXPIRIES PREVENTED");
    };
    std::thread::scope(|scope| {
        ["allkeys-lru", "allkeys-lfu"].map(|policy| scope.spawn(move || counted(policy))).map(drop)
    });
}

#[test]
fn a_long_list_is_estimated_from_a_sample() {
    let (shop, redis) = (Shop::with_items(6000), Redis::start());
    let service = shop.config(&redis.config()).group("item", 1..=6000, "").project().run();
    service.wait_for_keys("fresh", 6000);
    let mut connection = redis.connect();
    wait_until("the first counts", || counts(&service) == [0, 6000]);
    let mut has_read = |least| {
        redis::cmd("TOUCH").arg(keys_of("item", 3000)).exec(&mut connection).unwrap();
        counts(&service)[0] > least
    };
    [500, 2700].into_iter().for_each(|least| wait_until("half of the keys to be read", || has_read(least)));
    let [read, unread] = counts(&service);
    assert!(read < 3300 && read + unread == 6000, "{read} and {unread}");
}

#[test]
fn a_template_that_nobody_reads_is_doubted_unless_a_sale_is_coming() {
    const DOUBT: &str = "The template may be wrong";
    let (shop, redis) = (Shop::with_items(2), Redis::start());
    let app = App::start(redis.client(), Some(600));
    app.read(1..=2);
    let project = shop
        .config(&redis.config())
        .group("typo", [1, 2], &format!("key: 'iten:{{id}}', {SHORT_WINDOW}"))
        .group("sale", [1, 2], &format!("cutovers: ['2099-01-01T00:00:00Z'], {SHORT_WINDOW}"))
        .project();
    let service = project.run();
    service.wait_for_log(DOUBT);
    let status: Value = serde_json::from_str(&service.get("/api/status").1).unwrap();
    assert_eq!(status["problems"][0]["groups"], serde_json::json!(["typo"]), "{status:#}");
    wait_until("status to say so", || project.keepwarm(&["status", "typo"]).text().contains(DOUBT));
    assert!(!project.keepwarm(&["status", "sale"]).text().contains(DOUBT));

    wait_until("a read to end the doubt", || {
        redis.get("iten:1");
        !service.get("/api/status").1.contains(DOUBT)
    });
}

#[test]
fn without_the_rights_keys_are_kept_warm_and_no_count_is_made_up() {
    let (shop, redis) = (Shop::with_items(2), Redis::start());
    redis.call::<()>(&["ACL", "SETUSER", "default", "-object", "-xadd"]);
    let project = items(&shop, &redis.config(), "ids: [1, 2]");
    let service = project.run();
    service.wait_for_log("ACL SETUSER: +object +xadd");
    service.wait_for_refreshes("written", 8);
    assert!(!service.get("/metrics").1.contains("keepwarm_unread_keys"));
    wait_until("status to pass", || project.keepwarm(&["status"]).code == 0);
}

#[test]
fn a_discovered_key_counts_as_read_from_the_start() {
    let (shop, redis) = (Shop::with_items(5), Redis::start());
    let service = items(&shop, &redis.config(), "ttl: 10m, lists: [{discover: {window: 19s}}]").run();
    let app = App::start(redis.client(), Some(600));
    app.read(1..=5);
    service.wait_for_keys("fresh", 5);
    app.stop_reading();
    wait_until("five read keys", || counts(&service) == [5, 0]);
}
