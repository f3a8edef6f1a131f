//! The polled query.

use super::*;

const POLLED: &str = "changes: [{query: 'SELECT id FROM products WHERE updated_at >= {since}', every: 100ms}]";

on!([Postgres, MySql, Sqlite]:
    a_late_commit_arrives_and_no_change_is_loaded_twice,
    changes_that_share_a_time_all_arrive,
    a_time_may_count_from_the_epoch,
);

/// On a server that logs no changes.
fn site(engine: Engine, kind: &str) -> Site {
    let site = Site::with(Database::start(engine));
    site.execute(&format!("ALTER TABLE products ADD COLUMN updated_at {kind}"));
    site
}

fn update(id: u32, name: &str, time: &str) -> String {
    format!("UPDATE products SET name = '{name}', updated_at = {time} WHERE id = {id}")
}

fn seconds_ago(seconds: i64) -> String {
    chrono::DateTime::from_timestamp(now_ms() / 1000 - seconds, 0).unwrap().format("'%F %T'").to_string()
}

fn a_late_commit_arrives_and_no_change_is_loaded_twice(engine: Engine) {
    let site = site(engine, if engine == Engine::Postgres { "timestamptz" } else { "DATETIME(6)" });
    let time = |ago| seconds_ago(ago).trim_end_matches('\'').to_owned() + ".25'";
    site.execute(&update(3, "three", &time(60)));
    let project = site.project(&[POLLED]);
    project.keepwarm(&["check", "--connect"]).expect(0);
    let replicas = [follow(&project), follow(&project)];
    let all_loads = || replicas.iter().map(loads).sum::<usize>();
    let before = all_loads();

    site.execute(&update(1, "prompt", &time(0)));
    site.wait_for_value("product:1", "prompt");
    // As from transactions that began that long ago.
    site.execute(&format!("{}; {}", update(2, "late", &time(20)), update(3, "later", &time(59))));
    site.wait_for_value("product:2", "late");
    site.wait_for_value("product:3", "later");
    replicas.iter().for_each(wait_until_idle);
    throughout(A_WHILE, || assert_eq!(all_loads(), before + 3));
}

fn changes_that_share_a_time_all_arrive(engine: Engine) {
    let site = site(engine, if engine == Engine::Postgres { "timestamp(0)" } else { "DATETIME" });
    let project = site.project(&[&POLLED.replace(">=", ">")]);
    let _service = follow(&project);
    let time = seconds_ago(0);
    for (id, name) in [(1, "first"), (2, "second"), (1, "third")] {
        site.execute(&update(id, name, &time));
        site.wait_for_value(&format!("product:{id}"), name);
    }
}

fn a_time_may_count_from_the_epoch(engine: Engine) {
    let site = site(engine, "BIGINT");
    site.execute("UPDATE products SET updated_at = 1500000000000");
    let project = site.project(&[POLLED]);
    let _service = follow(&project);
    site.execute(&update(1, "new", &now_ms().to_string()));
    site.wait_for_value("product:1", "new");
}

#[test]
fn an_open_transaction_is_seen_when_it_commits_and_a_failing_query_is_reported() {
    let site = site(Engine::Postgres, "timestamptz");
    let project = site.project(&[POLLED]);
    let service = follow(&project);
    site.database.holding_open(&update(1, "slow", "now()"), || {
        site.execute(&update(2, "quick", "now()"));
        site.wait_for_value("product:2", "quick");
    });
    site.wait_for_value("product:1", "slow");

    site.execute("ALTER TABLE products RENAME updated_at TO away");
    wait_for_problem(&service, "the query on origin shop: column");
    site.execute(
        "UPDATE products SET name = 'meanwhile', away = now(); ALTER TABLE products RENAME away TO updated_at",
    );
    site.wait_for_value("product:3", "meanwhile");
}

#[test]
fn a_query_that_would_miss_changes_is_refused_and_a_zone_is_followed() {
    let site = site(Engine::Postgres, "timestamp");
    site.execute("ALTER TABLE products ADD COLUMN day date; ALTER DATABASE postgres SET timezone = 'America/Lima'");
    for (query, words) in [
        ("SELECT id FROM products WHERE day >= {since}", "no time of day"),
        ("SELECT id FROM products WHERE {since} <= updated_at", "as its last column"),
        ("SELECT id FROM products WHERE updated_at >= {since}", "`timezone`"),
    ] {
        let project = site.project(&[&format!("changes: [{{query: '{query}'}}]")]);
        assert_says(&project.keepwarm(&["check", "--connect"]).expect(1).text(), words);
    }
    let config = site.config(&format!("url: '{}'", site.database.url()), &[POLLED]);
    let project = Project::new(&format!("timezone: America/Lima\n{config}"));
    let _service = follow(&project);
    site.execute(&update(1, "local", "localtimestamp"));
    site.wait_for_value("product:1", "local");
}
