//! When changes may have been missed, every listed key is reloaded.

use super::*;

on!([Postgres, MySql]:
    kill_9_leaves_nothing_behind_and_a_change_made_meanwhile_arrives,
    a_database_that_restarts_is_shown_as_down_and_followed_again,
    a_truncate_reloads_every_listed_key,
    a_flapping_stream_reloads_less_and_less_often,
    a_huge_update_reloads_the_list_and_keeps_no_ids,
);

fn kill_9_leaves_nothing_behind_and_a_change_made_meanwhile_arrives(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&[""]);
    let mut service = follow(&project);
    assert_eq!(site.database.change_readers().len(), 1);
    service.process.kill();
    wait_until("the server to let go", || site.database.change_readers().is_empty());
    site.rename(1, "meanwhile");
    let _service = project.run();
    site.wait_for_value("product:1", "meanwhile");
}

fn a_database_that_restarts_is_shown_as_down_and_followed_again(engine: Engine) {
    let mut site = Site::on(engine);
    let proxy = Proxy::start(site.database.port);
    let project = Project::new(&site.config(&format!("url: '{}'", site.database.url_at(proxy.port)), &[""]));
    let service = follow(&project);
    proxy.retarget(free_port());
    site.database.restart();
    wait_for_problem(&service, "changes_down");
    assert_eq!((service.metric("keepwarm_changes_up", &[]), service.keys("fresh")), (0.0, 3));

    site.rename(1, "unseen");
    proxy.retarget(site.database.port);
    site.wait_for_value("product:1", "unseen");
    wait_until_following(&service);
    site.rename(2, "seen");
    site.wait_for_value("product:2", "seen");
    assert!(!service.get("/api/status").1.contains("changes_down"));
}

fn a_truncate_reloads_every_listed_key(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&[&format!("{REVIEWS}, max_not_found: 100%")]);
    let _service = follow(&project);
    site.execute("TRUNCATE TABLE reviews");
    site.wait_for_value("reviews:1", "[]");
    site.wait_for_value("reviews:2", "[]");
}

fn a_flapping_stream_reloads_less_and_less_often(engine: Engine) {
    let site = Site::on(engine);
    let project = site.project(&["ids: [1]"]);
    let service = follow(&project);
    let (before, start) = (loads(&service), now_ms());
    for _ in 0..4 {
        let gaps = service.metric("keepwarm_changes_gaps_total", &[]);
        site.database.end_change_readers();
        wait_until("a new stream", || service.metric("keepwarm_changes_gaps_total", &[]) > gaps);
    }
    // The waits are 2 s, 4 s, and so on.
    let allowed = ((now_ms() - start) as f64 / 2000.0 + 2.0).log2().ceil() as usize;
    assert!(loads(&service) - before <= allowed, "{} loads, {allowed} allowed", loads(&service) - before);
}

fn a_huge_update_reloads_the_list_and_keeps_no_ids(engine: Engine) {
    let site = Site::on(engine);
    for doubling in 0..15 {
        site.execute(&format!("INSERT INTO products SELECT id + {}, name FROM products", 5 << doubling));
    }
    let project = site.project(&["ids: [1, 163840]"]);
    let service = follow(&project);
    let looked_up = site.redis.calls("exists");
    site.execute("UPDATE products SET name = 'new'");
    site.wait_for_value("product:1", "new");
    site.wait_for_value("product:163840", "new");
    wait_until_idle(&service);
    assert!(site.redis.calls("exists") < looked_up + 100);
}

#[test]
fn an_edit_of_the_ids_keeps_the_stream_and_removing_changes_ends_it() {
    let site = Site::on(Engine::Postgres);
    let (project, origin) = (site.project(&[""]), format!("url: '{}'", site.database.url()));
    let service = follow(&project);
    let readers = site.database.change_readers();
    project.configure(&site.config(&origin, &["ids: [4]"]));
    site.wait_for_value("product:4", "four");
    wait_until_idle(&service);
    site.rename(4, "new");
    site.wait_for_value("product:4", "new");
    assert_eq!(site.database.change_readers(), readers);

    project.configure(&site.config(&origin, &["changes: []"]));
    wait_until("the slot to go", || site.database.change_readers().is_empty());
    assert!(!service.get("/metrics").1.contains("keepwarm_changes_up"));
}

#[test]
fn a_change_that_a_failover_of_redis_loses_is_loaded_again() {
    let (site, replica) = (Site::on(Engine::Postgres), Redis::start());
    site.redis.call::<()>(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    let proxy = Proxy::start(site.redis.port);
    let config = site.config(&format!("url: '{}'", site.database.url()), &[""]);
    let project = Project::new(&config.replace(&site.redis.url(), &format!("redis://127.0.0.1:{}", proxy.port)));
    let service = follow(&project);
    crate::support::follow(&replica, &site.redis);
    replica.call::<()>(&["REPLICAOF", "NO", "ONE"]);
    site.rename(1, "new");
    site.wait_for_value("product:1", "new");
    wait_until_idle(&service);

    assert_eq!(replica.get("product:1").unwrap(), "one");
    proxy.retarget(replica.port);
    proxy.cut();
    wait_until("the new primary to have the change", || replica.get("product:1").unwrap() == "new");
}
