//! What is particular to PostgreSQL.

use super::*;

#[test]
fn a_commit_that_waits_for_a_standby_is_loaded_once_it_is_visible() {
    let site = Site::on(Engine::Postgres);
    let project = site.project(&[""]);
    let service = follow(&project);
    let name_standbys = |names: &str| {
        site.execute(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"));
        site.execute("SELECT pg_reload_conf()");
        wait_until("the setting", || site.database.value("SHOW synchronous_standby_names") == names);
    };
    name_standbys("absent");
    std::thread::scope(|scope| {
        scope.spawn(|| site.rename(1, "late"));
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        wait_until("the commit to wait", || site.database.value(waiting) == "1");
        site.execute("SET synchronous_commit = local; UPDATE products SET name = 'after' WHERE id = 2");
        site.wait_for_value("product:2", "after");
        wait_until("the lag to show", || service.metric("keepwarm_changes_lag_seconds", &[]) > 1.0);
        name_standbys("");
    });
    site.wait_for_value("product:1", "late");
}

#[test]
fn a_delete_that_does_not_name_its_key_reloads_the_group_and_is_reported() {
    let site = Site::on(Engine::Postgres);
    site.execute("ALTER TABLE reviews REPLICA IDENTITY DEFAULT");
    let project = site.project(&[REVIEWS]);
    let ran = project.keepwarm(&["check", "--connect"]).expect(1);
    assert_eq!(advice(&ran), ["ALTER TABLE reviews REPLICA IDENTITY FULL"]);
    let service = project.run();
    wait_for_problem(&service, "REPLICA IDENTITY FULL");
    wait_until_idle(&service);
    site.execute("DELETE FROM reviews WHERE id = 12");
    site.wait_for_value("reviews:2", "[]");
    site.execute(&advice(&ran)[0]);
    wait_until_following(&service);
}

#[test]
fn the_advice_of_check_is_enough_and_never_breaks_the_apps_updates() {
    let mut site = Site::with(Database::postgres());
    site.execute(
        "CREATE TABLE \"NoKey\" (id int, name text); INSERT INTO \"NoKey\" VALUES (1, 'old'); CREATE TABLE later AS TABLE \"NoKey\";
         CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader",
    );
    let origin = format!("url: '{}', username: reader, publication: My cache", site.database.url());
    let config = |table: &str| {
        let group = format!(
            "key: 'k:{{id}}', query: 'SELECT * FROM \"{table}\" WHERE id IN ({{ids}})', changes: [{{table: {table}}}]"
        );
        site.config(&origin, &["", &group])
    };
    let (first, second) = (Project::new(&config("NoKey")), Project::new(&config("later")));
    let ran = first.keepwarm(&["check", "--connect"]).expect(1);
    for words in ["wal_level is replica", "ALTER ROLE reader REPLICATION", "there is no publication \"My cache\""] {
        assert_says(&ran.text(), words);
    }
    assert_eq!(site.database.value("SELECT count(*) FROM pg_publication"), "0");

    for (project, table) in [(first, "NoKey"), (second, "later")] {
        // Whichever line is followed first.
        let mut advice = advice(&project.keepwarm(&["check", "--connect"]).expect(1));
        advice.sort_by_key(|statement| !statement.contains("PUBLICATION"));
        for statement in advice {
            site.execute(&statement);
            site.execute(&format!("UPDATE \"{table}\" SET name = 'old'"));
        }
        site.database.restart();
        project.keepwarm(&["check", "--connect"]).expect(0);
        let _service = follow(&project);
        site.execute(&format!("UPDATE \"{table}\" SET name = '{table}'"));
        site.wait_for_value("k:1", table);
    }
}

#[test]
fn check_names_what_else_would_hide_changes_or_harm_the_database() {
    let site = Site::on(Engine::Postgres);
    site.execute("CREATE VIEW shown AS TABLE products; CREATE UNLOGGED TABLE quick (id int PRIMARY KEY)");
    let says = |changes: &str, words| {
        let ran = site.project(&[&format!("changes: [{{{changes}}}]")]).keepwarm(&["check", "--connect"]).expect(1);
        assert_says(&ran.text(), words);
    };
    says("table: product", "there is no such table");
    says("table: shown", "it is a view");
    says("table: public.quick", "ALTER TABLE quick SET LOGGED");
    says("table: reviews, id_column: productId", "it has: id, product_id, body");
    site.execute("ALTER PUBLICATION keepwarm SET (publish = 'insert')");
    says("table: products", "leaves out");
    site.execute("ALTER SYSTEM SET synchronous_standby_names = '*'");
    site.execute("SELECT pg_reload_conf()");
    says("table: products", "in place of a standby");
}

#[test]
fn no_wal_is_held_back_while_the_followed_tables_are_idle() {
    let site = Site::with(Database::logging_changes(Engine::Postgres, &[]));
    site.execute("CREATE PUBLICATION keepwarm FOR TABLE products");
    let project = site.project(&[""]);
    let _service = follow(&project);
    site.execute("INSERT INTO reviews SELECT n, 1, 'more' FROM generate_series(100, 20000) n");
    let end = site.database.value("SELECT pg_current_wal_lsn()");
    wait_until("the slot to move on", || {
        site.execute("CHECKPOINT");
        site.database.value(&format!("SELECT temporary AND restart_lsn >= '{end}' FROM pg_replication_slots")) == "t"
    });
}

#[test]
fn partitions_are_followed_and_a_table_that_leaves_the_publication_is_reported() {
    let site = Site::with(Database::logging_changes(Engine::Postgres, &[]));
    site.execute(
        "CREATE TABLE parted (id int PRIMARY KEY, name text) PARTITION BY LIST (id);
         CREATE TABLE part1 PARTITION OF parted FOR VALUES IN (1); CREATE PUBLICATION keepwarm FOR TABLE parted, products",
    );
    let project = site
        .project(&["", "key: 'k:{id}', query: 'SELECT * FROM parted WHERE id IN ({ids})', changes: [{table: parted}]"]);
    let service = follow(&project);
    site.execute("INSERT INTO parted VALUES (1, 'a')");
    site.wait_for_value("k:1", "a");
    site.execute("CREATE TABLE part2 PARTITION OF parted FOR VALUES IN (2); INSERT INTO parted VALUES (2, 'b')");
    site.wait_for_value("k:2", "b");

    site.execute("ALTER PUBLICATION keepwarm DROP TABLE products");
    wait_for_problem(&service, "ADD TABLE products");
    site.execute("UPDATE products SET name = 'unseen'; UPDATE parted SET name = 'c'");
    site.wait_for_value("k:2", "c");
    site.execute("ALTER PUBLICATION keepwarm ADD TABLE products");
    site.wait_for_value("product:1", "unseen");
}

#[test]
fn a_start_that_waits_for_an_open_transaction_says_so_and_piles_up_no_slots() {
    let site = Site::on(Engine::Postgres);
    let project = site.project(&[""]);
    site.database.holding_open("UPDATE products SET name = 'late' WHERE id = 1", || {
        let service = project.run();
        wait_for_problem(&service, "transactions that are open");
        assert!(site.database.change_readers().len() <= 1);
        drop(service);
        wait_until("the slot to go", || site.database.change_readers().is_empty());
    });
}
