use std::{fs, io::Write, time::Duration};

use super::{Sale, assert_says, lines, listed};
use crate::support::{MockNacos, NacosFault, Service, burst, now_ms, throughout, wait_until};

fn wait_for_fetch(service: &Service, works: bool) {
    wait_until("the list's health to change", || {
        service.metric("keepwarm_list_last_fetch_successful", &[]) == f64::from(works)
    });
}

#[test]
fn an_id_added_to_any_kind_of_list_is_warmed() {
    let (sale, nacos, web) = (Sale::new(10), MockNacos::start("p: []"), MockNacos::start("[]"));
    sale.shop.execute(include_str!("../../migrations/0002_hot_keys.sql"));
    sale.project.write("sale.csv", "\u{feff}Sale\r\nname;SKU\r\nKettle;1\r\n");
    let service = sale.run(&format!(
        "lists: [{{file: sale.csv, column: sku}}, {{nacos: {{url: '{}', data_id: hot}}}}, {{http: '{}/list', every: 100ms}},
          {{sql: {{origin: shop, query: \"SELECT item_id FROM hot_keys WHERE group_name = 'p'\"}}, every: 100ms}},
          {{redis: {{key: hot, top: 1}}, every: 100ms}}]",
        nacos.url(),
        web.url(),
    ));
    service.wait_for_keys("fresh", 1);
    let mut file = fs::File::options().append(true).open(sale.project.path("sale.csv")).unwrap();
    file.write_all(b"Wok;2\r\n").unwrap();
    nacos.publish("p: [1, 3]");
    web.publish("[4]");
    sale.shop.execute("INSERT INTO hot_keys (group_name, item_id) VALUES ('p', '5')");
    sale.redis.call::<()>(&["ZADD", "hot", "9", "6", "1", "7"]);
    (1..=6).for_each(|id| sale.wait_for_version(id, 1));
    service.wait_for_keys("fresh", 6);
    assert_eq!(sale.version(7), None);
    assert_eq!(service.metric("keepwarm_list_ids", &["list=\"nacos:hot\""]), 2.0);
    assert_eq!(service.metric("keepwarm_list_last_fetch_successful", &[]), 5.0);
}

#[test]
fn a_broken_or_deleted_file_changes_nothing_and_is_logged_once() {
    let sale = Sale::new(3);
    sale.project.write("ids", "[1, 2]");
    let service = sale.run("lists: [{file: ids}]");
    service.wait_for_keys("fresh", 2);
    for (content, reason) in [
        (Some("p: [1\nq: }"), "not a valid"),
        (Some("[1, 3"), "cut off"),
        (Some("<html>"), "HTML"),
        (None, "not exist"),
    ] {
        match content {
            Some(content) => sale.project.write("ids", content),
            None => fs::remove_file(sale.project.path("ids")).unwrap(),
        }
        wait_until(reason, || service.log().contains(reason));
        wait_for_fetch(&service, false);
        sale.assert_kept_warm(2);
    }
    // Longer than a shorter file takes to be believed.
    throughout(Duration::from_millis(2500), || assert_eq!(listed(&service), 2));
    assert_eq!(service.log().matches("list failed").count(), 4);
    let failed_at = service.metric("keepwarm_list_last_success_timestamp_seconds", &[]);
    assert!(failed_at > 0.0 && failed_at * 1000.0 < (now_ms() - 2500) as f64);
    sale.project.write("ids", "[1, 2, 3]");
    service.wait_for_keys("fresh", 3);
    wait_for_fetch(&service, true);
}

#[test]
fn no_trouble_with_nacos_changes_what_is_kept_warm() {
    for v3 in [false, true] {
        let (sale, mut nacos) = (Sale::new(3), MockNacos::start("1,2"));
        nacos.state().v3 = v3;
        nacos.state().password = Some("hunter2".into());
        let list =
            format!("lists: [{{nacos: {{url: '{}', data_id: hot, username: u, password: hunter2}}}}]", nacos.url());
        let service = sale.run(&list);
        service.wait_for_keys("fresh", 2);
        for fault in [NacosFault::Editing, NacosFault::HtmlPage, NacosFault::CutOff] {
            nacos.fail(Some(fault));
            wait_for_fetch(&service, false);
            sale.assert_kept_warm(2);
            nacos.fail(None);
            wait_for_fetch(&service, true);
        }
        nacos.state().token = None;
        nacos.publish("1,2,3");
        sale.wait_for_version(3, 1);
        assert!(!service.log().contains("hunter2") && !service.log().contains("secret-token"));

        let copy = sale.redis.call::<Vec<String>>(&["KEYS", "keepwarm:list:*"]).remove(0);
        wait_until("the copy to follow", || sale.redis.get(&copy).unwrap().ends_with("\n3\n"));
        nacos.stop();
        drop(service);
        let service = sale.project.run();
        sale.assert_kept_warm(3);
        assert_eq!(service.metric("keepwarm_list_last_fetch_successful", &[]), 0.0);
        assert_says(&sale.project.keepwarm(&["status"]).expect(1).text(), "its last good copy is used");
        nacos.publish("1");
        nacos.restart();
        wait_until("the list to shrink", || listed(&service) == 1);
    }
}

#[test]
fn an_unlisted_id_keeps_its_key_and_is_not_loaded_again() {
    let sale = Sale::new(3);
    sale.project.write("ids", "1,2,3");
    let service = sale.run("ttl: 1s, lists: [{file: ids}]");
    sale.wait_for_version(3, 1);
    sale.project.write("ids", "1");
    wait_until("the list to shrink", || listed(&service) == 1);
    let wait_for_loads = |more| {
        let before = sale.shop.loads_of(1);
        wait_until("more loads", || sale.shop.loads_of(1) >= before + more);
    };
    wait_for_loads(1);
    let before = [2, 3].map(|id| sale.shop.loads_of(id));
    sale.redis.call::<()>(&["DEL", "p:3"]);
    wait_for_loads(4);
    assert_eq!([2, 3].map(|id| sale.shop.loads_of(id)), before);
    assert_eq!((sale.version(2), sale.version(3)), (Some(1), None));
}

#[test]
fn adding_and_removing_fifty_thousand_ids_again_and_again_leaves_memory_flat() {
    let (sale, nacos) = (Sale::new(0), MockNacos::start("[]"));
    let service = sale.run(&format!(
        "query: 'SELECT id, 1 AS version FROM unnest(ARRAY[0::bigint]) AS t(id) WHERE id IN ({{ids}})', \
         lists: [{{nacos: {{url: '{}', data_id: hot}}}}]",
        nacos.url()
    ));
    let resident_kb = || {
        let ps =
            std::process::Command::new("ps").args(["-o", "rss=", "-p", &service.process.id().to_string()]).output();
        String::from_utf8(ps.unwrap().stdout).unwrap().trim().parse::<u64>().unwrap()
    };
    let sizes: Vec<u64> = (1..=16)
        .map(|round| {
            nacos.publish(&lines(round * 100_000..round * 100_000 + 50_000));
            service.wait_for_keys("not_found", 50_000);
            nacos.publish("[]");
            wait_until("the list to empty", || listed(&service) == 0);
            sale.redis.call::<()>(&["FLUSHALL"]);
            resident_kb()
        })
        .collect();
    // The allocator takes some rounds to settle, and makes single readings differ by a tenth.
    let (early, late) = (sizes[..7].iter().max().unwrap(), sizes[12..].iter().min().unwrap());
    assert!(*late < early + early / 8, "{sizes:?}");
    println!("resident kB after each round: {sizes:?}");
}

#[test]
fn sql_lists_stay_within_their_origins_budget_and_connections() {
    let sale = Sale::new(0);
    let lists = ["{sql: {origin: shop, query: \"SELECT 1 WHERE NOT (SELECT request('list'))\"}, every: 50ms}"; 12];
    let config = sale.config(&format!("lists: [{}]", lists.join(", ")));
    sale.project.configure(&config.origin("shop", "max_requests_per_second: 10, concurrency: 2").text());
    let _service = sale.project.run();
    wait_until("the lists to be read", || sale.shop.requests().len() >= 30);
    assert!(burst(&sale.shop.requests(), 10.0) <= 12.0);
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND query NOT LIKE '%pg_stat_activity%'";
    assert!((1..=2).contains(&sale.shop.database.value(sessions).parse::<u32>().unwrap()));
}

#[test]
fn a_sql_list_follows_its_table_and_outlives_its_loss() {
    let sale = Sale::new(3);
    sale.shop.execute("CREATE TABLE hot (id text); INSERT INTO hot VALUES ('2'), (NULL), ('1'), ('1'), ('a:b')");
    let service = sale.run("lists: [{sql: {origin: shop, query: SELECT id FROM hot}, every: 50ms}]");
    service.wait_for_keys("fresh", 2);
    assert_says(&sale.project.keepwarm(&["status"]).expect(1).stderr, "\"a:b\"");
    sale.shop.execute("ALTER TABLE hot RENAME TO gone");
    wait_for_fetch(&service, false);
    drop(service);
    let service = sale.project.run();
    sale.assert_kept_warm(2);
    sale.shop.execute("DELETE FROM gone; ALTER TABLE gone RENAME TO hot");
    wait_until("the list to empty", || listed(&service) == 0);
}
